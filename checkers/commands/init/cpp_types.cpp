#include <fmt/core.h>

#include <regex>

#include "checkers/commands/init/outline.h"
#include "numeric/encoding.h"
#include "program/launch.h"

namespace tpcheck {
namespace {

using Kind = Outline::Parameter::Kind;

// The language has no unsigned types above u8, and the signed ones have the same bits.
std::string scalar_for(const std::string& type) {
  static const std::vector<std::pair<std::regex, std::string>> kTypes = {
      {std::regex("double"), "f64"},
      {std::regex("float"), "f32"},
      {std::regex("(__|__nv_)?half(_t)?|Half|ggml_fp16_t|ggml_half"), "f16"},
      {std::regex("(__)?(nv_)?bfloat16(_t)?|BFloat16"), "bf16"},
      {std::regex("__nv_fp8_e4m3|Float8_e4m3fn|float_e4m3_t"), "e4m3"},
      {std::regex("__nv_fp8_e5m2|Float8_e5m2|float_e5m2_t"), "e5m2"},
      {std::regex("bool"), "bool"},
      {std::regex("unsigned char|uchar|uint8_t|byte"), "u8"},
      {std::regex("(signed )?char|int8_t"), "i8"},
      {std::regex("((un)?signed |u)?short( int)?|u?int16_t"), "i16"},
      {std::regex("((un)?signed |u)?int|(un)?signed|u?int32_t"), "i32"},
      {std::regex("((un)?signed |u)?(long ?)+(int)?|u?int64_t|s?size_t|ptrdiff_t|u?intptr_t"), "i64"}};
  for (const auto& [pattern, name] : kTypes) {
    if (std::regex_match(type, pattern)) return name;
  }
  return "";
}

std::string block_format_for(std::string type) {
  for (char& letter : type) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return type.starts_with("block_") && block_format_named(type.substr(6)) ? type.substr(6) : "";
}

}  // namespace

Outline::Parameter parameter_of_type(std::string name, const std::string& type, int pointers, bool is_const) {
  Outline::Parameter parameter = {.name = std::move(name)};
  const size_t scope = type.substr(0, type.find('<')).rfind("::");
  const std::string plain = type.substr(scope == std::string::npos ? 0 : scope + 2, 100);
  if (plain == "CUtensorMap" || plain == "CUtensorMap_st") {
    parameter.kind = Kind::Read;
    parameter.remark = "an `output` if the kernel stores through its map";
    parameter.is_described = true;
    return parameter;
  }
  parameter.type = scalar_for(plain);
  const bool is_vector = parameter.type.empty() && !plain.empty() && plain.back() >= '1' && plain.back() <= '4' &&
                         !scalar_for(plain.substr(0, plain.size() - 1)).empty();
  if (pointers > 1) {
    parameter.value = kTodo;
    parameter.remark = "a pointer to pointers, which no program can fill";
  } else if (pointers == 1) {
    parameter.kind = is_const ? Kind::Read : Kind::Written;
    if (is_vector) parameter.type = scalar_for(plain.substr(0, plain.size() - 1));
    if (parameter.type.empty()) parameter.type = block_format_for(plain);
    if (is_vector || parameter.type.empty()) parameter.remark = fmt::format("the kernel sees `{}`", type);
  } else if (!parameter.type.empty()) {
    const Scalar scalar = scalar_named(parameter.type).value_or(Scalar::F32);
    parameter.kind = scalar == Scalar::Bool ? Kind::Bool : is_float(scalar) ? Kind::Real : Kind::Integer;
  } else {
    const bool has_members = (is_vector && vector_type_named(plain)) || plain == "dim3";
    parameter.value = has_members ? fmt::format("{}({})", plain, kTodo) : kTodo;
    parameter.remark = fmt::format("a `{}`", type);
  }
  return parameter;
}

}  // namespace tpcheck
