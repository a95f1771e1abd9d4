#include "ptx/races/report.h"

#include <fmt/core.h>

#include "ptx/cluster.h"

namespace tpcheck::ptx {
namespace {

std::string verb_of(Stamp stamp, const ClusterTime& time) {
  const bool strong = stamp.strength() == Strength::Grid || stamp.strength() == Strength::Block;
  const char* manner = !time.is_warp(stamp.agent()) ? "asynchronous " : strong ? "atomic or volatile " : "";
  return fmt::format("{}{}", manner, stamp.writes() ? "write" : "read");
}

const char* cause_of(const Race& race, const ClusterTime& time) {
  if (race.lacks_proxy_fence) return "no `fence.proxy.async` lies between them";
  if (time.owner(race.earlier.time()) != time.cluster())
    return "they are in different blocks, and no fence followed by an atomic operation orders them";
  if (!time.is_warp(race.earlier.agent())) return "it has not been waited for, or no barrier follows that wait";
  return race.earlier.agent() == race.warp.knowledge.agent()
             ? "they are in one warp, with no `__syncwarp` between them"
             : "they are in different warps, with no barrier between them";
}

// The thread of an earlier access, as far as its stamp tells.
std::string thread_of(Stamp stamp, const Launch& launch, const ClusterTime& time) {
  const uint64_t cluster = time.owner(stamp.time());
  if (!time.is_warp(stamp.agent())) return "of block " + triple(launch.block_index(cluster, 0)) + " or its cluster";
  const uint32_t thread = stamp.agent() % launch.warps() * kLanes + stamp.lane();
  return fmt::format("{} of block {}", triple(coordinates(thread, launch.shape.block)),
                     triple(launch.block_index(cluster, stamp.agent() / launch.warps())));
}

}  // namespace

void report_race(const Race& race) {
  const Warp& warp = race.warp;
  Cluster& cluster = *warp.cluster;
  const int lane = race.later.lane();
  const Instruction* const other = warp.kernel->at_site(race.earlier.site());
  const std::optional<Suspect>& suspect = cluster.launch.suspect;
  if (suspect && suspect->region != race.region.name) return;
  if (cluster.worker.waives(FindingKind::Race, warp.blamed(race.instruction, lane)) ||
      (other != nullptr && cluster.worker.waives(FindingKind::Race, *other)))
    return;

  const std::string place = other != nullptr ? to_string(warp.kernel->location_of(*other)) : "an earlier line";
  Finding finding = warp.finding(
      race.instruction, lane, FindingKind::Race,
      fmt::format("the {} of byte {} of {} at {} races with the {} at {}: {}", verb_of(race.later, cluster.time),
                  race.offset, race.region.name, to_string(warp.locate(race.instruction, lane)),
                  verb_of(race.earlier, cluster.time), place, cause_of(race, cluster.time)));
  finding.tensor = race.region.tensor();
  finding.details.emplace_back("other", "thread " + thread_of(race.earlier, cluster.launch, cluster.time));
  throw Fault{finding};
}

}  // namespace tpcheck::ptx
