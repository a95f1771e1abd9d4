#include "checkers/witness/worst/last_rounding.h"

#include "checkers/rules/rounding.h"
#include "program/values.h"

namespace tpcheck::witness {

LastRounding::LastRounding(const Site& site) : rounding_(rounding_after(site)) {
  if (rounding_ && (!is_float(rounding_->type) || format_of(rounding_->type).bytes > 2)) rounding_.reset();
}

double LastRounding::result(double value) const {
  return rounding_ ? round_to(value, rounding_->type, direction_of(*rounding_), rounding_->saturate) : value;
}

double LastRounding::unit() const { return rounding_ ? rules::unit_roundoff(*rounding_).value : 0; }

LastRounding::Target LastRounding::target_near(double value, double sign, double margin) const {
  if (!rounding_) return {value, 0};
  const Scalar type = rounding_->type;
  const double edge = rounding_->mode == Rounding::Mode::TowardZero ? 0 : 0.5;
  const auto above = [&](double size) {
    const double spacing = power_of_two(spacing_exponent(type, size));
    return Target{std::copysign(size + edge * spacing, value) + sign * margin * spacing, spacing};
  };
  const double below = round_unbounded(std::abs(value), type, Direction::TowardZero);
  if (std::abs(above(below).value) <= std::abs(value)) return above(below);
  return above(round_unbounded(std::nextafter(below, 0), type, Direction::TowardZero));
}

}  // namespace tpcheck::witness
