#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "numeric/format.h"

// Roundings of one lane, written without branches so that loops over them become vectors.
namespace tpcheck::ptx {

// A mode is one of these, plus flags. The first four are in the order of `.rn`, `.rz`, `.rm`, `.rp`.
enum Round : uint32_t { kNearest, kTowardZero, kDown, kUp, kNearestAway, kToOdd };
inline constexpr uint32_t kRoundMask = 7;
inline constexpr uint32_t kSaturateFinite = 8;
inline constexpr uint32_t kRelu = 16;

inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kLeastNormalBits = 0x00800000;
inline constexpr uint32_t kInfinityBits = 0x7f800000;

inline uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
inline uint64_t bits_of(double x) { return std::bit_cast<uint64_t>(x); }
inline float single_of(uint32_t bits) { return std::bit_cast<float>(bits); }

// Arithmetic gives one NaN, whatever the host would.
inline float canonical(float x) { return std::isnan(x) ? single_of(0x7fffffff) : x; }
inline double canonical(double x) { return std::isnan(x) ? std::bit_cast<double>(0xfff8000000000000) : x; }

// Clang reduces canonical(sqrt(x)) to sqrt(x), since it takes one NaN for another.
template <typename T>
T canonical_root(T x) {
  const T root = std::copysign(std::sqrt(std::abs(x)), x);
  return x >= 0 ? root : canonical(std::numeric_limits<T>::quiet_NaN());
}

// Zero, with the sign of `x`, if its magnitude's bits are below `limit`: kLeastNormalBits for `.ftz`, or else 0.
inline float flushed(float x, uint32_t limit) {
  return single_of(bits_of(x) & ((bits_of(x) & ~kSignBit) < limit ? kSignBit : UINT32_MAX));
}
inline double flushed(double x, uint32_t /*limit*/) { return x; }

template <typename T>
T saturated(T x) {
  return x > 1 ? 1 : x > 0 ? x : 0;
}

// The exact sum of two doubles is `value + error` (Knuth's two-sum).
struct ExactSum {
  ExactSum(double a, double b) : value(a + b), error((a - (value - (value - a))) + (b - (value - a))) {}
  double value;
  double error;
};

// Redoes a rounding in another mode. `residual` has the sign of the true value less `nearest`, or is NaN if exact.
template <typename T, typename Residual>
T redirected(T nearest, Residual residual, uint32_t mode) {
  using Bits = decltype(bits_of(nearest));
  const Bits bits = bits_of(nearest);
  const Bits negative = bits >> (8 * sizeof(T) - 1);
  const Bits below = residual < 0 ? 1 : 0;
  const Bits inexact = below | (residual > 0 ? 1 : 0);
  const Bits truncated = bits - (inexact & (below ^ negative));
  const Bits outward = mode == kUp - negative ? inexact : 0;
  return std::bit_cast<T>(mode == kNearest ? bits : mode == kToOdd ? truncated | inexact : truncated + outward);
}

// `value + error` as f32, where `error` is below half an ulp of `value`, and is zero when rounding to nearest.
inline float to_single(double value, double error, uint32_t mode) {
  const auto nearest = static_cast<float>(value);
  const double residual = value - nearest;
  return redirected(nearest, residual != 0 ? residual : error, mode);
}

// For any mode but nearest. A double holds the product exactly.
inline float directed_fma(float a, float b, float c, uint32_t mode) {
  const double product = double{a} * b;
  const ExactSum sum(product, c);
  const float result = to_single(sum.value, sum.error, mode);
  // Rounding down, an exact zero is negative unless both terms are positive.
  const uint32_t sign = mode == kDown ? (bits_of(a) ^ bits_of(b)) | bits_of(c) : 0;
  return single_of(bits_of(result) | (sum.value == 0 ? sign & kSignBit : 0));
}

inline double to_integral(double x, uint32_t mode) {
  const double size = std::abs(x);
  const double nearest = std::copysign(size < 0x1p52 ? (size + 0x1p52) - 0x1p52 : size, x);
  const uint64_t wide_mode = mode;
  const uint64_t direction = wide_mode == kTowardZero ? kDown + (bits_of(x) >> 63) : wide_mode;
  const double down = nearest > x ? nearest - 1 : nearest;
  const double up = nearest < x ? nearest + 1 : nearest;
  return std::copysign(direction == kDown ? down : direction == kUp ? up : nearest, x);
}

// The layout of a float type narrower than f32. tf32 is taken without its 13 low bits.
template <Scalar Type>
struct Narrow {
  static constexpr uint32_t kFraction = format_of(Type).precision - 1;
  static constexpr uint32_t kWidth = Type == Scalar::TF32 ? 19 : 8 * format_of(Type).bytes;
  static constexpr uint32_t kSign = 1U << (kWidth - 1);
  static constexpr uint32_t kOverflow = format_of(Type).has_infinity ? kSign - (1U << kFraction) : kSign - 1;
  static constexpr uint32_t kLeastBiased =
      format_of(Type).min_exponent + 127;  // f32's exponent field at its least normal.
};

template <Scalar Type>
uint32_t narrowed(float x, uint32_t mode) {
  using N = Narrow<Type>;
  const uint32_t size = bits_of(x) & ~kSignBit;
  const uint32_t negative = bits_of(x) >> 31;
  // Within the type's subnormals, the exponent field goes and the shift grows.
  const uint32_t biased = std::clamp(size >> 23, 1U, N::kLeastBiased);
  const uint32_t aligned = size - ((biased - 1) << 23);
  const uint32_t shift = std::min(23 - N::kFraction + N::kLeastBiased - biased, 26U);
  const uint32_t dropped = (1U << shift) - 1;
  const uint32_t round = mode & kRoundMask;
  const uint32_t nearest = round == kNearest ? dropped / 2 + (aligned >> shift & 1) : 0;
  const uint32_t increment =
      nearest | (round == kNearestAway ? dropped / 2 + 1 : 0) | (round == kUp - negative ? dropped : 0);
  const uint32_t stays_finite = (mode & kSaturateFinite) != 0                        ? 1
                                : (increment | (size == kInfinityBits ? 1 : 0)) == 0 ? 1
                                                                                     : 0;
  const uint32_t result =
      std::min((aligned + increment) >> shift, N::kOverflow - stays_finite) | negative << (N::kWidth - 1);
  const uint32_t clamped = (mode / kRelu & negative) != 0 ? 0 : result;
  return (size > kInfinityBits ? N::kSign - 1 : clamped) << (Type == Scalar::TF32 ? 13 : 0);
}

// From the low bits of `bits`.
template <Scalar Type>
float widened(uint32_t bits) {
  if constexpr (Type == Scalar::F32 || Type == Scalar::TF32 || Type == Scalar::BF16) {
    return single_of(Type == Scalar::F32 ? bits : Type == Scalar::TF32 ? bits & 0xffffe000 : bits << 16);
  } else {
    using N = Narrow<Type>;
    constexpr auto kLeast =
        static_cast<float>(power_of_two(format_of(Type).min_exponent - static_cast<int>(N::kFraction)));
    const uint32_t size = bits & (N::kSign - 1);
    const uint32_t normal = (size << (23 - N::kFraction)) + ((N::kLeastBiased - 1) << 23);
    const uint32_t finite =
        size >> N::kFraction == 0 ? bits_of(static_cast<float>(static_cast<int>(size)) * kLeast) : normal;
    const uint32_t result = (size == N::kOverflow ? kInfinityBits : finite) | (bits & N::kSign) << (32 - N::kWidth);
    return single_of(size >= N::kOverflow + format_of(Type).has_infinity ? 0x7fffffff : result);
  }
}

// a b + c on the low halves of the words. Rounding to odd first makes the second rounding right.
template <Scalar Type>
uint32_t half_fma(uint32_t a, uint32_t b, uint32_t c, uint32_t mode) {
  return narrowed<Type>(directed_fma(widened<Type>(a), widened<Type>(b), widened<Type>(c), kToOdd), mode);
}

// The lesser or greater number, with -0 below +0. A NaN loses, unless `keeps_nan` is not zero.
template <bool Max, typename T>
T extremum(T a, T b, uint32_t keeps_nan) {
  const auto tie = std::bit_cast<T>(Max ? bits_of(a) & bits_of(b) : bits_of(a) | bits_of(b));
  const T ordered = a == b ? tie : (Max ? a > b : a < b) ? a : b;
  const T either = std::isnan(a) ? a : ordered;
  const T number = std::isnan(b) ? a : ordered;
  return canonical(keeps_nan != 0 ? either : number);
}

}  // namespace tpcheck::ptx
