#include <fmt/core.h>

#include "ptx/definedness.h"
#include "ptx/instructions/lanewise.h"

// Instructions that exchange values between the lanes of a warp. The last source of each is its member mask.
namespace tpcheck::ptx {
namespace {

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };
enum class Vote : uint8_t { All, Any, Uniform, Ballot };
enum class Reduction : uint8_t { Add, Min, Max, And, Or, Xor, SignedMin, SignedMax };

// For each lane, the active lanes that it names.
Row members_of(const Warp& warp, const Instruction& instruction) {
  const Row& named = warp.row(instruction.slots.back());
  return make_row([&](int lane) { return named[lane] & warp.active; });
}

// A value that is taken from a lane which takes no part is undefined.
[[gnu::noinline]] void shuffle_shadows(Warp& warp, const Instruction& instruction, const Row& from,
                                       Lanes from_outside) {
  uint32_t outside = 0;
  if (from_outside != 0) {
    const int lane = first_lane(from_outside);
    outside = spread(note_origin(warp, instruction, lane, [&](Origin& origin) {
      origin.description = fmt::format("lane {} shuffles from lane {}, which takes no part", lane, from[lane]);
    }));
  }
  const Row& data = warp.shadow(instruction.source(0));
  const Row steering = make_row([&](int lane) {
    return spread(warp.shadow(instruction.source(1))[lane] | warp.shadow(instruction.source(2))[lane]);
  });
  const Row moved = make_row([&](int lane) {
    return steering[lane] != 0 ? steering[lane] : has_lane(from_outside, lane) ? outside : data[from[lane]];
  });
  warp.write_shadow(instruction.result(0), moved);
  warp.write_shadow(instruction.result(1), steering);
}

template <Shuffle Mode>
void shuffle(Warp& warp, const Instruction& instruction) {
  const Row& values = warp.row(instruction.source(0));
  const Row& amounts = warp.row(instruction.source(1));
  const Row& limits = warp.row(instruction.source(2));
  const auto segment = [&](int lane) { return static_cast<int>(limits[lane] >> 8 & 31); };
  const auto source = [&](int lane) {
    const auto amount = static_cast<int>(amounts[lane] & 31);
    return Mode == Shuffle::Up          ? lane - amount
           : Mode == Shuffle::Down      ? lane + amount
           : Mode == Shuffle::Butterfly ? lane ^ amount
                                        : (lane & segment(lane)) | (amount & ~segment(lane));
  };
  const Row in_range = make_row([&](int lane) {
    const int bound = (lane & segment(lane)) | (static_cast<int>(limits[lane] & 31) & ~segment(lane));
    return (Mode == Shuffle::Up ? source(lane) >= bound : source(lane) <= bound) ? UINT32_MAX : 0;
  });
  const Row from = make_row([&](int lane) { return lane ^ ((lane ^ source(lane)) & in_range[lane]); });
  const Row members = members_of(warp, instruction);
  const Lanes from_outside =
      warp.active & lanes_where([&](int lane) { return (members[lane] >> from[lane] & 1) == 0; });
  if (from_outside != 0 || warp.tracking) shuffle_shadows(warp, instruction, from, from_outside);
  warp.write(instruction.result(0), make_row([&](int lane) { return values[from[lane]]; }));
  warp.write(instruction.result(1), in_range);
}

void vote(Warp& warp, const Instruction& instruction) {
  const Lanes votes = nonzero_lanes(warp.row(instruction.source(0)));
  const Row members = members_of(warp, instruction);
  const auto mode = static_cast<Vote>(instruction.variant);
  const uint32_t if_all = mode == Vote::All || mode == Vote::Uniform ? UINT32_MAX : 0;
  const uint32_t if_none = mode == Vote::Uniform ? UINT32_MAX : 0;
  const uint32_t if_some = mode == Vote::Any ? UINT32_MAX : 0;
  const uint32_t as_ballot = mode == Vote::Ballot ? UINT32_MAX : 0;
  warp.write(instruction.result(0), make_row([&](int lane) {
               const Lanes ballot = votes & members[lane];
               return (ballot & as_ballot) | (ballot == members[lane] ? if_all : 0) | (ballot == 0 ? if_none : if_some);
             }));
}

// Its variant is 1 for match.all.
void match(Warp& warp, const Instruction& instruction) {
  const Row& low = warp.row(instruction.source(0));
  const Row& high = warp.row(instruction.source(1));
  const Row members = members_of(warp, instruction);
  const Row equal =
      make_row([&](int lane) { return members[lane] & lanes_equal(low, low[lane]) & lanes_equal(high, high[lane]); });
  const Row all = make_row([&](int lane) { return equal[lane] == members[lane] ? UINT32_MAX : 0; });
  warp.write(instruction.result(0),
             make_row([&](int lane) { return instruction.variant != 0 ? equal[lane] & all[lane] : equal[lane]; }));
  warp.write(instruction.result(1), all);
}

uint32_t combine(Reduction reduction, uint32_t a, uint32_t b) {
  switch (reduction) {
    case Reduction::Add: return a + b;
    case Reduction::Min: return std::min(a, b);
    case Reduction::Max: return std::max(a, b);
    case Reduction::And: return a & b;
    case Reduction::Or: return a | b;
    case Reduction::Xor: return a ^ b;
    case Reduction::SignedMin: return std::min<int32_t>(a, b);
    case Reduction::SignedMax: return std::max<int32_t>(a, b);
  }
  TPCHECK_UNREACHABLE();
}

void reduce(Warp& warp, const Instruction& instruction) {
  const Row& values = warp.row(instruction.source(0));
  const Row members = members_of(warp, instruction);
  Row totals = kZeroRow;
  for (Lanes rest = warp.active & nonzero_lanes(members); rest != 0;) {
    const Lanes team = members[first_lane(rest)];
    uint32_t total = values[first_lane(team)];
    for_each_lane(team & (team - 1),
                  [&](int lane) { total = combine(static_cast<Reduction>(instruction.variant), total, values[lane]); });
    assign(totals, uniform_row(total), lanes_equal(members, team));
    rest &= ~lanes_equal(members, team);
  }
  warp.write(instruction.result(0), totals);
}

Instruction& emit_collective(Decoder& d, Handler handler, const std::vector<Value>& results, std::vector<Value> sources,
                             int variant = 0) {
  sources.push_back(d.source(d.operands() - 1, kB32));
  Instruction& instruction = d.emit(handler, results, sources).tracked(Tracking::Across);
  instruction.flow = Flow::Collective;
  instruction.variant = variant;
  instruction.cost = 4;
  return instruction;
}

void take_sync(Decoder& d, size_t operands) {
  d.require(d.take("sync"));
  d.expect_operands(operands);
}

void decode_shfl(Decoder& d) {
  const std::array handlers = {vectorized<shuffle<Shuffle::Up>>(), vectorized<shuffle<Shuffle::Down>>(),
                               vectorized<shuffle<Shuffle::Butterfly>>(), vectorized<shuffle<Shuffle::Index>>()};
  const Handler handler = handlers[d.take_one({"up", "down", "bfly", "idx"})];
  d.require(d.take_type() == kB32);
  take_sync(d, 5);
  const auto [value, in_range] = d.result_pair(kB32, kPred);
  emit_collective(d, handler, {value, in_range}, {d.source(1, kB32), d.source(2, kB32), d.source(3, kB32)})
      .tracked(Tracking::Own);
}

void decode_vote(Decoder& d) {
  const int mode = d.take_one({"all", "any", "uni", "ballot"});
  const Type type = d.take_type();
  d.require(type == (static_cast<Vote>(mode) == Vote::Ballot ? kB32 : kPred));
  take_sync(d, 3);
  emit_collective(d, vectorized<vote>(), {d.result(0, type)}, {d.source(1, kPred)}, mode);
}

void decode_match(Decoder& d) {
  const int all = d.take_one({"any", "all"});
  const Type type = d.take_type();
  d.require(type == kB32 || type == kB64);
  take_sync(d, 3);
  const auto [lanes, agree] = d.result_pair(kB32, kPred);
  const Value value = d.source(1, type);
  emit_collective(d, vectorized<match>(), {lanes, agree},
                  {value.low_word(), value.high ? value.high_word() : d.constant(0)}, all);
}

void decode_redux(Decoder& d) {
  auto reduction = static_cast<Reduction>(d.take_one({"add", "min", "max", "and", "or", "xor"}));
  const Type type = d.take_type();
  d.require(type.is_integer() && type.bits == 32);
  if (type.is_signed() && reduction == Reduction::Min) reduction = Reduction::SignedMin;
  if (type.is_signed() && reduction == Reduction::Max) reduction = Reduction::SignedMax;
  take_sync(d, 3);
  emit_collective(d, vectorized<reduce>(), {d.result(0, type)}, {d.source(1, type)}, static_cast<int>(reduction));
}

// The lowest lane leads.
void elect(Warp& warp, const Instruction& instruction) {
  const Row members = members_of(warp, instruction);
  const Row leaders = make_row([&](int lane) { return first_lane(members[lane]); });
  warp.write(instruction.result(0), leaders);
  warp.write(instruction.result(1),
             make_row([&](int lane) { return leaders[lane] == static_cast<uint32_t>(lane) ? UINT32_MAX : 0; }));
}

void decode_elect(Decoder& d) {
  take_sync(d, 2);
  const auto [leader, leads] = d.result_pair(kB32, kPred);
  emit_collective(d, elect, {leader, leads}, {});
}

void decode_activemask(Decoder& d) {
  d.require(d.take_type() == kB32);
  d.expect_operands(1);
  d.emit(
      [](Warp& warp, const Instruction& instruction) { warp.write(instruction.result(0), uniform_row(warp.active)); },
      {d.result(0, kB32)}, {});
}

}  // namespace

Opcodes collective_opcodes() {
  return {{"shfl", decode_shfl},   {"vote", decode_vote},   {"match", decode_match},
          {"redux", decode_redux}, {"elect", decode_elect}, {"activemask", decode_activemask}};
}

}  // namespace tpcheck::ptx
