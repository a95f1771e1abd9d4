#include "ptx/races/clock.h"

#include <algorithm>

namespace tpcheck::ptx {

Row& Times::later_row(Agent agent) {
  if (later_.size() < agent / kLanes) later_.resize(agent / kLanes, kZeroRow);
  return later_[agent / kLanes - 1];
}

bool Times::covers_later(const Times& other) const {
  for (size_t i = 0; i < other.later_.size(); ++i) {
    if (!covers(i < later_.size() ? later_[i] : kZeroRow, other.later_[i])) return false;
  }
  return true;
}

void Times::join_later(const Times& other) {
  if (later_.size() < other.later_.size()) later_.resize(other.later_.size(), kZeroRow);
  for (size_t i = 0; i < other.later_.size(); ++i) join(later_[i], other.later_[i]);
}

bool Hearsay::covers(uint64_t cluster, Agent agent, Time time) const {
  return time <= everything_ || std::ranges::any_of(links_, [&](const Link& link) {
           return time <= link.chain->time_of(cluster, agent, link.releases);
         });
}

void Hearsay::clear() {
  links_.clear();
  everything_ = 0;
}

void Hearsay::link(const Chain& chain, uint32_t releases, Time latest) {
  if (latest <= everything_) return;
  const auto known = std::ranges::find(links_, &chain, &Link::chain);
  if (known == links_.end()) {
    links_.push_back({&chain, releases, latest});
  } else if (known->releases < releases) {
    *known = {&chain, releases, latest};
  }
  if (links_.size() <= kMostLinks) return;
  for (const Link& each : links_) everything_ = std::max(everything_, each.latest);
  links_.clear();
}

void Hearsay::join(const Hearsay& other) {
  everything_ = std::max(everything_, other.everything_);
  for (const Link& each : other.links_) link(*each.chain, each.releases, each.latest);
}

void Chain::release_to_cluster(uint64_t cluster, const Clock& clock, Agent agent, Time time) {
  Clock& released = parts_[cluster].to_cluster;
  released.join(clock);
  released.own.raise(agent, time);
}

void Chain::release_to_grid(uint64_t cluster, const Clock& clock, Time now) {
  passed_on_.join(clock.others);
  std::vector<Release>& earlier = parts_[cluster].to_grid;
  Times times = clock.own;
  if (!earlier.empty()) {
    times.join(earlier.back().times);
    if (times == earlier.back().times) return;
  }
  earlier.push_back({++releases_, std::move(times)});
  latest_ = std::max(latest_, now);
}

void Chain::acquire(uint64_t cluster, Clock& clock) const {
  if (const auto part = parts_.find(cluster); part != parts_.end()) clock.join(part->second.to_cluster);
  if (releases_ == 0) return;
  clock.others.join(passed_on_);
  clock.others.link(*this, releases_, latest_);
}

Time Chain::time_of(uint64_t cluster, Agent agent, uint32_t releases) const {
  const auto part = parts_.find(cluster);
  if (part == parts_.end()) return 0;
  const std::vector<Release>& made = part->second.to_grid;
  const auto after = std::ranges::upper_bound(made, releases, {}, &Release::number);
  return after == made.begin() ? 0 : std::prev(after)->times[agent];
}

Time Timeline::extend(uint64_t cluster) {
  if (owners_.size() >= UINT32_MAX / kStretch) return 0;
  owners_.push_back(cluster);
  return static_cast<Time>((owners_.size() - 1) * kStretch);
}

}  // namespace tpcheck::ptx
