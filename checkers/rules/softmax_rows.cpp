#include "checkers/rules/softmax_rows.h"

#include "checkers/rules/accuracy.h"
#include "checkers/rules/softmax.h"
#include "numeric/lane_targets.h"
#include "numeric/library.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checkers/rules/softmax_rows.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::rules::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

// Covers a few roundings, SLEEF's error, and the rounding of an exponent up to the widest gap.
constexpr double kMargin = 1 + 0x1p-44;

TermCounts count_in_lanes(Enclosures row, double top, Mag threshold) {
  Total all, heavy, light;
  for (int64_t first = 0; first < std::ssize(row); first += kChunk) {
    const Enclosures chunk = row.subspan(first, std::min(kChunk, std::ssize(row) - first));
    const int64_t padded = (std::ssize(chunk) + kLanesOfLibrary - 1) / kLanesOfLibrary * kLanesOfLibrary;
    std::array<double, kChunk> terms;
    std::fill(terms.data() + (std::isfinite(top) ? chunk.size() : 0), terms.data() + padded, 0);
    if (std::isfinite(top))
      for_each_place(std::ssize(chunk), [&](Place at) { at.put(max(at(chunk).hi - top, -kWidestGap), terms.data()); });
    library_values(Library::Exp, terms.data(), terms.data(), padded);
    for_each_place(std::ssize(chunk), [&](Place at) {
      const Truths is_real = has_reals(at(chunk));
      const Reals term = only(is_real, at(terms.data()) * kMargin);
      all.add(at, only(is_real, 1));
      heavy.add(at, only(term > threshold.value, 1));
      light.add(at, only(term <= threshold.value, term));
    });
  }
  return {static_cast<int64_t>(all.value()), static_cast<int64_t>(heavy.value()),
          Mag(light.value()) * (1 + Total::error(std::ssize(row)))};
}

// A product that underflows loses far less than the floor, which every y near that has. Since y g <= g e^-g <= 1 / e,
// the part of the error that grows with the gap is small in absolute terms.
void probabilities_in_lanes(Enclosures row, Enclosures exact, const ProbabilityError& how, Enclosure* results,
                            Drift* drifts) {
  const ProbabilityError error = how;
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    const Cells y = at(exact);
    const Reals gap = min(error.top - x.lo, kWidestGap);
    const Reals floor = only(y.lo < 0x1p-120, 2 * kLeastNormal) + error.floor.value;
    const Reals of_size = (error.base.value * y.hi + error.slope.value * min(gap * y.hi, kInverseOfE)) * kMargin;
    const Reals absolute = (floor + min(of_size, error.most.value)) * kMargin;
    const Reals relative = (error.base.value + error.slope.value * gap) * kMargin;
    const auto reach = [&](Reals end) { return min(absolute, floor + relative * end) * kMargin + end * 0x1p-52; };
    const Cells allowed = {max(y.lo - reach(choose(relative <= 1, y.lo, y.hi)), 0),
                           min(y.hi + reach(y.hi), error.ceiling.value), kNoQuantum, y.tag};
    at.put(choose(has_reals(x), allowed, y), results);
    if (drifts == nullptr) return;
    const auto each = [&](Reals part) { return each_lane(only(has_reals(x), part)); };
    const std::array parts = {each(absolute), each(floor), each(relative)};
    for (int64_t i = 0; i < at.count; ++i) drifts[at.first + i] = {parts[0][i], parts[1][i], parts[2][i]};
  });
}

}  // namespace
}  // namespace tpcheck::rules::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::rules {

HWY_EXPORT(count_in_lanes);
HWY_EXPORT(probabilities_in_lanes);

TermCounts count_terms(Enclosures row, double top, Mag threshold) {
  return HWY_DYNAMIC_DISPATCH(count_in_lanes)(row, top, threshold);
}

void allow_probabilities(Enclosures row, Enclosures exact, const ProbabilityError& error, Enclosure* results,
                         Drift* drifts) {
  HWY_DYNAMIC_DISPATCH(probabilities_in_lanes)(row, exact, error, results, drifts);
}

}  // namespace tpcheck::rules
#endif
