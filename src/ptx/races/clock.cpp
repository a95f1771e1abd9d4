#include "ptx/races/clock.h"

#include <algorithm>

#include "numeric/vectorized.h"

namespace tpcheck::ptx {
namespace {

void join_rows(Row* to, const Row* from, size_t count) {
  for (size_t i = 0; i < count; ++i)
    assign(to[i], make_row([&](int lane) { return std::max(to[i][lane], from[i][lane]); }));
}

}  // namespace

void Times::grow(size_t rows) { rows_.resize(rows, kZeroRow); }

void Times::join(const Times& other) {
  if (other.rows_.empty()) return;
  if (rows_.size() < other.rows_.size()) grow(other.rows_.size());
  vectorized<join_rows>()(rows_.data(), other.rows_.data(), other.rows_.size());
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
