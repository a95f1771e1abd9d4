#include "ptx/races/verdict.h"

#include <fmt/core.h>

#include "ptx/cluster.h"
#include "ptx/footprint.h"

namespace tpcheck::ptx {
namespace {

std::string verb_of(Stamp stamp, const ClusterTime& time) {
  const char* manner = !time.is_warp(stamp.agent()) ? "asynchronous " : stamp.is_strong() ? "atomic or volatile " : "";
  return fmt::format("{}{}", manner, stamp.writes() ? "write" : "read");
}

const char* cause_of(const Clash& race, const ClusterTime& time) {
  if (race.lacks_proxy_fence) return "no `fence.proxy.async` lies between them";
  if (time.owner(race.earlier.time()) != time.cluster())
    return "they are in different blocks, and no fence followed by an atomic operation orders them";
  if (!time.is_warp(race.earlier.agent())) return "it has not been waited for, or no barrier follows that wait";
  if (race.earlier.agent() / race.warp.block->launch.warps() != race.warp.block->rank)
    return "they are in different blocks of a cluster, with no barrier of the cluster between them";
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

Finding finding_of(const Clash& race) {
  const Warp& warp = race.warp;
  const Cluster& cluster = *warp.cluster;
  const int lane = race.later.lane();
  const Instruction* const other = warp.kernel->at_site(race.earlier.site());
  const std::string place = other != nullptr ? to_string(warp.kernel->location_of(*other)) : "an earlier line";
  Finding finding = warp.finding(
      race.instruction, lane, FindingKind::Race,
      fmt::format("the {} of byte {} of {} at {} races with the {} at {}: {}", verb_of(race.later, cluster.time),
                  race.offset, race.region.name, to_string(warp.locate(race.instruction, lane)),
                  verb_of(race.earlier, cluster.time), place, cause_of(race, cluster.time)));
  finding.tensor = race.region.tensor();
  finding.details.emplace_back("other", "thread " + thread_of(race.earlier, cluster.launch, cluster.time));
  return finding;
}

bool is_race(const Clash& clash, bool is_foreign) {
  const Stamp earlier = clash.earlier;
  const Stamp later = clash.later;
  if (clash.lacks_proxy_fence) return true;
  if (earlier.is_strong() && later.is_strong())
    return is_foreign && (earlier.strength() == Strength::Block || later.strength() == Strength::Block);
  if (earlier.writes() == later.writes()) return true;
  const auto [reader, writer] = later.writes() ? std::pair(earlier, later) : std::pair(later, earlier);
  const Instruction* const load = clash.warp.kernel->at_site(reader.site());
  const Instruction* const update = clash.warp.kernel->at_site(writer.site());
  return !(load != nullptr && load->is_guess && update != nullptr && update->rechecks && writer.is_strong());
}

bool is_waived(const Clash& race) {
  Worker& worker = race.warp.cluster->worker;
  const Instruction* const other = race.warp.kernel->at_site(race.earlier.site());
  return worker.waives(FindingKind::Race, race.warp.blamed(race.instruction, race.later.lane())) ||
         (other != nullptr && worker.waives(FindingKind::Race, *other));
}

uint8_t spoil(const Clash& race) {
  const uint8_t origin = note_origin(
      race.warp, race.instruction, race.later.lane(), [&](Origin& made) { made.race = finding_of(race); }, true);
  if (origin >= kFirstOrigin) return origin;
  // No shadow byte is left to name this race, so the latest one that has a name stands for it.
  const std::vector<Origin>& origins = race.warp.cluster->origins;
  for (size_t i = origins.size(); i-- > 0;) {
    if (origins[i].race) return kFirstOrigin + i;
  }
  throw Fault{finding_of(race)};
}

}  // namespace

// Correct kernels race on values that they then drop: spare threads load what another is storing, or store padding to
// one slot. So a read after the write is followed like an undefined value, and so are two writes to shared memory. A
// read before the write is already gone; between two warps of a block, the other order of warps shows what comes of it.
std::optional<uint8_t> judge_conflict(const Clash& race) {
  Cluster& cluster = *race.warp.cluster;
  Launch& launch = cluster.launch;
  const bool is_foreign = cluster.time.owner(race.earlier.time()) != cluster.time.cluster();
  if (!is_race(race, is_foreign) || (launch.suspect && launch.suspect->region != race.region.name) || is_waived(race))
    return std::nullopt;
  const auto note = [&](auto& pairs, const auto& key, auto make_value) {
    if (pairs.contains(key)) return;
    if (cluster.worker.footprint != nullptr) throw Conflict();
    pairs.insert(make_value());
  };
  if (launch.suspect) throw Fault{finding_of(race)};
  if (!race.later.writes()) {
    const Launch::Sites sites(race.later.site(), race.earlier.site());
    note(launch.followed_races, sites, [&] { return sites; });
    return spoil(race);
  }
  if (race.earlier.writes() && !race.region.is_global() && !race.later.is_strong() && !race.earlier.is_strong())
    return spoil(race);
  const Agent reader = race.earlier.agent();
  const Agent writer = race.warp.knowledge.agent();
  if (race.earlier.writes() || is_foreign || reader == writer || reader / launch.warps() != writer / launch.warps())
    throw Fault{finding_of(race)};
  const Launch::Sites sites(race.earlier.site(), race.later.site());
  note(launch.overwritten_reads, sites, [&] { return std::pair(sites, finding_of(race)); });
  return std::nullopt;
}

}  // namespace tpcheck::ptx
