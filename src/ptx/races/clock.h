#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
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
    return agent < rows_.size() * kLanes ? rows_[agent / kLanes][agent % kLanes] : 0;
  }
  std::span<const Row> rows() const { return rows_; }
  bool empty() const { return rows_.empty(); }
  bool operator==(const Times&) const = default;

  bool covers(const Times& other) const {
    for (size_t i = 0; i < other.rows_.size(); ++i) {
      const Row& own = i < rows_.size() ? rows_[i] : kZeroRow;
      if (lanes_where([&](int lane) { return other.rows_[i][lane] > own[lane]; }) != 0) return false;
    }
    return true;
  }

  void clear() { rows_.clear(); }
  void raise(Agent agent, Time time) {
    if (rows_.size() <= agent / kLanes) [[unlikely]]
      grow(agent / kLanes + 1);
    Row& row = rows_[agent / kLanes];
    assign(row, make_row([&](int lane) {
             return std::max(row[lane], static_cast<Agent>(lane) == agent % kLanes ? time : 0);
           }));
  }
  void join(const Times& other);

 private:
  void grow(size_t rows);

  std::vector<Row> rows_;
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
