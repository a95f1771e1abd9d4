#include "checkers/rules/row_norms.h"

#include <numeric>

#include "core/overloaded.h"
#include "reference/matmul.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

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

// An operand's norms, in the axes of an elementwise result. A row that is stretched has none.
RowNorms broadcast_norms(const Bound& operand, const Extents& extents) {
  RowNorms norms = operand.norms;
  if (!norms.known()) return {};
  const Extent length = operand.ideal.extents()[norms.axis];
  norms.axis += static_cast<int>(extents.size()) - operand.ideal.rank();
  return extents[norms.axis].hi == length.hi ? norms : RowNorms{};
}

// A norm of a product is at most one factor's norm times the other's largest element; norms of a sum add.
RowNorms of_elementwise(F function, const Step& step) {
  const RowNorms first = broadcast_norms(step.operands[0], step.extents);
  if (function == F::Negate || function == F::Abs) return first;
  if (step.operands.size() != 2) return {};
  const RowNorms second = broadcast_norms(step.operands[1], step.extents);
  if (!first.known() && !second.known()) return {};
  const int axis = first.known() ? first.axis : second.axis;
  const Enclosure a = hull_of(step.operands[0].ideal.cells());
  const Enclosure b = hull_of(step.operands[1].ideal.cells());
  if ((a.specials | b.specials) != kNoSpecial) return {};
  const auto best = [&](int operand, const RowNorms& known) {
    return tighter(worst_row(magnitudes(step.operands[operand].ideal), step.extents, axis), known.along(axis));
  };
  if (function == F::Multiply) return tighter(best(0, first) * magnitude(b), best(1, second) * magnitude(a));
  if (function == F::Divide) return best(0, first) * (Mag(1) / mignitude(b));
  return function == F::Add || function == F::Subtract ? best(0, first) + best(1, second) : RowNorms{};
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
RowNorms moved(RowNorms norms, const std::vector<int>& from, const std::vector<int>& to) {
  const auto place = std::find(from.begin(), from.end(), norms.axis);
  if (place == from.end()) return {};
  norms.axis = to[place - from.begin()];
  return norms;
}

// The norms and the largest element of one row of a, or one column of b.
struct Line {
  RowNorms norms;
  Mag largest;
};

Grid<Line> lines_of(const Magnitudes& x, int axis) {
  const auto of_row = [&](const std::vector<Mag>& row) {
    const RowNorms norms = tighter(norms_of(row, x.cells.copies(axis), axis), x.norms.along(axis));
    return std::vector{Line{norms, hull_of<Mag>(row)}};
  };
  return map_rows(x.cells.extents(), axis, 1, of_row, x.cells);
}

}  // namespace

RowNorms ideal_norms(const Step& step) {
  const RowNorms before = step.operands.empty() ? RowNorms{} : step.operands[0].norms;
  return std::visit(Overloaded{
                        [&](const op::Elementwise& elementwise) { return of_elementwise(elementwise.function, step); },
                        [&](const op::Normalize& normalize) { return of_normalized(normalize.kind, step.extents); },
                        [&](const op::Rope&) { return of_rotated(step.operands[0]); },
                        [&](const op::Convert&) { return before; },
                        [&](const op::Quantize&) { return before; },
                        [&](const op::Slice&) { return before; },
                        [&](const op::Transpose& transpose) {
                          std::vector<int> places(transpose.axes.size());
                          std::iota(places.begin(), places.end(), 0);
                          return moved(before, transpose.axes, places);
                        },
                        [&](const op::Reshape&) {
                          if (!step.facts().keeps_axes) return RowNorms{};
                          return moved(before, long_axes(step.operands[0].ideal.extents()), long_axes(step.extents));
                        },
                        [](const auto&) { return RowNorms{}; },
                    },
                    step.node.operation);
}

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
  const auto one = [](Mag sum, const Line& row, const Line& column) {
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
