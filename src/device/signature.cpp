#include "device/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>
#include <map>
#include <optional>
#include <set>

namespace tpcheck {
namespace {

using Kind = ParameterType::Kind;

// The last `wanted` in `text` that is outside all brackets, or that opens an outermost one.
size_t rfind_outermost(std::string_view text, char wanted) {
  int depth = 0;
  for (size_t at = text.size(); at-- > 0;) {
    if (std::string_view(")>]}").find(text[at]) != std::string_view::npos) ++depth;
    if (std::string_view("(<[{").find(text[at]) != std::string_view::npos) --depth;
    if (depth == 0 && text[at] == wanted) return at;
  }
  return std::string_view::npos;
}

struct Demangled {
  std::string name;
  std::vector<std::string> parameters;
};

std::optional<Demangled> demangle(const std::string& mangled) {
  const std::string text = mangled.starts_with("_Z") ? boost::core::demangle(mangled.c_str()) : "";
  if (!text.ends_with(')')) return std::nullopt;
  const size_t open = rfind_outermost(text, '(');
  const size_t start = text.starts_with("void ") ? 5 : 0;  // Only a template's name has its return type.
  Demangled result = {boost::algorithm::erase_all_copy(text.substr(start, open - start), "(anonymous namespace)::")};
  for (std::string list = text.substr(open + 1, text.size() - open - 2); !list.empty();) {
    const size_t comma = rfind_outermost(list, ',');
    result.parameters.push_back(comma == std::string::npos ? list : list.substr(comma + 2));
    list.resize(comma == std::string::npos ? 0 : comma);
  }
  std::ranges::reverse(result.parameters);
  return result;
}

ParameterType from_ptx(const ptx::Parameter& parameter) {
  static const std::map<std::string, Scalar> kFloats = {
      {"f16", Scalar::F16}, {"f32", Scalar::F32}, {"f64", Scalar::F64}};
  ParameterType type = {.bytes = parameter.size, .alignment = parameter.alignment, .spelling = "." + parameter.type};
  if (parameter.type == "b8" && parameter.size > 1) {
    type.spelling += fmt::format("[{}]", parameter.size);
    if (parameter.size > 2) type.kind = Kind::Struct;  // nvcc passes __half and __nv_bfloat16 as two bytes.
  } else if (parameter.pointer) {
    type.kind = Kind::Pointer;
  } else if (kFloats.contains(parameter.type)) {
    type.kind = Kind::Float;
    type.format = kFloats.at(parameter.type);
  } else {
    // nvcc declares every integer as unsigned.
    type.kind = parameter.type.starts_with('s')   ? Kind::Signed
                : parameter.type.starts_with('u') ? Kind::Integer
                                                  : Kind::Bits;
    type.may_be_pointer = parameter.size == sizeof(uint64_t);
  }
  return type;
}

ParameterType from_cpp(std::string spelling, const ptx::Parameter& parameter) {
  static const std::map<std::string, Scalar> kFloats = {{"double", Scalar::F64},
                                                        {"float", Scalar::F32},
                                                        {"__half", Scalar::F16},
                                                        {"__nv_bfloat16", Scalar::BF16},
                                                        {"__nv_fp8_e4m3", Scalar::E4M3},
                                                        {"__nv_fp8_e5m2", Scalar::E5M2},
                                                        {"c10::Half", Scalar::F16},
                                                        {"c10::BFloat16", Scalar::BF16},
                                                        {"c10::Float8_e4m3fn", Scalar::E4M3},
                                                        {"c10::Float8_e5m2", Scalar::E5M2},
                                                        {"cutlass::half_t", Scalar::F16},
                                                        {"cutlass::bfloat16_t", Scalar::BF16}};
  static const std::set<std::string> kSigned = {"signed char", "short", "int", "long", "long long"};
  if (spelling.ends_with(" const")) spelling.resize(spelling.rfind(' '));

  ParameterType type = {
      .kind = Kind::Struct, .bytes = parameter.size, .alignment = parameter.alignment, .spelling = spelling};
  if (rfind_outermost(spelling, '*') != std::string::npos || spelling.ends_with('&') ||
      spelling.find(" (*)") != std::string::npos) {
    if (parameter.type != "b8") type.kind = Kind::Pointer;
  } else if (kFloats.contains(spelling)) {
    type.kind = Kind::Float;
    type.format = kFloats.at(spelling);
  } else if (spelling == "bool") {
    type.kind = Kind::Bool;
  } else if (parameter.type != "b8") {
    type.kind = kSigned.contains(spelling)          ? Kind::Signed
                : spelling.starts_with("unsigned ") ? Kind::Unsigned
                                                    : Kind::Integer;
  }
  return type;
}

std::optional<Demangled> demangle_kernel(const ptx::KernelSignature& kernel, const std::vector<std::string>& mangled) {
  if (kernel.name.starts_with("_Z")) return demangle(kernel.name);
  // With -rdc, a kernel that only its own file sees has the file's name before its own.
  if (const size_t own = kernel.name.find("__Z"); kernel.name.starts_with("__nv_static_") && own != std::string::npos)
    return demangle(kernel.name.substr(own + 1));
  for (const std::string& name : mangled) {
    std::optional<Demangled> candidate = demangle(name);
    if (candidate && ends_with_name(candidate->name, kernel.name)) return candidate;
  }
  return std::nullopt;
}

KernelDeclaration declaration_of(const ptx::KernelSignature& kernel, const std::vector<std::string>& mangled_names) {
  const std::optional<Demangled> demangled = demangle_kernel(kernel, mangled_names);
  KernelDeclaration declaration = {kernel.name, demangled ? demangled->name : kernel.name};
  const bool typed = demangled && demangled->parameters.size() == kernel.parameters.size();
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const ptx::Parameter& parameter = kernel.parameters[i];
    declaration.parameters.push_back(typed ? from_cpp(demangled->parameters[i], parameter) : from_ptx(parameter));
  }
  return declaration;
}

}  // namespace

bool ends_with_name(std::string_view name, std::string_view wanted) {
  return name == wanted || name.ends_with("::" + std::string(wanted));
}

bool KernelDeclaration::answers_to(std::string_view wanted) const {
  const std::string plain = name.substr(0, name.ends_with('>') ? rfind_outermost(name, '<') : std::string::npos);
  const auto unspaced = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  return wanted == entry || ends_with_name(plain, wanted) ||
         ends_with_name(unspaced(name), unspaced(std::string(wanted)));
}

std::string KernelDeclaration::text() const {
  std::vector<std::string> spellings;
  spellings.reserve(parameters.size());
  for (const ParameterType& parameter : parameters) spellings.push_back(parameter.spelling);
  return fmt::format("{}({})", name, fmt::join(spellings, ", "));
}

std::vector<KernelDeclaration> declarations_of(const ptx::Module& module, std::vector<std::string> mangled_names) {
  // What remains belongs to extern "C" kernels, and not to C++ overloads of them.
  std::set<std::string_view> entries;
  for (const ptx::KernelSignature& kernel : module.kernels()) entries.insert(kernel.name);
  std::erase_if(mangled_names, [&](const std::string& name) { return entries.contains(name); });
  std::vector<KernelDeclaration> declarations;
  for (const ptx::KernelSignature& kernel : module.kernels())
    declarations.push_back(declaration_of(kernel, mangled_names));
  return declarations;
}

}  // namespace tpcheck
