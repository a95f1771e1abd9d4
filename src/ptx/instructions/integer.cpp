#include <algorithm>
#include <limits>

#include "ptx/instructions/lanewise.h"

// Integer arithmetic. Whatever may overflow is computed in an unsigned type.
namespace tpcheck::ptx {
namespace {

template <typename T>
using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
using Doubled = std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

enum class Part { Low, High, Wide };

int32_t saturated(int64_t x) { return static_cast<int32_t>(std::clamp<int64_t>(x, INT32_MIN, INT32_MAX)); }

Value add(Decoder& d, const Value& a, const Value& b) {
  return a.high ? add_wide(d, a, b) : compute(d, {a, b}, [](uint32_t x, uint32_t y) { return x + y; });
}

Value subtract(Decoder& d, const Value& a, const Value& b) {
  if (!a.high) return compute(d, {a, b}, [](uint32_t x, uint32_t y) { return x - y; });
  return compute(d, {a, b}, [](Words x, Words y) {
    return Words{x.low - y.low, x.high - y.high - (x.low < y.low ? 1 : 0)};
  });
}

Value add_saturating(Decoder& d, const Value& a, const Value& b, int sign) {
  return compute(d, {a, b, d.constant(sign)},
                 [](int32_t x, int32_t y, int32_t s) { return saturated(x + int64_t{y} * s); });
}

// a + b or a - b, a word at a time, taking and leaving the carry or borrow as the statement says.
Value add_with_carry(Decoder& d, const Value& a, const Value& b, bool subtracts, bool carries_in) {
  Value carry = carries_in ? d.carry() : d.constant(0);
  const auto add_word = [&](Slot x, Slot y) {
    const Value sum =
        compute(d, {{x}, {y}, carry, d.constant(subtracts ? UINT32_MAX : 0)},
                [](uint32_t p, uint32_t q, uint32_t in, uint32_t flip) {
                  const uint64_t total = uint64_t{p} + (q ^ flip) + ((in ^ flip) & 1);
                  return Words{static_cast<uint32_t>(total), (static_cast<uint32_t>(total >> 32) ^ flip) & 1};
                });
    carry = sum.high_word();
    return sum.low;
  };
  const Value sum = {add_word(a.low, b.low), a.high ? add_word(a.high, b.high) : Slot(), a.bits};
  if (d.take("cc")) d.assign(d.carry(), carry);
  return sum;
}

Type take_integer_type(Decoder& d) {
  const Type type = d.take_type();
  d.require(type.is_integer() && type.bits >= 16);
  return type;
}

// The last step of add, sub and mad, and of their forms with a carry.
Value accumulate(Decoder& d, const Type& type, const Value& a, const Value& b) {
  const bool subtracts = d.opcode().starts_with("sub");
  const bool carries_in = d.opcode().ends_with('c');
  if (carries_in || d.has("cc")) {
    d.require(type.bits >= 32);
    return add_with_carry(d, a, b, subtracts, carries_in);
  }
  if (type == kS32 && d.take("sat")) return add_saturating(d, a, b, subtracts ? -1 : 1);
  return subtracts ? subtract(d, a, b) : add(d, a, b);
}

void decode_add(Decoder& d) {
  if (decode_integer_pair(d)) return;
  const Type type = take_integer_type(d);
  const std::vector<Value> terms = uniform_sources(d, type, 2);
  const Value result = d.result(0, type);
  d.assign(result, accumulate(d, type, terms[0], terms[1]));
}

template <typename T>
T high_product(T a, T b) {
  return static_cast<T>(Doubled<T>{a} * b >> kBitsOf<T>);
}

Value multiply(Decoder& d, const Type& type, Part part, const std::vector<Value>& factors) {
  if (part == Part::Low && type.bits < 64) return compute(d, factors, [](uint32_t a, uint32_t b) { return a * b; });
  if (part == Part::Low) {
    return compute(d, factors, [](Words a, Words b) {
      return Words{a.low * b.low, high_product(a.low, b.low) + a.low * b.high + a.high * b.low};
    });
  }
  Value product;
  with_integer(d, type, [&]<typename T>(T) {
    if (part == Part::High) {
      product = compute(d, factors, [](T a, T b) { return high_product(a, b); });
    } else if constexpr (sizeof(T) == 2) {
      product = compute(d, factors, [](T a, T b) { return static_cast<uint32_t>(Doubled<T>{a} * b); });
    } else if constexpr (sizeof(T) == 4) {
      product = compute(d, factors, [](T a, T b) {
        return Words{static_cast<uint32_t>(a) * static_cast<uint32_t>(b), static_cast<uint32_t>(high_product(a, b))};
      });
    } else {
      d.unsupported();
    }
  });
  return product;
}

Value multiply_24(Decoder& d, const Type& type, Part part, const std::vector<Value>& factors) {
  d.require(type.bits == 32 && part != Part::Wide);
  return compute(d,
                 {extract(d, factors[0], 0, 24, type.is_signed()), extract(d, factors[1], 0, 24, type.is_signed()),
                  d.constant(part == Part::High ? 16 : 0)},
                 [](int32_t a, int32_t b, uint32_t shift) { return static_cast<uint32_t>(int64_t{a} * b >> shift); });
}

// mul, mad, madc, mul24 and mad24.
void decode_multiply(Decoder& d) {
  const auto part = static_cast<Part>(d.take_one({"lo", "hi", "wide"}));
  const Type type = take_integer_type(d);
  const Type sum_type = part != Part::Wide ? type : type.bits == 16 ? kB32 : kB64;
  const bool adds = d.opcode().starts_with("mad");
  d.expect_operands(adds ? 4 : 3);
  const Value result = d.result(0, sum_type);
  const std::vector<Value> factors = {d.source(1, type), d.source(2, type)};
  if (d.opcode() == "mad" && part == Part::Low && type.bits <= 32 && !d.has("cc")) {
    return d.assign(result, compute(d, {factors[0], factors[1], d.source(3, type)},
                                    [](uint32_t a, uint32_t b, uint32_t c) { return a * b + c; }));
  }
  const Value product = (d.opcode().ends_with("24") ? multiply_24 : multiply)(d, type, part, factors);
  d.assign(result, adds ? accumulate(d, sum_type, product, d.source(3, sum_type)) : product);
}

// Division by zero is unspecified; here the quotient has every bit set.
template <typename T>
T quotient(T a, T b) {
  if constexpr (sizeof(T) == 8) {
    if (b == 0) return static_cast<T>(-1);
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? static_cast<T>(-static_cast<uint64_t>(a)) : a / b;
  } else {
    // A double's quotient of such numbers is never rounded up to an integer. Unlike integer division, it has vectors.
    const double exact = static_cast<double>(a) / static_cast<double>(b == 0 ? 1 : b);
    const auto truncated = static_cast<std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>(
        std::is_signed_v<T> && exact >= 0x1p31 ? -exact : exact);
    return static_cast<T>(b == 0 ? -1 : truncated);
  }
}

void decode_divide(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) {
    if (d.opcode() == "div") {
      apply(d, [](T a, T b) { return quotient(a, b); });
    } else {
      apply(d, [](T a, T b) {
        return static_cast<T>(static_cast<Unsigned<T>>(a) - static_cast<Unsigned<T>>(quotient(a, b)) * b);
      });
    }
  });
  d.last().cost = 4;
}

void decode_extremum(Decoder& d) {
  if (decode_integer_pair(d)) return;
  const Type type = d.take_type();
  const bool relu = type == kS32 && d.take("relu");
  with_integer(d, type, [&]<typename T>(T) {
    d.opcode() == "max" ? apply(d, [](T a, T b) { return a > b ? a : b; })
                        : apply(d, [](T a, T b) { return a < b ? a : b; });
  });
  if (!relu) return;
  const Value result = d.result(0, type);
  d.assign(result, rectify(d, result));
}

void decode_abs(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) {
    if constexpr (std::is_signed_v<T>) {
      apply(d, [](T a) { return static_cast<T>(a < 0 ? -static_cast<Unsigned<T>>(a) : a); });
    } else {
      d.unsupported();
    }
  });
}

void decode_neg(Decoder& d) {
  const Type type = take_integer_type(d);
  const Value value = uniform_sources(d, type, 1)[0];
  const Value result = d.result(0, type);
  d.assign(result, subtract(d, d.constant(0, type.bits), value));
}

void decode_sad(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) {
    apply(d,
          [](T a, T b, T c) { return static_cast<T>(static_cast<Unsigned<T>>(std::max(a, b)) - std::min(a, b) + c); });
  });
}

// Element `index` of a word of `Bits`-bit elements. `sign` is their sign bit, or 0 if they are unsigned.
template <int Bits>
uint32_t element(uint32_t word, uint32_t index, uint32_t sign) {
  return ((word >> (Bits * index) & ((1U << Bits) - 1)) ^ sign) - sign;
}

Value take_sign_bit(Decoder& d, int bits) {
  const Type type = d.take_type();
  d.require(type.is_integer() && type.bits == 32);
  return d.constant(type.is_signed() ? 1U << (bits - 1) : 0);
}

void decode_dp4a(Decoder& d) {
  apply(d,
        [](uint32_t a, uint32_t b, uint32_t c, uint32_t a_sign, uint32_t b_sign) {
          const auto term = [&](uint32_t i) { return element<8>(a, i, a_sign) * element<8>(b, i, b_sign); };
          return c + term(0) + term(1) + term(2) + term(3);
        },
        {take_sign_bit(d, 8), take_sign_bit(d, 8)});
}

void decode_dp2a(Decoder& d) {
  apply(d,
        [](uint32_t a, uint32_t b, uint32_t c, uint32_t first, uint32_t a_sign, uint32_t b_sign) {
          const auto term = [&](uint32_t i) { return element<16>(a, i, a_sign) * element<8>(b, first + i, b_sign); };
          return c + term(0) + term(1);
        },
        {d.constant(2 * d.take_one({"lo", "hi"})), take_sign_bit(d, 16), take_sign_bit(d, 8)});
}

}  // namespace

Value add_wide(Decoder& d, const Value& a, const Value& b) {
  return compute(d, {a, b}, [](Words x, Words y) {
    return Words{x.low + y.low, x.high + y.high + (x.low + y.low < x.low ? 1 : 0)};
  });
}

Value rectify(Decoder& d, const Value& value) {
  return compute(d, {value}, [](int32_t a) { return std::max(a, 0); });
}

Opcodes integer_opcodes() {
  return {{"add", decode_add},        {"addc", decode_add},     {"sub", decode_add},       {"subc", decode_add},
          {"mul", decode_multiply},   {"mad", decode_multiply}, {"madc", decode_multiply}, {"mul24", decode_multiply},
          {"mad24", decode_multiply}, {"div", decode_divide},   {"rem", decode_divide},    {"min", decode_extremum},
          {"max", decode_extremum},   {"abs", decode_abs},      {"neg", decode_neg},       {"sad", decode_sad},
          {"dp4a", decode_dp4a},      {"dp2a", decode_dp2a}};
}

}  // namespace tpcheck::ptx
