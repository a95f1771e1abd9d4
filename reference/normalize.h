#pragma once

#include "reference/grid.h"
#include "reference/reduce.h"

// The ideal of each normalising operation on a row, whose cells stand for `copies` elements as in reduce.h.
namespace tpcheck::reference {

// A softmax is undefined where an element is NaN or +inf.
template <class Real>
Row<Real> where_defined(Row<Real> result, RowView<Real> row) {
  const auto may_spoil = [](const Interval<Real>& x) { return may_be(x, kNotANumber | kPlusInfinity); };
  const auto spoils = [](const Interval<Real>& x) { return !has_reals(x) && !may_be(x, kMinusInfinity); };
  if (std::any_of(row.begin(), row.end(), spoils)) return Row<Real>(row.size(), nothing<Real>(kNotANumber));
  if (std::any_of(row.begin(), row.end(), may_spoil)) {
    for (auto& y : result) y.specials |= kNotANumber;
  }
  return result;
}

// An element's share is least where it is at its lower end and all the others at their upper ones, and the reverse.
// So the total's ends are moved by the element's own width. A row that is all -inf gives zeros.
template <class Real>
Row<Real> softmax(RowView<Real> row, Extent copies) {
  Row<Real> terms = shifted_exponentials(row, ceiling_of(row));
  for (auto& e : terms) e = has_reals(e) ? with_specials(e, kNoSpecial) : point<Real>(0);
  const Interval<Real> total = sum<Real>(terms, copies);
  const auto share = [&](const Interval<Real>& own) {
    if (own.hi == 0) return own;
    if (total.hi == kInfinity) return between(Real(0), Real(1));
    const Real width = sum_ends(own.hi, Real(-own.lo)).down;
    if (product_ends(width, Real(0x1p30)).up < own.lo) return restricted(own / total, 0, 1);
    return between(own.lo == 0 ? own.lo : quotient_ends(own.lo, sum_ends(total.hi, Real(-width)).up).down,
                   std::min(quotient_ends(own.hi, sum_ends(total.lo, width).down).up, Real(1)));
  };
  return where_defined(each(share, terms), row);
}

template <class Real>
Row<Real> log_softmax(RowView<Real> row, Extent copies) {
  const Interval<Real> total = log_sum_exp(row, copies);
  const auto one = [&](const Interval<Real>& x) {
    const Interval<Real> y = restricted(x - total, -kInfinity, 0);
    return with_specials(y, y.specials & ~kPlusInfinity);
  };
  return where_defined(each(one, row), row);
}

// What a norm divides by its scale: the row, less its mean for LayerNorm.
template <class Real>
Row<Real> deviations(op::Normalize::Kind kind, RowView<Real> row, Extent copies) {
  if (kind != op::Normalize::Kind::LayerNorm) return {row.begin(), row.end()};
  const Interval<Real> centre = mean(row, copies);
  return each([&](const auto& x) { return x - centre; }, row);
}

// What stands beside eps under a norm's root.
template <class Real>
Interval<Real> energy(op::Normalize::Kind kind, RowView<Real> deviations, Extent copies) {
  const Row<Real> squares = each(square<Real>, deviations);
  return kind == op::Normalize::Kind::L2Norm ? sum<Real>(squares, copies) : mean<Real>(squares, copies);
}

// Bounds the square of a norm's result: one element's square is at most the sum of all, and for LayerNorm at most
// (n - 1) / n of it.
inline int64_t most_share(op::Normalize::Kind kind, int64_t length) {
  using Kind = op::Normalize::Kind;
  return kind == Kind::L2Norm ? 1 : kind == Kind::RmsNorm ? length : length - 1;
}

// So a zero scale comes with a zero numerator, and no result is infinite.
template <class Real>
Row<Real> norm(const op::Normalize& operation, RowView<Real> row, Extent copies) {
  const Row<Real> numerators = deviations(operation.kind, row, copies);
  const Interval<Real> scale = sqrt(energy<Real>(operation.kind, numerators, copies) + enclose<Real>(operation.eps));
  const Real limit = sqrt(enclose_integer<Real>(most_share(operation.kind, std::ssize(row) * copies.hi))).hi;
  return each(
      [&](const Interval<Real>& x) {
        const Interval<Real> y = restricted(x / scale, Real(-limit), limit);
        return with_specials(y, y.specials != kNoSpecial ? kNotANumber : kNoSpecial);
      },
      numerators);
}

// The `result` of a norm or a log-softmax, less the values that no row within these ranges gives.
Row<double> within_reach(const op::Normalize& operation, RowView<double> row, Extent copies, Row<double> result);

// The rows of a case are narrow, and would gain nothing from that for the time.
inline bool is_wide_row(RowView<double> result) {
  const auto is_wide = [](const Enclosure& y) { return y.hi - y.lo > 0x1p-4 * std::max(-y.lo, y.hi); };
  return is_wide(result.front()) && is_wide(result.back());
}

template <class Real>
Row<Real> normalize(const op::Normalize& operation, RowView<Real> row, Extent copies) {
  if (operation.kind == op::Normalize::Kind::Softmax) return softmax(row, copies);
  Row<Real> result =
      operation.kind == op::Normalize::Kind::LogSoftmax ? log_softmax(row, copies) : norm(operation, row, copies);
  if constexpr (std::is_same_v<Real, double>) {
    if (row.size() == 1 || is_wide_row(result)) return within_reach(operation, row, copies, std::move(result));
  }
  return result;
}

// The same of each row along the last axis, in vectors where it can.
Grid<Enclosure> normalize_rows(const op::Normalize& operation, const Grid<Enclosure>& x, const Extents& extents);

}  // namespace tpcheck::reference
