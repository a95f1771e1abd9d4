#include "ptx/launch_limits.h"

#include <fmt/core.h>

#include <algorithm>

namespace tpcheck::ptx {
namespace {

// From the table of compute capabilities in the CUDA C++ Programming Guide.
struct Device {
  int number;
  uint32_t shared_bytes;  // For one block, after opting in.
};
constexpr std::array<Device, 3> kDevices = {{{80, 163 * 1024}, {89, 99 * 1024}, {90, 227 * 1024}}};
constexpr std::array<uint32_t, 3> kMaxGrid = {INT32_MAX, 65535, 65535};
constexpr std::array<uint32_t, 3> kMaxBlock = {1024, 1024, 64};
constexpr uint32_t kMaxStaticShared = 48 * 1024;

std::string refusal_of_cluster(const FunctionSyntax& kernel, const LaunchShape& shape, const Device& device) {
  const Extents cluster = cluster_of(kernel, shape);
  if (kernel.needs_cluster && !kernel.cluster && !shape.cluster) return "it needs a cluster, and the launch gives none";
  if (cluster != kernel.cluster.value_or(cluster))
    return fmt::format("the cluster is {}, and the kernel requires {}", triple(cluster), triple(*kernel.cluster));
  const uint64_t most = device.number >= 90 ? kernel.max_cluster : 1;
  if (volume(cluster) == 0 || volume(cluster) > most || std::ranges::max(cluster) > most)
    return fmt::format("the cluster is {}, and may have 1 to {} blocks", triple(cluster), most);
  for (int axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] % cluster[axis] != 0)
      return fmt::format("the grid is {}, which is not a multiple of the cluster, {}", triple(shape.grid),
                         triple(cluster));
  }
  return {};
}

}  // namespace

uint32_t max_shared_bytes(Architecture architecture) {
  return kDevices[static_cast<size_t>(architecture)].shared_bytes;
}

Extents cluster_of(const FunctionSyntax& kernel, const LaunchShape& shape) {
  return shape.cluster.value_or(kernel.cluster.value_or(Extents{1, 1, 1}));
}

std::string refusal(const Kernel& kernel, const LaunchShape& shape, Architecture architecture) {
  const Device& device = kDevices[static_cast<size_t>(architecture)];
  if (kernel.module->target > device.number) {
    return fmt::format("its PTX is for sm_{}, which is newer than sm_{}", kernel.module->target, device.number);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] == 0 || shape.grid[axis] > kMaxGrid[axis]) {
      return fmt::format("the grid is {}, and must be from (1, 1, 1) to {}", triple(shape.grid), triple(kMaxGrid));
    }
    if (shape.block[axis] == 0 || shape.block[axis] > kMaxBlock[axis]) {
      return fmt::format("the block is {}, and must be from (1, 1, 1) to {}", triple(shape.block), triple(kMaxBlock));
    }
  }
  const FunctionSyntax& syntax = *kernel.syntax;
  if (const uint32_t threads = shape.block[0] * shape.block[1] * shape.block[2]; threads > syntax.max_threads) {
    return fmt::format("the block has {} threads, and the kernel takes at most {}", threads, syntax.max_threads);
  }
  if (syntax.required_threads && shape.block != *syntax.required_threads) {
    return fmt::format("the block is {}, and the kernel requires {}", triple(shape.block),
                       triple(*syntax.required_threads));
  }
  uint64_t shared = 0;
  for (const SharedVariable& variable : kernel.shared) shared += variable.extent.size;
  if (shared > kMaxStaticShared)
    return fmt::format("it has {} bytes of static shared memory, and the limit is {}", shared, kMaxStaticShared);
  if (shared + shape.shared_bytes > device.shared_bytes) {
    return fmt::format("it needs {} bytes of shared memory, and sm_{} has {}", shared + shape.shared_bytes,
                       device.number, device.shared_bytes);
  }
  return refusal_of_cluster(syntax, shape, device);
}

}  // namespace tpcheck::ptx
