#include "kernels/cuda/user/launch_shape.h"

#include <fmt/core.h>

#include <cmath>

namespace tpcheck::cuda {
namespace {

using Lengths = std::array<uint32_t, 3>;

// From "Technical Specifications per Compute Capability" in the CUDA C++ Programming Guide.
constexpr Lengths kMaxGrid = {INT32_MAX, 65535, 65535};
constexpr Lengths kMaxBlock = {1024, 1024, 64};
constexpr uint32_t kMaxBlockThreads = 1024;
// An H100's, after opting in to more than the portable 8.
constexpr uint32_t kMaxClusterBlocks = 16;

class Evaluator {
 public:
  Evaluator(const Launch& launch, const Sizes& sizes) : launch_(launch), sizes_(sizes) {}

  uint32_t integer(const Formula& formula, const std::string& what, uint32_t least, uint32_t most) const {
    const Number number = formula.value(sizes_);
    const bool whole = number.lo == number.hi && number.lo == std::trunc(number.lo);
    if (whole && number.lo >= least && number.lo <= most) return static_cast<uint32_t>(number.lo);
    std::string shown = fmt::format("{}", number.nearest);
    if (shown != formula.text()) shown = fmt::format("{} = {}", formula.text(), shown);
    throw InputError(launch_.location,
                     fmt::format("{} is {}, and must be an integer from {} to {}", what, shown, least, most));
  }

  Lengths lengths(const std::vector<Formula>& formulas, std::string_view what, const Lengths& most) const {
    Lengths result = {1, 1, 1};
    for (size_t i = 0; i < formulas.size(); ++i) {
      result[i] = integer(formulas[i], fmt::format("the {}'s {}", what, "xyz"[i]), 1, most[i]);
    }
    return result;
  }

 private:
  const Launch& launch_;
  const Sizes& sizes_;
};

}  // namespace

ptx::LaunchShape launch_shape(const Launch& launch, const Sizes& sizes, const Device::Properties& device) {
  const Evaluator evaluate(launch, sizes);
  ptx::LaunchShape shape = {
      evaluate.lengths(launch.grid, "grid", kMaxGrid), evaluate.lengths(launch.block, "block", kMaxBlock),
      evaluate.integer(launch.shared_bytes, "the size of shared memory", 0, device.max_shared_bytes)};
  const uint32_t threads = shape.block[0] * shape.block[1] * shape.block[2];
  if (threads > kMaxBlockThreads) {
    throw InputError(launch.location,
                     fmt::format("the block has {} threads, and the most is {}", threads, kMaxBlockThreads));
  }
  if (launch.cluster.empty()) return shape;
  if (device.architecture != ptx::Architecture::Sm90) throw InputError(launch.location, "a cluster needs sm_90");
  const Lengths& cluster = shape.cluster.emplace(
      evaluate.lengths(launch.cluster, "cluster", {kMaxClusterBlocks, kMaxClusterBlocks, kMaxClusterBlocks}));
  if (const uint32_t blocks = cluster[0] * cluster[1] * cluster[2]; blocks > kMaxClusterBlocks)
    throw InputError(launch.location,
                     fmt::format("the cluster has {} blocks, and the most is {}", blocks, kMaxClusterBlocks));
  for (size_t i = 0; i < cluster.size(); ++i) {
    if (shape.grid[i] % cluster[i] != 0)
      throw InputError(launch.location, fmt::format("the grid's {} is {}, which is not a multiple of the cluster's {}",
                                                    "xyz"[i], shape.grid[i], cluster[i]));
  }
  return shape;
}

}  // namespace tpcheck::cuda
