#include "ptx/races/ordering.h"

#include <algorithm>

#include "numeric/vectorized.h"
#include "ptx/warp.h"

namespace tpcheck::ptx {
namespace {

// No wait leaves nearly so many groups pending.
constexpr size_t kMostGroups = 4096;

void join_team(Row* met, Lanes team, Time time) {
  Row joined = make_row([&](int lane) { return has_lane(team, lane) ? time : 0; });
  for_each_lane(team, [&](int member) {
    assign(joined, make_row([&](int lane) { return std::max(joined[lane], met[member][lane]); }));
  });
  for_each_lane(team, [&](int member) { assign(met[member], joined); });
}

}  // namespace

void ClusterTime::start(uint64_t cluster, Agent warps) {
  cluster_ = cluster;
  warps_ = agents_ = warps;
  settled = proxy_fence = 0;
  if (!shared_chains.empty()) shared_chains.clear();
}

void ClusterTime::resume() {
  extend();
  resumed_ = now_;
  closed_ = false;
}

void ClusterTime::advance() {
  closed_ = false;
  if (++now_ % Timeline::kStretch == 0) extend();
}

void ClusterTime::extend() {
  now_ = timeline_.extend(cluster_);
  if (now_ == 0) throw Fault{{FindingKind::Unsupported, "the launch has too many blocks and barriers to follow"}};
}

Agent ClusterTime::numbered(std::optional<Agent>& agent) {
  if (!agent) agent = agents_ < Stamp::kAgents ? agents_++ : Stamp::kAgents - 1;
  return *agent;
}

void Groups::commit(Time time) {
  ends_.push_back(time);
  if (ends_.size() > kMostGroups) ends_.erase(ends_.begin());
}

Time Groups::wait(uint32_t remaining) {
  if (ends_.size() <= remaining) return 0;
  const Time complete = ends_[ends_.size() - remaining - 1];
  ends_.erase(ends_.begin(), ends_.end() - remaining);
  return complete;
}

void Knowledge::start(ClusterTime& time, Agent agent) {
  time_ = &time;
  agent_ = agent;
  clocks_.clear();
  fence_time_ = awaited_ = 0;
  last_team_ = 0;
  for (Queue& each : queues_) {
    each.agent.reset();
    each.groups.clear();
  }
}

void Knowledge::meet_in_part(Lanes team) {
  met_.resize(kLanes, kZeroRow);
  vectorized<join_team>()(met_.data(), team, time_->close());
}

void Knowledge::fence(bool reaches_grid) {
  share_awaited();
  fence_time_ = time_->close();
  if (!reaches_grid) return;
  clocks_.fenced.join(clocks_.known);
  clocks_.fenced.own.raise(agent_, fence_time_);
}

void Knowledge::release(Chain& chain, bool reaches_grid) {
  chain.release_to_cluster(time_->cluster(), clocks_.known, agent_, fence_time_);
  if (reaches_grid && !clocks_.fenced.own.empty())
    chain.release_to_grid(time_->cluster(), clocks_.fenced, time_->now());
}

void Knowledge::wait(Stream stream, uint32_t remaining) {
  Queue& waited = queue(stream);
  const Time complete = waited.groups.wait(remaining);
  if (!waited.agent) return;
  if (stream == Stream::Copies) {
    awaited_ = std::max(awaited_, complete);
  } else {
    clocks_.known.own.raise(*waited.agent, complete);
  }
}

}  // namespace tpcheck::ptx
