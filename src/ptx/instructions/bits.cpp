#include <algorithm>

#include "ptx/instructions/lanewise.h"

// Logic, shifts and bit fields.
namespace tpcheck::ptx {
namespace {

// Applies `operation` to each row of the operands, so that each row's undefined bytes stay in it.
template <typename F>
void for_each_word(Decoder& d, size_t count, F operation) {
  const Type type = d.take_type();
  d.require(type == kPred || (type.is_integer() && type.bits >= 16));
  const std::vector<Value> sources = uniform_sources(d, type, count);
  const Value result = d.result(0, type);
  d.assign({result.low, {}, std::min(result.bits, 32)}, operation(sources[0].low_word(), sources.back().low_word()));
  if (result.high) d.assign(result.high_word(), operation(sources[0].high_word(), sources.back().high_word()));
}

template <Logic Operation>
void decode_logic(Decoder& d) {
  for_each_word(d, 2, [&](const Value& a, const Value& b) { return logic(d, Operation, a, b); });
}

void decode_not(Decoder& d) {
  for_each_word(d, 1, [&](const Value& a, const Value&) { return complement(d, a); });
}

void decode_cnot(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) { apply(d, [](T a) { return static_cast<T>(a == 0); }); });
}

void decode_lop3(Decoder& d) {
  d.require(d.take_type() == kB32);
  apply(d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    const auto choose = [](uint32_t by, uint32_t one, uint32_t zero) { return (by & one) | (~by & zero); };
    const auto by_c = [&](int row) { return choose(c, -(table >> (row + 1) & 1), -(table >> row & 1)); };
    return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
  }).tracked(Tracking::Bytes);
}

// The bit of `controls` for the source after one of type T.
template <typename T>
constexpr uint8_t kAfter = sizeof(T) == 8 ? 0b100 : 0b10;

// By any count.
uint32_t shifted_left(uint32_t a, uint32_t n) { return a << n % 32 & (n < 32 ? UINT32_MAX : 0); }
uint32_t shifted_right(uint32_t a, uint32_t n) { return a >> n % 32 & (n < 32 ? UINT32_MAX : 0); }

void decode_shl(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) {
    using U = std::make_unsigned_t<T>;
    if constexpr (sizeof(T) == 8) {
      apply(d, [](Words a, uint32_t n) {
        const uint32_t carried = shifted_right(a.low, 32 - n) | shifted_left(a.low, n - 32);
        return Words{shifted_left(a.low, n), shifted_left(a.high, n) | carried};
      });
    } else {
      apply(d, [](U a, uint32_t n) { return static_cast<U>(shifted_left(a, n)); });
    }
    d.last().tracked(Tracking::Moved, kAfter<T>);
  });
}

void decode_shr(Decoder& d) {
  with_integer(d, d.take_type(), [&]<typename T>(T) {
    apply(d, [](T a, uint32_t n) {
      const T shifted = a >> std::min<uint32_t>(n, kBitsOf<T> - 1);
      return static_cast<T>(std::is_signed_v<T> || n < kBitsOf<T> ? shifted : 0);
    }).tracked(Tracking::Moved, kAfter<T>);
  });
}

Value take_count_mask(Decoder& d) { return d.constant(d.take_one({"wrap", "clamp"}) == 0 ? 31 : UINT32_MAX); }

void decode_shf(Decoder& d) {
  const Value left = d.constant(d.take_one({"r", "l"}));
  const Value mask = take_count_mask(d);
  d.require(d.take_type() == kB32);
  apply(d,
        [](uint32_t low, uint32_t high, uint32_t count, uint32_t is_left, uint32_t count_mask) {
          const uint32_t n = std::min(count & count_mask, 32U);
          return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (is_left != 0 ? 32 - n : n));
        },
        {left, mask})
      .tracked(Tracking::Moved, 0b11100);
}

uint32_t permuted(uint32_t a, uint32_t b, uint32_t selectors) {
  const auto byte = [&](int i) {
    const uint32_t selector = selectors >> (4 * i);
    const uint32_t chosen = ((selector & 4) != 0 ? b : a) >> (8 * (selector & 3)) & 0xff;
    return ((selector & 8) != 0 ? (chosen >> 7) * 0xff : chosen) << (8 * i);
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

void decode_prmt(Decoder& d) {
  // The selectors that each mode has for the four values of its control, 16 bits each.
  constexpr std::array<uint64_t, 6> kModes = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                                              0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  const std::optional<int> mode = d.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  d.require(d.take_type() == kB32);
  std::vector<Value> sources = uniform_sources(d, kB32, 3);
  const Value result = d.result(0, kB32);
  if (mode) {
    sources[2] = compute(d, {sources[2], d.constant(kModes[*mode], 64)}, [](uint32_t control, uint64_t table) {
      return static_cast<uint32_t>(table >> (16 * (control & 3)));
    });
  }
  d.assign(result, compute(d, sources, [](uint32_t a, uint32_t b, uint32_t c) { return permuted(a, b, c); }));
  d.last().tracked(Tracking::Moved, 0b100);
}

// The low `count` bits set, for any count.
template <typename U>
U low_bits(uint32_t count) {
  return count >= kBitsOf<U> ? ~U{0} : (U{1} << (count % kBitsOf<U>)) - 1;
}

void decode_bfe(Decoder& d) {
  with_integer<32>(d, d.take_type(), [&]<typename T>(T) {
    using U = std::make_unsigned_t<T>;
    apply(d, [](T a, uint32_t position, uint32_t length) {
      constexpr uint32_t kTop = kBitsOf<T> - 1;
      position &= 0xff;
      length &= 0xff;
      const U mask = low_bits<U>(length);
      const U shifted = std::is_signed_v<T> || position <= kTop ? a >> std::min(position, kTop) : 0;
      const U sign = std::is_signed_v<T> && length != 0 ? -(shifted >> std::min(length - 1, kTop) & 1) : 0;
      return (shifted & mask) | (sign & ~mask);
    }).tracked(Tracking::Moved, 3 * kAfter<T>);
  });
}

void decode_bfi(Decoder& d) {
  with_word<32>(d, d.take_type(), [&]<typename U>(U) {
    apply(d, [](U field, U base, uint32_t position, uint32_t length) {
      position &= 0xff;
      const U mask = low_bits<U>(position + (length & 0xff)) & ~low_bits<U>(position);
      return (base & ~mask) | (field << (position % kBitsOf<U>)&mask);
    }).tracked(Tracking::Moved, sizeof(U) == 8 ? 0b110000 : 0b1100);
  });
}

void decode_bmsk(Decoder& d) {
  d.require(d.take_type() == kB32);
  apply(d,
        [](uint32_t position, uint32_t length, uint32_t mask) {
          const uint32_t start = std::min(position & mask, 32U);
          return low_bits<uint32_t>(start + std::min(length & mask, 32U)) & ~low_bits<uint32_t>(start);
        },
        {take_count_mask(d)});
}

void decode_szext(Decoder& d) {
  const Type type = d.take_type();
  d.require(type.is_integer() && type.bits == 32);
  apply(d,
        [](uint32_t a, uint32_t count, uint32_t mask, uint32_t is_signed) {
          const auto kept = low_bits<uint32_t>(count & mask);
          const uint32_t sign = (kept ^ kept >> 1) * is_signed;
          return ((a & kept) ^ sign) - sign;
        },
        {take_count_mask(d), d.constant(type.is_signed())})
      .tracked(Tracking::Moved, 0b1110);
}

void decode_popc(Decoder& d) {
  with_word<32>(d, d.take_type(), [&]<typename U>(U) { apply(d, [](U a) { return std::popcount(a); }); });
}

void decode_clz(Decoder& d) {
  with_word<32>(d, d.take_type(), [&]<typename U>(U) { apply(d, [](U a) { return std::countl_zero(a); }); });
}

void decode_brev(Decoder& d) {
  with_word<32>(d, d.take_type(), [&]<typename U>(U) {
    apply(d, [](U a) {
      U mask = ~U{0};
#pragma GCC unroll 6
      for (int width = kBitsOf<U> / 2; width > 0; width /= 2) {
        mask ^= mask << width;
        a = (a >> width & mask) | (a << width & ~mask);
      }
      return a;
    }).tracked(Tracking::Moved);
  });
}

void decode_bfind(Decoder& d) {
  const Value as_shift = d.constant(d.take("shiftamt"));
  with_integer<32>(d, d.take_type(), [&]<typename T>(T) {
    apply(d,
          [](T a, bool shift) {
            const int zeros =
                std::countl_zero<std::make_unsigned_t<T>>(std::is_signed_v<T> && a >> (kBitsOf<T> - 1) != 0 ? ~a : a);
            return zeros == kBitsOf<T> ? -1 : shift ? zeros : kBitsOf<T> - 1 - zeros;
          },
          {as_shift});
  });
}

void decode_fns(Decoder& d) {
  d.require(d.take_type() == kB32);
  apply(d, [](uint32_t mask, uint32_t base, int32_t offset) {
    if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : UINT32_MAX;
    const int step = offset > 0 ? 1 : -1;
    for (uint32_t position = base; position < 32; position += step) {
      if ((mask >> position & 1) != 0) offset -= step;
      if (offset == 0) return position;
    }
    return UINT32_MAX;
  });
}

}  // namespace

Value logic(Decoder& d, Logic operation, const Value& a, const Value& b) {
  const Value result = operation == Logic::And  ? compute(d, {a, b}, [](uint32_t x, uint32_t y) { return x & y; })
                       : operation == Logic::Or ? compute(d, {a, b}, [](uint32_t x, uint32_t y) { return x | y; })
                                                : compute(d, {a, b}, [](uint32_t x, uint32_t y) { return x ^ y; });
  d.last().tracked(operation == Logic::And ? Tracking::And : operation == Logic::Or ? Tracking::Or : Tracking::Bytes);
  return result;
}

Value complement(Decoder& d, const Value& value) { return logic(d, Logic::Xor, value, d.constant(UINT32_MAX)); }

Opcodes bit_opcodes() {
  return {{"and", decode_logic<Logic::And>},
          {"or", decode_logic<Logic::Or>},
          {"xor", decode_logic<Logic::Xor>},
          {"not", decode_not},
          {"cnot", decode_cnot},
          {"lop3", decode_lop3},
          {"shl", decode_shl},
          {"shr", decode_shr},
          {"shf", decode_shf},
          {"prmt", decode_prmt},
          {"bfe", decode_bfe},
          {"bfi", decode_bfi},
          {"bmsk", decode_bmsk},
          {"szext", decode_szext},
          {"popc", decode_popc},
          {"clz", decode_clz},
          {"brev", decode_brev},
          {"bfind", decode_bfind},
          {"fns", decode_fns}};
}

}  // namespace tpcheck::ptx
