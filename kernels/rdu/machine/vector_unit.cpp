#include "kernels/rdu/machine/vector_unit.h"

namespace tpcheck::rdu {

// Rounding to odd keeps the side of every tie of a type that is two or more bits narrower.
double Rounder::real(double nearest, double rest) {
  if (rest == 0 || !std::isfinite(rest)) return real(nearest);
  const double other = rest > 0 ? next_up(nearest) : next_down(nearest);
  const bool takes_other = rounding_.type != Scalar::F64 ? std::bit_cast<uint64_t>(nearest) % 2 == 0
                           : rounding_.is_stochastic()
                               ? unit_->draws().uniform() < rest / (other - nearest)
                               : rounding_.mode == Rounding::Mode::TowardZero && (rest > 0) == (nearest < 0);
  return real(takes_other ? other : nearest);
}

double Rounder::real_from(int64_t x) {
  const auto nearest = static_cast<double>(x);
  return real(nearest, static_cast<double>(x - static_cast<__int128>(nearest)));
}

int64_t Rounder::whole(__int128 x) const {
  if (rounding_.type == Scalar::Bool) return x != 0 ? 1 : 0;
  const Format& format = format_of(rounding_.type);
  const auto lowest = static_cast<int64_t>(format.lowest);
  const __int128 last = (static_cast<__int128>(1) << (8 * format.bytes)) - 1;
  return static_cast<int64_t>(lowest +
                              (rounding_.saturate ? std::clamp<__int128>(x - lowest, 0, last) : (x - lowest) & last));
}

// The product's error and the sum's are each found exactly.
double RoundedAccumulator::rounded_fma(double a, double b, double c) {
  const double nearest = std::fma(a, b, c);
  const double product = a * b;
  const double sum = product + c;
  const double of_c = sum - product;
  const double lost = (product - (sum - of_c)) + (c - of_c);
  return real(nearest, (sum - nearest) + (lost + std::fma(a, b, -product)));
}

}  // namespace tpcheck::rdu
