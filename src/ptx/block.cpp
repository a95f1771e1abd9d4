#include "ptx/block.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "numeric/vectorized.h"
#include "ptx/cluster.h"

namespace tpcheck::ptx {

// With its shadow and a usual history.
constexpr uint64_t kBytesForSharedByte = 4;

Block::Block(Cluster& cluster, uint32_t rank)
    : launch(cluster.launch), rank(rank), cluster_(cluster), warps_(launch.warps()) {
  order_.reserve(warps_.size());
  Extents at = {0, 0, 0};
  for (uint32_t i = 0; i < warps_.size(); ++i) {
    warps_[i].cluster = &cluster;
    warps_[i].block = this;
    warps_[i].kernel = &launch.kernel;
    warps_[i].index = i;
    order_.push_back(launch.choices.in_turn(launch.reverses_warps ? warps_.size() - 1 - i : i, warps_.size()));
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int axis = 0; axis < 3; ++axis) warps_[i].thread_index[axis][lane] = at[axis];
      for (int axis = 0; axis < 3 && ++at[axis] == launch.shape.block[axis]; ++axis) at[axis] = 0;
    }
  }
  shared_.reserve(2 + launch.kernel.shared.size());
  shared_.emplace_back("dynamic shared memory", kDynamicSharedAddress, launch.shape.shared_bytes, kNeverWritten);
  shared_.emplace_back("reserved shared memory",
                       launch.kernel.module->packs_shared ? kPackedReservedAddress : kReservedSharedAddress,
                       launch.kernel.uses_reserved_shared ? kReservedSharedBytes : 0, kNeverWritten);
  for (const SharedVariable& variable : launch.kernel.shared) {
    shared_.emplace_back(variable.name, variable.extent.offset, variable.extent.size, kNeverWritten);
  }

  for (Region& region : shared_) {
    cluster.worker.take_memory(kBytesForSharedByte * region.size);
    region.holds_undefined = true;
    region.history = History::of_shared(region.size);
  }
}

void Block::start(uint64_t cluster_number) {
  index = launch.block_index(cluster_number, rank);
  for (Barrier& barrier : barriers_) barrier.clear();
  exited_.clear();
  for (Region& region : shared_) {
    if (region.size == 0) continue;
    const bool is_reserved = &region == &reserved_shared();
    if (is_reserved) std::memset(region.data, 0, region.size);
    std::memset(region.shadow.data(), is_reserved ? kDefined : kNeverWritten, region.size);
    region.history.clear();
  }
  for (Warp& warp : warps_) {
    warp.knowledge.start(cluster_.time, rank * warps_.size() + warp.index);
    warp.start(kAllLanes >> (kLanes - std::min<uint32_t>(launch.threads() - warp.index * kLanes, kLanes)));
  }
  live_warps_ = all_warps();
  waiting_warps_ = 0;
}

Region& Block::nearest_shared(uint32_t address) {
  const auto distance = [&](const Region& region) {
    const auto offset = static_cast<int32_t>(address - region.address);
    return offset < 0 ? -int64_t{offset} : std::max<int64_t>(offset + 1 - static_cast<int64_t>(region.size), 0);
  };
  return *std::ranges::min_element(shared_, {}, distance);
}

bool Block::take_turns() { return vectorized<turns_of>()(*this); }

bool Block::turns_of(Block& block) { return block.give_turns(); }

bool Block::give_turns() {
  if ((live_warps_ & ~waiting_warps_) == 0) return false;
  for (const uint32_t i : order_) {
    if (((live_warps_ & ~waiting_warps_) >> i & 1) == 0) continue;
    Warp& warp = warps_[i];
    warp.run();
    if (warp.alive == 0) {
      live_warps_ &= ~(1U << i);
      if (live_warps_ != 0) warp.knowledge.arrive(exited_);
      cluster_.note_exit(warp);
    } else if (!warp.has_group(Group::State::Yielded)) {
      waiting_warps_ |= 1U << i;
      if (!warp.has_group(Group::State::Gathering)) arrive(warp);
    }
    if (waiting_warps_ != 0) release_barriers();
  }
  return true;
}

// Every living lane of the warp is at a barrier instruction.
void Block::arrive(Warp& warp) {
  const auto kind_at = [&](const Group& group) {
    return static_cast<BarrierKind>(launch.kernel.code[group.pc].variant);
  };
  const BarrierKind first_kind = kind_at(warp.groups[0]);
  const auto differs = [&](const Group& group) {
    return kind_at(group) != first_kind && std::max(kind_at(group), first_kind) >= BarrierKind::Warpgroup;
  };
  if (std::ranges::any_of(warp.groups, differs)) return;  // Its lanes wait for each other for ever.
  warp.knowledge.meet(warp.alive, warp.alive);
  if (first_kind == BarrierKind::ClusterArrive) return cluster_.arrive(warp);
  if (first_kind == BarrierKind::ClusterWait) return cluster_.wait(warp);

  uint32_t number = 0;
  bool waits = false;
  Barrier::Counts arrival;
  for (const Group& group : warp.groups) {
    const Instruction& instruction = launch.kernel.code[group.pc];
    const int lane = first_lane(group.lanes);
    warp.select_frame(group.frame);
    const uint32_t named = warp.row(instruction.source(0))[lane];
    const uint32_t threads = warp.row(instruction.source(1))[lane];
    if (named >= kNamedBarriers || threads % kLanes != 0) {
      warp.fault(instruction, lane, FindingKind::Invalid,
                 fmt::format("barrier {} for {} threads: barriers are numbered 0 to 15, and count whole warps", named,
                             threads));
    }
    if (arrival.threads != 0 && named != number) return;
    number = named;
    waits |= kind_at(group) != BarrierKind::Arrive;
    arrival.expected = threads / kLanes;
    arrival.threads += std::popcount(group.lanes);
    if (instruction.results != 0)
      arrival.true_threads += std::popcount(nonzero_lanes(warp.row(instruction.source(2))) & group.lanes);
  }
  if (first_kind == BarrierKind::Warpgroup) number = kNamedBarriers + warp.index / kWarpgroupWarps;
  if (barriers_.size() <= number) barriers_.resize(number + 1);
  Barrier& barrier = barriers_[number];
  Barrier::Counts& counts = barrier.counts;
  counts.arrived |= 1U << warp.index;
  counts.waiting |= waits ? 1U << warp.index : 0;
  counts.arrivals += 1;
  counts.expected = arrival.expected != 0 ? arrival.expected : warps_.size();
  counts.threads += arrival.threads;
  counts.true_threads += arrival.true_threads;
  warp.knowledge.arrive(barrier.handover);
  if (!waits) release(warp);
  if (counts.arrivals >= counts.expected) complete(barrier, 0);
}

// Exited warps count as arrived, once no living warp is missing.
void Block::release_barriers() {
  const uint32_t exited = all_warps() & ~live_warps_;
  if (exited == 0) return;
  for (Barrier& barrier : std::span(barriers_).first(std::min<size_t>(barriers_.size(), kNamedBarriers))) {
    const Barrier::Counts& counts = barrier.counts;
    if (counts.waiting == 0 || (live_warps_ & ~counts.arrived) != 0) continue;
    if (counts.arrivals + std::popcount(exited & ~counts.arrived) < counts.expected) continue;
    complete(barrier, exited);
  }
}

// Every warp will follow every read that a warp has made.
void Block::settle_reads() {
  ClusterTime& time = cluster_.time;
  time.settled = time.close();
  for (Region& region : shared_)
    std::erase_if(region.history.pending_reads, [&](const Visit& read) { return time.is_warp(read.stamp.agent()); });
}

// The barrier follows all that the `exited` warps did. A warp that only arrived may have gone on, unordered.
void Block::complete(Barrier& barrier, uint32_t exited) {
  const Barrier::Counts& counts = barrier.counts;
  if (exited != 0) barrier.handover.join(exited_);
  if ((counts.waiting | exited) == all_warps() && cluster_.blocks.size() == 1) settle_reads();
  for_each_lane(counts.waiting, [&](int i) {
    Warp& warp = warps_[i];
    const auto kind = static_cast<BarrierKind>(launch.kernel.code[warp.groups[0].pc].variant);
    const bool holds = kind == BarrierKind::All ? counts.true_threads == counts.threads : counts.true_threads != 0;
    warp.knowledge.learn(barrier.handover);
    if (kind == BarrierKind::Warpgroup) warp.knowledge.commit(Knowledge::Stream::Products);
    release(warp, kind == BarrierKind::Count ? counts.true_threads : holds ? UINT32_MAX : 0);
  });
  barrier.clear();
}

void Block::release(Warp& warp, uint32_t result) {
  waiting_warps_ &= ~(1U << warp.index);
  for (Group& group : warp.groups) {
    const Instruction& instruction = launch.kernel.code[group.pc++];
    group.state = Group::State::Ready;
    if (instruction.results == 0) continue;
    warp.select_frame(group.frame);
    warp.active = group.lanes;
    warp.write(instruction.result(0), uniform_row(result));
    if (warp.tracking) warp.write_shadow(instruction.result(0), kZeroRow);
  }
}

}  // namespace tpcheck::ptx
