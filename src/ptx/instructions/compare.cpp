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

template <typename Held>
uint32_t equal_mask(Held a, Held b) {
  if constexpr (std::is_same_v<Held, Words>) {
    return equal_mask(a.low, b.low) & equal_mask(a.high, b.high);
  } else {
    return a == b ? UINT32_MAX : 0;
  }
}

template <typename T, typename Held>
uint32_t less_mask(Held a, Held b) {
  if constexpr (std::is_same_v<Held, Words>) {
    using High = std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>;
    return less_mask<High>(a.high, b.high) | (equal_mask(a.high, b.high) & less_mask<uint32_t>(a.low, b.low));
  } else {
    return static_cast<T>(a) < static_cast<T>(b) ? UINT32_MAX : 0;
  }
}

// Integers are always ordered, so each comparison is one relation or its opposite.
Value compare_integers(Decoder& d, const Type& type, Value a, Value b, uint32_t comparison) {
  const bool is_opposite = !std::has_single_bit(comparison);
  const uint32_t relation = is_opposite ? comparison ^ (kLess | kEqual | kGreater) : comparison;
  if (relation == kGreater) std::swap(a, b);
  const std::vector<Value> sources = {a, b, d.constant(is_opposite ? UINT32_MAX : 0)};
  Value outcome;
  with_integer(d, type, [&]<typename T>(T) {
    using Held = std::conditional_t<sizeof(T) == 8, Words, T>;
    const auto equal = [](Held x, Held y, uint32_t flip) { return Predicate{equal_mask(x, y) ^ flip}; };
    const auto less = [](Held x, Held y, uint32_t flip) { return Predicate{less_mask<T>(x, y) ^ flip}; };
    outcome = relation == kEqual ? compute(d, sources, equal) : compute(d, sources, less);
  });
  return outcome;
}

// A predicate for each element of `type`.
std::vector<Value> compare(Decoder& d, const Type& type, Value a, Value b, uint32_t comparison) {
  if (!type.is_float()) return {compare_integers(d, type, a, b, comparison)};
  const Value wanted = d.constant(comparison);
  std::vector<Value> outcomes;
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
