#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "numeric/format.h"

namespace tpcheck {

// Seeded draws from Philox, the same on every machine. Each (seed, stream, part) is an independent sequence.
class Random {
 public:
  explicit Random(uint64_t seed, std::string_view stream = {}, uint64_t part = 0);

  uint64_t bits();
  // In [0, count), for count > 0.
  int64_t below(int64_t count);
  // In [0, 1).
  double uniform();
  // Standard normal, less than kNormalLimit in magnitude.
  double normal();

  static constexpr double kNormalLimit = 9;

 private:
  std::array<uint64_t, 2> key_;
  std::array<uint64_t, 4> counter_;
  std::array<uint64_t, 4> block_{};
  size_t used_ = 4;
};

// For a stochastic rounding of `x`: up so often that it is unbiased. It takes one draw.
inline Direction drawn_direction(double x, Scalar type, Random& random) {
  const double below = round_unbounded(x, type, Direction::Down);
  const double above = round_unbounded(x, type, Direction::Up);
  return random.uniform() * (above - below) < x - below ? Direction::Up : Direction::Down;
}

}  // namespace tpcheck
