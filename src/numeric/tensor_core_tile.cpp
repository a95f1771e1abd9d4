#include "numeric/tensor_core_tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/error.h"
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
  // With its 25th significant bit clear, a number's nearest float is the one below.
  const uint32_t truncated = bits_of(static_cast<float>(size & ~(size >> 24)));
  uint32_t result = 0;
  if constexpr (Half) {
    // Rounding to odd first makes the second rounding right.
    const uint32_t inexact = static_cast<uint32_t>(from_bits(truncated)) != size ? 1 : 0;
    result = bits_of(round_to_half(from_bits(truncated | inexact) * power(exponent + 127)));
  } else if constexpr (Moderate) {
    // Only a sum of 0 gives 0, and it has no sign.
    const float scaled = from_bits(truncated) * from_bits(static_cast<uint32_t>(exponent + 127) << 23);
    return from_bits((bits_of(scaled) & UINT32_MAX << dropped_bits) | sign);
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

// Factors between 2^-45 and 2^45, and addends between the squares of those, are moderate: no term, and no step, can
// leave the normal range of f32. So they need not be taken apart, which saves half of the work.
constexpr int kFactorRange = 45;

uint32_t unless_zero(uint32_t size, uint32_t value) { return value & -std::min(size, 1U); }

// Sees whether values are all zero, or all moderate.
template <int Range>
class Extremes {
 public:
  void include(uint32_t size) { most_ = std::max(most_, unless_zero(size, size - kBelowLeast)); }
  bool are_zero() const { return most_ == 0; }
  bool are_moderate() const { return most_ <= 2 * Range << 23; }

 private:
  // No factor has so many bits.
  static constexpr uint32_t kBelowLeast = ((127 - Range) << 23) - 1;

  uint32_t most_ = 0;
};

uint32_t size_of(float x) { return bits_of(x) & 0x7fffffff; }

// Exponents are kept in 16 bits, with this much more than f32's bias, and that of a zero as 0. So a product with a zero
// lies below every other.
constexpr int kExtraBias = 256;

// A word of `pairs` has the exponents of two terms that are half a block apart.
template <int Block, int Lines>
void find_exponents(const float* values, int depth, Scalar type, OperandExponents<Lines>& found) {
  constexpr int kWords = Block / 2 * Lines;
  const uint32_t least = format_of(type).min_exponent + 127;
  Extremes<kFactorRange> extremes;
  const auto exponent = [&](float x) {
    extremes.include(size_of(x));
    return unless_zero(size_of(x), std::max(size_of(x) >> 23, least) + kExtraBias);
  };
  for (int first = 0; first < depth / 2 * Lines; first += kWords, values += 2 * kWords) {
#pragma GCC ivdep
    for (int i = 0; i < kWords; ++i) found.pairs[first + i] = exponent(values[i]) | exponent(values[kWords + i]) << 16;
  }
  found.block = Block;
  found.is_moderate = extremes.are_moderate();
  found.used_lines = extremes.are_zero() ? 0 : Lines;
  if (Lines != kRows || found.pairs[kRows - 1] != 0) return;
  uint32_t used = 0;
  for (int first = 0; first < depth / 2 * Lines; first += Lines) {
#pragma GCC unroll 1
    for (uint32_t line = 0; line < Lines; ++line)
      used = std::max(used, unless_zero(found.pairs[first + line], line + 1));
  }
  found.used_lines = static_cast<int>(used);
}

// Outputs that are computed together: `Across` columns of `Along` rows, in vectors along the rows. The terms of B are
// `Stride` apart. One row of a tile is taken as a column of the transposed product.
template <int Along, int Across, int Stride>
struct Outputs {
  static constexpr int kAlong = Along;
  static constexpr int kAcross = Across;
  static constexpr int kStride = Stride;
  static constexpr int kSize = Along * Across;
};
using WholeTile = Outputs<kRows, kColumns, kColumns>;
using OneRow = Outputs<kColumns, 1, kRows>;

// Up to this many rows are faster one by one. A product for a few tokens pads them with zeros.
constexpr int kFewRows = 4;

// For each output, the largest sum of its factors' exponents: one of each half of the block.
template <int Block, class Part>
void find_largest(const uint32_t* a, const uint32_t* b, uint32_t* largest) {
  for (int column = 0; column < Part::kAcross; ++column) {
    alignas(64) uint32_t sums[Block / 2 * Part::kAlong];
#pragma GCC unroll 16
    for (int k = 0; k < Block / 2; ++k) {
#pragma GCC unroll 1
      for (int row = 0; row < Part::kAlong; ++row)
        sums[k * Part::kAlong + row] = a[k * Part::kAlong + row] + b[k * Part::kStride + column];
    }
#pragma GCC unroll 1
    for (int i = 0; i < 2 * Part::kAlong; ++i) {
      uint16_t most = 0;
#pragma GCC unroll 16
      for (int k = 0; k < Block / 2; ++k) {
        uint16_t sum = 0;
        std::memcpy(&sum, reinterpret_cast<const char*>(sums + k * Part::kAlong) + 2 * i, 2);
        most = std::max(most, sum);
      }
      std::memcpy(reinterpret_cast<char*>(largest + column * Part::kAlong) + 2 * i, &most, 2);
    }
  }
}

// In three short loops, and with four sums, so that no long chain of operations holds up the others.
template <int Block, bool Half, class Part>
void add_moderate_block(const TensorCore& unit, const float* a, const float* b, const uint32_t* a_pairs,
                        const uint32_t* b_pairs, float* c) {
  alignas(64) uint32_t largest[Part::kSize];
  find_largest<Block, Part>(a_pairs, b_pairs, largest);
  constexpr int kLeastOfAddend = format_of(Scalar::F16).min_exponent + 127;
  const int fraction_bits = unit.fraction_bits;
  const int least = 127 + std::max(unit.least_exponent, -2 * kFactorRange - 1);
  alignas(64) int steps[Part::kSize];
  alignas(64) float scales[Part::kSize];
  for (int i = 0; i < Part::kSize; ++i) {
    const auto of_factors = static_cast<int>(std::max(largest[i] >> 16, largest[i] & 0xffff)) - 2 * kExtraBias - 127;
    const auto stored = static_cast<int>(size_of(c[i]) >> 23);
    const int of_addend = Half && stored != 0 ? std::max(stored, kLeastOfAddend) : stored;
    steps[i] = std::max({of_factors, of_addend, least}) - 127 - fraction_bits;
    scales[i] = from_bits(static_cast<uint32_t>(127 - steps[i]) << 23);
  }
  alignas(64) int sums[Part::kSize];
  for (int column = 0; column < Part::kAcross; ++column) {
#pragma GCC unroll 1
    for (int row = 0; row < Part::kAlong; ++row) {
      const int output = column * Part::kAlong + row;
      int parts[4] = {};
#pragma GCC unroll 32
      for (int k = 0; k < Block; ++k)
        parts[k % 4] += static_cast<int>(a[k * Part::kAlong + row] * b[k * Part::kStride + column] * scales[output]);
      sums[output] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
  }
  for (int i = 0; i < Part::kSize; ++i)
    c[i] =
        round_sum<Half, true>(sums[i], static_cast<int>(c[i] * scales[i]), steps[i], std::max(23 - fraction_bits, 0));
}

template <int Block, bool Half>
void add_blocks(const TensorCore& unit, TensorTile& tile, OperandExponents<kRows>& of_a) {
  if (of_a.block != Block) find_exponents<Block>(tile.a.data(), tile.depth, unit.a, of_a);
  OperandExponents<kColumns> of_b;
  find_exponents<Block>(tile.b.data(), tile.depth, unit.b, of_b);
  const int rows = of_b.used_lines == 0 ? 0 : of_a.used_lines;
  for (int k = 0; k < tile.depth; k += Block) {
    const float* const a = &tile.a[k * kRows];
    const float* const b = &tile.b[k * kColumns];
    const uint32_t* const a_pairs = &of_a.pairs[k / 2 * kRows];
    const uint32_t* const b_pairs = &of_b.pairs[k / 2 * kColumns];
    Extremes<2 * kFactorRange> of_c;
    for (const float x : tile.c) of_c.include(size_of(x));
    if (!of_a.is_moderate || !of_b.is_moderate || !of_c.are_moderate()) {
      vectorized<add_any_block<Block, Half>>()(unit, a, b, tile.c.data());
    } else if (rows > kFewRows || unit.fraction_bits < 23) {
      add_moderate_block<Block, Half, WholeTile>(unit, a, b, a_pairs, b_pairs, tile.c.data());
    } else {
      for (float& x : tile.c) x += 0.0F;  // The padding of a kernel's tiles changes only the sign of a zero.
      for (int row = 0; row < rows; ++row) {
        alignas(64) float sums[kColumns];
        for (int column = 0; column < kColumns; ++column) sums[column] = tile.c[column * kRows + row];
        add_moderate_block<Block, Half, OneRow>(unit, b, a + row, b_pairs, a_pairs + row, sums);
        for (int column = 0; column < kColumns; ++column) tile.c[column * kRows + row] = sums[column];
      }
    }
  }
}

template <int Block>
auto block_adder(Scalar output) {
  return output == Scalar::F16 ? vectorized<add_blocks<Block, true>>() : vectorized<add_blocks<Block, false>>();
}

auto block_adder(int block, Scalar output) {
  TPCHECK_ASSERT(block == 4 || block == 8 || block == 16 || block == 32);
  if (block == 32) return block_adder<32>(output);
  return block == 16 ? block_adder<16>(output) : block == 8 ? block_adder<8>(output) : block_adder<4>(output);
}

void multiply_split(const TensorCore& unit, TensorTile& tile) {
  TensorCore whole = unit;
  whole.split = false;
  TensorTile part;
  part.depth = tile.depth / 2;
  part.c.fill(0);
  for (int half = 0; half < 2; ++half) {
    for (int k = 0; k < part.depth; k += 2) {
      std::copy_n(&tile.a[2 * (k + half) * kRows], 2 * kRows, &part.a[k * kRows]);
      std::copy_n(&tile.b[2 * (k + half) * kColumns], 2 * kColumns, &part.b[k * kColumns]);
    }
    tensor_core_multiply(whole, part);
  }
  // f32 has more than twice the bits of f16, so a sum may be rounded to one and then to the other.
  for (int i = 0; i < kOutputs; ++i) tile.c[i] += part.c[i];
  if (unit.output != Scalar::F16) return;
  for (float& x : tile.c) x = round_to_half(x);
}

}  // namespace

void tensor_core_multiply(const TensorCore& unit, TensorTile& tile, OperandExponents<kRows>& of_a) {
  if (unit.split) return vectorized<multiply_split>()(unit, tile);
  block_adder(std::min(unit.block, tile.depth), unit.output)(unit, tile, of_a);
}

[[gnu::noinline]] void tensor_core_multiply(const TensorCore& unit, TensorTile& tile) {
  OperandExponents<kRows> of_a;
  of_a.block = 0;
  tensor_core_multiply(unit, tile, of_a);
}

}  // namespace tpcheck
