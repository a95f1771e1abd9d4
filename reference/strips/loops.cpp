#include "reference/strips/loops.h"

#include <numeric>

#include "core/error.h"
#include "numeric/lane_targets.h"
#include "reference/strips/erfc_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/strips/loops.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::strips::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

constexpr hn::ScalableTag<int64_t> kIntegers;

HWY_INLINE Reals load(const double* at) { return hn::LoadU(kDoubles, at); }

// Gives `take` each value from `value_at(first)`, for `count` elements. As integers, magnitudes keep their order, and
// NaN comes last. One less than zero, without its sign, is later still.
template <class Value, class Take>
HWY_INLINE Magnitudes measure(int64_t count, const Value& value_at, const Take& take) {
  const auto no_sign = hn::Set(kIntegers, INT64_MAX);
  auto below_least = hn::Set(kIntegers, std::bit_cast<int64_t>(kInfinity) - 1);
  auto largest = hn::Zero(kIntegers);
  for (int64_t first = 0; first < count; first += kLanes) {
    Reals value = value_at(first);
    if (HWY_UNLIKELY(count - first < kLanes)) value = only(Place{first, count - first}.live(), value);
    const auto bits = hn::BitCast(kIntegers, value.vector);
    below_least = hn::Min(below_least, hn::And(hn::Sub(bits, hn::Set(kIntegers, 1)), no_sign));
    largest = hn::Max(largest, hn::And(bits, no_sign));
    take(first, value);
  }
  return {std::bit_cast<double>(hn::GetLane(hn::MinOfLanes(kIntegers, below_least)) + 1),
          std::bit_cast<double>(hn::GetLane(hn::MaxOfLanes(kIntegers, largest)))};
}

Magnitudes magnitudes_in_lanes(std::span<const double> values) {
  return measure(
      std::ssize(values), [x = values.data()](int64_t i) { return load(x + i); }, [](int64_t, Reals) {});
}

template <class Value>
HWY_INLINE Magnitudes fill(std::span<double> results, const Value& value_at) {
  return measure(std::ssize(results), value_at,
                 [out = results.data()](int64_t i, Reals value) { hn::StoreU(value.vector, kDoubles, out + i); });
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

// From the table's nearest node n, erfc(n + h) = erfc(n) - g h (c0 + c1 / 2 + c2 / 3 + ...), where g is the slope's
// size and c are the terms of exp(-2 n h - h^2) in powers of h. That is below 3174 on the circle |h| = 1/4, so by
// Cauchy |ck| < 3174 / 128^k, and those from c8 on add less than 2^-47.4 to the sum. g h is below erfc(n) / 15. So they
// cost 3 units of 2^-53, the table's erfc 3.3, the last rounding 1, and the 30 of g and the sum 2.2.
HWY_INLINE Reals erfc_from(const ErfcTable& table, Reals z) {
  constexpr double kStep = 1.0 / ErfcTable::kNodesPerUnit;
  const Reals node = nearest_multiple(choose(abs(z) <= kLargestOfErfc, z, 0), kStep);
  const Reals place = (node + kLargestOfErfc) * ErfcTable::kNodesPerUnit + 0x1p52;
  const auto index = hn::BitCast(kIntegers, hn::Xor(bits_of(place), bits_of(0x1p52)));
  const Reals h = z - node;
  const Reals linear = node * h * -2;
  const Reals quadratic = h * h * -2;
  Reals earlier = 1, term = linear, sum = linear * 0.5;
#pragma GCC unroll 8
  for (int k = 2; k < 8; ++k) {
    const Reals next = fma(linear, term, quadratic * earlier) * (1.0 / k);
    earlier = term;
    term = next;
    sum = fma(term, 1.0 / (k + 1), sum);
  }
  const Reals slope = hn::GatherIndex(kDoubles, table.slopes.data(), index);
  return fma(-slope * h, 1 + sum, hn::GatherIndex(kDoubles, table.values.data(), index));
}

Magnitudes apply_in_lanes(Loop loop, std::span<const double> a, std::span<const double> b, std::span<double> results) {
  const double* const x = a.data();
  switch (loop) {
    case Loop::Negate: return fill(results, [=](int64_t i) { return -load(x + i); });
    case Loop::Abs: return fill(results, [=](int64_t i) { return abs(load(x + i)); });
    case Loop::Sqrt: return fill(results, [=](int64_t i) { return sqrt(load(x + i)); });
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
  for (; first + kLanes <= width; first += kLanes) total.add({first, kLanes}, term(load(row + first)));
  if (first < width) total.add({first, width - first}, term(load(row + first)));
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
    result = fold == Fold::Sum       ? sum_of(row, width, [](auto x) { return x; })
             : fold == Fold::Squares ? sum_of(row, width, [](auto x) { return x * x; })
                                     : greatest_of(row, width, fold == Fold::Max ? 1 : -1);
    row += width;
  }
  return magnitudes_in_lanes(results);
}

double error_of_total(int64_t count) { return Total::error(count); }

// Each row overwrites what the one before wrote past its end.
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

double sum_error(int64_t count) { return HWY_DYNAMIC_DISPATCH(error_of_total)(count); }

void spread(std::span<const double> column, std::span<double> results) {
  HWY_DYNAMIC_DISPATCH(spread_in_lanes)(column, results);
}

double copy_out(std::span<const double> values, double* results) {
  return HWY_DYNAMIC_DISPATCH(copy_in_lanes)(values, results);
}

}  // namespace tpcheck::reference::strips
#endif
