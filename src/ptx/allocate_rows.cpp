#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <map>
#include <numeric>
#include <set>

#include "ptx/passes.h"

namespace tpcheck::ptx {
namespace {

// Calls `visit(slot, writes)` for the instruction's registers and temporaries: reads first, then writes.
template <class Visit>
void for_each_slot(Instruction& instruction, const Visit& visit) {
  const auto allocated = [](Slot slot) { return slot.bank() == Bank::Frame && slot.index() >= kFrameHeader; };
  if (instruction.guard && allocated(instruction.guard)) visit(instruction.guard, false);
  for (size_t i = instruction.slots.size(); i-- > 0;) {
    if (allocated(instruction.slots[i])) visit(instruction.slots[i], i < instruction.results);
  }
}

// Of the first `rows` rows, those that some path reads before it writes them. Each branch target keeps the rows that
// every path to it has written; those sets only shrink, so the search ends.
std::vector<uint32_t> read_unwritten(Kernel& kernel, uint32_t entry, const std::vector<bool>& is_target,
                                     uint32_t rows) {
  // Past this many bits in those sets, every row is taken to be one, which only makes each call slower.
  constexpr uint64_t kMostBits = 1 << 28;
  if (std::ranges::count(is_target, true) * uint64_t{rows} > kMostBits) {
    std::vector<uint32_t> all(rows - kFrameHeader);
    std::iota(all.begin(), all.end(), kFrameHeader);
    return all;
  }
  using Rows = boost::dynamic_bitset<>;
  std::map<size_t, Rows> written_at = {{entry, Rows(rows)}};
  std::set<size_t> pending = {entry};
  std::set<uint32_t> found;
  while (!pending.empty()) {
    size_t pc = pending.extract(pending.begin()).value();
    Rows written = written_at.at(pc);
    const auto reach = [&](size_t target) {
      const auto [known, is_new] = written_at.try_emplace(target, written);
      if (is_new || !known->second.is_subset_of(written)) pending.insert(target);
      known->second &= written;
    };
    for (bool goes_on = true; goes_on && pc < kernel.code.size();) {
      Instruction& instruction = kernel.code[pc++];
      for_each_slot(instruction, [&](Slot slot, bool writes) {
        if (slot.index() >= rows || written[slot.index()]) return;
        if (!writes) found.insert(slot.index());
        if (writes && !instruction.guard) written.set(slot.index());
      });
      for_each_target(kernel, instruction, reach);
      const Flow flow = instruction.flow;
      goes_on = instruction.guard ||
                (flow != Flow::Branch && flow != Flow::BranchTable && flow != Flow::Return && flow != Flow::Exit);
      if (goes_on && pc < kernel.code.size() && is_target[pc - entry]) {
        reach(pc);
        break;
      }
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace

void allocate_rows(Kernel& kernel, Function& function, const std::vector<bool>& temporary) {
  const std::span code = std::span(kernel.code).subspan(function.entry);
  std::vector<bool> is_target(code.size());
  for (Instruction& instruction : code) {
    for_each_target(kernel, instruction, [&](int64_t target) { is_target[target - function.entry] = true; });
  }

  constexpr uint32_t kNone = UINT32_MAX;
  struct Life {
    uint32_t run = kNone;  // The straight run where it first appears.
    uint32_t last = 0;
    bool lasting = false;
    uint32_t row = kNone;
  };
  std::vector<Life> lives(temporary.size());
  for (uint32_t i = 0, run = 0; i < code.size(); ++i) {
    run += is_target[i];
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
  const uint32_t lasting_rows = function.rows;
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
  function.unwritten_rows = read_unwritten(kernel, function.entry, is_target, lasting_rows);
}

}  // namespace tpcheck::ptx
