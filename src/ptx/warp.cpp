#include "ptx/warp.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/interruption.h"
#include "numeric/vectorized.h"
#include "ptx/cluster.h"
#include "ptx/module.h"

// Lanes have their own program counters. The group that is deepest in calls, and then earliest in the code, runs
// first, so lanes that went ahead wait for the others and the warp reconverges as early as it can.
namespace tpcheck::ptx {
namespace {

using State = Group::State;

void execute(Warp& warp, const Instruction& instruction) {
  if (warp.tracking) warp.track(warp, instruction);
  instruction.run(warp, instruction);
}

// Lanes that have waited for each other are in order. `__syncwarp` looks at its own masks.
void execute_together(Warp& warp, const Instruction& instruction) {
  if (instruction.flow == Flow::Aligned || instruction.results != 0) warp.knowledge.meet(warp.active, warp.alive);
  execute(warp, instruction);
  if (instruction.accesses) warp.knowledge.meet(warp.active, warp.alive);  // The access is the whole warp's.
}

// The lanes of `waiting`, at a collective instruction, whose every living partner is among `arrived`.
Lanes complete_lanes(const Warp& warp, const Instruction& instruction, Lanes waiting, Lanes arrived) {
  const Lanes missing = warp.alive & ~arrived;
  if (missing == 0) return waiting;
  if (instruction.flow == Flow::Aligned) return 0;
  const Row& members = warp.row(instruction.slots.back());
  return waiting & lanes_where([&](int lane) { return (members[lane] & missing) == 0; });
}

[[noreturn, gnu::noinline]] void report(const Warp& warp, const Instruction& instruction, Lanes lanes, FindingKind kind,
                                        const char* message) {
  warp.fault(instruction, first_lane(lanes), kind, message);
}

void execute_collective(Warp& warp, const Instruction& instruction) {
  if (instruction.flow == Flow::Aligned && warp.active != kAllLanes) {
    report(warp, instruction, warp.active, FindingKind::Invalid,
           "this instruction needs all 32 threads of the warp, but some have exited or were never launched");
  }
  execute_together(warp, instruction);
}

// Lanes in different branches may meet in different copies of one collective instruction. Their operands are brought
// together in the scratch rows. Returns whether any lane could go on.
bool meet_across_branches(Warp& warp, const Instruction& model) {
  const auto instruction_of = [&](const Group& group) -> const Instruction& { return warp.kernel->code[group.pc]; };
  std::vector<Group> meeting;
  std::copy_if(warp.groups.begin(), warp.groups.end(), std::back_inserter(meeting), [&](const Group& group) {
    return group.state == State::Gathering && instruction_of(group).run == model.run &&
           instruction_of(group).variant == model.variant;
  });
  const auto copy = [&](Slot to, Slot from) {
    warp.write(to, warp.row(from));
    if (warp.tracking) warp.write_shadow(to, warp.shadow(from));
  };
  thread_local Instruction joint;
  joint = model;
  for (uint32_t i = 0; i < joint.slots.size(); ++i) joint.slots[i] = Slot(Bank::Scratch, i);
  Lanes arrived = 0;
  for (const Group& group : meeting) {
    warp.select_frame(group.frame);
    warp.active = group.lanes;
    arrived |= group.lanes;
    for (size_t i = 0; i < joint.sources(); ++i) copy(joint.source(i), instruction_of(group).source(i));
  }
  const Lanes complete = complete_lanes(warp, joint, arrived, arrived);
  if (complete == 0) return false;
  warp.active = complete;
  execute_together(warp, joint);
  for (Group& group : warp.groups) group.lanes &= ~complete;
  std::erase_if(warp.groups, [](const Group& group) { return group.lanes == 0; });
  for (const Group& group : meeting) {
    warp.select_frame(group.frame);
    warp.active = group.lanes & complete;
    for (size_t i = 0; i < joint.results; ++i) copy(instruction_of(group).result(i), joint.result(i));
    warp.add({group.pc + 1, group.frame, warp.active});
  }
  return true;
}

bool meet_across_branches(Warp& warp) {
  for (size_t i = 0; i < warp.groups.size(); ++i) {
    const Instruction& instruction = warp.kernel->code[warp.groups[i].pc];
    const bool candidate = warp.groups[i].state == State::Gathering && instruction.flow == Flow::Collective;
    if (candidate && meet_across_branches(warp, instruction)) return true;
  }
  return false;
}

// A loop that has run for long yields as if it polled, so that it is seen if it only repeats itself.
[[gnu::noinline]] void look_at_loop(Warp& warp, const Instruction& instruction, uint64_t work) {
  constexpr uint64_t kWorkBetweenLooks = 1 << 16;
  end_if_interrupted();
  Cluster& cluster = *warp.cluster;
  if (work > cluster.work_limit)
    report(warp, instruction, warp.active, FindingKind::Unsupported,
           "the instruction budget is spent: this loop may never end");
  cluster.next_look = std::min(work + kWorkBetweenLooks, cluster.work_limit);
  warp.poll(instruction, false);
}

// Every loop takes a backward branch and every recursion makes a call, so the budget is checked at those.
void check_budget(Warp& warp, const Instruction& instruction, uint64_t uncounted_work = 0) {
  const uint64_t work = warp.cluster->tally.work + uncounted_work;
  if (work > warp.cluster->next_look) [[unlikely]]
    look_at_loop(warp, instruction, work);
}

// Moves the active lanes on from an instruction that transfers control.
[[gnu::noinline]] void transfer(Warp& warp, const Instruction& instruction, uint32_t pc) {
  const auto jump = [&](uint32_t target, Lanes lanes) {
    if (target <= pc) check_budget(warp, instruction);
    const bool yields = target <= pc && std::exchange(warp.polled, false);
    warp.cluster->yields += yields;
    warp.add({target, warp.frame, lanes, yields ? State::Yielded : State::Ready});
  };
  for (size_t i = 0; instruction.flow > Flow::Aligned && i < instruction.sources(); ++i) {
    require_defined(warp, instruction, instruction.source(i), warp.active, "steers control");
  }
  switch (instruction.flow) {
    case Flow::Branch: return jump(instruction.immediate, warp.active);
    case Flow::BranchTable:
      return for_each_lane(warp.active, [&](int lane) {
        const std::vector<int64_t>& targets = warp.kernel->branch_tables[instruction.immediate];
        const uint32_t index = warp.row(instruction.source(0))[lane];
        if (index >= targets.size())
          report(warp, instruction, 1U << lane, FindingKind::Invalid, "the index is past the last branch target");
        jump(targets[index], 1U << lane);
      });
    case Flow::Call: check_budget(warp, instruction); return call(warp, instruction, pc);
    case Flow::Return: return return_from_call(warp, instruction);
    case Flow::Exit:
      warp.alive &= ~warp.active;
      for (Group& group : warp.groups) {
        if (group.state == State::Gathering) group.state = State::Ready;  // It may have been waiting for these lanes.
      }
      return;
    case Flow::Barrier: return warp.add({pc, warp.frame, warp.active, State::AtBarrier});
    case Flow::Collective:
    case Flow::Aligned: {
      const Lanes waiting = warp.active;
      warp.active = complete_lanes(warp, instruction, waiting, waiting);
      if (warp.active != 0) execute_collective(warp, instruction);
      warp.add({pc + 1, warp.frame, warp.active});
      return warp.add({pc, warp.frame, waiting & ~warp.active, State::Gathering});
    }
    case Flow::Next: break;
  }
  TPCHECK_UNREACHABLE();
}

void count_outcome(const Warp& warp, const Instruction& instruction, Lanes lanes) {
  const Lanes holding = lanes & nonzero_lanes(warp.row(instruction.guard ? instruction.guard : instruction.source(0)));
  ++warp.block->launch.branches[instruction.statement][holding == 0 ? 0 : holding == lanes ? 2 : 1];
}

// Runs a group until it splits, waits, or reaches or passes `meeting`, where another group is.
template <bool kCounts>
void run_group(Warp& warp, Group group, uint32_t meeting) {
  const Instruction* const code = warp.kernel->code.data();
  const Instruction* const end = code + meeting;
  const Instruction* next = code + group.pc;
  const Lanes lanes = group.lanes;
  Lanes leaving = 0;
  Lanes skipping = 0;
  Tally tally;
  while (next < end) {
    const Instruction& instruction = *next++;
    tally += {1, instruction.cost, instruction.choices};
    if (kCounts && instruction.is_counted) count_outcome(warp, instruction, lanes);
    Lanes active = lanes;
    if (instruction.guard) {
      if (warp.tracking) {
        if (instruction.flow == Flow::Branch) skipping = skip_undefined_fork(warp, instruction, lanes);
        if (skipping != 0) {
          --next;  // The other lanes come back to it.
          break;
        }
        active &= ~lanes_with_undefined_guard(warp, instruction, lanes);
      }
      active &= nonzero_lanes(warp.row(instruction.guard)) ^ (instruction.guard_negated ? kAllLanes : 0);
      if (active == 0) continue;
    }
    warp.active = active;
    if (instruction.flow == Flow::Next) {
      execute(warp, instruction);
    } else if (instruction.flow <= Flow::Aligned && active == kAllLanes) {
      execute_together(warp, instruction);
    } else if (instruction.flow == Flow::Branch && active == lanes && !warp.polled) {
      next = code + instruction.immediate;
      if (next <= &instruction) check_budget(warp, instruction, tally.work);
    } else {
      leaving = active;
      break;
    }
  }
  warp.cluster->tally += tally;
  const auto pc = static_cast<uint32_t>(next - code);
  warp.add({pc, group.frame, lanes & ~leaving & ~skipping});
  if (leaving != 0) transfer(warp, code[pc - 1], pc - 1);
}

}  // namespace

void Warp::start(Lanes threads) {
  alive = active = threads;
  tracking = polled = false;
  clock = 0;
  cluster_phase = 0;
  issuer.reset();
  waiting = {};
  specials.resize(kernel->specials.size());
  for (size_t i = 0; i < specials.size(); ++i) specials[i] = kernel->specials[i](*this);
  banks = {nullptr, const_cast<Row*>(kernel->constants.data()), specials.data(), cluster->scratch.data()};
  frame = 0;
  enter(kernel->functions[0], kZeroRow);
  groups.assign(1, {kernel->functions[0].entry, 0, threads});
}

void Warp::select_frame(uint32_t first_row) {
  frame = first_row;
  banks[0] = registers.data() + frame;
  if (tracking) shadow_banks = {shadows.data() + kScratchRows + frame, nullptr, nullptr, shadows.data()};
}

[[gnu::noinline]] void Warp::add(Group group) {
  if (group.lanes == 0) return;
  for (Group& other : groups) {
    if (other.pc != group.pc || other.frame != group.frame) continue;
    // Lanes that have yet to execute a barrier's instruction stay apart from those that wait in it.
    if ((other.state == State::AtBarrier) != (group.state == State::AtBarrier)) continue;
    other.lanes |= group.lanes;
    if (other.state != group.state || other.state == State::Gathering) other.state = State::Ready;
    return;
  }
  groups.push_back(group);
}

void Warp::run() {
  const auto run_vectorized =
      block->launch.branches != nullptr ? vectorized<run_group<true>>() : vectorized<run_group<false>>();
  for (Group& group : groups) {
    if (group.state == State::Yielded) group.state = State::Ready;
  }
  do {
    for (;;) {
      auto first = groups.end();
      for (auto group = groups.begin(); group != groups.end(); ++group) {
        if (group->state != State::Ready) continue;
        if (first == groups.end() || std::pair(first->frame, group->pc) < std::pair(group->frame, first->pc))
          first = group;
      }
      if (first == groups.end()) break;
      const Group group = *first;
      groups.erase(first);
      auto meeting = static_cast<uint32_t>(kernel->code.size());
      for (const Group& other : groups) {
        if (other.frame == group.frame && other.pc > group.pc) meeting = std::min(meeting, other.pc);
      }
      select_frame(group.frame);
      run_vectorized(*this, group, meeting);
    }
  } while (meet_across_branches(*this));
}

void Warp::poll(const Instruction& instruction, bool of_memory) {
  polled = true;
  last_poll = &blamed(instruction, first_lane(active));
  if (instruction.accesses && (instruction.steers || !of_memory)) waiting.note_poll(!of_memory);
  cluster->polls_memory |= of_memory && !waiting.is_only_for_mbarrier();
}

const Instruction& Warp::caller_of(const Instruction& instruction, int lane) const {
  const Instruction* found = &instruction;
  for (uint32_t row = frame; row != 0 && kernel->statements[found->statement].is_library;) {
    const Instruction& caller = kernel->code[registers[row + kReturnAddress.index()][issuer.value_or(lane)] - 1];
    if (kernel->statements[caller.statement].source.line != 0) found = &caller;
    row -= kernel->functions[kernel->calls[caller.immediate].caller].rows;
  }
  return *found;
}

Finding Warp::finding(const Instruction& instruction, int lane, FindingKind kind, const std::string& message) const {
  const Provenance& statement = kernel->statements[instruction.statement];
  return {
      .kind = kind,
      .message = message,
      .source = locate(instruction, lane),
      .details = {{"kernel", demangled(kernel->syntax->name)},
                  {"block", triple(block->index)},
                  {"thread", triple(coordinates(index * kLanes + issuer.value_or(lane), block->launch.shape.block))},
                  {"instruction", fmt::format("{} (PTX line {})", statement.mnemonic, statement.line)}}};
}

[[gnu::noinline]] void Warp::fault(const Instruction& instruction, int lane, FindingKind kind,
                                   const std::string& message, const std::string& tensor) const {
  Fault fault = {finding(instruction, lane, kind, message)};
  fault.finding.tensor = tensor;
  throw std::move(fault);
}

}  // namespace tpcheck::ptx
