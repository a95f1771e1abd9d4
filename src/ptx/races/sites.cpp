#include <algorithm>

#include "ptx/passes.h"

namespace tpcheck::ptx {
namespace {

// Whether an atomic operation that checks the loaded value again comes soon after. Without optimisation it is a call.
bool feeds_atomic(const std::vector<Instruction>& code, size_t pc) {
  constexpr size_t kReach = 64;
  for (size_t next = pc + 1; next < std::min(code.size(), pc + kReach); ++next) {
    if (code[next].rechecks || code[next].flow == Flow::Call) return true;
    if (code[next].flow == Flow::Barrier) break;
  }
  return false;
}

}  // namespace

void number_sites(Kernel& kernel) {
  kernel.sites = {0};
  const bool rechecks = std::ranges::any_of(kernel.code, [](const Instruction& each) { return each.rechecks; });
  for (size_t pc = 0; pc < kernel.code.size(); ++pc) {
    Instruction& instruction = kernel.code[pc];
    if ((!instruction.accesses && instruction.flow != Flow::Call) || kernel.sites.size() == Stamp::kSites) continue;
    instruction.site = kernel.sites.size();
    instruction.is_guess = rechecks && feeds_atomic(kernel.code, pc);
    kernel.sites.push_back(pc);
  }
}

}  // namespace tpcheck::ptx
