#include "checkers/conform/measure.h"

#include "core/arithmetic.h"
#include "data/for_each_value.h"
#include "reference/evaluate.h"

namespace tpcheck {
namespace {

using reference::enclose;

// The least and greatest distance of finite values, to a double's precision.
Range gap(const Enclosure& value, const Enclosure& exact) {
  return {std::max({value.lo - exact.hi, exact.lo - value.hi, 0.0}),
          std::max(value.hi - exact.lo, exact.hi - value.lo)};
}

// Whether an element's error might be well above all that are certain, and above the reference's own.
bool is_worth_refining(double most, double largest, double ideal_size) {
  return most > largest * 1.001 + 0x1p-900 + 0x1p-45 * ideal_size;
}

// The maxima and sums of squares of the least and greatest errors.
struct Totals {
  Range largest;
  Range squares;
  double unexplained = 0;  // The largest error, less the reference's own.

  void add(const Totals& other) {
    largest = {std::max(largest.lo, other.largest.lo), std::max(largest.hi, other.largest.hi)};
    squares = {squares.lo + other.squares.lo, squares.hi + other.squares.hi};
    unexplained = std::max(unexplained, other.unexplained);
  }
};

// Each error, square and sum was rounded once, and a square below 2^-1000 may have been lost.
Measurement measurement_of(const Totals& totals, int64_t count, double scale) {
  const auto n = static_cast<double>(count);
  const double slack = (n + 8) * 0x1p-52;
  const double rms_limit = totals.largest.hi == 0 ? 0 : std::sqrt(totals.squares.hi / n + 0x1p-1000) * (1 + slack);
  return {totals.largest.lo, scale * std::sqrt(totals.squares.lo / n) * (1 - slack), totals.largest.hi * (1 + 0x1p-51),
          (Mag(scale) * rms_limit).value, totals.unexplained};
}

// One pass, for values and ideals that are all finite and of ordinary size, and need no second tier.
std::optional<Measurement> measure_plainly(const Tensor& computed, const Grid<Enclosure>& exact) {
  if (computed.type() == Scalar::I64) return std::nullopt;
  std::vector<Totals> parts(count_parts(computed.size(), kTaskCells));
  parallel_for(computed.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    Totals totals;
    for_each_value(computed, begin, end, [&](int64_t i, double value) {
      const Enclosure& ideal = exact[i];
      const Range error = gap({value, value}, ideal);
      const double most = ideal.specials == kNoSpecial ? error.hi : kInfinity;
      totals.add({{error.lo, most}, {error.lo * error.lo, most * most}, most - 0x1p-45 * mignitude(ideal)});
    });
    parts[begin / kTaskCells] = totals;
  });
  Totals all;
  for (const Totals& part : parts) all.add(part);
  const bool is_ordinary = all.squares.hi < kInfinity && (all.largest.hi == 0 || all.largest.hi > 0x1p-400);
  if (!is_ordinary || is_worth_refining(all.unexplained, all.largest.lo, 0)) return std::nullopt;
  return measurement_of(all, computed.size(), 1);
}

}  // namespace

Enclosure distance(const Enclosure& computed, const Enclosure& ideal) {
  if (!may_be_defined(ideal)) return nothing();
  if (computed.specials == kNoSpecial) return abs(computed - with_specials(ideal, ideal.specials & ~kNotANumber));
  const Enclosure far = point(kInfinity);
  if (may_be(computed, kNotANumber) || !may_be(ideal, computed.specials)) return far;
  return has_reals(ideal) || ideal.specials != computed.specials ? hull(point(0), far) : point(0);
}

Measurement measure(NodeId node, const Tensor& computed, reference::Ideal& ideal) {
  const Grid<Enclosure>& exact = ideal[node];
  if (const auto plain = measure_plainly(computed, exact)) return *plain;

  // The least and greatest error of an element; none counts where the ideal may be undefined.
  const auto error_at = [&](int64_t i, const Enclosure& wanted) -> Range {
    const Enclosure value = enclose(computed, i);
    if ((value.specials | wanted.specials) == kNoSpecial) return gap(value, wanted);
    if (!may_be_defined(wanted)) return {0, 0};
    const Enclosure error = distance(value, wanted);
    return may_be(wanted, kNotANumber) ? Range{0, kInfinity} : Range{least(error), greatest(error)};
  };
  std::vector<Range> errors(computed.size());
  parallel_for(computed.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) errors[i] = error_at(i, exact[i]);
  });
  double largest = 0;
  for (const Range& error : errors) largest = std::max(largest, error.lo);
  for (int64_t i = 0; i < computed.size(); ++i) {
    if (is_worth_refining(errors[i].hi, largest, mignitude(exact[i]))) errors[i] = error_at(i, ideal.refine(node, i));
    largest = std::max(largest, errors[i].lo);
  }
  if (std::isinf(largest)) return {largest, largest, largest, largest};
  const double scale = largest == 0 ? 1 : largest;
  Totals all;
  for (int64_t i = 0; i < computed.size(); ++i) {
    const Range error = {errors[i].lo, is_finite(exact[i]) ? errors[i].hi : kInfinity};
    all.add({error,
             {(error.lo / scale) * (error.lo / scale), (error.hi / scale) * (error.hi / scale)},
             errors[i].hi - (is_finite(exact[i]) ? 0x1p-45 * mignitude(exact[i]) : 0)});
  }
  return measurement_of(all, computed.size(), scale);
}

Measurement joined(const Measurement& earlier, int64_t count, const Measurement& step) {
  const auto n = static_cast<double>(count);
  const auto mean = [&](double a, double b) { return std::hypot(a * std::sqrt(n / (n + 1)), b / std::sqrt(n + 1)); };
  return {std::max(earlier.largest, step.largest), mean(earlier.rms, step.rms) * (1 - 0x1p-50),
          std::max(earlier.largest_limit, step.largest_limit), mean(earlier.rms_limit, step.rms_limit) * (1 + 0x1p-50),
          std::max(earlier.doubt, step.doubt)};
}

}  // namespace tpcheck
