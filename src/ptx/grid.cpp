#include <fmt/core.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <list>

#include "core/parallel.h"
#include "ptx/cluster.h"
#include "ptx/footprint.h"
#include "ptx/snapshot.h"

// A launch means its blocks run in turn on one thread. Threads are a speculation on top of that: it is kept only if
// no thread touched a byte that another wrote and nothing was found, and is otherwise undone.
namespace tpcheck::ptx {
namespace {

constexpr size_t kMaxResidentBlocks = 1024;
// In units of Instruction::cost: the work after which the rest is estimated, and the least that is worth threads.
constexpr uint64_t kSampleWork = 10'000;
constexpr uint64_t kThreadedWork = 200'000;
// Saving and marking this many bytes takes about one unit.
constexpr uint64_t kBytesPerWork = 2;

class Grid {
 public:
  Grid(Launch& launch, Tally& tally) : launch_(launch), worker_(launch), tally_(tally), work_before_(tally.work) {}

  void run() {
    bool may_speculate = launch_.inspection == nullptr;
    std::list<Cluster> resident;  // Those after the first were started because it seemed to wait for them.
    std::list<Cluster> idle;
    while (turn_ < launch_.clusters() || !resident.empty()) {
      if (may_speculate && resident.empty() && !launch_.suspect && tally_.work - work_before_ >= kSampleWork) {
        may_speculate = false;
        if (run_rest_on_threads()) return;
      }
      if (turn_ < launch_.clusters() && resident.size() < kMaxResidentBlocks) {
        if (idle.empty()) idle.emplace_back(worker_);
        resident.splice(resident.end(), idle, idle.begin());
        resident.back().start(launch_.choices.in_turn(turn_++, launch_.clusters()));
      } else if (std::ranges::all_of(resident, &Cluster::is_stuck)) {
        if (turn_ == launch_.clusters()) resident.front().report_deadlock();
        throw Fault{
            {FindingKind::Unsupported, fmt::format("more than {} blocks wait for each other", kMaxResidentBlocks)}};
      }
      for (auto cluster = resident.begin(); cluster != resident.end();) {
        const auto current = cluster++;
        if (current->is_stuck() || !resume(*current)) continue;
        if (launch_.suspect && !launch_.suspect->is_global) return;
        idle.splice(idle.begin(), resident, current);
      }
    }
  }

 private:
  bool resume(Cluster& cluster) {
    cluster.tally = {};
    const bool finished = cluster.run(launch_.budget - std::min(unfinished_work_, launch_.budget));
    tally_ += cluster.tally;
    unfinished_work_ = finished ? 0 : unfinished_work_ + cluster.tally.work;
    return finished;
  }

  std::vector<Region*> written_regions() {
    std::vector<Region*> written;
    for (Region* region : launch_.memory.touched) {
      if (region->written) written.push_back(region);
    }
    return written;
  }

  // Each thread takes blocks in the order of their turns. Returns whether all finished without touching each other.
  bool speculate(const std::vector<Region*>& written, size_t threads) {
    std::vector<Footprint> footprints(threads, Footprint(launch_.memory.buffers, written));
    std::vector<Tally> tallies(threads);
    const uint64_t batch = std::max<uint64_t>(1, kSampleWork * turn_ / (tally_.work - work_before_));
    std::atomic<uint64_t> next = turn_;
    std::atomic<bool> failed = false;
    parallel_for(static_cast<int64_t>(threads), 1, [&](int64_t thread, int64_t) {
      try {
        Worker worker(worker_, footprints[thread]);
        Cluster cluster(worker);
        for (uint64_t first = 0; !failed && (first = next.fetch_add(batch)) < launch_.clusters();) {
          for (uint64_t turn = first; turn < std::min(first + batch, launch_.clusters()); ++turn) {
            cluster.start(launch_.choices.in_turn(turn, launch_.clusters()));
            if (!cluster.run(cluster.tally.work + launch_.budget)) throw Conflict();
          }
        }
        tallies[thread] = cluster.tally;
      } catch (const Conflict&) {
        failed = true;
      } catch (const Fault&) {
        failed = true;
      }
    });
    for (size_t i = 1; i < threads && !failed; ++i) failed = !footprints[0].merge(footprints[i]);
    if (failed) return false;
    for (const Tally& tally : tallies) tally_ += tally;
    footprints[0].commit(launch_.memory);
    return true;
  }

  bool run_rest_on_threads() {
    const uint64_t rest = launch_.clusters() - turn_;
    const size_t threads =
        std::min<size_t>({rest, static_cast<size_t>(tbb::this_task_arena::max_concurrency()),
                          tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism)});
    const std::vector<Region*> written = written_regions();
    uint64_t overhead = kThreadedWork;
    for (const Region* region : written) overhead += region->size / kBytesPerWork;
    if (threads < 2 || launch_.used_global_atomics || rest < overhead * turn_ / (tally_.work - work_before_))
      return false;

    const Snapshot before(written);
    if (speculate(written, threads)) return true;
    before.restore();
    return false;
  }

  Launch& launch_;
  Worker worker_;
  Tally& tally_;
  const uint64_t work_before_;
  uint64_t turn_ = 0;
  uint64_t unfinished_work_ = 0;  // Since a block last finished.
};

}  // namespace

void run_grid(Launch& launch, Tally& tally) { Grid(launch, tally).run(); }

}  // namespace tpcheck::ptx
