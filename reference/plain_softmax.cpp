// With m the largest upper end, an element lies within w of m + d, where d is its upper end less m, rounded, and w is
// its width and that rounding's error. For w below 1/2, its term then lies between (1 - w) e^d and (1 + 2w) e^d. Each
// rounding of a positive double errs by 2^-53 at most, or by less than the 2^-1000 that covers underflow.
#include "reference/normalize.h"

namespace tpcheck::reference {

std::optional<Row<double>> plain_softmax(RowView<double> row) {
  constexpr double kWidest = 0x1p-30;
  constexpr double kFewRoundings = 0x1p-50;
  double top = -kInfinity;
  int specials = kNoSpecial;
  for (const Enclosure& x : row) {
    top = std::max(top, x.hi);
    specials |= has_reals(x) ? x.specials : x.specials ^ kMinusInfinity;
  }
  if (specials != kNoSpecial || !std::isfinite(top)) return std::nullopt;

  std::vector<double> exponents(row.size());
  std::vector<double> widths(row.size());
  bool is_narrow = true;
  bool is_inexact = false;
  for (size_t i = 0; i < row.size(); ++i) {
    const bool is_real = has_reals(row[i]);
    exponents[i] = is_real ? row[i].hi - top : 0;
    widths[i] = is_real ? (row[i].hi - row[i].lo) + std::abs(detail::error_of_sum(row[i].hi, -top)) : 0;
    is_narrow &= widths[i] <= kWidest;
    is_inexact |= exponents[i] != 0;
  }
  if (!is_narrow || !is_inexact) return std::nullopt;

  std::vector<Ends<double>> terms(row.size());
  library_ends(Library::Exp, exponents, terms);
  Ends<double> total = {0, 0};
  for (size_t i = 0; i < row.size(); ++i) {
    const double weight = has_reals(row[i]) ? 1 : 0;
    terms[i] = {terms[i].down * (1 - widths[i]) * weight, terms[i].up * (1 + 2 * widths[i]) * weight};
    total = {total.down + terms[i].down, total.up + terms[i].up};
  }
  const double slack = static_cast<double>(row.size()) * 0x1p-52 + 2 * kFewRoundings;
  const Ends<double> inverse = {(1 - slack) / total.up, (1 + slack) / total.down};
  Row<double> result(row.size());
  for (size_t i = 0; i < row.size(); ++i) {
    const Enclosure share = {std::max(terms[i].down * inverse.down - 0x1p-1000, 0.0),
                             std::min(terms[i].up * inverse.up + 0x1p-1000, 1.0), kNoQuantum, kNoSpecial};
    result[i] = has_reals(row[i]) ? share : Enclosure{0, 0, kZeroQuantum, kNoSpecial};
  }
  return result;
}

}  // namespace tpcheck::reference
