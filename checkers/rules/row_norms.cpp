#include "checkers/rules/row_norms.h"

#include <numeric>

#include "core/overloaded.h"
#include "reference/matmul.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

// Larger grids come from real weights, whose errors are known well enough one by one.
constexpr int64_t kMostFollowedCells = 1 << 16;

RowNorms norms_of(const std::vector<Mag>& row, Extent copies, int axis) {
  Mag sum;
  Mag squares;
  for (const Mag x : row) {
    sum += x;
    squares += x * x;
  }
  const auto times = static_cast<double>(copies.hi);
  return {axis, sum * times, sqrt(squares * times)};
}

// Of the rows along `axis` of `grid` broadcast to `extents`.
RowNorms worst_row(const Grid<Mag>& grid, const Extents& extents, int axis) {
  const Grid<Mag> whole = grid.viewed(extents, broadcast(Shape(extents.size(), 1), grid.shape()));
  const auto of_row = [&](const std::vector<Mag>& row) { return std::vector{norms_of(row, whole.copies(axis), axis)}; };
  const Grid<RowNorms> rows = map_rows(extents, axis, 1, of_row, whole);
  RowNorms worst = {axis, 0, 0};
  for (const RowNorms& row : rows.cells()) worst = {axis, max(worst.one, row.one), max(worst.two, row.two)};
  return worst;
}

Grid<Mag> parts_of(const Grid<Drift>& drifts, Mag Drift::*part) {
  const auto of_cell = [&](const Drift& drift) { return drift.*part; };
  return map_cells(drifts.extents(), of_cell, drifts);
}

// The norms and the largest element of a row.
struct NormedLine {
  RowNorms norms;
  Mag largest;
};

// An operand's norms, in the axes of an elementwise result. A row that is stretched has none.
RowNorms broadcast_norms(RowNorms norms, const Extents& own, const Extents& extents) {
  if (!norms.known()) return {};
  const Extent length = own[norms.axis];
  norms.axis += static_cast<int>(extents.size() - own.size());
  return extents[norms.axis].hi == length.hi ? norms : RowNorms{};
}

// Covers every row of `x` broadcast to `extents`.
NormedLine line_of(const Magnitudes& x, const Extents& extents, int axis) {
  const RowNorms known = broadcast_norms(x.norms, x.cells.extents(), extents).along(axis);
  return {tighter(worst_row(x.cells, extents, axis), known), hull_of(x.cells.cells())};
}

// Of the products of two rows' elements, by Hölder's inequality.
RowNorms of_products(const NormedLine& a, const NormedLine& b) {
  RowNorms norms = tighter(a.norms * b.largest, b.norms * a.largest);
  norms.one = min(norms.one, a.norms.two * b.norms.two);
  return norms;
}

// The function that makes each element of a step's result from its operands'. A matrix product of one term multiplies.
std::optional<F> mapped_function(const Step& step) {
  if (const auto* elementwise = std::get_if<op::Elementwise>(&step.node.operation)) return elementwise->function;
  const bool is_outer =
      std::holds_alternative<op::Matmul>(step.node.operation) && step.operands[0].ideal.extents().back().hi == 1;
  return is_outer ? std::optional(F::Multiply) : std::nullopt;
}

bool are_finite(const Step& step) {
  return std::ranges::all_of(step.operands, [](const Bound& x) { return is_finite(hull_of(x.ideal.cells())); });
}

bool adds_norms(F function) {
  return function == F::Add || function == F::Subtract || function == F::Min || function == F::Max;
}

// The greatest slope of a function that is 0 at 0. Of these, only erf can be above its argument in magnitude.
std::optional<double> slope_through_zero(F function) {
  if (function == F::Tanh || function == F::Sin) return 1;
  if (function == F::Silu) return 1.1;
  if (function == F::Erf || function == F::Gelu || function == F::GeluTanh) return 1.13;
  return std::nullopt;
}

// Norms of a sum add, and so do those of the two branches of a choice, and of the operands of a maximum.
RowNorms of_elementwise(F function, const Step& step) {
  RowNorms known;
  for (const Bound& x : step.operands) {
    if (!known.known()) known = broadcast_norms(x.norms, x.ideal.extents(), step.extents);
  }
  if (function == F::Negate || function == F::Abs) return known;
  if (!known.known() || !are_finite(step)) return {};
  const auto line = [&](int operand) {
    return line_of(ideal_magnitudes(step.operands[operand]), step.extents, known.axis);
  };
  if (const auto slope = slope_through_zero(function)) return line(0).norms * (function == F::Erf ? *slope : 1);
  if (function == F::Multiply) return of_products(line(0), line(1));
  if (function == F::Divide) return line(0).norms * (Mag(1) / mignitude(hull_of(step.operands[1].ideal.cells())));
  if (function == F::Where) return line(1).norms + line(2).norms;
  return adds_norms(function) ? line(0).norms + line(1).norms : RowNorms{};
}

// With ' for a computed value: a'b' - ab = (a' - a) b' + a (b' - b), and a'/b' - a/b = ((a' - a) - (a/b)(b' - b)) / b'.
RowNorms carried_by_elementwise(F function, const Step& step, const Bound& result) {
  const auto line = [&](const Magnitudes& x) { return line_of(x, step.extents, result.norms.axis); };
  const auto errors = [&](int operand) { return line(error_magnitudes(step.operands[operand])); };
  if (!are_finite(step)) return {};
  if (function == F::Negate || function == F::Abs) return errors(0).norms;
  if (const auto slope = slope_through_zero(function)) return errors(0).norms * *slope;
  if (adds_norms(function)) return errors(0).norms + errors(1).norms;
  if (function == F::Where) return errors(0).largest == 0 ? errors(1).norms + errors(2).norms : RowNorms{};
  if (function == F::Multiply) {
    return of_products(errors(0), line(computed_magnitudes(step.operands[1]))) +
           of_products(line(ideal_magnitudes(step.operands[0])), errors(1));
  }
  if (function != F::Divide) return {};
  return (errors(0).norms + of_products(line(ideal_magnitudes(result)), errors(1))) *
         (Mag(1) / mignitude(hull_of(step.operands[1].computed.cells())));
}

RowNorms of_normalized(op::Normalize::Kind kind, const Extents& extents) {
  const int axis = static_cast<int>(extents.size()) - 1;
  const Mag n = static_cast<double>(extents[axis].hi);
  switch (kind) {
    case op::Normalize::Kind::Softmax: return {axis, 1, 1};
    case op::Normalize::Kind::RmsNorm:
    case op::Normalize::Kind::LayerNorm: return {axis, n, sqrt(n)};
    case op::Normalize::Kind::L2Norm: return {axis, sqrt(n), 1};
    case op::Normalize::Kind::LogSoftmax: break;
  }
  return {};
}

// Each pair keeps its 2-norm, and its 1-norm grows by at most the root of 2.
RowNorms of_rotated(const Bound& x) {
  const int axis = x.ideal.rank() - 1;
  const RowNorms before = tighter(worst_row(magnitudes(x.ideal), x.ideal.extents(), axis), x.norms.along(axis));
  return {axis, before.one * sqrt(Mag(2)), before.two};
}

// The norms of an operand whose axes `from` become the axes `to`.
RowNorms with_axes_moved(RowNorms norms, const std::vector<int>& from, const std::vector<int>& to) {
  const auto place = std::find(from.begin(), from.end(), norms.axis);
  if (place == from.end()) return {};
  norms.axis = to[place - from.begin()];
  return norms;
}

// A Reshape keeps the rows along an axis if that and all later axes stay as they are.
RowNorms reshaped(RowNorms norms, const Step& step) {
  if (step.facts().keeps_axes)
    return with_axes_moved(norms, long_axes(step.operands[0].ideal.extents()), long_axes(step.extents));
  const SymbolicShape& from = step.operand_node(0).shape;
  const SymbolicShape& to = step.node.shape;
  const auto kept = std::ssize(from) - norms.axis;
  const auto is_same = [](const Formula& a, const Formula& b) { return a.text() == b.text(); };
  if (kept > std::ssize(to) || !std::equal(from.end() - kept, from.end(), to.end() - kept, is_same)) return {};
  norms.axis = static_cast<int>(std::ssize(to) - kept);
  return norms;
}

// What is left of some norms of the first operand, where a step only moves or rounds its elements.
RowNorms passed_on(RowNorms norms, const Step& step) {
  if (!norms.known()) return {};
  return std::visit(Overloaded{
                        [&](const op::Convert&) { return norms; },
                        [&](const op::Quantize&) { return norms; },
                        [&](const op::Slice&) { return norms; },
                        [&](const op::Transpose& transpose) {
                          std::vector<int> places(transpose.axes.size());
                          std::iota(places.begin(), places.end(), 0);
                          return with_axes_moved(norms, transpose.axes, places);
                        },
                        [&](const op::Reshape&) { return reshaped(norms, step); },
                        [&](const op::Repeat& repeat) { return repeat.axis == norms.axis ? RowNorms{} : norms; },
                        [&](const op::Gather& gather) {
                          if (gather.axis == norms.axis) return RowNorms{};
                          if (gather.axis < norms.axis) norms.axis += step.operands[1].ideal.rank() - 1;
                          return is_finite(hull_of(step.ideal.cells())) ? norms : RowNorms{};
                        },
                        [](const auto&) { return RowNorms{}; },
                    },
                    step.node.operation);
}

// Of the rows or columns that weights make of those of `x`, the other operand, by this factor on their 2-norm.
RowNorms stretched(const Magnitudes& x, Mag factor, const Gain& gain, const Step& step) {
  const int from_end = gain.weights == 1 ? 1 : 2;
  const Mag two = norms_along(x, x.cells.rank() - from_end).two * factor;
  const int axis = static_cast<int>(step.extents.size()) - from_end;
  return {axis, two * sqrt(Mag(static_cast<double>(step.extents[axis].hi))), two};
}

RowNorms carried_norms(const Step& step, const Bound& result, const Gain& gain) {
  // x'w' - xw = (x' - x) w' + x (w' - w)
  if (gain.ideal.bounded()) {
    const Bound& x = step.operands[1 - gain.weights];
    return stretched(error_magnitudes(x), gain.ideal + gain.error, gain, step) +
           stretched(ideal_magnitudes(x), gain.error, gain, step);
  }
  if (const std::optional<F> function = mapped_function(step)) return carried_by_elementwise(*function, step, result);
  // A wrong index takes another row.
  if (step.operands.size() > 1 && !hull_of(step.operands[1].drift.cells()).is_zero()) return {};
  return step.operands.empty() ? RowNorms{} : passed_on(error_norms(step.operands[0]), step);
}

// One for each row of a, or column of b.
Grid<NormedLine> lines_of(const Magnitudes& x, int axis) {
  const auto of_row = [&](const std::vector<Mag>& row) {
    const RowNorms norms = tighter(norms_of(row, x.cells.copies(axis), axis), x.norms.along(axis));
    return std::vector{NormedLine{norms, hull_of<Mag>(row)}};
  };
  return map_rows(x.cells.extents(), axis, 1, of_row, x.cells);
}

}  // namespace

RowNorms ideal_norms(const Step& step, const Gain& gain) {
  if (gain.ideal.bounded() && are_finite(step))
    return stretched(ideal_magnitudes(step.operands[1 - gain.weights]), gain.ideal, gain, step);
  if (const std::optional<F> function = mapped_function(step)) return of_elementwise(*function, step);
  if (const auto* normalize = std::get_if<op::Normalize>(&step.node.operation))
    return of_normalized(normalize->kind, step.extents);
  if (std::holds_alternative<op::Rope>(step.node.operation)) return of_rotated(step.operands[0]);
  return step.operands.empty() ? RowNorms{} : passed_on(step.operands[0].norms, step);
}

// The exact result on the computed operands is within the carried norms of the ideal, and the step's own error is
// relative to that.
RowNorms followed_errors(const Step& step, const Grid<Outcome>& own, const Bound& result, const Gain& gain) {
  if (!result.norms.known() || result.drift.size() > kMostFollowedCells) return {};
  if (!hull_of(result.drift.cells()).absolute.bounded()) return {};
  const int axis = result.norms.axis;
  const RowNorms carried = carried_norms(step, result, gain).along(axis) * step.facts().carried_weight;
  if (!carried.known()) return {};
  return carried + norms_along(error_magnitudes({.drift = drifts_in(own), .norms = result.norms + carried}), axis);
}

RowNorms norms_along(const Magnitudes& x, int axis) { return line_of(x, x.cells.extents(), axis).norms; }

// Each error is at most floor + relative * |ideal|.
RowNorms error_norms(const Bound& bound) {
  if (!bound.norms.known()) return {};
  const RowNorms floors = worst_row(parts_of(bound.drift, &Drift::floor), bound.drift.extents(), bound.norms.axis);
  return tighter(floors + bound.norms * hull_of(bound.drift.cells()).relative, bound.errors.along(floors.axis));
}

RowNorms computed_norms(const Bound& bound) { return bound.norms + error_norms(bound); }

Grid<Mag> magnitudes(const Grid<Enclosure>& grid) {
  const auto size = [](const Enclosure& x) { return Mag(magnitude(x)); };
  return map_cells(grid.extents(), size, grid);
}

Magnitudes ideal_magnitudes(const Bound& bound) { return {magnitudes(bound.ideal), bound.norms}; }

Magnitudes computed_magnitudes(const Bound& bound) { return {magnitudes(bound.computed), computed_norms(bound)}; }

Magnitudes error_magnitudes(const Bound& bound) {
  return {parts_of(bound.drift, &Drift::absolute), error_norms(bound)};
}

// By Hölder's inequality, the sum is at most |a|_1 |b|_inf, |a|_inf |b|_1 and |a|_2 |b|_2.
Grid<Mag> sums_of_products(const Magnitudes& a, const Magnitudes& b, const Extents& extents) {
  Grid<Mag> sums = reference::matmul(a.cells, b.cells, extents);
  const int across = a.cells.rank() - 1;
  const int down = b.cells.rank() - 2;
  if (!a.norms.along(across).known() && !b.norms.along(down).known()) return sums;
  const auto one = [](Mag sum, const NormedLine& row, const NormedLine& column) {
    const Mag by_one_norms = min(row.norms.one * column.largest, row.largest * column.norms.one);
    return min(sum, min(by_one_norms, row.norms.two * column.norms.two));
  };
  return map_cells(extents, one, sums, lines_of(a, across), lines_of(b, down));
}

Grid<Enclosure> ideal_within_norms(const Step& step) {
  const auto has_norms = [](const Bound& operand) { return operand.norms.known(); };
  if (std::none_of(step.operands.begin(), step.operands.end(), has_norms)) return step.ideal;
  const Bound& a = step.operands[0];
  const auto within = [&](const Grid<Mag>& sizes) {
    const auto one = [](const Enclosure& x, Mag size) { return restricted(x, -size.value, size.value); };
    return map_cells(step.extents, one, step.ideal, sizes);
  };
  if (std::holds_alternative<op::Matmul>(step.node.operation)) {
    return within(sums_of_products(ideal_magnitudes(a), ideal_magnitudes(step.operands[1]), step.extents));
  }
  if (std::holds_alternative<op::Rope>(step.node.operation)) {
    return within(Grid<Mag>::uniform(step.extents, a.norms.along(a.ideal.rank() - 1).two));
  }
  using Kind = op::Reduce::Kind;
  const auto* reduce = std::get_if<op::Reduce>(&step.node.operation);
  if (!reduce || (reduce->kind != Kind::Sum && reduce->kind != Kind::CumulativeSum)) return step.ideal;
  return within(Grid<Mag>::uniform(step.extents, a.norms.along(reduce->axis).one));
}

}  // namespace tpcheck::rules
