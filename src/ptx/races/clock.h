#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ptx/row.h"

// Vector clocks. Time is counted through a whole launch, and advances when a cluster's warps synchronise.
namespace tpcheck::ptx {

using Time = uint32_t;

// Something in a cluster that accesses memory in order: first its warps, then its streams of asynchronous operations.
using Agent = uint32_t;

// A time for each agent of one cluster.
class Times {
 public:
  Time operator[](Agent agent) const {
    if (agent < kLanes) [[likely]]
      return first_[agent];
    return agent / kLanes <= later_.size() ? later_[agent / kLanes - 1][agent % kLanes] : 0;
  }
  bool empty() const { return is_empty_; }
  bool operator==(const Times&) const = default;

  bool covers(const Times& other) const {
    return other.is_empty_ || (covers(first_, other.first_) && (other.later_.empty() || covers_later(other)));
  }

  void clear() {
    if (std::exchange(is_empty_, true)) return;
    assign(first_, kZeroRow);
    later_.clear();
  }
  void raise(Agent agent, Time time) {
    is_empty_ = false;
    if (agent < kLanes && first_[agent] >= time) return;
    // All of the row is stored, since a load of it would wait for a single word.
    join(agent < kLanes ? first_ : later_row(agent),
         make_row([&](int lane) { return static_cast<Agent>(lane) == agent % kLanes ? time : 0; }));
  }
  void join(const Times& other) {
    if (other.is_empty_) return;
    is_empty_ = false;
    join(first_, other.first_);
    if (!other.later_.empty()) [[unlikely]]
      join_later(other);
  }

 private:
  static bool covers(const Row& own, const Row& other) {
    return !any_lane(kAllLanes, [&](int lane) { return std::max(own[lane], other[lane]) ^ own[lane]; });
  }
  static void join(Row& own, const Row& other) {
    assign(own, make_row([&](int lane) { return std::max(own[lane], other[lane]); }));
  }
  Row& later_row(Agent agent);
  bool covers_later(const Times& other) const;
  void join_later(const Times& other);

  Row first_ = kZeroRow;  // Most clusters have no more agents.
  std::vector<Row> later_;
  bool is_empty_ = true;
};

class Chain;

// What is known of other clusters. A grid can have millions, so this names chains of releases in place of their times.
class Hearsay {
 public:
  bool empty() const { return links_.empty() && everything_ == 0; }
  bool covers(uint64_t cluster, Agent agent, Time time) const;

  void clear();
  void link(const Chain& chain, uint32_t releases, Time latest);
  void join(const Hearsay& other);

 private:
  struct Link {
    const Chain* chain;
    uint32_t releases;  // The first so many of its releases are known.
    Time latest;        // No time in them is later.
  };
  // Past this many, all that happened so far counts as known. That can hide a race, and never makes one up.
  static constexpr size_t kMostLinks = 32;

  std::vector<Link> links_;
  Time everything_ = 0;
};

// The accesses that happen before some point.
struct Clock {
  Times own;
  Hearsay others;

  void clear() {
    own.clear();
    others.clear();
  }
  void join(const Clock& other) {
    own.join(other.own);
    if (!other.others.empty()) others.join(other.others);
  }
};

// The releases that were made at one address. Whoever reads it next acquires them all.
class Chain {
 public:
  void release_to_cluster(uint64_t cluster, const Clock& clock, Agent agent, Time time);
  void release_to_grid(uint64_t cluster, const Clock& clock, Time now);
  void acquire(uint64_t cluster, Clock& clock) const;

  // The agent's time in the first `releases` releases to the grid.
  Time time_of(uint64_t cluster, Agent agent, uint32_t releases) const;

 private:
  struct Release {
    uint32_t number;
    Times times;  // With those of the cluster's earlier ones.
  };
  struct Part {
    Clock to_cluster;
    std::vector<Release> to_grid;
  };

  std::unordered_map<uint64_t, Part> parts_;  // By cluster.
  Hearsay passed_on_;
  uint32_t releases_ = 0;
  Time latest_ = 0;
};

// Hands out time to clusters in stretches, so that a time says whose it is.
class Timeline {
 public:
  static constexpr Time kStretch = 32;

  // The first time of a new stretch, or 0 when time has run out.
  Time extend(uint64_t cluster);
  uint64_t owner(Time time) const { return owners_[time / kStretch]; }

 private:
  std::vector<uint64_t> owners_ = {0};  // Time 0 means never.
};

}  // namespace tpcheck::ptx
