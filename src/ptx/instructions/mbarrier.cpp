#include "ptx/instructions/mbarrier.h"

#include <fmt/core.h>

#include "ptx/instructions/lanewise.h"

// Barriers in shared memory. The cluster keeps their counts, and their eight bytes only take part in the checks of
// memory: initialising is a write, and every other operation a read. Every arrival releases, and every wait acquires.
namespace tpcheck::ptx {
namespace {

constexpr uint32_t kBytes = 8;
constexpr int64_t kMostCount = (1 << 20) - 1;

// Calls `visit(place, lane)`.
template <typename F>
void for_each_place(Warp& warp, const Instruction& instruction, const Request& request, Lanes lanes, F visit) {
  for_each_access(warp, instruction, request, lanes, [&](const Access& access) {
    if (access.region == nullptr || access.is_global())
      warp.fault(instruction, first_lane(access.lanes), FindingKind::Invalid, "an mbarrier must be in shared memory");
    if (!request.writes) check_unfollowed_read(warp, instruction, request, access);
    for (Lanes rest = access.lanes; rest != 0; rest &= rest - 1)
      visit(access.data + access.offsets[first_lane(rest)], first_lane(rest));
  });
}

Mbarrier& initialized(Warp& warp, const Instruction& instruction, const uint8_t* place, int lane) {
  const auto found = warp.cluster->mbarriers.find(place);
  if (found == warp.cluster->mbarriers.end()) {
    warp.fault(instruction, lane, FindingKind::Race,
               fmt::format("the mbarrier at {} is used while it is not initialised: no `mbarrier.init` comes before a "
                           "barrier that this thread has passed",
                           to_string(warp.locate(instruction, lane))));
  }
  return found->second;
}

// Calls `visit(barrier, lane)` for the barrier at the instruction's address.
template <typename F>
void for_each_barrier(Warp& warp, const Instruction& instruction, F visit) {
  std::pair<const uint8_t*, Mbarrier*> last;
  for_each_place(warp, instruction, request_of(warp, instruction, kBytes, false), warp.active,
                 [&](const uint8_t* place, int lane) {
                   if (place != last.first) last = {place, &initialized(warp, instruction, place, lane)};
                   visit(*last.second, lane);
                 });
}

void end_phase_if_complete(Warp& warp, Mbarrier& barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.completed.join(barrier.arriving);
  warp.cluster->yields = 0;
}

void count_down(Warp& warp, const Instruction& instruction, int lane, Mbarrier& barrier, uint32_t count) {
  if (count > barrier.pending) {
    warp.fault(instruction, lane, FindingKind::Invalid,
               fmt::format("{} more arrivals at an mbarrier that expects {} in each phase, and {} more in this one",
                           count, barrier.expected, barrier.pending));
  }
  barrier.pending -= count;
  end_phase_if_complete(warp, barrier);
}

void initialize(Warp& warp, const Instruction& instruction) {
  const Row& counts = warp.row(instruction.source(2));
  const Request request = request_of(warp, instruction, kBytes, true);
  Parcel<kBytes> parcel(warp);
  for (int lane = 0; lane < kLanes; ++lane) parcel.values.set<uint64_t>(lane, counts[lane]);
  parcel.write(warp, instruction, request, warp.active);
  for_each_place(warp, instruction, request, warp.active, [&](const uint8_t* place, int lane) {
    if (counts[lane] == 0 || counts[lane] > kMostCount) {
      warp.fault(instruction, lane, FindingKind::Invalid,
                 fmt::format("an mbarrier counts 1 to {} arrivals, not {}", kMostCount, counts[lane]));
    }
    Mbarrier& barrier = warp.cluster->mbarriers[place];
    barrier = {.expected = counts[lane], .pending = counts[lane], .agent = barrier.agent};
  });
}

void invalidate(Warp& warp, const Instruction& instruction) {
  for_each_place(warp, instruction, request_of(warp, instruction, kBytes, false), warp.active,
                 [&](const uint8_t* place, int) { warp.cluster->mbarriers.erase(place); });
}

// Its sources are the address, a count of arrivals, and a change to the pending bytes. Its variant is 1 if those who
// arrive drop out. The state that it returns has the phase, and then the count that was pending.
void arrive(Warp& warp, const Instruction& instruction) {
  const Row counts = warp.row(instruction.source(2));
  const Row bytes = warp.row(instruction.source(3));
  Row phases = kZeroRow;
  Row pending = kZeroRow;
  for_each_barrier(warp, instruction, [&](Mbarrier& barrier, int lane) {
    phases[lane] = barrier.phase;
    pending[lane] = barrier.pending;
    warp.knowledge.arrive(barrier.arriving);
    barrier.bytes += static_cast<int32_t>(bytes[lane]);
    if (instruction.variant != 0) barrier.expected -= counts[lane];
    count_down(warp, instruction, lane, barrier, counts[lane]);
  });
  warp.write(instruction.result(0), phases);
  warp.write(instruction.result(1), pending);
  for (size_t i = 0; warp.tracking && i < 2; ++i) warp.write_shadow(instruction.result(i), kZeroRow);
}

// Its variant is the count of arrivals.
void arrive_after_copies(Warp& warp, const Instruction& instruction) {
  const Agent copies = warp.knowledge.agent_of(Knowledge::Stream::Copies);
  for_each_barrier(warp, instruction, [&](Mbarrier& barrier, int lane) {
    warp.knowledge.arrive(barrier.arriving);
    barrier.arriving.known.own.raise(copies, warp.cluster->time.close());
    count_down(warp, instruction, lane, barrier, instruction.variant);
  });
}

// Its last source is a phase, of which only the parity counts.
void test(Warp& warp, const Instruction& instruction) {
  const Row& phases = warp.row(instruction.source(2));
  Lanes complete = 0;
  const Mbarrier* learnt = nullptr;
  for_each_barrier(warp, instruction, [&](const Mbarrier& barrier, int lane) {
    if (((barrier.phase ^ phases[lane]) & 1) == 0) return;
    complete |= kLaneBit[lane];
    if (std::exchange(learnt, &barrier) != &barrier) warp.knowledge.learn(barrier.completed);
  });
  if (complete != warp.active) warp.poll(instruction, false);
  warp.write(instruction.result(0), make_row([&](int lane) { return has_lane(complete, lane) ? UINT32_MAX : 0; }));
  if (warp.tracking) warp.write_shadow(instruction.result(0), kZeroRow);
}

Instruction& emit(Decoder& d, Handler handler, const std::vector<Value>& results, const Address& address,
                  const std::vector<Value>& sources) {
  return emit_access(d, handler, results, address, sources).tracked(Tracking::Own, 0b1111);
}

void decode_arrive(Decoder& d, Space space, bool drops) {
  const bool expects_bytes = d.take("expect_tx");
  d.take("noComplete");
  if (d.operands() != 2) d.expect_operands(3);
  const Value number = d.operands() == 3 ? d.source(2, kB32) : d.constant(1);
  const std::vector<Value> sources = {expects_bytes ? d.constant(1) : number, expects_bytes ? number : d.constant(0)};
  emit(d, arrive, {d.result(0, kB64)}, d.address(1, space), sources).variant = drops;
}

void decode_mbarrier(Decoder& d) {
  enum Step { Init, Inval, Arrive, ArriveDrop, ExpectBytes, CompleteBytes, TestWait, TryWait, PendingCount };
  const int step = d.take_one(
      {"init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait", "pending_count"});
  d.ignore({"release", "acquire", "relaxed", "cta", "cluster"});
  const Space space = d.take_space();
  d.require(d.take_type() == kB64);
  switch (static_cast<Step>(step)) {
    case Init:
      d.expect_operands(2);
      emit(d, initialize, {}, d.address(0, space), {d.source(1, kB32)});
      break;
    case Inval:
      d.expect_operands(1);
      emit(d, invalidate, {}, d.address(0, space), {});
      break;
    case Arrive:
    case ArriveDrop: return decode_arrive(d, space, step == ArriveDrop);
    case ExpectBytes:
    case CompleteBytes: {
      d.expect_operands(2);
      Value bytes = d.source(1, kB32);
      if (step == CompleteBytes) bytes = compute(d, {bytes}, [](uint32_t count) { return -count; });
      emit(d, arrive, {d.temporary(64)}, d.address(0, space), {d.constant(0), bytes});
      break;
    }
    case TestWait:
    case TryWait: {
      const bool has_parity = d.take("parity");
      if (d.operands() != 3) d.expect_operands(step == TryWait ? 4 : 3);
      emit(d, test, {d.result(0, kPred)}, d.address(1, space), {d.source(2, has_parity ? kB32 : kB64).low_word()});
      break;
    }
    case PendingCount:
      d.expect_operands(2);
      d.assign(d.result(0, kB32), d.source(1, kB64).high_word());
      break;
  }
}

}  // namespace

Mbarrier& mbarrier_at(Warp& warp, const Instruction& instruction, uint32_t address, int lane) {
  const Row low = uniform_row(address);
  const uint8_t* place = nullptr;
  for_each_place(warp, instruction, {low, kZeroRow, 0, Space::Shared, kBytes, kBytes, false}, kLaneBit[lane],
                 [&](const uint8_t* found, int) { place = found; });
  return initialized(warp, instruction, place, lane);
}

void complete_bytes(Warp& warp, Mbarrier& barrier, uint32_t bytes) {
  ClusterTime& time = warp.cluster->time;
  warp.knowledge.arrive(barrier.arriving);
  barrier.arriving.known.own.raise(time.numbered(barrier.agent), time.close());
  barrier.bytes -= bytes;
  end_phase_if_complete(warp, barrier);
}

void decode_arrival_of_copies(Decoder& d) {
  d.require(d.take("arrive"));
  const bool counts = d.take("noinc");
  const Space space = d.take_space();
  d.require(d.take_type() == kB64);
  d.expect_operands(1);
  emit(d, arrive_after_copies, {}, d.address(0, space), {}).variant = counts;
}

Opcodes mbarrier_opcodes() { return {{"mbarrier", decode_mbarrier}}; }

}  // namespace tpcheck::ptx
