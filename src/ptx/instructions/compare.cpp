#include "ptx/instructions/floats.h"

// Comparisons, and the instructions that choose by one.
namespace tpcheck::ptx {
namespace {

// A comparison is the set of relations for which it holds.
constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

uint32_t take_comparison(Decoder& d, const Type& type) {
  if (const std::optional<int> ordered = d.take_any({"lt", "eq", "le", "gt", "ne", "ge"})) return *ordered + 1;
  if (type.is_float()) return kUnordered - 1 + d.take_one({"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  d.require(!type.is_signed());
  return std::array{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[d.take_one({"lo", "ls", "hi", "hs"})];
}

template <typename T>
bool holds(T a, T b, uint32_t comparison) {
  const uint32_t relation = a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
  return (relation & comparison) != 0;
}

// A predicate for each element of `type`.
std::vector<Value> compare(Decoder& d, const Type& type, Value a, Value b, uint32_t comparison) {
  const Value wanted = d.constant(comparison);
  std::vector<Value> outcomes;
  if (!type.is_float()) {
    with_integer(d, type, [&]<typename T>(T) {
      outcomes = {compute(d, {a, b, wanted}, [](T x, T y, uint32_t c) { return holds(x, y, c); })};
    });
    return outcomes;
  }
  d.require(type == kF32 || type == kF64 || type.is_half());
  const bool flushes = type != kF64 && d.take("ftz");
  if (flushes && type.is_half()) {
    a = flush(d, a, type);
    b = flush(d, b, type);
  }
  for (int index = 0; index <= type.packed; ++index) {
    const auto element = [&](const Value& value) {
      return type.is_half() ? widen(d, value, type.format, index) : value;
    };
    outcomes.push_back(with_float(a, [&]<typename T>(T) {
      return compute(d, {element(a), element(b), wanted, flush_limit(d, flushes)},
                     [](T x, T y, uint32_t c, uint32_t l) { return holds(flushed(x, l), flushed(y, l), c); });
    }));
  }
  return outcomes;
}

// The outcomes of `set` or `setp`, combined with its last operand. `complemented` adds the opposite of a lone outcome.
std::vector<Value> decode_outcomes(Decoder& d, const Type& type, bool complemented) {
  const uint32_t comparison = take_comparison(d, type);
  const std::optional<int> combination = d.take_any({"and", "or", "xor"});
  d.expect_operands(combination ? 4 : 3);
  std::vector<Value> outcomes = compare(d, type, d.source(1, type), d.source(2, type), comparison);
  if (complemented && !type.packed) outcomes.push_back(complement(d, outcomes[0]));
  for (Value& outcome : outcomes) {
    if (combination) outcome = logic(d, static_cast<Logic>(*combination), outcome, d.source(3, kPred));
  }
  return outcomes;
}

void decode_setp(Decoder& d) {
  const Type type = d.take_type();
  const bool paired = d.operand(0).kind == Operand::Kind::Pair;
  const auto [first, second] = d.result_pair(kPred, kPred);
  const std::vector<Value> outcomes = decode_outcomes(d, type, paired);
  if (paired) d.assign(second, outcomes[1]);
  d.assign(first, outcomes[0]);
}

void decode_set(Decoder& d) {
  const Type to = d.take_type();
  const Type type = d.take_type();
  d.require(to.bits == 32 || (to.bits == 16 && !type.packed));
  const Value result = d.result(0, to);
  std::vector<Value> outcomes = decode_outcomes(d, type, false);
  for (Value& outcome : outcomes)
    outcome = logic(d, Logic::And, outcome, d.constant(to.is_float() ? encode(1, to.format) : UINT32_MAX));
  d.assign(result, type.packed ? pack(d, outcomes[0], outcomes[1], 16) : outcomes[0]);
}

void decode_slct(Decoder& d) {
  const Type type = d.take_type();
  const Type tested = d.take_type();
  d.require(tested == kS32 || tested == kF32);
  d.expect_operands(4);
  const Value result = d.result(0, type);
  const Value not_negative = compare(d, tested, d.source(3, tested), d.constant(0), kGreater | kEqual)[0];
  d.assign(result, select(d, not_negative, d.source(1, type), d.source(2, type)));
}

void decode_testp(Decoder& d) {
  // One bit each for zero, subnormal, normal, infinite and NaN. PTX counts zero as normal.
  constexpr std::array<uint32_t, 6> kClasses = {0b00111, 0b01000, 0b01111, 0b10000, 0b00101, 0b00010};
  const Value wanted =
      d.constant(kClasses[d.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})]);
  const Type type = take_float_type(d);
  d.require(!type.is_half());
  const Value value = uniform_sources(d, type, 1)[0];
  const Value result = d.result(0, kPred);
  d.assign(result, with_float(value, [&]<typename T>(T) {
             return compute(d, {value, wanted}, [](T x, uint32_t classes) {
               const T size = std::abs(x);
               const uint32_t found = size == 0                              ? 1
                                      : size < std::numeric_limits<T>::min() ? 2
                                      : size < INFINITY                      ? 4
                                      : size == INFINITY                     ? 8
                                                                             : 16;
               return (found & classes) != 0;
             });
           }));
}

}  // namespace

Opcodes compare_opcodes() {
  return {{"setp", decode_setp}, {"set", decode_set}, {"slct", decode_slct}, {"testp", decode_testp}};
}

}  // namespace tpcheck::ptx
