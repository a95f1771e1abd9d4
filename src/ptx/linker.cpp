#include "ptx/linker.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/decoder.h"
#include "ptx/module.h"
#include "ptx/passes.h"

namespace tpcheck::ptx {

Linker::Linker(const ModuleSyntax& module, Architecture architecture, Fusing fusing, bool watches)
    : module(module), architecture(architecture), fusing(fusing), watches(watches), kernel{.module = &module} {}

Kernel Linker::link(uint32_t entry) {
  kernel.syntax = &module.functions[entry];
  use_function(entry);
  // Functions and variables name more of both.
  for (size_t function = 0, variable = 0; function < functions_.size(); ++function) {
    kernel.functions.push_back(decode(function));
    for (; variable < kernel.variables.size(); ++variable)
      use_names_in_initializer(module.variables[kernel.variables[variable]]);
  }
  kernel.function_at.erase(function_address(entry));
  number_sites(kernel);
  return std::move(kernel);
}

Function Linker::decode(uint32_t function) {
  const FunctionSyntax& syntax = module.functions[functions_[function]];
  const Body body = parse_body(module, syntax);
  // Each round can leave a sum free to try its other term, so rounds could go on for long. After a few, a fusion that
  // ptxas would not make is still one that PTX permits.
  constexpr int kRounds = 4;
  std::set<Fuser::Key> kept_apart;
  const size_t first_statement = kernel.statements.size();
  for (int round = 1;; ++round) {
    Decoder decoder(*this, syntax, body, function, kept_apart);
    Function decoded = decoder.decode();
    std::set<Fuser::Key> regrets = decoder.fuser.regrets();
    if (regrets.empty() || fusing == Fusing::Never || round == kRounds) return decoded;
    kept_apart.merge(regrets);
    kernel.code.resize(decoded.entry);
    kernel.statements.resize(first_statement);
  }
}

Slot Linker::constant(const Row& row) {
  const auto [entry, added] = constants_.try_emplace(row, Bank::Constant, kernel.constants.size());
  if (added) kernel.constants.push_back(row);
  return entry->second;
}

Slot Linker::constant(uint32_t value) {
  Slot& slot = uniform_constants_[value];
  if (!slot) slot = constant(uniform_row(value));
  return slot;
}

Slot Linker::special(SpecialRegister reader) {
  const size_t index = std::find(kernel.specials.begin(), kernel.specials.end(), reader) - kernel.specials.begin();
  if (index == kernel.specials.size()) kernel.specials.push_back(reader);
  return {Bank::Special, static_cast<uint32_t>(index)};
}

uint64_t Linker::use_function(uint32_t index) {
  const FunctionSyntax& function = module.functions[index];
  const bool callable = !function.body.text.empty() && (!function.is_kernel || functions_.empty());
  if (callable && kernel.function_at.emplace(function_address(index), functions_.size()).second)
    functions_.push_back(index);
  return function_address(index);
}

uint64_t Linker::use_variable(uint32_t index) {
  if (variables_.insert(index).second) kernel.variables.push_back(index);
  return window_address(kFirstVariableWindow + index);
}

uint32_t Linker::use_shared(const Variable& variable) {
  if (variable.external) return kDynamicSharedAddress;
  uint32_t& address = shared_addresses_[variable.name.data()];
  if (address == 0) {
    if (kernel.shared.size() == kMaxSharedVariables)
      throw Unsupported({}, fmt::format("more than {} shared variables are not supported", kMaxSharedVariables));
    const auto size = static_cast<uint32_t>(std::min<uint64_t>(variable.size, UINT32_MAX));
    address = module.packs_shared ? pack_shared(size, variable.alignment)
                                  : kStaticSharedAddress + kernel.shared.size() * kSharedStretch;
    kernel.shared.push_back({"shared variable " + source_name(variable.name), {address, size}});
  }
  return address;
}

// A little room is left after each variable, so that a small overrun is still found. A kernel whose variables do not
// fit is refused when it is launched.
uint32_t Linker::pack_shared(uint32_t size, uint32_t alignment) const {
  constexpr uint32_t kRoom = 128;
  const uint32_t end = kernel.shared.empty() ? kPackedReservedAddress : kernel.shared.back().extent.offset;
  return (end - kRoom - size) & -std::max(alignment, size >= 1024 ? 1024 : kRoom);
}

void Linker::use_names_in_initializer(const Variable& variable) {
  for (const InitialValue& initial : parse_initializer(module, variable)) {
    if (initial.value.is_literal()) continue;
    const std::string_view name = initial.value.name;
    if (module.function_index.contains(name)) {
      use_function(module.function_index.at(name));
    } else if (module.variable_index.contains(name)) {
      use_variable(module.variable_index.at(name));
    } else {
      throw InputError({module.file, variable.initializer.line},
                       fmt::format("malformed PTX: `{}` is not declared", name));
    }
  }
}

Kernel decode_kernel(const ModuleSyntax& module, uint32_t function, Architecture architecture, Fusing fusing,
                     bool watches) {
  return Linker(module, architecture, fusing, watches).link(function);
}

}  // namespace tpcheck::ptx
