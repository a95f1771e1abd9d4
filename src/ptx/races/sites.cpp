#include <algorithm>
#include <set>

#include "ptx/passes.h"

namespace tpcheck::ptx {

void find_plain_sums(Kernel& kernel, const Function& function) {
  const std::span<Instruction> code = std::span(kernel.code).subspan(function.entry);
  if (std::ranges::none_of(code, [](const Instruction& each) { return each.accumulates; })) return;
  std::set<Slot> read;
  for (const Instruction& each : code) read.insert(each.slots.begin() + each.results, each.slots.end());
  for (Instruction& each : code) {
    if (each.accumulates && !read.contains(each.result(0))) each.acquires = each.signals = false;
  }
}

// Without optimisation, an atomic operation is a call.
void number_sites(Kernel& kernel) {
  const bool has_rechecks = std::ranges::any_of(kernel.code, [](const Instruction& each) { return each.rechecks; });
  bool recheck_follows = false;
  for (size_t pc = kernel.code.size(); pc-- > 0;) {
    Instruction& instruction = kernel.code[pc];
    instruction.is_guess = recheck_follows;
    instruction.rechecks |= has_rechecks && instruction.flow == Flow::Call;
    recheck_follows = instruction.rechecks || (recheck_follows && instruction.flow != Flow::Barrier);
  }
  kernel.sites = {0};
  for (size_t pc = 0; pc < kernel.code.size() && kernel.sites.size() < Stamp::kSites; ++pc) {
    Instruction& instruction = kernel.code[pc];
    if (!instruction.accesses && instruction.flow != Flow::Call) continue;
    instruction.site = kernel.sites.size();
    kernel.sites.push_back(pc);
  }
}

}  // namespace tpcheck::ptx
