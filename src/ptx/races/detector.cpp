#include "ptx/races/detector.h"

#include <algorithm>
#include <cstring>

#include "numeric/vectorized.h"
#include "ptx/cluster.h"
#include "ptx/lane_words.h"
#include "ptx/races/cells.h"
#include "ptx/races/idle_writes.h"
#include "ptx/races/verdict.h"

namespace tpcheck::ptx {
namespace {

using Page = History::Page;

constexpr size_t kMostPendingReads = 1024;
constexpr size_t kMostAvoidedReads = 128;
constexpr uint32_t kLargestShift = 4;  // Of the largest access.

// Tells, in a few instructions, nearly all of the accesses that precede what a warp does now.
class PlainPast {
 public:
  PlainPast(const Warp& warp, Time resumed)
      : known_(warp.knowledge.known().own), resumed_(resumed), first_thread_(warp.knowledge.agent() * kLanes) {}

  // Neighbours were mostly touched together, so the latest answer often serves again.
  bool holds(Stamp earlier, int lane) {
    if (earlier.by(0) == cleared_) [[likely]]
      return true;
    if (earlier.time() < resumed_) return earlier.time() == 0;
    if (earlier.time() > known_[earlier.agent()]) return earlier.thread() == first_thread_ + lane;
    cleared_ = earlier.by(0);
    return true;
  }

 private:
  const Times& known_;
  Time resumed_;  // Earlier accesses may be another cluster's.
  uint32_t first_thread_;
  Stamp cleared_;
};

template <bool Global>
class Check {
 public:
  Check(Warp& warp, const Instruction& instruction, const Request& request, const Access& access)
      : warp_(warp),
        instruction_(instruction),
        request_(request),
        access_(access),
        time_(warp.cluster->time),
        known_(warp.knowledge.known()),
        history_(Global ? warp.cluster->worker.history_of(*access.region) : access.region->history),
        base_(access.data - access.region->data),
        stamp_(new_stamp()) {
    warp.knowledge.note_access();
    if (instruction.acquires) acquire();
  }

  Spoilt read() {
    bool may_conflict = Global ? access_.region->written : stamp_.is_strong();
    for (History::Summary& summary : summaries()) {
      may_conflict |= !known_.own.covers(summary.writes) ||
                      (request_.through_async_proxy && summary.thread_write > time_.proxy_fence);
      summary.reads.raise(stamp_.agent(), stamp_.time());
    }
    if (const Lanes rest = may_conflict && !reads_settled_cells() ? skip_plain_reads() : 0; rest != 0)
      compare_read(rest);
    if (!request_.is_duplicate) record_read();
    return spoilt_;
  }

  bool write(const uint8_t* values, uint32_t stride) {
    if (Global && history_.lacks_reads) warp_.cluster->launch.repeat_recording(*access_.region);
    bool has_readers = Global;
    for (History::Summary& summary : summaries()) {
      has_readers |= !known_.own.covers(summary.reads);
      summary.writes.raise(stamp_.agent(), stamp_.time());
      if (!request_.agent) summary.thread_write = stamp_.time();
      if (stamp_.is_strong()) summary.reads.join(summary.writes);
    }
    if (has_readers && !history_.pending_reads.empty() && !avoids_pending_reads()) enter_pending_reads();
    if (has_lost_writes()) [[unlikely]]
      forget_lost_writes();
    if (const Lanes used = Global ? write_fresh_cells() : access_.lanes; used != 0) {
      Lanes idle = values != nullptr ? lanes_that_change_nothing(access_, request_.size, values, stride) : 0;
      if (idle != 0 && !request_.agent) idle = without_changed_places(access_, idle);
      const Lanes rest = write_settled_cells(idle, has_readers) ? 0 : write_plain_cells(used, idle, has_readers);
      if (rest != 0) compare_write(rest, idle, values, stride, has_readers);
      if (idle != 0 && !request_.agent && !stamp_.is_strong()) stamp_idle_write(idle);
    }
    if (instruction_.signals) release();
    return has_lost_writes();
  }

 private:
  // The calls come first, since the other parts would be spilled around them.
  Stamp new_stamp() const {
    const Time now = time_.now();
    const uint32_t site = warp_.blamed(instruction_, first_lane(access_.lanes)).site;
    return Stamp(now, site, request_.writes, instruction_.strength, request_.agent.value_or(warp_.knowledge.agent()))
        .by(warp_.issuer.value_or(0));
  }

  // Those of the pages from the access's first to its last.
  std::span<History::Summary> summaries() const {
    if (Global) return {};
    if (history_.summaries.size() == 1) return history_.summaries;
    uint32_t least = access_.offsets[first_lane(access_.lanes)];
    uint32_t most = access_.offsets[last_lane(access_.lanes)];
    if (!access_.in_step) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint32_t mask = -std::min(access_.lanes & kLaneBit[lane], 1U);  // A condition would not become vectors.
        least = std::min(least, access_.offsets[lane] | ~mask);
        most = std::max(most, access_.offsets[lane] & mask);
      }
    }
    return {&history_.summaries[least / History::kPageBytes], &history_.summaries[most / History::kPageBytes] + 1};
  }

  Stamp stamp_of(int lane) const { return warp_.issuer ? stamp_ : stamp_.by(lane); }
  bool is_foreign(Stamp stamp) const { return Global && time_.owner(stamp.time()) != time_.cluster(); }

  // Whether `earlier` happens before what the thread of `stamp` does now.
  bool precedes(Stamp earlier, Stamp stamp) const {
    if (Global && earlier.time() == 0) return true;
    if (!is_foreign(earlier)) {
      if (earlier.time() <= known_.own[earlier.agent()]) return true;
      if (earlier.thread() == warp_.knowledge.agent() * kLanes + stamp.lane()) return true;
    }
    return precedes_narrowly(earlier, stamp);
  }

  // Where a warp's lanes load one address of global memory and one of them stores there, as Triton's do wherever a
  // tensor is smaller than a block, the load has gone out first.
  [[gnu::noinline]] bool precedes_narrowly(Stamp earlier, Stamp stamp) const {
    if (!is_foreign(earlier) && earlier.agent() == warp_.knowledge.agent() &&
        ((Global && !earlier.writes()) || warp_.knowledge.has_met(stamp.lane(), earlier.lane(), earlier.time())))
      return true;
    if (!is_foreign(earlier) && warp_.knowledge.has_awaited(stamp.lane(), earlier)) return true;
    return known_.others.covers(time_.owner(earlier.time()), earlier.agent(), earlier.time());
  }

  // A thread's own weak access to shared memory, in step with its neighbours'. Most are, and are checked in vectors.
  bool is_usual() const {
    return !Global && access_.in_step && !warp_.issuer && !request_.agent && !request_.through_async_proxy &&
           !stamp_.is_strong() && !instruction_.accumulates;
  }

  // For a usual access whose whole warp would fit one page, whose cells are of its size and were last written weakly,
  // by the same thread or before the block's last barrier: where lane 0's cell would be. Else null.
  Stamp* settled_cells(bool minds_readers) const {
    const int64_t first = access_.origin(request_.size);
    if (!is_usual() || first < 0 || (first ^ (first + kLanes * request_.size - 1)) >= History::kPageBytes)
      return nullptr;
    Page& page = history_.page(first, request_.writes ? std::countr_zero(request_.size) : kLargestShift);
    if (request_.size != 1U << page.shift || (minds_readers && !page.readers.empty())) return nullptr;
    Stamp* const cells = page.writes.data() + (first % History::kPageBytes >> page.shift);
    // Words, since truth values would not become vectors.
    const Lanes open =
        lanes_where([&, own = stamp_.thread(), settled = time_.settled, warps = time_.warps()](int lane) {
          const Stamp stamp(cells[lane].bits());
          const uint32_t unsettled =
              (std::max(stamp.time(), settled) ^ settled) | (std::max(stamp.agent() + 1, warps) ^ warps);
          return std::min(unsettled, stamp.thread() ^ (own + lane)) | stamp.strength_bits();
        });
    return (open & access_.lanes) == 0 ? cells : nullptr;
  }

  bool reads_settled_cells() const { return !Global && settled_cells(false) != nullptr; }

  bool write_settled_cells(Lanes idle, bool has_readers) const {
    Stamp* const cells = Global ? nullptr : settled_cells(has_readers);
    if (cells == nullptr) return false;
    alignas(64) std::array<uint64_t, kLanes> stamps;
    for (int lane = 0; lane < kLanes; ++lane) stamps[lane] = stamp_.by(lane).bits();
    blend_lanes<sizeof(Stamp)>(reinterpret_cast<uint8_t*>(cells), reinterpret_cast<const uint8_t*>(stamps.data()),
                               access_.lanes & ~idle);
    return true;
  }

  // Whether a usual write meets no pending read but its own threads'. They may then go on waiting for a barrier.
  bool avoids_pending_reads() const {
    if (!is_usual() || history_.pending_reads.size() > kMostAvoidedReads) return false;
    const uint32_t size = request_.size;
    const int64_t origin = access_.origin(size);
    return std::ranges::all_of(history_.pending_reads, [&](const Visit& read) {
      if (!read.origin || read.size != size) return false;
      const int64_t distance = *read.origin - origin;
      if (std::abs(distance) >= kLanes * size) return true;
      if (distance == 0 && read.stamp.agent() == stamp_.agent() && !read.has_one_thread) return true;
      const int64_t lanes = distance >> std::countr_zero(size);
      return (distance & (size - 1)) == 0 &&
             ((lanes >= 0 ? read.lanes << lanes : read.lanes >> -lanes) & access_.lanes) == 0;
    });
  }

  PlainPast plain_past() const { return {warp_, Global ? time_.resumed() : 0}; }

  // Returns the lanes from the first one on that `compare_read` may have anything to say about.
  [[gnu::noinline]] Lanes skip_plain_reads() const { return vectorized<skip_plain>()(*this); }

  static Lanes skip_plain(const Check& check) {
    PlainPast past = check.plain_past();
    const uint32_t size = check.request_.size;
    const Time fenced = !Global && check.request_.through_async_proxy ? check.time_.proxy_fence : UINT32_MAX;
    const Stamp own = check.stamp_;
    const int lane_mask = check.warp_.issuer ? 0 : kLanes - 1;
    return visit_while(check.history_, check.base_, check.access_.offsets, check.access_.lanes, kLargestShift,
                       [&](const Cells& cells, uint32_t offset, int lane) {
                         uint32_t cell = cells.at(offset);
                         do {
                           const Stamp written = cells.writes[cell];
                           if (!past.holds(written, own.lane() | (lane & lane_mask)) || written.is_strong() ||
                               (written.time() > fenced && check.time_.is_warp(written.agent())))
                             return false;
                         } while (cell++ < cells.at(offset + size - 1));
                         return true;
                       });
  }

  void compare_read(Lanes lanes) {
    for_each_cell(history_, base_, access_.offsets, lanes, request_.size, [&](Page& page, uint32_t cell, int lane) {
      Stamp& written = page.writes[cell];
      if (written.strength() != Strength::Agreed && !precedes(written, stamp_of(lane))) [[unlikely]] {
        settle(written, lane);
      } else if (!Global && request_.through_async_proxy && written.time() > time_.proxy_fence &&
                 time_.is_warp(written.agent())) [[unlikely]] {
        settle(written, lane, true);
      }
      if (written.is_strong() && !page.readers.empty()) [[unlikely]]
        compare_with_terms(page.readers[cell], lane);
      // To observe a write is to follow it, which no clock says unless a fence came before that write.
      if (stamp_.is_strong() && written.is_strong()) written = {};
    });
  }

  // The terms of an atomic sum come in no order, and a read must follow them all. So one from another warp, or better
  // from another cluster, is kept as the latest reader.
  static bool is_kept_term(Stamp reader) { return reader.writes() && reader.is_strong(); }

  [[gnu::noinline]] void keep_term(Page& page, uint32_t cell, Stamp term) const {
    if (page.readers.empty()) History::make_readable(page);
    auto& [latest, farthest] = page.readers[cell];
    if (!is_kept_term(latest) && latest.time() != 0) farthest = latest;
    if (!is_kept_term(latest) || is_foreign(term) || !is_foreign(latest)) latest = term;
  }

  [[gnu::noinline]] void compare_with_terms(Readers readers, int lane) {
    for (const Stamp term : {readers.latest, readers.farthest}) {
      if (is_kept_term(term) && !precedes(term, stamp_of(lane))) settle(term, lane);
    }
  }

  void record_read() {
    std::vector<Visit>& pending = history_.pending_reads;
    if (history_.lacks_reads) return;
    Visit& visit = pending.emplace_back(access_.offsets);
    visit.base = base_;
    visit.stamp = stamp_;
    visit.lanes = access_.lanes;
    visit.size = request_.size;
    visit.has_one_thread = warp_.issuer.has_value();
    if (!Global && access_.in_step) visit.origin = access_.origin(request_.size);
    if (pending.size() < kMostPendingReads) return;
    history_.lacks_reads =
        Global && !access_.region->written && !warp_.cluster->launch.recorded.contains(access_.region);
    if (!history_.lacks_reads) enter_pending_reads();
  }

  [[gnu::noinline]] void enter_pending_reads() { vectorized<enter_all>()(*this); }

  static void enter_all(Check& check) {
    for (const Visit& visit : check.history_.pending_reads) {
      for_each_cell(check.history_, visit.base, visit.offsets, telling_lanes(visit.offsets, visit.lanes), visit.size,
                    [&](Page& page, uint32_t cell, int lane) {
                      check.add_reader(page, cell, visit.has_one_thread ? visit.stamp : visit.stamp.by(lane));
                    });
    }
    check.history_.pending_reads.clear();
  }

  void add_reader(Page& page, uint32_t cell, Stamp reader) const {
    if (page.readers.empty()) [[unlikely]]
      History::make_readable(page);
    auto& [latest, farthest] = page.readers[cell];
    const auto distance = [&](Stamp other) {
      if (Global && other.time() != 0 && time_.owner(other.time()) != time_.owner(reader.time())) return 3;
      const uint32_t differences = other.thread() ^ reader.thread();
      const bool is_settled = other.time() <= time_.settled && time_.is_warp(other.agent());
      return is_settled ? 0 : differences >= kLanes ? 2 : differences != 0 ? 1 : 0;
    };
    if (distance(latest) >= distance(farthest)) farthest = latest;
    latest = reader;
  }

  // The usual store of a result, to whole cells that nothing has touched. Returns the lanes that are left.
  Lanes write_fresh_cells() {
    const uint8_t* const shadow = access_.shadow;
    const Row& offsets = access_.offsets;
    Lanes lanes = access_.lanes;
    if (warp_.issuer || shadow == nullptr) return lanes;
    const uint32_t shift = std::countr_zero(request_.size);
    const Stamp own = stamp_;
    while (lanes != 0) {
      const uint32_t first = offsets[first_lane(lanes)];
      if (shadow[first] != kNeverWritten) break;
      Page& page = history_.page(base_ + first, shift);
      if (request_.size != 1U << page.shift || !page.readers.empty()) break;
      Stamp* const cells = page.writes.data();
      const uint32_t start = first % History::kPageBytes >> shift;
      if (lanes == kAllLanes && access_.in_step && start + kLanes <= page.writes.size()) {
        if (any_lane(kAllLanes, [&](int lane) { return cells[start + lane].time(); })) break;
        for (int lane = 0; lane < kLanes; ++lane) cells[start + lane] = own.by(lane);
        return 0;
      }
      const Row places = make_row([&](int lane) { return offsets[lane] % History::kPageBytes >> shift; });
      const Lanes elsewhere =
          lanes & lanes_where([&](int lane) { return (offsets[lane] ^ first) / History::kPageBytes; });
      for (Lanes rest = lanes & ~elsewhere; rest != 0; rest &= rest - 1) {
        const int lane = first_lane(rest);
        Stamp& cell = cells[places[lane]];
        if (cell != Stamp() || shadow[offsets[lane]] != kNeverWritten) [[unlikely]]
          return rest | elsewhere;
        cell = own.by(lane);
      }
      lanes = elsewhere;
    }
    return lanes;
  }

  // Does what `compare_write` would for a weak write, up to the first lane that meets anything but the plain past.
  // Returns the lanes from that one on.
  [[gnu::noinline]] Lanes write_plain_cells(Lanes lanes, Lanes idle, bool has_readers) const {
    if (stamp_.is_strong() || instruction_.accumulates) return lanes;
    if (idle == 0 && !has_readers && !warp_.issuer) return vectorized<write_unread>()(*this, lanes);
    return vectorized<write_plain>()(*this, lanes, idle, has_readers, warp_.issuer ? 0 : kLanes - 1);
  }

  // With these constants, as a tile's stores mostly have them, the loop is half as long.
  static Lanes write_unread(const Check& check, Lanes lanes) { return write_plain(check, lanes, 0, false, kLanes - 1); }

  static Lanes write_plain(const Check& check, Lanes lanes, Lanes idle, bool has_readers, int lane_mask) {
    PlainPast of_writes = check.plain_past();
    PlainPast of_reads = of_writes;
    const Stamp own = check.stamp_;
    const uint32_t size = check.request_.size;
    const auto write = [&](const Cells& cells, uint32_t offset, int lane) {
      const Stamp stamp(own.bits() | (lane & lane_mask));
      const auto is_plain = [&](uint32_t cell) {
        return of_writes.holds(cells.writes[cell], stamp.lane()) &&
               (cells.readers == nullptr || !has_readers ||
                (of_reads.holds(cells.readers[cell].latest, stamp.lane()) &&
                 of_reads.holds(cells.readers[cell].farthest, stamp.lane())));
      };
      const uint32_t first = cells.at(offset);
      const uint32_t end = first + (size >> cells.shift);
      if (end == first + 1 && (idle >> lane & 1) == 0) [[likely]] {
        if (!is_plain(first)) return false;
        cells.writes[first] = stamp;
        return true;
      }
      for (uint32_t cell = first; cell < end; ++cell) {
        if (!is_plain(cell)) return false;
      }
      for (uint32_t cell = first; cell < end; ++cell) {
        if (!has_lane(idle, lane) || check.replaces_in_any_case(cells.writes[cell])) cells.writes[cell] = stamp;
      }
      return true;
    };
    return visit_while(check.history_, check.base_, check.access_.offsets, lanes, std::countr_zero(size), write);
  }

  // An asynchronous copy replaces a thread's store even if it changes nothing, so that no proxy fence is asked for.
  bool replaces_in_any_case(Stamp written) const { return request_.agent && time_.is_warp(written.agent()); }

  // A write that changes nothing races with no read, but with a later write of other bytes. Its stamp may only replace
  // one that every thread follows, and that no proxy fence has covered, since it would seem to need another.
  [[gnu::noinline]] void stamp_idle_write(Lanes lanes) const {
    for_each_cell(history_, base_, access_.offsets, lanes, request_.size, [&](Page& page, uint32_t cell, int lane) {
      Stamp& written = page.writes[cell];
      const Time time = written.time();
      if (Global ? time == 0 : time <= time_.settled && time > time_.proxy_fence && time_.is_warp(written.agent()))
        written = stamp_of(lane).agreed();
    });
  }

  // A write that changes nothing, which is `idle`, need not follow earlier accesses. Threads often store one value.
  void compare_write(Lanes lanes, Lanes idle, const uint8_t* values, uint32_t stride, bool has_readers) {
    const bool strong = stamp_.is_strong();
    const bool is_term = instruction_.accumulates && !instruction_.signals;
    for_each_cell(history_, base_, access_.offsets, lanes, request_.size, [&](Page& page, uint32_t cell, int lane) {
      const Stamp stamp = stamp_of(lane);
      Stamp& written = page.writes[cell];
      if (!precedes(written, stamp)) [[unlikely]] {
        if (has_lane(idle, lane) || repeats_lane(written, lane, values, stride)) {
          if (written.strength() == Strength::Weak) written = written.agreed();
          return;
        }
        overwrite_in_no_order(page, cell, lane, values, stride);
      }
      if (has_lane(idle, lane) && !replaces_in_any_case(written)) return;
      if (has_readers && !page.readers.empty() && !has_lane(idle, lane)) {
        for (const Stamp reader : {page.readers[cell].latest, page.readers[cell].farthest}) {
          if (!precedes(reader, stamp)) [[unlikely]]
            settle(reader, lane);
        }
      }
      // Other threads' atomic operations must still follow a plain write, such as the one that zeroes a
      // counter.
      if (strong && !written.is_strong() && written.time() != 0) add_reader(page, cell, written);
      if (is_term && written.is_strong() && (written.agent() != stamp.agent() || is_foreign(written)))
        keep_term(page, cell, written);
      written = stamp;
    });
  }

  // Whether `written` is another lane's part of this very access, to the same place.
  bool is_of_other_lane(Stamp written, int lane) const {
    const int other = written.lane();
    return written.agreed() == stamp_.by(other).agreed() && other != lane && has_lane(access_.lanes, other) &&
           access_.offsets[other] == access_.offsets[lane];
  }

  [[gnu::noinline]] bool repeats_lane(Stamp written, int lane, const uint8_t* values, uint32_t stride) const {
    return values != nullptr && is_of_other_lane(written, lane) &&
           std::memcmp(values + written.lane() * stride, values + lane * stride, request_.size) == 0;
  }

  // Whether a later lane of this access stores to the same place, and follows `written`.
  bool is_replaced_later(Stamp written, int lane) const {
    Lanes later = access_.lanes & lanes_equal(access_.offsets, access_.offsets[lane]) & ~(2 * kLaneBit[lane] - 1);
    while (later != 0 && !precedes(written, stamp_of(first_lane(later)))) later &= later - 1;
    return later != 0;
  }

  [[gnu::noinline]] void overwrite_in_no_order(const Page& page, uint32_t cell, int lane, const uint8_t* values,
                                               uint32_t stride) {
    const Stamp lost = page.writes[cell];
    if (!Global && values != nullptr && is_replaced_later(lost, lane)) return;
    const std::optional<uint8_t> origin = settle(lost, lane);
    if (!origin) return;
    const uint64_t start = base_ + access_.offsets[lane];
    const uint32_t skipped = (cell << page.shift) - start % History::kPageBytes;
    // The bytes of another lane of this access are not yet in memory.
    const uint8_t* const bytes = values != nullptr && is_of_other_lane(lost, lane)
                                     ? values + lost.lane() * stride
                                     : access_.data + access_.offsets[lane];
    if (!has_lost_writes()) history_.lost_writes.clear();  // All threads follow those from before a barrier.
    history_.lost_writes.add(start + skipped, {bytes + skipped, size_t{1} << page.shift}, lost, *origin, stamp_.time());
  }

  bool has_lost_writes() const { return !Global && history_.lost_writes.matter_after(time_.settled); }

  [[gnu::noinline]] void forget_lost_writes() const {
    for_each_lane(access_.lanes, [&](int lane) {
      history_.lost_writes.forget(base_ + access_.offsets[lane], request_.size,
                                  [&](Stamp stamp) { return precedes(stamp, stamp_of(lane)); });
    });
  }

  // Returns the origin, if the race only spoils a value.
  [[gnu::noinline]] std::optional<uint8_t> settle(Stamp earlier, int lane, bool lacks_proxy_fence = false) {
    const std::optional<uint8_t> origin =
        judge_conflict({warp_, instruction_, *access_.region, base_ + access_.offsets[lane], earlier, stamp_of(lane),
                        lacks_proxy_fence});
    if (origin) spoilt_ = {spoilt_.lanes | kLaneBit[lane], *origin};
    return origin;
  }

  auto& chains() const { return Global ? warp_.cluster->worker.chains : time_.shared_chains; }
  uint64_t address_of(int lane) const { return reinterpret_cast<uint64_t>(access_.data + access_.offsets[lane]); }

  // Any strong read acquires, with or without a fence after it: CUDA's own last-block reduction has none.
  [[gnu::noinline]] void acquire() {
    for (Lanes rest = chains().empty() ? 0 : telling_lanes(access_.offsets, access_.lanes); rest != 0;
         rest &= rest - 1) {
      const auto found = chains().find(address_of(first_lane(rest)));
      if (found != chains().end()) warp_.knowledge.acquire(found->second);
    }
  }

  [[gnu::noinline]] void release() {
    Knowledge& knowledge = warp_.knowledge;
    const bool is_wide = instruction_.strength == Strength::Grid;
    if (instruction_.releases) knowledge.fence(is_wide);
    for (Lanes rest = knowledge.has_fenced() ? telling_lanes(access_.offsets, access_.lanes) : 0; rest != 0;
         rest &= rest - 1)
      knowledge.release(chains()[address_of(first_lane(rest))], Global && is_wide);
  }

  Warp& warp_;
  const Instruction& instruction_;
  const Request& request_;
  const Access& access_;
  ClusterTime& time_;
  const Clock& known_;
  History& history_;
  const uint64_t base_;
  const Stamp stamp_;
  Spoilt spoilt_;
};

template <bool Global>
Spoilt read(Warp& warp, const Instruction& instruction, const Request& request, const Access& access) {
  return Check<Global>(warp, instruction, request, access).read();
}

template <bool Global>
bool write(Warp& warp, const Instruction& instruction, const Request& request, const Access& access,
           const uint8_t* values, uint32_t stride) {
  return Check<Global>(warp, instruction, request, access).write(values, stride);
}

}  // namespace

Spoilt check_read(Warp& warp, const Instruction& instruction, const Request& request, const Access& access) {
  return (access.is_global() ? vectorized<read<true>>() : vectorized<read<false>>())(warp, instruction, request,
                                                                                     access);
}

bool check_write(Warp& warp, const Instruction& instruction, const Request& request, const Access& access,
                 const uint8_t* values, uint32_t stride) {
  const auto check = access.is_global() ? vectorized<write<true>>() : vectorized<write<false>>();
  return check(warp, instruction, request, access, values, stride);
}

void spoil_contested_bytes(const Access& access, uint32_t size) {
  const Region& region = *access.region;
  const ptrdiff_t base = access.data - region.data;
  for_each_lane(access.lanes, [&](int lane) {
    region.history.lost_writes.spoil(base + access.offsets[lane], size, region.data, access.shadow - base);
  });
}

}  // namespace tpcheck::ptx
