#pragma once

#include <numbers>
#include <span>
#include <vector>

#include "numeric/interval.h"
#include "numeric/library.h"
#include "numeric/number.h"

// The reference's formulas work on rows of intervals, so that library functions run in vectors. `Real` is double in
// the first tier, and BigFloat in the second.
namespace tpcheck::reference {

template <class Real>
using Row = std::vector<Interval<Real>>;

template <class Real>
using RowView = std::span<const Interval<Real>>;

template <class Function, class Cells, class... Others>
auto each(const Function& function, const Cells& cells, const Others&... others) {
  std::vector<decltype(function(cells[0], others[0]...))> result(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) result[i] = function(cells[i], others[i]...);
  return result;
}

template <class Real>
Interval<Real> enclose(const Number& number) {
  if (std::isinf(number.lo) && number.lo == number.hi) return point<Real>(number.lo);
  if constexpr (std::is_same_v<Real, double>) {
    return between(number.lo, number.hi);
  } else {
    const auto ends = Real::of(number);
    return between(ends.down, ends.up);
  }
}

template <class Real>
Interval<Real> enclose_integer(int64_t value) {
  const int64_t low = value & 0xffffffff;
  return point<Real>(static_cast<double>(value - low)) + point<Real>(static_cast<double>(low));
}

template <class Real>
Interval<Real> pi() {
  if constexpr (std::is_same_v<Real, double>) {
    return between(std::numbers::pi, next_up(std::numbers::pi));
  } else {
    const auto ends = Real::pi();
    return between(ends.down, ends.up);
  }
}

// The same set, or a wider one, with ends that are doubles.
template <class Real>
Enclosure to_doubles(const Interval<Real>& x) {
  if constexpr (std::is_same_v<Real, double>) {
    return x;
  } else {
    return between(to_double(x.lo, Direction::Down), to_double(x.hi, Direction::Up), x.quantum, x.specials);
  }
}

// Brackets `function` at both ends of each interval that has reals, and gives them to `combine(x, at_lo, at_hi)`.
template <class Real, class Combine>
Row<Real> at_ends(Library function, RowView<Real> row, const Combine& combine) {
  std::vector<Real> arguments;
  arguments.reserve(2 * row.size());
  for (const auto& x : row) {
    if (has_reals(x)) arguments.push_back(x.lo);
    if (x.lo < x.hi) arguments.push_back(x.hi);
  }
  std::vector<Ends<Real>> values(arguments.size());
  library_ends(function, std::span<const Real>(arguments), std::span(values));
  size_t next = 0;
  return each(
      [&](const Interval<Real>& x) {
        if (!has_reals(x)) return nothing<Real>();
        const size_t first = next;
        next += x.lo < x.hi ? 2 : 1;
        return combine(x, values[first], values[next - 1]);
      },
      row);
}

// A monotone function, with its limits at -inf and +inf.
template <class Real>
Row<Real> monotone(Library function, RowView<Real> row, double at_minus_infinity, double at_plus_infinity) {
  const bool rising = at_minus_infinity < at_plus_infinity;
  Row<Real> result = at_ends<Real>(function, row, [&](const auto&, const auto& at_lo, const auto& at_hi) {
    return rising ? between(at_lo.down, at_hi.up) : between(at_hi.down, at_lo.up);
  });
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i].specials == kNoSpecial) continue;
    if (may_be(row[i], kMinusInfinity)) result[i] = hull(result[i], point<Real>(at_minus_infinity));
    if (may_be(row[i], kPlusInfinity)) result[i] = hull(result[i], point<Real>(at_plus_infinity));
    result[i].specials |= row[i].specials & kNotANumber;
  }
  return result;
}

template <class Real>
Row<Real> exponential(RowView<Real> row) {
  return monotone<Real>(Library::Exp, row, 0, kInfinity);
}

// Log or Log2: -inf at zero, and undefined below.
template <class Real>
Row<Real> logarithm(Library function, RowView<Real> row) {
  const Row<Real> positive = each(
      [](const Interval<Real>& x) {
        const uint8_t specials = (x.specials & ~kMinusInfinity) | (may_be_zero(x) ? kMinusInfinity : 0) |
                                 (may_be_negative(x) ? kNotANumber : 0);
        return x.hi > 0 ? between(std::min(least_nonzero(x), x.hi), x.hi, kNoQuantum, specials)
                        : nothing<Real>(specials);
      },
      row);
  return monotone<Real>(function, positive, -kInfinity, kInfinity);
}

}  // namespace tpcheck::reference
