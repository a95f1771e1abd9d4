#include <algorithm>
#include <set>
#include <utility>

#include "ptx/cluster.h"
#include "ptx/sparse_memory.h"

namespace tpcheck::ptx {
namespace {

// In units of Instruction::cost: the work after which no corner is begun, and no other block.
constexpr uint64_t kWorkOfCorners = 1 << 21;
constexpr uint64_t kWorkOfFirstBlocks = 1 << 20;
constexpr uint64_t kMostFirstBlocks = 1024;

// The last first.
std::set<uint64_t, std::greater<>> corners_of(const std::array<uint32_t, 3>& grid) {
  std::set<uint64_t, std::greater<>> corners = {0};
  uint64_t stride = 1;
  for (const uint32_t length : grid) {
    for (const uint64_t corner : std::exchange(corners, {})) {
      for (const uint32_t at : {0U, 1U, length - 2, length - 1}) {
        if (at < length) corners.insert(corner + at * stride);
      }
    }
    stride *= length;
  }
  return corners;
}

}  // namespace

void run_sample(Launch& launch, Tally& tally) {
  Worker worker(launch);
  Cluster cluster(worker);
  const auto run = [&](uint64_t index) {
    for (Region& region : launch.memory.buffers) region.sparse->begin_block(index);
    cluster.start(index);
    if (!cluster.run(cluster.tally.work + launch.budget))
      throw Fault{{FindingKind::Unsupported, "a block waits for others, which were not run"}};
  };
  const auto corners = corners_of(launch.cluster_grid());
  for (const uint64_t index : corners) {
    if (cluster.tally.work < kWorkOfCorners || index == 0) run(index);
  }
  const uint64_t limit = cluster.tally.work + kWorkOfFirstBlocks;
  for (uint64_t index = 1; index < std::min(launch.clusters(), kMostFirstBlocks) && cluster.tally.work < limit;
       ++index) {
    if (!corners.contains(index)) run(index);
  }
  tally += cluster.tally;
}

}  // namespace tpcheck::ptx
