#include "ptx/races/detector.h"

#include <algorithm>
#include <cstring>

#include "ptx/cluster.h"
#include "ptx/races/report.h"

namespace tpcheck::ptx {
namespace {

bool is_strong(Stamp stamp) { return stamp.strength() == Strength::Grid || stamp.strength() == Strength::Block; }

class Check {
 public:
  Check(Warp& warp, const Instruction& instruction, const Request& request, const Access& access)
      : warp_(warp),
        instruction_(instruction),
        request_(request),
        access_(access),
        time_(warp.cluster->time),
        known_(warp.knowledge.known()),
        history_(access.is_global() ? warp.cluster->worker.history_of(*access.region) : access.region->history),
        base_(access.data - access.region->data),
        shift_(std::countr_zero(request.size)),
        stamp_(time_.now(), warp.blamed(instruction, first_lane(access.lanes)).site, request.writes,
               instruction.strength, request.agent.value_or(warp.knowledge.agent())) {}

  void read() {
    const bool strong = is_strong(stamp_);
    for_each_cell([&](History::Page& page, uint32_t cell, int lane, Stamp stamp) {
      Stamp& written = page.writes[cell];
      if (!precedes(written, stamp)) [[unlikely]] {
        const Stamp other_reader = page.readers.empty() ? Stamp() : page.readers[cell].latest;
        if (is_foreign(written) || !time_.is_warp(written.agent()) || !is_spare_copy(stamp, other_reader))
          settle(written, stamp, lane);
      }
      if (request_.through_async_proxy && written.time() > time_.proxy_fence) [[unlikely]]
        require_proxy_fence(written, stamp, lane);
      // To observe a write is to follow it, which no clock says unless a fence came before that write.
      if (strong && is_strong(written)) written = {};
      add_reader(page, cell, stamp, stamp);
    });
  }

  // A write that changes nothing is harmless in any order. Threads often store one value together.
  void write(const uint8_t* values, uint32_t stride) {
    const Lanes idle = values != nullptr ? lanes_that_change_nothing(values, stride) : 0;
    const bool strong = is_strong(stamp_);
    for_each_cell([&](History::Page& page, uint32_t cell, int lane, Stamp stamp) {
      Stamp& written = page.writes[cell];
      const bool follows = precedes(written, stamp);
      if (has_lane(idle, lane) || (!follows && repeats_lane(written, lane, values, stride))) {
        if (!follows && written.strength() == Strength::Weak) written = written.agreed();
        return;
      }
      if (!follows) [[unlikely]]
        settle(written, stamp, lane);
      if (!page.readers.empty()) {
        const auto [latest, farthest] = page.readers[cell];
        for (const Stamp reader : {latest, farthest}) {
          if (!precedes(reader, stamp)) [[unlikely]] {
            if (is_foreign(reader) || !is_spare_copy(reader, farthest)) settle(reader, stamp, lane);
          }
        }
      }
      // Other threads' atomic operations must still follow a plain write, such as the one that zeroes a counter.
      if (strong && written.strength() == Strength::Weak && written.time() != 0) add_reader(page, cell, written, stamp);
      written = stamp;
    });
  }

  template <typename F>
  void for_each_address(F visit) const {
    for_each_lane(access_.lanes,
                  [&](int lane) { visit(reinterpret_cast<uint64_t>(access_.data + access_.offsets[lane])); });
  }

 private:
  template <typename F>
  void for_each_cell(F visit) {
    for (Lanes rest = access_.lanes; rest != 0; rest &= rest - 1) {
      const int lane = first_lane(rest);
      const uint64_t offset = base_ + access_.offsets[lane];
      History::Page& page = history_.page(offset, shift_);
      const uint32_t first = offset % History::kPageBytes >> page.shift;
      const uint32_t end = first + (request_.size >> page.shift);
      const Stamp stamp = stamp_.by(warp_.issuer.value_or(lane));
      for (uint32_t cell = first; cell < end; ++cell) visit(page, cell, lane, stamp);
    }
  }

  bool is_foreign(Stamp stamp) const { return access_.is_global() && time_.owner(stamp.time()) != time_.cluster(); }

  // Whether `earlier` happens before what the thread of `stamp` does now.
  bool precedes(Stamp earlier, Stamp stamp) const {
    if (earlier.time() == 0) return true;
    if (!is_foreign(earlier)) {
      if (earlier.time() <= known_.own[earlier.agent()]) return true;
      if (earlier.agent() == warp_.knowledge.agent() &&
          (earlier.lane() == stamp.lane() || warp_.knowledge.has_met(stamp.lane(), earlier.lane(), earlier.time())))
        return true;
    }
    return !known_.others.empty() && known_.others.covers(time_.owner(earlier.time()), earlier.agent(), earlier.time());
  }

  void add_reader(History::Page& page, uint32_t cell, Stamp reader, Stamp stamp) const {
    if (page.readers.empty()) [[unlikely]]
      History::make_readable(page);
    auto& [latest, farthest] = page.readers[cell];
    const auto distance = [&](Stamp other) { return is_foreign(other) ? UINT32_MAX : other.distance(stamp); };
    if (!precedes(latest, stamp) && (precedes(farthest, stamp) || distance(latest) >= distance(farthest)))
      farthest = latest;
    latest = reader;
  }

  Lanes lanes_that_change_nothing(const uint8_t* values, uint32_t stride) const {
    Lanes idle = 0;
    for_each_lane(access_.lanes, [&](int lane) {
      const uint8_t* const held = access_.data + access_.offsets[lane];
      const uint8_t* const shadow = access_.shadow != nullptr ? access_.shadow + access_.offsets[lane] : nullptr;
      if (held[0] != values[lane * stride] || (shadow != nullptr && shadow[0] == kNeverWritten)) return;
      if (std::memcmp(held, values + lane * stride, request_.size) == 0 &&
          (shadow == nullptr || std::memchr(shadow, kNeverWritten, request_.size) == nullptr))
        idle |= kLaneBit[lane];
    });
    return idle;
  }

  // Whether `written` is another lane's part of this very access, with the same bytes.
  bool repeats_lane(Stamp written, int lane, const uint8_t* values, uint32_t stride) const {
    const int other = written.lane();
    return values != nullptr && written.agreed() == stamp_.by(other).agreed() && other != lane &&
           has_lane(access_.lanes, other) && access_.offsets[other] == access_.offsets[lane] &&
           std::memcmp(values + other * stride, values + lane * stride, request_.size) == 0;
  }

  // Triton gives each element of a small tensor to several threads. All of them load it and one stores it, so a program
  // that works in place has spare loads which nothing orders, and whose values are mostly dropped. One that is used
  // shows: warps run from barrier to barrier in either order, so it is wrong, or undefined, in some case.
  // The store is of the reader's block, and `other_reader` is another read of the cell.
  bool is_spare_copy(Stamp reader, Stamp other_reader) const {
    return warp_.kernel->is_from_triton && access_.is_global() && !reader.writes() && other_reader.time() != 0 &&
           time_.is_warp(reader.agent()) && !warp_.cluster->launch.suspect;
  }

  // For two accesses in no order, of which one writes.
  [[gnu::noinline]] void settle(Stamp earlier, Stamp stamp, int lane) const {
    if (earlier.strength() == Strength::Agreed && !stamp.writes()) return;
    if (is_strong(earlier) && is_strong(stamp)) {
      const bool both_wide = earlier.strength() == Strength::Grid && stamp.strength() == Strength::Grid;
      if (both_wide || !is_foreign(earlier)) return;
    }
    if (earlier.writes() != stamp.writes()) {
      const auto [reader, writer] = stamp.writes() ? std::pair(earlier, stamp) : std::pair(stamp, earlier);
      const Instruction* load = warp_.kernel->at_site(reader.site());
      if (is_strong(writer) && load != nullptr && load->is_guess) return;
    }
    report_race(race(earlier, stamp, lane));
  }

  // The copy engine and the tensor cores see a thread's own stores to shared memory only after `fence.proxy.async`.
  [[gnu::noinline]] void require_proxy_fence(Stamp written, Stamp stamp, int lane) const {
    if (access_.is_global() || !time_.is_warp(written.agent())) return;
    Race found = race(written, stamp, lane);
    found.lacks_proxy_fence = true;
    report_race(found);
  }

  Race race(Stamp earlier, Stamp stamp, int lane) const {
    return {warp_, instruction_, *access_.region, base_ + access_.offsets[lane], earlier, stamp};
  }

  Warp& warp_;
  const Instruction& instruction_;
  const Request& request_;
  const Access& access_;
  ClusterTime& time_;
  const Clock& known_;
  History& history_;
  const uint64_t base_;
  const uint32_t shift_;
  const Stamp stamp_;
};

}  // namespace

// Any strong read acquires, with or without a fence after it: CUDA's own last-block reduction has none.
void check_races(Warp& warp, const Instruction& instruction, const Request& request, const Access& access,
                 const uint8_t* values, uint32_t stride) {
  Knowledge& knowledge = warp.knowledge;
  knowledge.note_access();
  Check check(warp, instruction, request, access);
  auto& chains = access.is_global() ? warp.cluster->worker.chains : warp.cluster->time.shared_chains;
  if (instruction.acquires && !chains.empty()) {
    check.for_each_address([&](uint64_t address) {
      if (const auto found = chains.find(address); found != chains.end()) knowledge.acquire(found->second);
    });
  }
  if (!request.writes) return check.read();
  check.write(values, stride);
  if (!instruction.signals) return;
  const bool reaches_grid = access.is_global() && instruction.strength == Strength::Grid;
  if (instruction.releases) knowledge.fence(instruction.strength == Strength::Grid);
  if (knowledge.has_fenced())
    check.for_each_address([&](uint64_t address) { knowledge.release(chains[address], reaches_grid); });
}

}  // namespace tpcheck::ptx
