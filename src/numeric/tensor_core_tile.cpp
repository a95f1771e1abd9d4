#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "numeric/tensor_core.h"
#include "numeric/vectorized.h"

// Every loop over rows or outputs here is free of branches, so that the compiler turns it into vectors.
namespace tpcheck {
namespace {

constexpr int kRows = TensorTile::kRows;
constexpr int kColumns = TensorTile::kColumns;
constexpr int kOutputs = kRows * kColumns;

// Exponents that put a zero term below every floor, and a term that is not finite above every other.
constexpr int kZeroExponent = -1000;
constexpr int kSpecialExponent = 4000;

uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
float from_bits(uint32_t bits) { return std::bit_cast<float>(bits); }

// 2^(biased - 127), or 0 when `biased` is not positive.
float power(int biased) { return from_bits(static_cast<uint32_t>(std::max(biased, 0)) << 23); }

// Values as significand * 2^(exponent - 1). Kept apart, their products cannot leave the range of f32.
template <int Count>
struct Factors {
  Factors(const float* values, Scalar type) {
    const int least = format_of(type).min_exponent;
    for (int i = 0; i < Count; ++i) {
      const int stored = std::max(static_cast<int>(bits_of(values[i]) >> 23 & 0xff) - 127, least);
      significand[i] = stored == 128 ? 0 : values[i] * power(128 - stored);
      exponent[i] = stored == 128 ? kSpecialExponent : values[i] == 0 ? kZeroExponent : stored;
    }
  }
  alignas(64) float significand[Count];
  alignas(64) int exponent[Count];
};

// Adding 2^13 times the binade's start leaves f16's eleven bits.
float round_to_half(float x) {
  const float size = std::abs(x);
  const float shifter = power(std::clamp(static_cast<int>(bits_of(size) >> 23), 127 - 14, 127 + 16) + 13);
  return std::copysign(size >= 65520 ? INFINITY : (size + shifter) - shifter, x);
}

// (products + c) * 2^exponent, rounded to the output type. The sum may need 33 bits, but its magnitude fits in 32.
// `Moderate` says that it is neither subnormal nor too large for f32.
template <bool Half, bool Moderate>
float round_sum(int products, int c, int exponent, int dropped_bits) {
  const uint32_t wrapped = static_cast<uint32_t>(products) + static_cast<uint32_t>(c);
  const uint32_t sign = ((products & c) | ((products | c) & wrapped)) & 0x80000000;
  const uint32_t size = sign != 0 ? -wrapped : wrapped;
  const float high = static_cast<float>(static_cast<int>(size >> 8)) * 256;
  const auto low = static_cast<float>(static_cast<int>(size & 0xff));
  const float nearest = high + low;
  const uint32_t truncated = bits_of(nearest) - (nearest - high > low ? 1 : 0);
  uint32_t result = 0;
  if constexpr (Half) {
    // Rounding to odd first makes the second rounding right.
    result = bits_of(round_to_half(from_bits(truncated | (nearest - high != low ? 1 : 0)) * power(exponent + 127)));
  } else if constexpr (Moderate) {
    result = bits_of(from_bits(truncated) * power(exponent + 127)) >> dropped_bits << dropped_bits;
  } else {
    const int biased = static_cast<int>(truncated >> 23) + exponent;
    const uint32_t normal = truncated + (static_cast<uint32_t>(exponent) << 23);
    const uint32_t subnormal = ((truncated & 0x7fffff) | 0x800000) >> std::clamp(1 - biased, 0, 31);
    result = (biased > 254 ? 0x7f800000 : biased > 0 ? normal : subnormal) >> dropped_bits << dropped_bits;
    result = size == 0 ? 0 : result;
  }
  return from_bits(result == 0 ? 0 : result | sign);
}

// An output with an infinite or NaN term is the IEEE sum of those terms alone.
template <int Block>
void replace_special(const float* a, const float* b, const float* c, const int* largest, float* d) {
  const auto tamed = [](float x) { return std::abs(x) < INFINITY && x != 0 ? std::copysign(1.0F, x) : x; };
  for (int column = 0; column < kColumns; ++column) {
    float sums[kRows];
    for (int row = 0; row < kRows; ++row) sums[row] = tamed(c[column * kRows + row]);
    for (int k = 0; k < Block; ++k) {
      const float factor = tamed(b[k * kColumns + column]);
      for (int row = 0; row < kRows; ++row) sums[row] += tamed(a[k * kRows + row]) * factor;
    }
    for (int row = 0, i = column * kRows; row < kRows; ++row, ++i) {
      d[i] = largest[i] > kSpecialExponent / 2 ? sums[row] : d[i];
    }
  }
}

template <int Block, bool Half>
void add_any_block(const TensorCore& unit, const float* a_values, const float* b_values, float* c_values) {
  const Factors<Block * kRows> a(a_values, unit.a);
  const Factors<Block * kColumns> b(b_values, unit.b);
  const Factors<kOutputs> c(c_values, unit.output);
  const int fraction_bits = unit.fraction_bits;
  const int least = unit.least_exponent;
  alignas(64) int largest[kOutputs];
  alignas(64) float d[kOutputs];
  for (int column = 0; column < kColumns; ++column) {
#pragma GCC unroll 1
    for (int row = 0; row < kRows; ++row) {
      const int output = column * kRows + row;
      const auto exponent = [&](int k) { return a.exponent[k * kRows + row] + b.exponent[k * kColumns + column]; };
      int top = std::max(c.exponent[output], least);
#pragma GCC unroll 16
      for (int k = 0; k < Block; ++k) top = std::max(top, exponent(k));
      // Each term is below 2^27 steps, so sixteen fit in an int. Longer blocks keep far fewer bits.
      const int step = top - fraction_bits;
      const int bias = 127 - 2 - step;
      int sum = 0;
#pragma GCC unroll 16
      for (int k = 0; k < Block; ++k) {
        sum += static_cast<int>(a.significand[k * kRows + row] * b.significand[k * kColumns + column] *
                                power(exponent(k) + bias));
      }
      const auto addend = static_cast<int>(c.significand[output] * power(c.exponent[output] + bias + 1));
      d[output] = round_sum<Half, false>(sum, addend, step, std::max(23 - fraction_bits, 0));
      largest[output] = top;
    }
  }
  int overall = 0;
  for (const int top : largest) overall = std::max(overall, top);
  if (overall > kSpecialExponent / 2) replace_special<Block>(a_values, b_values, c_values, largest, d);
  std::copy_n(d, kOutputs, c_values);
}

// The power of two of each value's exponent, or 0 for a zero.
template <int Count>
struct Binades {
  Binades(const float* values, Scalar type) {
    const uint32_t least = bits_of(power(format_of(type).min_exponent + 127));
    uint32_t low = UINT32_MAX;
    uint32_t high = 0;
    for (int i = 0; i < Count; ++i) {
      const uint32_t size = bits_of(values[i]) & 0x7fffffff;
      powers[i] = from_bits(std::max(size & 0x7f800000, least) & -std::min(size, 1U));
      low = std::min(low, size - 1);
      high = std::max(high, size);
    }
    lowest = low;
    highest = high;
  }

  // Whether every value is zero or between 2^-exponent and 2^exponent.
  bool within(int exponent) const {
    return lowest >= bits_of(power(127 - exponent)) && highest < bits_of(power(127 + exponent));
  }

  alignas(64) float powers[Count];
  uint32_t lowest;
  uint32_t highest;
};

// Where no product can leave the range of f32, the values need not be taken apart. That saves a third of the work.
template <int Block, bool Half>
void add_block(const TensorCore& unit, const float* a, const float* b, float* c) {
  constexpr int kFactorRange = 45;
  const Binades<Block * kRows> a_binades(a, unit.a);
  const Binades<Block * kColumns> b_binades(b, unit.b);
  const Binades<kOutputs> c_binades(c, unit.output);
  if (!a_binades.within(kFactorRange) || !b_binades.within(kFactorRange) || !c_binades.within(2 * kFactorRange)) {
    return vectorized<add_any_block<Block, Half>>()(unit, a, b, c);
  }
  const int fraction_bits = unit.fraction_bits;
  const uint32_t least = bits_of(power(127 + std::max(unit.least_exponent, -2 * kFactorRange)));
  for (int column = 0; column < kColumns; ++column) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (int row = 0; row < kRows; ++row) {
      const int output = column * kRows + row;
      uint32_t top = std::max(bits_of(c_binades.powers[output]), least);
#pragma GCC unroll 16
      for (int k = 0; k < Block; ++k)
        top = std::max(top, bits_of(a_binades.powers[k * kRows + row] * b_binades.powers[k * kColumns + column]));
      const int step = static_cast<int>(top >> 23) - 127 - fraction_bits;
      const float scale = power(127 - step);
      int sum = 0;
#pragma GCC unroll 16
      for (int k = 0; k < Block; ++k) sum += static_cast<int>(a[k * kRows + row] * b[k * kColumns + column] * scale);
      c[output] =
          round_sum<Half, true>(sum, static_cast<int>(c[output] * scale), step, std::max(23 - fraction_bits, 0));
    }
  }
}

template <int Block>
auto block_adder(Scalar output) {
  return output == Scalar::F16 ? vectorized<add_block<Block, true>>() : vectorized<add_block<Block, false>>();
}

auto block_adder(int block, Scalar output) {
  TPCHECK_ASSERT(block == 4 || block == 8 || block == 16 || block == 32);
  if (block == 32) return block_adder<32>(output);
  return block == 16 ? block_adder<16>(output) : block == 8 ? block_adder<8>(output) : block_adder<4>(output);
}

void multiply_split(const TensorCore& unit, TensorTile& tile) {
  const int block = tile.depth / 2;
  TensorTile part;
  part.c.fill(0);
  for (int half = 0; half < 2; ++half) {
    for (int k = 0; k < block; k += 2) {
      std::copy_n(&tile.a[2 * (k + half) * kRows], 2 * kRows, &part.a[k * kRows]);
      std::copy_n(&tile.b[2 * (k + half) * kColumns], 2 * kColumns, &part.b[k * kColumns]);
    }
    block_adder(block, unit.output)(unit, part.a.data(), part.b.data(), part.c.data());
  }
  // f32 has more than twice the bits of f16, so a sum may be rounded to one and then to the other.
  for (int i = 0; i < kOutputs; ++i) tile.c[i] += part.c[i];
  if (unit.output != Scalar::F16) return;
  for (float& x : tile.c) x = round_to_half(x);
}

}  // namespace

void tensor_core_multiply(const TensorCore& unit, TensorTile& tile) {
  if (unit.split) return vectorized<multiply_split>()(unit, tile);
  const int block = std::min(unit.block, tile.depth);
  const auto add = block_adder(block, unit.output);
  for (int k = 0; k < tile.depth; k += block) add(unit, &tile.a[k * kRows], &tile.b[k * kColumns], tile.c.data());
}

}  // namespace tpcheck
