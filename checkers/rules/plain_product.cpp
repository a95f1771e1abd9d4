// Follows `permitted` in matmul.cpp.
#include "checkers/rules/plain_product.h"

#include <atomic>

#include "checkers/rules/row_norms.h"
#include "numeric/lane_targets.h"
#include "numeric/matrix_product.h"
#include "reference/factor_lines.h"
#include "reference/matmul.h"
#include "reference/shared_grids.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checkers/rules/plain_product.cpp"
#include <hwy/foreach_target.h>

#include "checkers/rules/summation_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::rules::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

using reference::FactorLines;

struct LaneLine {
  Reals lo, hi, quantum, count;

  HWY_INLINE Reals largest() const { return max(-lo, hi); }
};

// Rounding is monotone, so a sum in f32 that ends below 2^24 quanta is no less than the sum of such multiples.
HWY_INLINE Reals size_at(Place at, const float* sizes, Reals quantum, int64_t terms) {
  const Reals size = at(sizes);
  const double growth = 1 + static_cast<double>(roundings_in_product(terms)) * kHalfUlp * 1.01;
  return choose(size < power_of_two(quantum + 24), size, size * growth);
}

HWY_INLINE Reals size_at(Place at, const Mag* sizes, Reals, int64_t) { return at(&sizes->value); }

// Whether all cells of one row of the result are covered.
template <class Size>
bool allow_row(const LaneLine& a, const FactorLines& columns, int64_t first_column, Enclosures exact, const Size* sizes,
               const Enclosure* start, const Summation& summation, const Step& step, Enclosure* results) {
  const double least_normal_a = least_normal_factor(step.operand_node(0).type);
  const double least_normal_b = least_normal_factor(step.operand_node(1).type);
  Truths is_covered = all_lanes(true);
  for_each_place(std::ssize(exact), [&](Place at) {
    const Place column = {first_column + at.first, at.count};
    const LaneLine b = {column(columns.lo.data()), column(columns.hi.data()), column(columns.quantum.data()),
                        column(columns.nonzero.data())};
    const Reals quantum = a.quantum + b.quantum;
    const Cells product = {min(a.lo * b.hi, a.hi * b.lo), max(a.lo * b.lo, a.hi * b.hi)};
    const Cells unlimited = at(exact);
    const Reals size = min(size_at(at, sizes, quantum, summation.length),
                           choose(min(-product.lo, product.hi) == 0, magnitude(unlimited), kInfinity));
    const Cells sum = {max(unlimited.lo, -size), min(unlimited.hi, size), unlimited.quantum};
    const Reals count = only(size > 0, min(a.count, b.count));
    const auto of_sign = [&](Reals term, Reals total) {
      return min(min(size, max(sum_up(size, total), 0) * 0.5), term * count);
    };
    const LaneTerms terms = {
        count,
        min(size, magnitude(product)),
        of_sign(product.hi, sum.hi),
        of_sign(-product.lo, -sum.lo),
        size,
        quantum,
        max(hidden_size(a.quantum, least_normal_a, b.largest()), hidden_size(b.quantum, least_normal_b, a.largest()))};
    const Cells first = start != nullptr ? at(start) : sum;
    const LaneSum lanes(terms, start != nullptr ? &first : nullptr, summation, step.plan);
    at.put(lanes.allowed(sum), results);
    is_covered = is_covered & lanes.is_covered() & is_within(first, kLargestRegular);
  });
  return !any(!is_covered);
}

template <class Size>
std::optional<Grid<Enclosure>> allow_rows(const FactorLines& rows, const FactorLines& columns, const Grid<Size>& sizes,
                                          const Summation& summation, const Step& step) {
  const Shape& shape = step.exact.shape();
  const int64_t width = shape.back();
  const int64_t height = shape.rbegin()[1];
  const auto matrices_of = [&](int operand) {
    const Shape& own = step.operands[operand].computed.shape();
    return broadcast_sources({own.begin(), own.end() - 2}, {shape.begin(), shape.end() - 2});
  };
  const std::vector<int64_t> a_matrix = matrices_of(0);
  const std::vector<int64_t> b_matrix = matrices_of(1);
  const bool has_start = step.start.size() > 1 || !is_point(step.start[0]) || step.start[0].lo != 0;
  Grid<Enclosure> result(step.extents, shape);
  std::atomic<bool> is_covered = true;
  parallel_for(result.size() / width, kTaskCells / width, [&](int64_t begin, int64_t end) {
    std::vector<Enclosure> buffer;
    for (int64_t row = begin; row < end && is_covered; ++row) {
      const int64_t line = a_matrix[row / height] * height + row % height;
      const int64_t first = row * width;
      if (!allow_row({rows.lo[line], rows.hi[line], rows.quantum[line], rows.nonzero[line]}, columns,
                     b_matrix[row / height] * width, step.exact.cells().subspan(first, width), &sizes[first],
                     has_start ? read_chunk(step.start, shape, first, width, buffer).data() : nullptr, summation, step,
                     &result[first]))
        is_covered = false;
    }
  });
  return is_covered ? std::optional(result) : std::nullopt;
}

bool is_ordinary(const FactorLines& lines) {
  return std::ranges::max(lines.irregular) == 0 && std::ranges::min(lines.least) > 0x1p-450;
}

// The sums of magnitudes take half the time in f32. Their roundings then add little to those of a long sum's own
// growth.
bool suits_f32(const FactorLines& lines) {
  constexpr double kFewestTerms = 32;
  return std::ranges::min(lines.least) > 0x1p-60 && std::ranges::min(lines.lo) > -0x1p50 &&
         std::ranges::max(lines.hi) < 0x1p50 &&
         std::ranges::all_of(lines.nonzero, [](double count) { return count == 0 || count >= kFewestTerms; });
}

std::shared_ptr<std::pair<Grid<float>, FactorLines>> magnitudes_of(const Grid<Enclosure>& grid, reference::Side side) {
  const auto make = [&] {
    Grid<float> sizes(grid.extents(), grid.shape());
    return std::make_shared<std::pair<Grid<float>, FactorLines>>(
        sizes, reference::lines_with_magnitudes(grid, side, &sizes[0]));
  };
  return derived(grid, make, static_cast<int>(side));
}

std::optional<Grid<Enclosure>> product_in_lanes(const Summation& summation, const Step& step) {
  const Grid<Enclosure>& a = step.operands[0].computed;
  const Grid<Enclosure>& b = step.operands[1].computed;
  if (a.extents() != extents_of(a.shape()) || b.extents() != extents_of(b.shape())) return std::nullopt;
  const auto left = magnitudes_of(a, reference::Side::Left);
  const auto right = magnitudes_of(b, reference::Side::Right);
  const FactorLines& rows = left->second;
  const FactorLines& columns = right->second;
  if (!is_ordinary(rows) || !is_ordinary(columns)) return std::nullopt;
  if (suits_f32(rows) && suits_f32(columns))
    return allow_rows(rows, columns, reference::rounded_product(left->first, right->first, step.extents), summation,
                      step);
  return allow_rows(rows, columns, reference::matmul(magnitudes(a), magnitudes(b), step.extents), summation, step);
}

}  // namespace
}  // namespace tpcheck::rules::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::rules {

HWY_EXPORT(product_in_lanes);

std::optional<Grid<Enclosure>> plain_product(const Summation& summation, const Step& step) {
  return HWY_DYNAMIC_DISPATCH(product_in_lanes)(summation, step);
}

}  // namespace tpcheck::rules
#endif
