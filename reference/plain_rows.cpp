#include "reference/plain_rows.h"

#include "core/arithmetic.h"
#include "numeric/lane_targets.h"
#include "reference/cell_store.h"
#include "reference/normalize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/plain_rows.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

bool has_narrow_cells(const RowFacts& facts) { return facts.widest <= 0x1p-30; }

// The terms e^(x - m), for the largest upper end m. An exponent d errs by 2^-53 |d|, and SLEEF by an ulp. Where the
// cells are narrow, one exponential serves both ends: e^-w is at least 1 - w. Below -kDeepest, a term is only known to
// be small.
class Exponentials {
 public:
  Exponentials(Enclosures row, const RowFacts& facts)
      : padded_(count_parts(std::ssize(row), Total::kStrands) * Total::kStrands),
        ends_(new_cells<double>(2 * padded_)) {
    constexpr double kDeepest = 660;
    const bool is_narrow = has_narrow_cells(facts);
    const double top = facts.hull.hi;
    double* const lo = ends_.get();
    double* const hi = lo + padded_;
    std::fill(lo + row.size(), hi, 0);
    std::fill(hi + row.size(), hi + padded_, 0);
    for_each_place(std::ssize(row), [&](Place at) {
      at.put(max(at(row).hi - top, -kDeepest), hi);
      if (!is_narrow) at.put(max(min(at(row).lo - top, 0), -kDeepest), lo);
    });
    library_values(Library::Exp, hi, hi, padded_);
    if (!is_narrow) library_values(Library::Exp, lo, lo, padded_);
    Total of_lo, of_hi;
    for_each_place(std::ssize(row), [&](Place at) {
      const Cells x = at(row);
      const Reals depth = min(top - x.lo, kDeepest);
      const Reals error = 0x1p-50 + depth * 0x1.1p-53;
      const Reals least = is_narrow ? at(hi) * (1 - (error + (x.hi - x.lo) * (1 + 0x1p-50))) : at(lo) * (1 - error);
      const Cells term = {only(has_reals(x) & (depth < kDeepest), least), only(has_reals(x), at(hi) * (1 + error))};
      at.put(term.lo, lo);
      at.put(term.hi, hi);
      of_lo.add(at, term.lo);
      of_hi.add(at, term.hi);
    });
    const double error = Total::error(std::ssize(row));
    total = {of_lo.value() * (1 - error), of_hi.value() * (1 + error)};
  }

  HWY_INLINE Cells operator()(Place at) const { return {at(ends_.get()), at(ends_.get() + padded_)}; }

  Ends<double> total;

 private:
  int64_t padded_;
  std::shared_ptr<double[]> ends_;
};

Ends<double> sum_of_exponentials(Enclosures row, const RowFacts& facts) { return Exponentials(row, facts).total; }

// As `softmax`. No cell is wider than 1, so moving a total by a term's width cancels at most two bits of it.
void shares(Enclosures row, const RowFacts& facts, Enclosure* results) {
  const Exponentials terms(row, facts);
  const Ends<double> total = {terms.total.down * (1 - 0x1p-49), terms.total.up * (1 + 0x1p-49)};
  const bool is_narrow = has_narrow_cells(facts);
  const Ends<double> inverse = {1 / total.up, 1 / total.down};
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells own = terms(at);
    const Reals width = own.hi - own.lo;
    const Reals lo = is_narrow ? own.lo * inverse.down : own.lo / (total.up - width);
    const Reals hi = is_narrow ? own.hi * inverse.up : own.hi / (total.down + width);
    at.put(Cells{lo, min(hi, 1), choose(hi == 0, kZeroQuantum, kNoQuantum)}, results);
  });
}

// (x - centre) times a positive factor, within a limit. Three roundings cost less than 2^-51. Returns whether it is so.
bool scale(Enclosures row, const Enclosure& centre, const Enclosure& factor, double limit, Enclosure* results) {
  const Cells from = in_every_lane(centre);
  const Reals least = factor.lo * (1 - 0x1p-51);
  const Reals most = factor.hi * (1 + 0x1p-51);
  Truths underflows = all_lanes(false);
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    const Cells d = {x.lo - from.hi, x.hi - from.lo};
    const Reals lo = max(min(d.lo * least, d.lo * most), -limit);
    const Reals hi = min(max(d.hi * least, d.hi * most), limit);
    underflows = underflows | is_below(d.lo, 0x1p-450) | is_below(d.hi, 0x1p-450);
    at.put(Cells{lo, hi, choose((lo == 0) & (hi == 0), kZeroQuantum, kNoQuantum)}, results);
  });
  return !any(underflows);
}

}  // namespace
}  // namespace tpcheck::reference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference {

namespace {

using Kind = op::Normalize::Kind;

// The scalar formulas of a norm are so slow that vectors gain on short rows too.
constexpr size_t kShortestNormRow = 5;

HWY_EXPORT(sum_of_exponentials);
HWY_EXPORT(shares);
HWY_EXPORT(scale);

// Where all terms are alike, the general formulas are exact.
std::optional<RowFacts> facts_for_exponentials(Enclosures row) {
  const std::optional<RowFacts> facts = row.size() >= kShortestVectorRow ? facts_of(row) : std::nullopt;
  return facts && facts->widest <= 1 && facts->hull.lo < facts->hull.hi ? facts : std::nullopt;
}

bool plain_softmax(Enclosures row, Enclosure* results) {
  const std::optional<RowFacts> facts = facts_for_exponentials(row);
  if (facts) HWY_DYNAMIC_DISPATCH(shares)(row, *facts, results);
  return facts.has_value();
}

bool plain_log_softmax(Enclosures row, Enclosure* results) {
  const std::optional<Enclosure> total = plain_log_sum_exp(row);
  if (!total) return false;
  subtract_each(row, Row<double>(row.size(), *total), results);
  for (Enclosure& y : std::span(results, row.size())) {
    if (y.hi > 0) y = restricted(y, -kInfinity, 0);
  }
  return true;
}

bool plain_norm(const op::Normalize& operation, Enclosures row, Enclosure* results) {
  const std::optional<Moments> moments = plain_moments(operation.kind, row);
  if (!moments) return false;
  const Enclosure root = sqrt(moments->energy + enclose<double>(operation.eps));
  if (!is_regular(root) || is_point(root) || root.lo < 0x1p-450) return false;
  return HWY_DYNAMIC_DISPATCH(scale)(row, moments->centre, point(1) / root,
                                     sqrt(point(static_cast<double>(most_share(operation.kind, std::ssize(row))))).hi,
                                     results);
}

}  // namespace

bool plain_normalize(const op::Normalize& operation, Enclosures row, Enclosure* results) {
  if (operation.kind == Kind::Softmax) return plain_softmax(row, results);
  return operation.kind == Kind::LogSoftmax ? plain_log_softmax(row, results) : plain_norm(operation, row, results);
}

std::optional<Enclosure> plain_log_sum_exp(Enclosures row) {
  const std::optional<RowFacts> facts = facts_for_exponentials(row);
  if (!facts) return std::nullopt;
  const Ends<double> total = HWY_DYNAMIC_DISPATCH(sum_of_exponentials)(row, *facts);
  const Enclosure rest = logarithm<double>(Library::Log, Row<double>{between(total.down, total.up)})[0];
  return restricted(point(facts->hull.hi) + rest, facts->greatest_lo, kInfinity);
}

std::optional<Moments> plain_moments(Kind kind, Enclosures row) {
  if (row.size() < kShortestNormRow) return std::nullopt;
  const Enclosure length = point(static_cast<double>(row.size()));
  const std::optional<Enclosure> sum = kind == Kind::LayerNorm ? sum_of_row(row) : point(0);
  if (!sum) return std::nullopt;
  const Enclosure centre = *sum / length;
  const std::optional<Enclosure> squares = sum_of_squares(row, centre);
  if (!squares) return std::nullopt;
  return Moments{centre, kind == Kind::L2Norm ? *squares : *squares / length};
}

}  // namespace tpcheck::reference
#endif
