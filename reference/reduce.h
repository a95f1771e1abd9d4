#pragma once

#include <numeric>
#include <optional>

#include "core/error.h"
#include "numeric/row_facts.h"
#include "program/operation.h"
#include "reference/plain_rows.h"
#include "reference/row.h"

// The ideal of each reduction of a row. Each cell of the row stands for `copies` elements: 1, unless it is the only
// cell.
namespace tpcheck::reference {

template <class Real>
Interval<Real> enclose(Extent count) {
  return between(enclose_integer<Real>(count.lo).lo, enclose_integer<Real>(count.hi).hi, 0);
}

// The sum of `copies` values from `x`.
template <class Real>
Interval<Real> times(const Interval<Real>& x, Extent copies) {
  if (copies.hi == 0) return point<Real>(0);
  if (copies.lo == 0) return hull(point<Real>(0), times(x, {1, copies.hi}));
  if (copies.hi == 1) return x;
  const Interval<Real> reals = with_specials(x, kNoSpecial) * enclose<Real>(copies);
  return between(reals.lo, reals.hi, x.quantum, (x + x).specials);
}

template <class Real>
Interval<Real> sum(RowView<Real> row, Extent copies = {1, 1}) {
  if constexpr (std::is_same_v<Real, double>) {
    if (const auto plain = row.size() >= kShortestVectorRow ? sum_of_row(row) : std::nullopt) return *plain;
  }
  return times(std::accumulate(row.begin() + 1, row.end(), row[0]), copies);
}

template <class Real>
Interval<Real> mean(RowView<Real> row, Extent copies) {
  if (copies.hi == 1) return sum(row) / enclose_integer<Real>(std::ssize(row));
  return between(row[0].lo, row[0].hi, kNoQuantum, (row[0] + row[0]).specials);
}

template <class Real>
Interval<Real> largest(RowView<Real> row) {
  if constexpr (std::is_same_v<Real, double>) {
    if (const auto facts = row.size() >= kShortestVectorRow ? facts_of(row) : std::nullopt)
      return between(facts->greatest_lo, facts->hull.hi, facts->hull.quantum);
    Enclosure all = row[0];
    for (const Enclosure& x : row) {
      all = {std::max(all.lo, x.lo), std::max(all.hi, x.hi), std::min(all.quantum, x.quantum),
             static_cast<uint8_t>(all.specials | x.specials)};
    }
    if (all.specials == kNoSpecial && all.lo <= all.hi) return between(all.lo, all.hi, all.quantum);
  }
  return std::accumulate(row.begin() + 1, row.end(), row[0], maximum<Real>);
}

// A real number that no real member of the row exceeds, where there is one.
template <class Real>
Interval<Real> ceiling_of(RowView<Real> row) {
  Real top(-kInfinity);
  for (const auto& x : row) top = std::max(top, x.hi < kInfinity ? x.hi : x.lo < kInfinity ? x.lo : top);
  return top > -kInfinity ? between(top, top) : point<Real>(0);
}

template <class Real>
Row<Real> shifted_exponentials(RowView<Real> row, const Interval<Real>& shift) {
  return exponential<Real>(each([&](const auto& x) { return x - shift; }, row));
}

// It is at least the largest element, which bounds it where the terms' lower ends underflow.
template <class Real>
Interval<Real> log_sum_exp(RowView<Real> row, Extent copies) {
  if constexpr (std::is_same_v<Real, double>) {
    if (const auto plain = plain_log_sum_exp(row)) return *plain;
  }
  const Interval<Real> shift = ceiling_of(row);
  const Interval<Real> total = sum<Real>(shifted_exponentials(row, shift), copies);
  const Interval<Real> top = largest(row);
  return with_specials(restricted(shift + logarithm<Real>(Library::Log, Row<Real>{total})[0], top.lo, kInfinity),
                       top.specials);
}

template <class Real>
Row<Real> reduce(op::Reduce::Kind kind, RowView<Real> row, Extent copies) {
  using Kind = op::Reduce::Kind;
  switch (kind) {
    case Kind::Sum: return {sum(row, copies)};
    case Kind::Mean: return {mean(row, copies)};
    case Kind::Max: return {largest(row)};
    case Kind::Min: return {-largest<Real>(each(std::negate<>(), row))};
    case Kind::LogSumExp: return {log_sum_exp(row, copies)};
    case Kind::CumulativeSum: {
      if (copies.hi > 1) return {times(row[0], {1, copies.hi})};
      Row<Real> sums(row.size());
      std::partial_sum(row.begin(), row.end(), sums.begin());
      return sums;
    }
  }
  TPCHECK_UNREACHABLE();
}

template <class Real>
Interval<Real> dot(RowView<Real> a, RowView<Real> b, Extent copies = {1, 1}) {
  return sum<Real>(each(std::multiplies<>(), a, b), copies);
}

// The `count` largest values of a row that is stored in full, or their indices. The k-th largest value lies between
// the k-th largest lower end and the k-th largest upper end, and its index is that of a cell that may hold it.
template <class Real>
Row<Real> top_k(RowView<Real> row, int64_t count, bool indices) {
  const auto descending = [&](const auto& end) {
    std::vector<int64_t> order(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return end(row[a]) != end(row[b]) ? end(row[a]) > end(row[b]) : a < b; });
    return order;
  };
  const Interval<Real> all =
      std::accumulate(row.begin(), row.end(), row[0], [](const auto& a, auto& b) { return hull(a, b); });
  if (may_be(all, kNotANumber)) {
    const Interval<Real> any = indices ? enclose<Real>(Extent{0, std::ssize(row) - 1}) : all;
    return Row<Real>(count, with_specials(any, any.specials | kNotANumber));
  }
  const std::vector<int64_t> by_least = descending(least<Real>);
  const std::vector<int64_t> by_greatest = descending(greatest<Real>);
  Row<Real> result(count);
  for (int64_t k = 0; k < count; ++k) {
    const Real lo = least(row[by_least[k]]);
    const Real hi = greatest(row[by_greatest[k]]);
    const int specials = (lo == -kInfinity ? kMinusInfinity : 0) | (hi == kInfinity ? kPlusInfinity : 0);
    const bool finite = lo < kInfinity && hi > -kInfinity;
    result[k] = with_specials(finite ? restricted(all, lo, hi) : nothing<Real>(), all.specials & specials);
  }
  if (!indices) return result;
  const auto is_known = [](const Interval<Real>& x) { return least(x) == greatest(x); };
  const bool all_known = std::all_of(row.begin(), row.end(), is_known);
  // In descending order of upper ends, the cells that may hold a value come after those wholly above it, and before
  // those wholly below.
  int64_t first = 0;
  for (int64_t k = 0; k < count; ++k) {
    Extent index = {by_least[k], by_least[k]};
    while (first < k && least(row[by_greatest[first]]) > greatest(row[by_greatest[k]])) ++first;
    for (int64_t at = first;
         !all_known && at < std::ssize(row) && greatest(row[by_greatest[at]]) >= least(row[by_least[k]]); ++at) {
      if (overlap(row[by_greatest[at]], result[k]))
        index = {std::min(index.lo, by_greatest[at]), std::max(index.hi, by_greatest[at])};
    }
    result[k] = enclose<Real>(index);
  }
  return result;
}

}  // namespace tpcheck::reference
