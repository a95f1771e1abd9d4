#include "ptx/module.h"

#include <fmt/core.h>

#include <atomic>
#include <boost/core/demangle.hpp>
#include <cstring>

namespace tpcheck::ptx {
namespace {

std::atomic<uint64_t> modules_made = 0;

// Compilers pass a pointer parameter through `cvta.to.global`, or use it as an address at once. A search of the text
// finds that without parsing the body.
bool used_as_address(std::string_view body, std::string_view parameter) {
  constexpr size_t kNone = std::string_view::npos;
  const size_t load = body.find(fmt::format("[{}]", parameter));
  const size_t start = load == kNone ? kNone : body.rfind('%', load);
  if (start == kNone) return false;
  const std::string_view name = body.substr(start, body.find_first_of(", \t", start) - start);
  for (size_t use = body.find(name, load); use != kNone; use = body.find(name, use + 1)) {
    const char after = body[use + name.size()];
    if (body[use - 1] == '[' && (after == ']' || after == '+')) return true;
    const size_t line = body.find_last_of(";\n", use);
    if (after == ';' && line != kNone && body.substr(line, use - line).find("cvta.to.global") != kNone) return true;
  }
  return false;
}

KernelSignature signature_of(const FunctionSyntax& function) {
  KernelSignature signature = {std::string(function.name)};
  for (const Variable& parameter : function.parameters) {
    const bool address_sized = parameter.type.bits == 64 && parameter.type.is_integer() && parameter.extents.empty();
    signature.parameters.push_back(
        {std::string(parameter.name), std::string(parameter.type.name), static_cast<int>(parameter.size),
         static_cast<int>(parameter.alignment),
         parameter.pointer || (address_sized && used_as_address(function.body.text, parameter.name))});
  }
  return signature;
}

}  // namespace

std::string demangled(std::string_view symbol) {
  const std::string name(symbol);
  // A plain name such as `f` would read as a type.
  return name.starts_with("_Z") ? boost::core::demangle(name.c_str()) : name;
}

std::string source_name(std::string_view symbol) {
  const std::string name = demangled(symbol);
  const size_t scope = name.rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

Module::Contents::Contents(std::string source, std::string file)
    : identity(modules_made++), text(std::move(source)), syntax(parse_module(text, std::move(file))) {
  for (const FunctionSyntax& function : syntax.functions) {
    if (function.is_kernel && !function.body.text.empty()) signatures.push_back(signature_of(function));
  }
}

const Kernel& Module::Contents::kernel(uint32_t function, Architecture architecture, Fusing fusing,
                                       bool watches) const {
  const std::tuple key(function, architecture, fusing, watches, vector_width());
  const std::lock_guard lock(mutex_);
  const auto known = kernels_.find(key);
  if (known != kernels_.end()) return known->second;
  return kernels_.emplace(key, decode_kernel(syntax, function, architecture, fusing, watches)).first->second;
}

Region Module::Contents::instantiate(uint32_t index) const {
  const Variable& variable = syntax.variables[index];
  Region region(source_name(variable.name), window_address(kFirstVariableWindow + index), variable.size, kDefined);
  region.writable = variable.space == Space::Global;
  for (const InitialValue& initial : parse_initializer(syntax, variable)) {
    const Operand& value = initial.value;
    uint64_t bits = value.bits;
    if (value.is_literal()) {
      bits = value.literal(variable.type);
    } else if (const auto function = syntax.function_index.find(value.name); function != syntax.function_index.end()) {
      bits += function_address(function->second);
    } else {
      bits += window_address(kFirstVariableWindow + syntax.variable_index.at(value.name));
    }
    bits >>= 8 * initial.byte.value_or(0);
    std::memcpy(region.data + initial.offset, &bits, std::min<size_t>(variable.type.bytes(), sizeof bits));
  }
  return region;
}

bool is_cooperative(const Module& module, std::string_view kernel) {
  const ModuleSyntax& syntax = module.contents().syntax;
  return syntax.variable_index.contains(kGridWorkspace) &&
         syntax.functions[syntax.function_index.at(kernel)].body.text.find("%envreg") != std::string_view::npos;
}

Module::Module(std::string text, std::string file)
    : contents_(std::make_unique<Contents>(std::move(text), std::move(file))) {}
Module::~Module() = default;

const std::vector<KernelSignature>& Module::kernels() const { return contents_->signatures; }
const std::string& Module::text() const { return contents_->text; }

}  // namespace tpcheck::ptx
