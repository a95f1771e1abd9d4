#include "ptx/linker.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/decoder.h"
#include "ptx/module.h"

namespace tpcheck::ptx {

Linker::Linker(const ModuleSyntax& module, Architecture architecture, Fusing fusing)
    : module(module), architecture(architecture), fusing(fusing), kernel{.module = &module} {}

Kernel Linker::link(uint32_t entry) {
  kernel.syntax = &module.functions[entry];
  use_function(entry);
  // Functions and variables name more of both.
  for (size_t function = 0, variable = 0; function < functions_.size(); ++function) {
    kernel.functions.push_back(Decoder(*this, module.functions[functions_[function]], function).decode());
    for (; variable < kernel.variables.size(); ++variable)
      use_names_in_initializer(module.variables[kernel.variables[variable]]);
  }
  kernel.function_at.erase(function_address(entry));
  return std::move(kernel);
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
    address = align_up(shared_end_, std::max(variable.alignment, kSharedGap));
    const auto size = static_cast<uint32_t>(std::min<uint64_t>(variable.size, INT32_MAX));
    kernel.shared.push_back({"shared variable " + source_name(variable.name), {address, size}});
    shared_end_ = uint64_t{address} + size + kSharedGap;
  }
  return address;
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

Kernel decode_kernel(const ModuleSyntax& module, uint32_t function, Architecture architecture, Fusing fusing) {
  return Linker(module, architecture, fusing).link(function);
}

void allocate_rows(std::span<Instruction> code, const std::vector<uint32_t>& branch_targets,
                   const std::vector<bool>& temporary, Function& function) {
  constexpr uint32_t kNone = UINT32_MAX;
  struct Life {
    uint32_t run = kNone;  // The straight run where it first appears.
    uint32_t last = 0;
    bool lasting = false;
    uint32_t row = kNone;
  };
  std::vector<Life> lives(temporary.size());
  const auto allocated = [](Slot slot) { return slot.bank() == Bank::Frame && slot.index() >= kFrameHeader; };
  // Reads come first, then writes.
  const auto for_each_slot = [&](Instruction& instruction, auto visit) {
    if (instruction.guard && allocated(instruction.guard)) visit(instruction.guard, false);
    for (size_t i = instruction.slots.size(); i-- > 0;) {
      if (allocated(instruction.slots[i])) visit(instruction.slots[i], i < instruction.results);
    }
  };

  for (uint32_t i = 0; i < code.size(); ++i) {
    const uint32_t run =
        std::upper_bound(branch_targets.begin(), branch_targets.end(), function.entry + i) - branch_targets.begin();
    for_each_slot(code[i], [&](Slot slot, bool writes) {
      Life& life = lives[slot.index()];
      if (life.run == kNone) life = {run, i, !temporary[slot.index()] && (!writes || code[i].guard)};
      life.lasting |= life.run != run;
      life.last = i;
    });
  }

  function.rows = kFrameHeader;
  for (Life& life : lives) {
    if (life.lasting) life.row = function.rows++;
  }
  function.lasting_rows = function.rows;
  std::vector<uint32_t> free_rows;
  std::vector<uint32_t> ended;
  for (uint32_t i = 0; i < code.size(); ++i) {
    for_each_slot(code[i], [&](Slot& slot, bool) {
      Life& life = lives[slot.index()];
      if (life.row == kNone) {
        if (free_rows.empty()) free_rows.push_back(function.rows++);
        life.row = free_rows.back();
        free_rows.pop_back();
      }
      if (!life.lasting && life.last == i) {
        ended.push_back(life.row);
        life.last = kNone;
      }
      slot = {Bank::Frame, life.row};
    });
    free_rows.insert(free_rows.end(), ended.begin(), ended.end());
    ended.clear();
  }
}

}  // namespace tpcheck::ptx
