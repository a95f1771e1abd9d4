#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "ptx/block.h"
#include "ptx/definedness.h"

namespace tpcheck::ptx {

// A barrier in shared memory. Its phase ends when no arrivals and no bytes are pending.
struct Mbarrier {
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t bytes = 0;
  uint32_t phase = 0;
  std::optional<Agent> agent;  // Of the copies that complete on it.
  Handover arriving;
  Handover completed;
};

// Runs clusters of blocks, one after another, in the same storage. An ordinary block is a cluster of one.
class Cluster {
 public:
  explicit Cluster(Worker& worker);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  void start(uint64_t number);
  // Returns true when every thread has exited, and false when it seems to be waiting for another cluster.
  // Throws a Fault, which is that the budget is spent if `tally.work` passes `work_limit`.
  bool run(uint64_t work_limit);
  // Whether it will only go on waiting until global memory changes.
  bool is_stuck() const { return repeats_ && changes_seen_ == worker.changes; }
  [[noreturn]] void report_deadlock();

  // The barrier of the whole cluster, for a warp that is at its instruction. A warp that has exited counts as arrived.
  void arrive(Warp& warp);
  void wait(Warp& warp);
  void note_exit(Warp& warp);

  Worker& worker;
  Launch& launch;
  ClusterTime time;
  std::deque<Block> blocks;  // By rank.
  std::map<const uint8_t*, Mbarrier> mbarriers;
  Tally tally;
  uint64_t work_limit = 0;
  uint64_t next_look = 0;     // The work at which a loop is next looked at; at most `work_limit`.
  uint32_t yields = 0;        // Of loops that poll, since an mbarrier's phase last ended.
  bool polls_memory = false;  // Those loops may wait for another cluster.
  std::vector<Origin> origins;
  Region nowhere;  // Takes the accesses that are out of bounds, and waived. The first of them makes it.
  std::array<Row, Warp::kScratchRows> scratch;

 private:
  void end_phase_if_complete();
  // Returns whether, since global memory last changed, it has been in this very state or has only waited.
  bool note_state();
  size_t hash_memory();
  // Whether there are warps that can run, and all of them pass the test.
  bool all_that_run(bool (Waiting::*test)() const);
  void note_change();

  uint32_t live_warps_ = 0;
  uint32_t arrived_warps_ = 0;
  uint32_t phase_ = 0;
  Handover arriving_;
  Handover completed_;
  std::vector<Warp*> waiting_;

  uint64_t changes_seen_ = 0;
  std::set<size_t> states_;  // Their hashes.
  size_t memory_seen_ = 0;   // A hash.
  uint64_t looks_ = 0;
  bool repeats_ = false;
};

}  // namespace tpcheck::ptx
