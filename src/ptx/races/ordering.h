#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ptx/races/history.h"

// Happens-before: what each warp knows to be done.
//
// Between warps it is followed a warp at a time: what one lane releases or acquires, all do. Within a warp it is
// followed for each pair of lanes. Wherever this differs from PTX's memory model it orders more, so that a race which
// is found is one in that model too.
namespace tpcheck::ptx {

// The time of one cluster, and its agents.
class ClusterTime {
 public:
  explicit ClusterTime(Timeline& timeline) : timeline_(timeline) {}

  void start(uint64_t cluster, Agent warps);
  // Other clusters may have run.
  void resume();

  // For an access.
  Time now() {
    if (closed_) advance();
    return now_;
  }
  // For a release: no access so far is later, and every later one will be.
  Time close() {
    closed_ = true;
    return now_;
  }

  uint64_t cluster() const { return cluster_; }
  uint64_t owner(Time time) const { return time >= resumed_ ? cluster_ : timeline_.owner(time); }
  // No other cluster has run since then.
  Time resumed() const { return resumed_; }
  Agent warps() const { return warps_; }
  bool is_warp(Agent agent) const { return agent < warps_; }
  // Gives `agent` a number unless it has one. When they run out, the last is shared.
  Agent numbered(std::optional<Agent>& agent);

  Time settled = 0;      // Every warp follows all that warps did up to then.
  Time proxy_fence = 0;  // The latest `fence.proxy.async` of any warp.
  std::unordered_map<uint64_t, Chain> shared_chains;

 private:
  void advance();
  void extend();

  Timeline& timeline_;
  uint64_t cluster_ = 0;
  Agent warps_ = 0;
  Agent agents_ = 0;
  Time resumed_ = 0;
  Time now_ = 0;
  bool closed_ = false;
};

// Asynchronous operations that are committed in groups, and waited for by how many groups may remain.
class Groups {
 public:
  void clear() { ends_.clear(); }
  void commit(Time time);
  // The time up to which the operations are then complete.
  Time wait(uint32_t remaining);

 private:
  std::vector<Time> ends_;
};

// What a barrier hands from the warps that arrive to those that wait.
struct Handover {
  Clock known;
  Clock fenced;

  void clear() {
    known.clear();
    fenced.clear();
  }
  void join(const Handover& other) {
    known.join(other.known);
    fenced.join(other.fenced);
  }
};

// One warp's part in the order.
class Knowledge {
 public:
  // The streams of a warp's asynchronous operations.
  enum class Stream : uint8_t { Copies, BulkSources, BulkDestinations, Products };
  struct Queue {
    std::optional<Agent> agent;
    Groups groups;
  };

  void start(ClusterTime& time, Agent agent);

  Agent agent() const { return agent_; }
  const Clock& known() const { return clocks_.known; }
  // Whether an access that a lane of this warp made at `time` is ordered before what `lane` does now, by a meeting of
  // only some lanes.
  bool has_met(int lane, int other, Time time) const { return !met_.empty() && time <= met_[lane][other]; }

  // Whether `copy` is part of a `cp.async` that `lane` has started and waited for.
  bool has_awaited(int lane, Stamp copy) const {
    return copy.time() <= awaited_ && copy.lane() == lane &&
           queues_[static_cast<size_t>(Stream::Copies)].agent == copy.agent();
  }

  void note_access() { last_team_ = 0; }
  // These lanes, of those that are `alive`, wait for each other.
  void meet(Lanes team, Lanes alive) {
    share_awaited();
    if (std::exchange(last_team_, team) == team) return;
    (alive & ~team) == 0 ? clocks_.known.own.raise(agent_, time_->close()) : meet_in_part(team);
  }

  void arrive(Handover& barrier) {
    share_awaited();
    barrier.join(clocks_);
    barrier.known.own.raise(agent_, time_->close());
  }
  void learn(const Handover& barrier) { clocks_.join(barrier); }

  void fence(bool reaches_grid);
  bool has_fenced() const { return fence_time_ != 0 || !clocks_.fenced.own.empty(); }
  void release(Chain& chain, bool reaches_grid);
  void acquire(const Chain& chain) { chain.acquire(time_->cluster(), clocks_.known); }

  Queue& queue(Stream stream) { return queues_[static_cast<size_t>(stream)]; }
  Agent agent_of(Stream stream) { return time_->numbered(queue(stream).agent); }
  void commit(Stream stream) { queue(stream).groups.commit(time_->close()); }
  void wait(Stream stream, uint32_t remaining);

 private:
  void meet_in_part(Lanes team);
  void share_awaited() {
    if (awaited_ != 0) clocks_.known.own.raise(agent_of(Stream::Copies), std::exchange(awaited_, 0));
  }

  ClusterTime* time_ = nullptr;
  Agent agent_ = 0;
  // `fenced` is what a fence for the whole grid has covered: this warp's, or that of one it met at a barrier.
  Handover clocks_;
  Time fence_time_ = 0;   // Of its latest fence of any scope.
  Time awaited_ = 0;      // Each lane follows its own copies up to then, and the others' once lanes synchronise.
  Lanes last_team_ = 0;   // That met, if no access has followed.
  std::vector<Row> met_;  // For each lane, a time for each other.
  std::array<Queue, 4> queues_;
};

}  // namespace tpcheck::ptx
