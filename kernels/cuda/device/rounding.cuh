#pragma once

#include "kernels/cuda/device/scalars.cuh"

namespace tpcheck::cuda {

// Carries out a declared rounding, in one step from the exact value.
class Round {
 public:
  __device__ explicit Round(const Rounder& rounder) : to_(rounder), state_(mix(rounder.seed + thread_index())) {}

  __device__ double real(double x) { return to_.rounding.type == Scalar::F64 ? saturated(x) : to_narrower(x); }

  // A value that no double may hold, given rounded to nearest, down and up.
  __device__ double between(double nearest, double down, double up) {
    // Rounding to odd keeps the side of every tie of a type that is two or more bits narrower.
    if (to_.rounding.type != Scalar::F64) return to_narrower(__double_as_longlong(down) % 2 != 0 ? down : up);
    if (to_.rounding.mode == Rounding::Mode::Nearest) return saturated(nearest);
    const bool upward = to_.rounding.mode == Rounding::Mode::TowardZero ? down < 0 : uniform() < 0.5;
    return saturated(upward ? up : down);
  }

  // To an integer type, which wraps unless it saturates.
  __device__ int64_t integer(int64_t x) const {
    if (to_.rounding.type == Scalar::Bool) return x != 0;
    if (to_.rounding.type == Scalar::I64) return x;
    const auto lowest = static_cast<int64_t>(to_.lowest);
    const auto highest = static_cast<int64_t>(to_.highest);
    if (to_.rounding.saturate) return min(max(x, lowest), highest);
    return lowest + static_cast<int64_t>((static_cast<uint64_t>(x) - lowest) & (highest - lowest));
  }

 private:
  // SplitMix64.
  static __device__ uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  // In [0, 1).
  __device__ double uniform() {
    state_ += 0x9e3779b97f4a7c15;
    return static_cast<uint32_t>(mix(state_)) * 0x1p-32;
  }

  static __device__ double two_to(int exponent) { return __longlong_as_double(int64_t{exponent + 1023} << 52); }

  __device__ double saturated(double x) const {
    return to_.rounding.saturate && fabs(x) > to_.highest ? copysign(to_.highest, x) : x;
  }

  __device__ double to_whole(double x) {
    if (to_.rounding.mode == Rounding::Mode::Nearest) return rint(x);
    const double inward = trunc(x);
    const bool outward = to_.rounding.mode == Rounding::Mode::Stochastic && fabs(x - inward) > uniform();
    return outward ? inward + copysign(1.0, x) : inward;
  }

  __device__ double to_narrower(double x) {
    if (to_.rounding.type == Scalar::Bool) return x != 0;
    if (!to_.is_float) return isnan(x) ? 0 : fmin(fmax(to_whole(x), to_.lowest), to_.highest);

    const int exponent = static_cast<int>(__double_as_longlong(x) >> 52 & 0x7ff) - 1023;
    const int spacing = max(exponent, to_.min_exponent) - to_.precision + 1;
    const double rounded = to_whole(x * two_to(-spacing)) * two_to(spacing);
    if (!(fabs(rounded) > to_.highest)) return rounded;
    const bool stops = to_.rounding.saturate || (to_.rounding.mode == Rounding::Mode::TowardZero && !isinf(x));
    return copysign(stops ? to_.highest : to_.overflow, x);
  }

  const Rounder& to_;
  uint64_t state_;
};

}  // namespace tpcheck::cuda
