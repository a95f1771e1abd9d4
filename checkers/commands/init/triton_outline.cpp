#include <regex>

#include "checkers/commands/init/outline.h"
#include "device/triton.h"

namespace tpcheck {
namespace {

using Kind = Outline::Parameter::Kind;

bool has(const std::string& text, const char* pattern) {
  return std::regex_search(text, std::regex(pattern, std::regex::icase));
}

// From an annotation such as `tl.float16` or `"*fp32"`.
std::string annotated_type(const std::string& annotation) {
  std::smatch match;
  if (!std::regex_search(annotation, match, std::regex(R"(\b(b?f|u?i)(?:loat|p|nt)?(8|16|32|64)\b)"))) return "";
  const std::string type = (match.str(1) == "ui" ? match.str(2) == "8" ? "u" : "i" : match.str(1)) + match.str(2);
  return scalar_named(type) ? type : "";
}

// Triton declares few types, so names must tell the rest.
Outline::Parameter parameter_of(const nlohmann::json& written) {
  const std::string annotation = written["annotation"];
  const std::string value = written["default"];
  Outline::Parameter parameter = {.name = written["name"], .type = annotated_type(annotation)};
  const bool is_pointer = has(parameter.name, "(^|_)ptr$") || has(annotation, R"(\*|pointer)");
  if (written["read"] || written["written"] || is_pointer) {
    parameter.kind = !written["written"] ? Kind::Read : written["read"] ? Kind::Updated : Kind::Written;
    parameter.is_described = written["descriptor"];
    if (parameter.type.empty()) {
      parameter.type = has(parameter.name, "ind(ex|ices)|idx|(^|_)ids(_|$)|len|offsets|table|lock") ? "i32" : "f32";
      parameter.remark = "its type, which Triton leaves open";
    }
    return parameter;
  }
  parameter.is_constant = has(annotation, "constexpr");
  if (has(value, R"(^(-?[\d.]+(e-?\d+)?|true|false|none|tl\.\w+)$)")) parameter.value = value;
  if (has(value, R"(^'\w*'$)")) parameter.value = '"' + value.substr(1, value.size() - 2) + '"';
  if (written["flag"] || has(value, "^(true|false)$") || has(annotation, "bool|int1$")) {
    parameter.kind = Kind::Bool;
    parameter.type = "bool";
  } else if (has(parameter.value, R"(^("|none|tl\.))") || has(parameter.name, "type|activation|precision")) {
    if (parameter.value.empty()) parameter.value = kTodo;
  } else {
    const bool seems_real = !has(parameter.name, "stride") &&
                            has(parameter.name, "(^|_)(eps|epsilon|scale|scaling|alpha|beta|factor|lr|softcap)(_|$)");
    if (parameter.type.empty())
      parameter.type = seems_real || has(annotation, "float") || has(parameter.value, "[.e]") ? "f32" : "i32";
    parameter.kind = is_float(scalar_named(parameter.type).value_or(Scalar::I32)) ? Kind::Real : Kind::Integer;
  }
  return parameter;
}

}  // namespace

std::vector<Outline> outline_triton(const std::filesystem::path& file) {
  std::vector<Outline> outlines;
  for (const nlohmann::json& kernel : TritonSource({file, {}, {file.string()}}, {}).outline()) {
    Outline& outline = outlines.emplace_back(Outline{.name = kernel["name"], .is_triton = true});
    for (const nlohmann::json& parameter : kernel["parameters"]) outline.parameters.push_back(parameter_of(parameter));
  }
  return outlines;
}

}  // namespace tpcheck
