#pragma once

#include <array>
#include <vector>

#include "ptx/launch.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {

class Cluster;

// The `variant` of a barrier instruction. Its sources are the barrier, the thread count or 0, and a predicate.
enum class BarrierKind : uint8_t { Sync, Arrive, Count, All, Any, Warpgroup, ClusterArrive, ClusterWait };

inline constexpr uint32_t kWarpgroupWarps = 4;

// The warps, shared memory and barriers of one block of a cluster.
class Block {
 public:
  Block(Cluster& cluster, uint32_t rank);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void start(uint64_t cluster_number);
  // Gives a turn to each warp that is not waiting, and returns whether there was one. Throws a Fault.
  bool take_turns();
  // Lets a warp go on from the barrier instruction that it is at.
  void release(Warp& warp, uint32_t result = 0);

  // The one agent of the products of the warp's warpgroup.
  Agent agent_of_warpgroup(Warp& warp) {
    constexpr auto kProducts = Knowledge::Stream::Products;
    const Agent agent = warps_[warp.index / kWarpgroupWarps * kWarpgroupWarps].knowledge.agent_of(kProducts);
    return warp.knowledge.queue(kProducts).agent.emplace(agent);
  }

  bool has_exited() const { return live_warps_ == 0; }
  std::vector<Warp>& warps() { return warps_; }
  std::vector<Region>& shared() { return shared_; }

  // The shared variable that `address` is meant for.
  Region& shared_at(uint32_t address) {
    if (launch.kernel.module->packs_shared) return nearest_shared(address);
    const size_t stretch = (address + kSharedStretch / 2) / kSharedStretch;
    return shared_[stretch < shared_.size() ? stretch : 0];
  }
  Region& reserved_shared() { return shared_[1]; }

  Launch& launch;
  const uint32_t rank;
  Extents index{};

 private:
  static constexpr uint32_t kNamedBarriers = 16;

  struct Barrier {
    struct Counts {
      uint32_t arrived = 0;  // One bit for each warp.
      uint32_t waiting = 0;
      uint32_t arrivals = 0;
      uint32_t expected = 0;  // Warps; 0 for all.
      uint32_t true_threads = 0;
      uint32_t threads = 0;
    } counts;
    Handover handover;

    void clear() {
      counts = {};
      handover.clear();
    }
  };

  Region& nearest_shared(uint32_t address);
  static bool turns_of(Block& block);
  bool give_turns();
  void arrive(Warp& warp);
  void release_barriers();
  void settle_reads();
  void complete(Barrier& barrier, uint32_t exited);
  uint32_t all_warps() const { return UINT32_MAX >> (32 - warps_.size()); }

  Cluster& cluster_;
  std::vector<Warp> warps_;
  std::vector<uint32_t> order_;
  std::vector<Region> shared_;     // Dynamic memory, the reserved memory, and the static variables.
  std::vector<Barrier> barriers_;  // Up to the last that was used. The warpgroups' follow the named ones.
  Handover exited_;
  uint32_t live_warps_ = 0;
  uint32_t waiting_warps_ = 0;
};

}  // namespace tpcheck::ptx
