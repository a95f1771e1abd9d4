#pragma once

#include <map>
#include <set>

#include "ptx/kernel.h"
#include "ptx/memory.h"

namespace tpcheck::ptx {

// Gathers what a kernel's functions share, and decodes each function that one of them names.
class Linker {
 public:
  Linker(const ModuleSyntax& module, Architecture architecture, Fusing fusing, bool watches);

  Kernel link(uint32_t entry);

  Slot constant(const Row& row);
  Slot constant(uint32_t value);
  Slot special(SpecialRegister reader);

  // Each makes the thing part of the kernel, and returns its address.
  uint64_t use_function(uint32_t index);
  uint64_t use_variable(uint32_t index);
  uint32_t use_shared(const Variable& variable);

  const ModuleSyntax& module;
  const Architecture architecture;
  const Fusing fusing;
  const bool watches;  // The kernel reports its floating-point events.
  Kernel kernel;

 private:
  Function decode(uint32_t function);
  uint32_t pack_shared(uint32_t size, uint32_t alignment) const;
  void use_names_in_initializer(const Variable& variable);

  std::vector<uint32_t> functions_;  // The module's index of each of the kernel's.
  std::set<uint32_t> variables_;
  std::map<uint32_t, Slot> uniform_constants_;
  std::map<std::array<uint32_t, kLanes>, Slot> constants_;
  std::map<const char*, uint32_t> shared_addresses_;  // By the place of the name in the text.
};

}  // namespace tpcheck::ptx
