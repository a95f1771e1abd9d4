// Interval arithmetic forgets that an element is part of its own scale, or of its own sum. Each function here is
// monotone in the element, so it is evaluated at the element's two ends, beside the range of the others.
#include "reference/normalize.h"

namespace tpcheck::reference {
namespace {

using Kind = op::Normalize::Kind;

// The squares of such values, and their sums, are far from overflow.
constexpr double kLargestElement = 0x1p400;

// The sum of all elements but one, from the `total` of the row's cells.
Enclosure without(const Enclosure& own, const Enclosure& total, Extent copies) {
  if (copies.hi > 1) return times(own, {copies.lo - 1, copies.hi - 1});
  return between(sum_ends(total.lo, -own.lo).down, sum_ends(total.hi, -own.hi).up);
}

// v / sqrt(v^2 / share + rest), which rises with v.
Enclosure over_own_scale(double v, double share, const Enclosure& rest) {
  if (v == 0) return point(0);
  const Enclosure quotient = point(v) / sqrt(square(point(v)) / point(share) + restricted(rest, 0, kInfinity));
  return has_reals(quotient) ? quotient : anything(kNoSpecial);
}

// For given ends, the scale is monotone in the length too: (v^2 + (n - 1) w) / n = w + (v^2 - w) / n.
Enclosure uncentred_reach(const op::Normalize& operation, const Enclosure& x, const Enclosure& squares, int64_t cells,
                          Extent copies) {
  Enclosure reach = nothing();
  for (const int64_t count : {copies.lo, copies.hi}) {
    const double share = operation.kind == Kind::L2Norm ? 1 : static_cast<double>(cells * count);
    const Enclosure others = count == 1 && cells == 1 ? point(0) : without(square(x), squares, {count, count});
    const Enclosure rest = others / point(share) + enclose<double>(operation.eps);
    reach = hull(reach, hull(over_own_scale(x.lo, share, rest), over_own_scale(x.hi, share, rest)));
  }
  return reach;
}

// An element that is g above the others' mean has the deviation d = g (n - 1) / n, and the variance is at least
// d^2 / (n - 1). The quotient's magnitude rises with |g| and with n.
Enclosure centred_reach(const op::Normalize& operation, const Enclosure& x, const Enclosure& total, int64_t length,
                        Extent copies) {
  const auto others = static_cast<double>(length - 1);
  const Enclosure gap = x - (copies.hi > 1 ? x : without(x, total, copies) / point(others));
  const Enclosure deviation = hull(point(0), gap * point(others) / point(others + 1));
  const Enclosure eps = enclose<double>(operation.eps);
  return hull(over_own_scale(deviation.lo, others, eps), over_own_scale(deviation.hi, others, eps));
}

}  // namespace

Row<double> within_reach(const op::Normalize& operation, RowView<double> row, Extent copies, Row<double> result) {
  const Enclosure all = hull_of(row);
  const int64_t length = std::ssize(row) * copies.hi;
  const bool are_ordinary = std::ranges::all_of(row, has_reals<double>) && magnitude(all) < kLargestElement;
  if (!are_ordinary || !is_finite(all) || length < 2 || copies.lo < 1) return result;
  const auto narrow = [&](const auto& reach_of) {
    for (size_t i = 0; i < row.size(); ++i) {
      const Enclosure reach = reach_of(i);
      result[i] = restricted(result[i], reach.lo, reach.hi);
    }
  };
  if (operation.kind == Kind::LogSoftmax) {
    const Row<double> logs = logarithm<double>(Library::Log, softmax(row, copies));
    narrow([&](size_t i) { return has_reals(logs[i]) ? between(least(logs[i]), logs[i].hi) : anything(); });
  } else if (operation.kind == Kind::LayerNorm) {
    const Enclosure total = sum(row);
    narrow([&](size_t i) { return centred_reach(operation, row[i], total, length, copies); });
  } else {
    const Enclosure squares = sum<double>(each(square<double>, row));
    narrow([&](size_t i) { return uncentred_reach(operation, row[i], squares, std::ssize(row), copies); });
  }
  return result;
}

Grid<Enclosure> normalize_rows(const op::Normalize& operation, const Grid<Enclosure>& x, const Extents& extents) {
  const int axis = x.rank() - 1;
  const int64_t length = x.shape()[axis];
  Grid<Enclosure> result(extents, x.shape());
  Rows(x.shape(), axis).for_each([&](int64_t number) {
    const RowView<double> row = x.cells().subspan(number * length, length);
    Enclosure* const out = &result[number * length];
    if (plain_normalize(operation, row, out) && (operation.kind == Kind::Softmax || !is_wide_row({out, row.size()})))
      return;
    std::ranges::copy(normalize<double>(operation, row, x.copies(axis)), out);
  });
  return result;
}

}  // namespace tpcheck::reference
