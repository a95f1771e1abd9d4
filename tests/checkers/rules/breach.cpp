#include "tests/checkers/rules/breach.h"

#include <fmt/core.h>

namespace tpcheck::test {
namespace {

std::string text_of(const Enclosure& x) {
  if (is_point(x)) return fmt::format("{:.17g}", x.lo);
  return fmt::format("[{:.17g}, {:.17g}] in steps of 2^{} with specials {}", x.lo, x.hi, x.quantum, x.specials);
}

}  // namespace

bool holds_value(const Enclosure& allowed, const Enclosure& value) {
  return overlap(value, allowed) && (!is_point(value) || quantum_of(value.lo) >= allowed.quantum);
}

double certain_error(const Enclosure& value, const Enclosure& ideal) {
  if (!may_be(value, kNotANumber) && overlap(value, ideal)) return 0;
  return is_finite(value) && has_reals(ideal) ? mignitude(value - with_specials(ideal, kNoSpecial)) : kInfinity;
}

std::optional<Breach> first_breach(const Bound& bound, const Grid<Enclosure>& values, const Grid<Enclosure>& ideals) {
  const Grid<Enclosure> allowed = expanded(bound.computed, values.shape());
  const auto breach = [&](int64_t i, const std::string& text) {
    return Breach{i, fmt::format("is {}, {}", text_of(values[i]), text)};
  };
  for (int64_t i = 0; i < values.size(); ++i) {
    if (!holds_value(allowed[i], values[i])) return breach(i, "outside " + text_of(allowed[i]));
  }
  if (!bound.tracks_error()) return std::nullopt;
  const Grid<Enclosure> ranges = expanded(bound.ideal, values.shape());
  const Grid<Drift> drifts = expanded(bound.drift, values.shape());
  for (int64_t i = 0; i < values.size(); ++i) {
    const Enclosure& ideal = ideals[i];
    if (!overlap(ideal, ranges[i]))
      return breach(i, fmt::format("with the ideal {}, outside {}", text_of(ideal), text_of(ranges[i])));
    const double error = certain_error(values[i], ideal);
    const Drift& drift = drifts[i];
    if (error <= drift.at(magnitude(ideal)).value) continue;
    return breach(i, fmt::format("{} from {}, beyond {} or {} + {} |y|", error, text_of(ideal), drift.absolute.value,
                                 drift.floor.value, drift.relative.value));
  }
  return std::nullopt;
}

}  // namespace tpcheck::test
