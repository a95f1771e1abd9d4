#include "reference/strips/loops.h"

#include <numeric>

#include "core/error.h"
#include "numeric/lane_targets.h"
#include "reference/strips/erfc_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/strips/loops.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"
#include "reference/strips/series.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::strips::HWY_NAMESPACE {
namespace {

HWY_INLINE Reals load(const double* at) { return hn::LoadU(kDoubles, at); }

// Finds the magnitudes of all that it is shown.
class Meter {
 public:
  HWY_INLINE Meter() : below_least_(std::numeric_limits<double>::max()), largest_(0), total_(0) {}

  // Gives `take` each value from `value_at(first)`, for `count` elements.
  template <class Value, class Take>
  HWY_INLINE void measure(int64_t count, const Value& value_at, const Take& take) {
    int64_t first = 0;
#pragma GCC unroll 2
    for (; first + kLanes <= count; first += kLanes) take(first, noted(value_at(first)));
    if (first < count) take(first, noted(only(Place{first, count - first}.live(), value_at(first))));
  }

  template <class Value>
  HWY_INLINE void fill(std::span<double> results, const Value& value_at) {
    measure(std::ssize(results), value_at,
            [out = results.data()](int64_t i, Reals value) { hn::StoreU(value.vector, kDoubles, out + i); });
  }

  HWY_INLINE Magnitudes magnitudes() const {
    return {std::bit_cast<double>(std::bit_cast<int64_t>(least_lane(below_least_)) + 1),
            any({hn::IsNaN(total_.vector)}) ? kNaN : greatest_lane(largest_)};
  }

 private:
  // The bits before a magnitude's keep its order, but those before zero's are a NaN's. On every target, the `min` of a
  // NaN and a number, in that order, is the number.
  HWY_INLINE Reals noted(Reals value) {
    const Reals size = abs(value);
    below_least_ = min(from_bits(hn::Sub(bits_of(size), words(1))), below_least_);
    largest_ = max(size, largest_);
    total_ = total_ + size;
    return value;
  }

  Reals below_least_;
  Reals largest_;
  Reals total_;  // NaN only if a term is. GCC would carry a mask through a general register, which is slow.
};

Magnitudes magnitudes_in_lanes(std::span<const double> values) {
  Meter meter;
  meter.measure(
      std::ssize(values), [x = values.data()](int64_t i) { return load(x + i); }, [](int64_t, Reals) {});
  return meter.magnitudes();
}

template <class Value>
HWY_INLINE Magnitudes fill(std::span<double> results, const Value& value_at) {
  Meter meter;
  meter.fill(results, value_at);
  return meter.magnitudes();
}

template <class Function>
HWY_INLINE Magnitudes of_pairs(std::span<const double> a, std::span<const double> b, std::span<double> results,
                               const Function& function) {
  const double* const x = a.data();
  const double* const y = b.data();
  if (a.size() == 1) return fill(results, [&, one = *x](int64_t i) { return function(one, load(y + i)); });
  if (b.size() == 1) return fill(results, [&, one = *y](int64_t i) { return function(load(x + i), one); });
  return fill(results, [&](int64_t i) { return function(load(x + i), load(y + i)); });
}

Magnitudes apply_in_lanes(Loop loop, std::span<const double> a, std::span<const double> b, std::span<double> results) {
  const double* const x = a.data();
  switch (loop) {
    case Loop::Negate: return fill(results, [=](int64_t i) { return -load(x + i); });
    case Loop::Abs: return fill(results, [=](int64_t i) { return abs(load(x + i)); });
    case Loop::Sqrt: return fill(results, [=](int64_t i) { return sqrt(load(x + i)); });
    case Loop::Exp: return fill(results, [=](int64_t i) { return exponential(load(x + i)); });
    case Loop::Erfc:
      return fill(results, [x, &table = erfc_table()](int64_t i) { return erfc_from(table, load(x + i)); });
    case Loop::Add: return of_pairs(a, b, results, [](Reals p, Reals q) { return p + q; });
    case Loop::Subtract: return of_pairs(a, b, results, [](Reals p, Reals q) { return p - q; });
    case Loop::Multiply: return of_pairs(a, b, results, [](Reals p, Reals q) { return p * q; });
    case Loop::Divide: return of_pairs(a, b, results, [](Reals p, Reals q) { return p / q; });
    case Loop::Min: return of_pairs(a, b, results, [](Reals p, Reals q) { return min(p, q); });
    case Loop::Max: return of_pairs(a, b, results, [](Reals p, Reals q) { return max(p, q); });
  }
  TPCHECK_UNREACHABLE();
}

template <class Term>
HWY_INLINE double sum_of(const double* row, int64_t width, const Term& term) {
  if (width < static_cast<int64_t>(kShortestVectorRow))
    return std::accumulate(row, row + width, 0.0, [&](double sum, double x) { return sum + term(x); });
  Total total;
  int64_t first = 0;
  const auto add_strands = [&](int64_t count) HWY_ATTR {
#pragma GCC unroll 8
    for (int64_t i = 0; i < Total::kStrands; i += kLanes)
      total.add({i, std::clamp<int64_t>(count - i, 0, kLanes)}, term(load(row + first + i)));
  };
  for (; first + Total::kStrands <= width; first += Total::kStrands) add_strands(Total::kStrands);
  add_strands(width - first);
  return total.value();
}

// The least is the negative of the greatest negative.
double greatest_of(const double* row, int64_t width, double sign) {
  Reals greatest = -kInfinity;
  for_each_place(width, [&](Place at) { greatest = max(greatest, at(row) * sign); });
  return greatest_lane(greatest) * sign;
}

Magnitudes fold_in_lanes(Fold fold, std::span<const double> values, std::span<double> results) {
  const int64_t width = std::ssize(values) / std::ssize(results);
  const double* row = values.data();
  for (double& result : results) {
    result = fold == Fold::Sum ? sum_of(row, width, [](auto x) { return x; })
                               : greatest_of(row, width, fold == Fold::Max ? 1 : -1);
    row += width;
  }
  return magnitudes_in_lanes(results);
}

Magnitudes squares_in_lanes(Deviations x, std::span<double> results) {
  for (int64_t row = 0; row < std::ssize(results); ++row) {
    results[row] =
        sum_of(x.row(row), x.width, [centre = x.centre(row)](auto v) { return (v - centre) * (v - centre); });
  }
  return magnitudes_in_lanes(results);
}

Magnitudes scale_in_lanes(Deviations x, std::span<const double> factors, std::span<double> results) {
  Meter meter;
  for (int64_t row = 0; row < std::ssize(factors); ++row) {
    meter.fill(results.subspan(row * x.width, x.width), [v = x.row(row), centre = x.centre(row), factor = factors[row]](
                                                            int64_t i) { return (load(v + i) - centre) * factor; });
  }
  return meter.magnitudes();
}

double error_of_total(int64_t count) { return Total::error(count); }

void spread_in_lanes(std::span<const double> column, std::span<double> results) {
  const int64_t width = std::ssize(results) / std::ssize(column);
  double* row = results.data();
  for (const Reals value : column) {
    for (int64_t i = 0; i < width; i += kLanes) hn::StoreU(value.vector, kDoubles, row + i);
    row += width;
  }
}

double copy_in_lanes(std::span<const double> values, double* results) {
  const double* const from = values.data();
  const int64_t whole = std::ssize(values) / kLanes * kLanes;
  Reals in_lanes = kInfinity;
  for (int64_t i = 0; i < whole; i += kLanes) {
    in_lanes = min(in_lanes, abs(load(from + i)));
    hn::StoreU((load(from + i) + 0.0).vector, kDoubles, results + i);
  }
  double least = least_lane(in_lanes);
  for (int64_t i = whole; i < std::ssize(values); ++i) least = std::min(least, std::abs(results[i] = from[i] + 0.0));
  return least;
}

}  // namespace
}  // namespace tpcheck::reference::strips::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference::strips {

HWY_EXPORT(magnitudes_in_lanes);
HWY_EXPORT(apply_in_lanes);
HWY_EXPORT(fold_in_lanes);
HWY_EXPORT(squares_in_lanes);
HWY_EXPORT(scale_in_lanes);
HWY_EXPORT(error_of_total);
HWY_EXPORT(spread_in_lanes);
HWY_EXPORT(copy_in_lanes);

Magnitudes magnitudes_of(std::span<const double> values) { return HWY_DYNAMIC_DISPATCH(magnitudes_in_lanes)(values); }

Magnitudes apply(Loop loop, std::span<const double> a, std::span<const double> b, std::span<double> results) {
  return HWY_DYNAMIC_DISPATCH(apply_in_lanes)(loop, a, b, results);
}

Magnitudes fold_rows(Fold fold, std::span<const double> values, std::span<double> results) {
  return HWY_DYNAMIC_DISPATCH(fold_in_lanes)(fold, values, results);
}

Magnitudes sum_squares(const Deviations& x, std::span<double> results) {
  return HWY_DYNAMIC_DISPATCH(squares_in_lanes)(x, results);
}

Magnitudes scale_rows(const Deviations& x, std::span<const double> factors, std::span<double> results) {
  return HWY_DYNAMIC_DISPATCH(scale_in_lanes)(x, factors, results);
}

double sum_error(int64_t count) { return HWY_DYNAMIC_DISPATCH(error_of_total)(count); }

void spread(std::span<const double> column, std::span<double> results) {
  HWY_DYNAMIC_DISPATCH(spread_in_lanes)(column, results);
}

double copy_out(std::span<const double> values, double* results) {
  return HWY_DYNAMIC_DISPATCH(copy_in_lanes)(values, results);
}

}  // namespace tpcheck::reference::strips
#endif
