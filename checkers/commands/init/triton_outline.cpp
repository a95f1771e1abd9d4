#include <regex>

#include "checkers/commands/init/outline.h"
#include "device/triton.h"

namespace tpcheck {
namespace {

using Kind = Outline::Parameter::Kind;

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
  const bool is_pointer = mentions(parameter.name, "(^|_)ptr$") || mentions(annotation, R"(\*|pointer)");
  if (written["read"] || written["written"] || is_pointer) {
    parameter.kind = !written["written"] ? Kind::Read : written["read"] ? Kind::Updated : Kind::Written;
    parameter.is_described = written["descriptor"];
    if (parameter.type.empty()) {
      parameter.type =
          mentions(parameter.name, "ind(ex|ices)|idx|(^|_)ids(_|$)|len|offsets|table|lock") ? "i32" : "f32";
      parameter.remark = "its type, which Triton leaves open";
    }
    return parameter;
  }
  parameter.is_constant = mentions(annotation, "constexpr");
  if (mentions(value, R"(^(-?[\d.]+(e-?\d+)?|true|false|none|tl\.\w+)$)")) parameter.value = value;
  if (mentions(value, R"(^'\w*'$)")) parameter.value = '"' + value.substr(1, value.size() - 2) + '"';
  if (written["flag"] || mentions(value, "^(true|false)$") || mentions(annotation, "bool|int1$")) {
    parameter.kind = Kind::Bool;
    parameter.type = "bool";
  } else if (mentions(parameter.value, R"(^("|none|tl\.))") || mentions(parameter.name, "type|activation|precision")) {
    if (parameter.value.empty()) parameter.value = kTodo;
  } else {
    const bool seems_real =
        !mentions(parameter.name, "stride") &&
        mentions(parameter.name, "(^|_)(eps|epsilon|scale|scaling|alpha|beta|factor|lr|softcap)(_|$)");
    if (parameter.type.empty())
      parameter.type = seems_real || mentions(annotation, "float") || mentions(parameter.value, "[.e]") ? "f32" : "i32";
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
