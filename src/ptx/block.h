#pragma once

#include <array>
#include <vector>

#include "ptx/definedness.h"
#include "ptx/inspection.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {

class Footprint;

struct Launch {
  const Kernel& kernel;
  LaunchShape shape;
  Choices choices;
  GlobalMemory memory;
  uint64_t budget = 0;  // The work that may be done without a block finishing.
  Inspection* inspection = nullptr;
  BranchCounts* branches = nullptr;  // The inspection's, for each statement.
  bool used_global_atomics = false;

  uint32_t threads() const { return shape.block[0] * shape.block[1] * shape.block[2]; }
  uint64_t blocks() const { return uint64_t{shape.grid[0]} * shape.grid[1] * shape.grid[2]; }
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

// The `variant` of a barrier instruction. Its sources are the barrier, the thread count or 0, and a predicate.
enum class BarrierKind : uint8_t { Sync, Arrive, Count, All, Any };

// The x, y and z of the `linear`-th of `extents`.
inline std::array<uint32_t, 3> coordinates(uint64_t linear, const std::array<uint32_t, 3>& extents) {
  const uint64_t rest = linear / extents[0];
  return {static_cast<uint32_t>(linear % extents[0]), static_cast<uint32_t>(rest % extents[1]),
          static_cast<uint32_t>(rest / extents[1])};
}

// Runs thread blocks, one after another, in the same storage.
class Block {
 public:
  explicit Block(Launch& launch, Footprint* footprint = nullptr);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void start(uint64_t linear_index);
  // Returns true when every thread has exited, and false when it seems to be waiting for another block.
  // Throws a Fault, which is that the budget is spent if `tally.work` passes `work_limit`.
  bool run(uint64_t work_limit);

  // The shared variable that `address` is meant for.
  Region& shared_at(uint32_t address) {
    const size_t stretch = (address + kSharedStretch / 2) / kSharedStretch;
    return shared_[stretch < shared_.size() ? stretch : 0];
  }

  Launch& launch;
  Footprint* const footprint;  // Set while other threads run blocks of the same launch.
  std::array<uint32_t, 3> index{};
  std::array<std::vector<Row>, 3> thread_index;  // For each warp.
  Tally tally;
  uint64_t work_limit = 0;
  uint32_t yields = 0;
  std::vector<Origin> origins;
  std::array<Row, Warp::kScratchRows> scratch;

 private:
  struct Barrier {
    uint32_t arrived = 0;  // One bit for each warp.
    uint32_t waiting = 0;
    uint32_t arrivals = 0;
    uint32_t expected = 0;  // Warps; 0 for all.
    uint32_t true_threads = 0;
    uint32_t threads = 0;
  };

  void arrive(Warp& warp);
  void release_barriers();
  void complete(Barrier& barrier);
  void release(Warp& warp, const Barrier& barrier);
  [[noreturn]] void report_deadlock();

  std::vector<Warp> warps_;
  std::vector<uint32_t> order_;
  std::vector<Region> shared_;  // By address.
  std::array<Barrier, 16> barriers_{};
  uint32_t live_warps_ = 0;
  uint32_t waiting_warps_ = 0;
};

// Runs every block of a launch, adding to `tally`. Throws a Fault.
void run_grid(Launch& launch, Tally& tally);
// Runs the blocks at the grid's corners, and then its first ones, as far as the budget goes. Throws a Fault.
void run_sample(Launch& launch, Tally& tally);

}  // namespace tpcheck::ptx
