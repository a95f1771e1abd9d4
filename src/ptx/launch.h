#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "ptx/inspection.h"
#include "ptx/kernel.h"
#include "ptx/memory.h"

namespace tpcheck::ptx {

class Footprint;

using Extents = std::array<uint32_t, 3>;

inline uint64_t volume(const Extents& extents) { return uint64_t{extents[0]} * extents[1] * extents[2]; }

// The x, y and z of the `linear`-th of `extents`.
inline Extents coordinates(uint64_t linear, const Extents& extents) {
  const uint64_t rest = linear / extents[0];
  return {static_cast<uint32_t>(linear % extents[0]), static_cast<uint32_t>(rest % extents[1]),
          static_cast<uint32_t>(rest / extents[1])};
}

// "(1, 2, 3)"
std::string triple(const Extents& extents);

// An undefined value that mattered, from memory that another thread may yet write. Then the fault is a race.
struct Suspect {
  Finding finding;
  std::string region;
  bool is_global = false;
};

struct Launch {
  const Kernel& kernel;
  LaunchShape shape;
  Extents cluster;  // In blocks.
  Choices choices;
  GlobalMemory memory;
  uint64_t budget = 0;  // The work that may be done without a cluster finishing.
  const Waivers& waivers;
  Inspection* inspection = nullptr;
  BranchCounts* branches = nullptr;  // The inspection's, for each statement.
  bool used_global_atomics = false;
  std::optional<Suspect> suspect;

  using Sites = std::pair<uint32_t, uint32_t>;  // Of a read and a write that race.
  std::set<Sites> followed_races;               // The write came first, and what was read is followed.
  std::map<Sites, Finding> overwritten_reads;   // The read came first.
  bool reverses_warps = false;

  // Reads of global memory are recorded only for a while, unless something writes there. A later write starts the
  // launch again, with all of them recorded.
  struct Repeat {};
  std::set<const Region*> recorded;
  [[noreturn]] void repeat_recording(const Region& region);

  uint32_t threads() const { return volume(shape.block); }
  uint32_t warps() const { return (threads() + kLanes - 1) / kLanes; }
  Extents cluster_grid() const {
    return {shape.grid[0] / cluster[0], shape.grid[1] / cluster[1], shape.grid[2] / cluster[2]};
  }
  uint64_t clusters() const { return volume(cluster_grid()); }
  Extents block_index(uint64_t cluster_number, uint32_t rank) const;
};

struct Tally {
  uint64_t instructions = 0;
  uint64_t work = 0;  // The sum of their costs.
  uint32_t choices = 0;

  void operator+=(const Tally& other) {
    instructions += other.instructions;
    work += other.work;
    choices |= other.choices;
  }
};

// What one thread of the host keeps while it runs clusters of a launch.
class Worker {
 public:
  explicit Worker(Launch& launch) : launch(launch) {}
  // One of several that go on from where `earlier` is, which then stays unchanged.
  Worker(const Worker& earlier, Footprint& footprint)
      : launch(earlier.launch), footprint(&footprint), timeline(earlier.timeline), earlier_(&earlier) {}

  History& history_of(const Region& global);
  // Counts what its blocks take for their registers, stacks and shared memory. Throws a Fault past the limit.
  void take_memory(uint64_t bytes);
  // Whether such a finding at the instruction's own line is waived.
  bool waives(FindingKind kind, const Instruction& instruction);

  Launch& launch;
  Footprint* const footprint = nullptr;  // Set while other threads run clusters of the same launch.
  Timeline timeline;
  std::unordered_map<uint64_t, Chain> chains;  // In global memory.
  uint64_t changes = 0;                        // Accesses that may have changed global memory.

 private:
  const Worker* earlier_ = nullptr;
  uint64_t memory_ = 0;
  std::map<const Region*, History> histories_;
  std::map<std::pair<FindingKind, const Instruction*>, bool> waived_;
};

// Runs a launch as often as its checks need, which is mostly once, adding to `tally`. Throws a Fault.
void run_launch(Launch& launch, Tally& tally);
// Runs every cluster once.
void run_grid(Launch& launch, Tally& tally);
// Runs the clusters at the grid's corners, and then its first ones, as far as the budget goes. Throws a Fault.
void run_sample(Launch& launch, Tally& tally);

}  // namespace tpcheck::ptx
