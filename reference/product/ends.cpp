#include "reference/product/ends.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/product/ends.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

Leftovers run_in_lanes(const ProductRun& run, const double* sizes, Enclosure* results) {
  const double rounding = dot_error(run.terms);
  const double underflow = underflow_error(3 * run.terms);
  const auto norm = [&](Reals squares, Reals quantum) {
    return sqrt(squares + only(quantum < -500, underflow)) * (1 + rounding);
  };
  const Reals row_quantum = run.rows.quantum[run.row];
  const Reals row_norm = norm(run.rows.squares[run.row], row_quantum);
  const Reals row_width = run.rows.widest[run.row];
  Leftovers loose;
  for_each_place(run.count, [&](Place at) {
    const Place column = {run.first_column + at.first, at.count};
    const Reals column_quantum = column(run.columns.quantum);
    const Reals quantum = row_quantum + column_quantum;
    const Reals size = sizes != nullptr ? at(sizes) : row_norm * norm(column(run.columns.squares), column_quantum);
    const Truths is_wide = row_width + column(run.columns.widest) > 0;
    const Reals middle = at(run.middles);
    // Every partial sum is a multiple of 2^quantum, and no larger than `size`, so all are exact if a double holds
    // those.
    const Truths adds_exactly = (quantum >= -960) & (size <= power_of_two(quantum + 52));
    const Truths is_exact = (max(row_quantum, column_quantum) == kZeroQuantum) | (adds_exactly & !is_wide);
    // The last two terms cover the rounding of the ends, and products that underflow.
    const Reals radius = run.radii != nullptr ? only(is_wide, at(run.radii)) : 0;
    const Reals reach = only(!is_exact, (radius + rounding * size) * (1 + 4 * rounding) + abs(middle) * 0x1p-52 +
                                            only(quantum < -960, underflow));
    at.put(between(middle - reach, middle + reach, quantum), results);
    if (sizes == nullptr) at.leave((size * 0x1p-18 <= abs(middle)) | adds_exactly | is_exact, loose);
  });
  return loose;
}

}  // namespace
}  // namespace tpcheck::reference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference {

HWY_EXPORT(run_in_lanes);

Leftovers enclose_run(const ProductRun& run, const double* sizes, Enclosure* results) {
  return HWY_DYNAMIC_DISPATCH(run_in_lanes)(run, sizes, results);
}

}  // namespace tpcheck::reference
#endif
