#include "ptx/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ptx/footprint.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {

std::string triple(const Extents& extents) { return fmt::format("({}, {}, {})", extents[0], extents[1], extents[2]); }

Extents Launch::block_index(uint64_t cluster_number, uint32_t rank) const {
  Extents index = coordinates(rank, cluster);
  const Extents corner = coordinates(cluster_number, cluster_grid());
  for (int axis = 0; axis < 3; ++axis) index[axis] += corner[axis] * cluster[axis];
  return index;
}

void Launch::repeat_recording(const Region& region) {
  recorded.insert(&region);
  throw Repeat();
}

void run_launch(Launch& launch, Tally& tally) {
  // By the read alone: in the other order, it follows the last of several writes and not the first.
  const auto is_unjudged = [&](const auto& race) {
    return std::ranges::count(launch.followed_races, race.first.first, &Launch::Sites::first) == 0;
  };
  for (;; launch.memory.undo()) {
    try {
      run_grid(launch, tally);
    } catch (const Launch::Repeat&) {
      continue;
    }
    const auto race = std::ranges::find_if(launch.overwritten_reads, is_unjudged);
    if (launch.suspect || race == launch.overwritten_reads.end()) return;
    if (std::exchange(launch.reverses_warps, true)) throw Fault{race->second};
  }
}

History& Worker::history_of(const Region& global) {
  if (const auto found = histories_.find(&global); found != histories_.end()) return found->second;
  const bool is_known = earlier_ != nullptr && earlier_->histories_.contains(&global);
  return histories_
      .emplace(&global, History::of_global(global.size, is_known ? &earlier_->histories_.at(&global) : nullptr))
      .first->second;
}

void Worker::take_memory(uint64_t bytes) {
  if ((memory_ += bytes) <= kMostMemory) return;
  throw Fault{
      {FindingKind::Unsupported, fmt::format("the blocks that run at once need more than {} GiB for their registers, "
                                             "stacks and shared memory",
                                             kMostMemory >> 30)}};
}

bool Worker::waives(FindingKind kind, const Instruction& instruction) {
  if (!launch.waivers) return false;
  if (footprint != nullptr) throw Conflict();
  const auto [entry, added] = waived_.try_emplace({kind, &instruction});
  if (added) entry->second = launch.waivers(kind, launch.kernel.location_of(instruction));
  return entry->second;
}

}  // namespace tpcheck::ptx
