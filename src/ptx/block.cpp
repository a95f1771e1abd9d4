#include "ptx/block.h"

#include <fmt/core.h>

#include <algorithm>

namespace tpcheck::ptx {
namespace {

// After this many turns of loops that poll memory, other blocks get a turn.
constexpr uint32_t kYieldsPerTurn = 64;

}  // namespace

Block::Block(Launch& launch, Footprint* footprint)
    : launch(launch), footprint(footprint), warps_((launch.threads() + kLanes - 1) / kLanes) {
  for (std::vector<Row>& rows : thread_index) rows.resize(warps_.size());
  std::array<uint32_t, 3> at = {0, 0, 0};
  for (uint32_t i = 0; i < warps_.size(); ++i) {
    warps_[i].block = this;
    warps_[i].kernel = &launch.kernel;
    warps_[i].index = i;
    order_.push_back(launch.choices.in_turn(i, warps_.size()));
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int axis = 0; axis < 3; ++axis) thread_index[axis][i][lane] = at[axis];
      for (int axis = 0; axis < 3 && ++at[axis] == launch.shape.block[axis]; ++axis) at[axis] = 0;
    }
  }
  shared_.emplace_back("dynamic shared memory", kDynamicSharedAddress, launch.shape.shared_bytes, kNeverWritten);
  shared_.emplace_back("reserved shared memory", kReservedSharedAddress, kReservedSharedBytes, kNeverWritten);
  for (const SharedVariable& variable : launch.kernel.shared) {
    shared_.emplace_back(variable.name, variable.extent.offset, variable.extent.size, kNeverWritten);
  }

  for (Region& region : shared_) region.holds_undefined = true;
}

void Block::start(uint64_t linear_index) {
  index = coordinates(linear_index, launch.shape.grid);
  origins.clear();
  barriers_.fill({});
  for (Region& region : shared_) std::fill(region.shadow.begin(), region.shadow.end(), kNeverWritten);
  Region& reserved = shared_at(kReservedSharedAddress);
  std::fill_n(reserved.data, reserved.size, 0);
  std::fill_n(reserved.shadow.begin(), reserved.size, kDefined);
  for (Warp& warp : warps_)
    warp.start(kAllLanes >> (kLanes - std::min<uint32_t>(launch.threads() - warp.index * kLanes, kLanes)));
  live_warps_ = UINT32_MAX >> (32 - warps_.size());
  waiting_warps_ = 0;
}

bool Block::run(uint64_t limit) {
  work_limit = limit;
  for (yields = 0; live_warps_ != 0 && yields < kYieldsPerTurn;) {
    if ((live_warps_ & ~waiting_warps_) == 0) report_deadlock();
    for (const uint32_t i : order_) {
      if (((live_warps_ & ~waiting_warps_) >> i & 1) == 0) continue;
      Warp& warp = warps_[i];
      warp.run();
      const auto count = [&](Group::State state) {
        return std::count_if(warp.groups.begin(), warp.groups.end(),
                             [&](const Group& group) { return group.state == state; });
      };
      if (warp.alive == 0) {
        live_warps_ &= ~(1U << i);
      } else if (count(Group::State::Yielded) == 0) {
        waiting_warps_ |= 1U << i;
        if (count(Group::State::Gathering) == 0) arrive(warp);
      }
      if (waiting_warps_ != 0) release_barriers();
    }
  }
  return live_warps_ == 0;
}

// Every living lane of the warp is at a barrier instruction.
void Block::arrive(Warp& warp) {
  uint32_t number = 0;
  bool waits = false;
  Barrier arrival;
  for (const Group& group : warp.groups) {
    const Instruction& instruction = launch.kernel.code[group.pc];
    const int lane = first_lane(group.lanes);
    warp.select_frame(group.frame);
    const uint32_t named = warp.row(instruction.source(0))[lane];
    const uint32_t threads = warp.row(instruction.source(1))[lane];
    if (named >= barriers_.size() || threads % kLanes != 0) {
      warp.fault(instruction, lane, FindingKind::Invalid,
                 fmt::format("barrier {} for {} threads: barriers are numbered 0 to 15, and count whole warps", named,
                             threads));
    }
    if (arrival.threads != 0 && named != number) return;  // Its lanes wait for each other for ever.
    number = named;
    waits |= static_cast<BarrierKind>(instruction.variant) != BarrierKind::Arrive;
    arrival.expected = threads / kLanes;
    arrival.threads += std::popcount(group.lanes);
    if (instruction.results != 0)
      arrival.true_threads += std::popcount(nonzero_lanes(warp.row(instruction.source(2))) & group.lanes);
  }
  Barrier& barrier = barriers_[number];
  barrier.arrived |= 1U << warp.index;
  barrier.waiting |= waits ? 1U << warp.index : 0;
  barrier.arrivals += 1;
  barrier.expected = arrival.expected != 0 ? arrival.expected : warps_.size();
  barrier.threads += arrival.threads;
  barrier.true_threads += arrival.true_threads;
  if (!waits) release(warp, barrier);
  if (barrier.arrivals >= barrier.expected) complete(barrier);
}

// Exited warps count as arrived, once no living warp is missing.
void Block::release_barriers() {
  const uint32_t exited = UINT32_MAX >> (32 - warps_.size()) & ~live_warps_;
  if (exited == 0) return;
  for (Barrier& barrier : barriers_) {
    if (barrier.waiting == 0 || (live_warps_ & ~barrier.arrived) != 0) continue;
    if (barrier.arrivals + std::popcount(exited & ~barrier.arrived) >= barrier.expected) complete(barrier);
  }
}

void Block::complete(Barrier& barrier) {
  for_each_lane(barrier.waiting, [&](int i) { release(warps_[i], barrier); });
  barrier = {};
}

void Block::release(Warp& warp, const Barrier& barrier) {
  waiting_warps_ &= ~(1U << warp.index);
  for (Group& group : warp.groups) {
    const Instruction& instruction = launch.kernel.code[group.pc++];
    group.state = Group::State::Ready;
    if (instruction.results == 0) continue;
    const auto kind = static_cast<BarrierKind>(instruction.variant);
    const bool holds = kind == BarrierKind::All ? barrier.true_threads == barrier.threads : barrier.true_threads != 0;
    warp.select_frame(group.frame);
    warp.active = group.lanes;
    warp.write(instruction.result(0), uniform_row(kind == BarrierKind::Count ? barrier.true_threads
                                                  : holds                    ? UINT32_MAX
                                                                             : 0));
    if (warp.tracking) warp.write_shadow(instruction.result(0), kZeroRow);
  }
}

void Block::report_deadlock() {
  // Lanes that wait for their own warp are the likelier cause, for they hold up the barriers too.
  const auto report = [&](Group::State state, const char* message) {
    for (Warp& warp : warps_) {
      for (const Group& group : warp.groups) {
        if (group.state != state) continue;
        warp.select_frame(group.frame);
        warp.fault(launch.kernel.code[group.pc], first_lane(group.lanes), FindingKind::Deadlock, message);
      }
    }
  };
  report(Group::State::Gathering, "this instruction waits for threads of its warp that never reach it");
  report(Group::State::AtBarrier, "this barrier waits for threads that never reach it");
  TPCHECK_UNREACHABLE();
}

}  // namespace tpcheck::ptx
