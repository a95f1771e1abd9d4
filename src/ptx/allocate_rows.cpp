#include "ptx/passes.h"

namespace tpcheck::ptx {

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
  const auto allocated = [](Slot slot) { return slot.bank() == Bank::Frame && slot.index() >= kFrameHeader; };
  // Reads come first, then writes.
  const auto for_each_slot = [&](Instruction& instruction, auto visit) {
    if (instruction.guard && allocated(instruction.guard)) visit(instruction.guard, false);
    for (size_t i = instruction.slots.size(); i-- > 0;) {
      if (allocated(instruction.slots[i])) visit(instruction.slots[i], i < instruction.results);
    }
  };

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
