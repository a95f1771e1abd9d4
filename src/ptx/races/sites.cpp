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

namespace {

// Follows the results along one path. Without optimisation, they leave through a return.
bool decides_branch(const std::vector<Instruction>& code, size_t pc) {
  constexpr int kReach = 128;
  std::set<Slot> holders(code[pc].slots.begin(), code[pc].slots.begin() + code[pc].results);
  for (int step = 0; step < kReach && pc + 1 < code.size(); ++step) {
    const Instruction& next = code[++pc];
    if (next.flow == Flow::Return || (next.flow == Flow::Branch && holders.contains(next.guard))) return true;
    if (next.flow == Flow::Branch && !next.guard) pc = next.immediate - 1;
    const bool depends =
        holders.contains(next.guard) || std::any_of(next.slots.begin() + next.results, next.slots.end(),
                                                    [&](Slot source) { return holders.contains(source); });
    for (size_t i = 0; i < next.results; ++i) {
      if (depends) holders.insert(next.result(i));
      if (!depends && !next.guard) holders.erase(next.result(i));
    }
  }
  return false;
}

}  // namespace

// Without optimisation, an atomic operation is a call.
void number_sites(Kernel& kernel) {
  const bool has_rechecks = std::ranges::any_of(kernel.code, [](const Instruction& each) { return each.rechecks; });
  bool recheck_follows = false;
  for (size_t pc = kernel.code.size(); pc-- > 0;) {
    Instruction& instruction = kernel.code[pc];
    instruction.is_guess = recheck_follows;
    instruction.steers = instruction.acquires && decides_branch(kernel.code, pc);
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
