#include "numeric/format.h"

#include <cmath>

namespace tpcheck {
namespace {

double round_to_integer(double x, Direction direction) {
  const double size = std::abs(x);
  if (!(size < 0x1p52)) return x;
  const double nearest = std::copysign((size + 0x1p52) - 0x1p52, x);
  const bool down = direction == Direction::Down || (direction == Direction::TowardZero && x > 0);
  if (direction == Direction::Nearest) return nearest;
  return std::copysign(down ? nearest - (nearest > x ? 1 : 0) : nearest + (nearest < x ? 1 : 0), x);
}

}  // namespace

std::optional<Scalar> scalar_named(std::string_view name) {
  for (size_t i = 0; i < kFormats.size(); ++i) {
    if (kFormats[i].name == name) return static_cast<Scalar>(i);
  }
  return std::nullopt;
}

// Integers, subnormal numbers and NaN.
double format_detail::round_evenly_spaced(double x, Scalar type, Direction direction) {
  if (std::isnan(x)) return x;
  const int spacing = spacing_exponent(type, x);
  return round_to_integer(x * power_of_two(-spacing), direction) * power_of_two(spacing);
}

double format_detail::round_out_of_range(double x, Scalar type, Direction direction, bool saturate) {
  const Format& format = format_of(type);
  if (std::isnan(x)) return format.is_float ? x : 0;
  const bool inward = direction == Direction::TowardZero || direction == (x > 0 ? Direction::Down : Direction::Up);
  if (!format.is_float || saturate || (inward && std::isfinite(x))) return x > 0 ? format.highest : format.lowest;
  return format.has_infinity ? std::copysign(kInfinity, x) : kNaN;
}

std::string to_string(const Rounding& rounding) {
  std::string options;
  if (rounding.mode != Rounding::Mode::Nearest) options = rounding.mode == Rounding::Mode::TowardZero ? "rz" : "sr";
  if (rounding.saturate) options += options.empty() ? "sat" : ", sat";
  return std::string(name_of(rounding.type)) + (options.empty() ? "" : "(" + options + ")");
}

}  // namespace tpcheck
