#include "ptx/cluster.h"

#include <fmt/format.h>

#include <boost/container_hash/hash.hpp>
#include <span>
#include <string_view>
#include <utility>

#include "core/interruption.h"

namespace tpcheck::ptx {
namespace {

// After this many turns of loops that poll, other clusters get a turn.
constexpr uint32_t kYieldsPerTurn = 64;
// The same, for a cluster that is known to be waiting.
constexpr uint32_t kYieldsWhileWaiting = 2;
constexpr uint64_t kFirstLooks = 16;
constexpr uint64_t kWorkOfLongLoop = 1 << 24;

template <typename Values>
void hash_bytes(size_t& hash, const Values& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
  boost::hash_combine(hash, std::hash<std::string_view>()(bytes));
}

}  // namespace

Cluster::Cluster(Worker& worker) : worker(worker), launch(worker.launch), time(worker.timeline) {
  for (uint32_t rank = 0; rank < volume(launch.cluster); ++rank) blocks.emplace_back(*this, rank);
}

void Cluster::start(uint64_t number) {
  live_warps_ = blocks.size() * launch.warps();
  time.start(number, live_warps_);
  arrived_warps_ = phase_ = 0;
  arriving_.clear();
  completed_.clear();
  mbarriers.clear();
  origins.clear();
  states_.clear();
  looks_ = 0;
  repeats_ = false;
  for (Block& block : blocks) block.start(number);
}

bool Cluster::run(uint64_t limit) {
  work_limit = limit;
  next_look = std::min(tally.work + kWorkOfLongLoop, limit);
  time.resume();
  for (;;) {
    end_if_interrupted();
    polls_memory = false;
    for (yields = 0; live_warps_ != 0 && yields < kYieldsPerTurn;) {
      bool moved = false;
      for (size_t turn = 0; turn < blocks.size(); ++turn)
        moved |= blocks[blocks.size() == 1 ? 0 : launch.choices.in_turn(turn, blocks.size())].take_turns();
      if (!moved) report_deadlock();
      if (polls_memory && yields >= kYieldsWhileWaiting && all_that_run(&Waiting::is_likely)) break;
    }
    if (live_warps_ == 0) return true;
    repeats_ = note_state();
    if (polls_memory) return false;
    if (repeats_) report_deadlock();
  }
}

bool Cluster::note_state() {
  if (std::exchange(changes_seen_, worker.changes) != worker.changes) {
    states_.clear();
    looks_ = 0;
    note_change();
    return false;
  }
  // A loop that counts never repeats itself, so it is hashed ever more seldom.
  ++looks_;
  if (looks_ > kFirstLooks && !std::has_single_bit(looks_ / kFirstLooks)) return false;
  size_t hash = hash_memory();
  if (std::exchange(memory_seen_, hash) != hash) note_change();
  if (all_that_run(&Waiting::is_in_vain)) return true;
  for (Block& block : blocks) {
    for (const Warp& warp : block.warps()) {
      hash_bytes(hash, warp.registers);
      hash_bytes(hash, warp.local.data);
      boost::hash_combine(hash, warp.clock);
      for (const Group& group : warp.groups) boost::hash_combine(hash, uint64_t{group.pc} << 32 | group.lanes);
    }
  }
  return !states_.insert(hash).second;
}

size_t Cluster::hash_memory() {
  size_t hash = phase_;
  for (const auto& [address, barrier] : mbarriers) {
    for (const int64_t count : {barrier.pending, barrier.bytes, int64_t{barrier.phase}})
      boost::hash_combine(hash, count);
  }
  for (Block& block : blocks) {
    for (const Region& region : block.shared()) hash_bytes(hash, region.storage);
  }
  return hash;
}

bool Cluster::all_that_run(bool (Waiting::*test)() const) {
  bool any = false;
  for (Block& block : blocks) {
    for (const Warp& warp : block.warps()) {
      if (!warp.has_group(Group::State::Yielded) && !warp.has_group(Group::State::Ready)) continue;
      if (!(warp.waiting.*test)()) return false;
      any = true;
    }
  }
  return any;
}

void Cluster::note_change() {
  for (Block& block : blocks) {
    for (Warp& warp : block.warps()) warp.waiting.note_change();
  }
}

void Cluster::arrive(Warp& warp) {
  if (warp.cluster_phase != phase_ + 1) ++arrived_warps_;
  warp.cluster_phase = phase_ + 1;
  warp.knowledge.arrive(arriving_);
  warp.block->release(warp);
  end_phase_if_complete();
}

void Cluster::wait(Warp& warp) {
  if (warp.cluster_phase > phase_) return waiting_.push_back(&warp);
  warp.knowledge.learn(completed_);
  warp.block->release(warp);
}

void Cluster::note_exit(Warp& warp) {
  --live_warps_;
  if (warp.cluster_phase > phase_) --arrived_warps_;
  if (blocks.size() > 1 || arrived_warps_ != 0) warp.knowledge.arrive(arriving_);
  if (arrived_warps_ != 0) end_phase_if_complete();
}

void Cluster::end_phase_if_complete() {
  if (arrived_warps_ < live_warps_) return;
  ++phase_;
  arrived_warps_ = 0;
  completed_.join(arriving_);
  for (Warp* warp : std::exchange(waiting_, {})) wait(*warp);
}

// The likeliest cause comes first: lanes that wait for their own warp, or that spin, hold up the barriers too.
void Cluster::report_deadlock() {
  constexpr std::array<std::pair<Group::State, const char*>, 3> kWaits = {{
      {Group::State::Gathering, "this instruction waits for threads of its warp that never reach it"},
      {Group::State::Yielded, "this loop waits for something that no thread will do"},
      {Group::State::AtBarrier, "this barrier waits for threads that never reach it"},
  }};
  std::optional<Finding> finding;
  std::set<std::string> elsewhere;
  for (const auto& [state, message] : kWaits) {
    for (Block& block : blocks) {
      for (Warp& warp : block.warps()) {
        for (const Group& group : warp.groups) {
          if (group.state != state) continue;
          const Instruction& at = state == Group::State::Yielded ? *warp.last_poll : launch.kernel.code[group.pc];
          const int lane = first_lane(group.lanes);
          warp.select_frame(group.frame);
          if (!finding) finding = warp.finding(at, lane, FindingKind::Deadlock, message);
          elsewhere.insert(to_string(warp.locate(at, lane)));
        }
      }
    }
  }
  TPCHECK_ASSERT(finding.has_value());
  elsewhere.erase(to_string(finding->source));
  if (!elsewhere.empty()) {
    finding->message += fmt::format(": it is at {}, and other threads wait at {}", to_string(finding->source),
                                    fmt::join(elsewhere, " and "));
  }
  throw Fault{*finding};
}

}  // namespace tpcheck::ptx
