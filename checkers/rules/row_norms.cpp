#include "checkers/rules/row_norms.h"

#include "reference/matmul.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

RowNorms operator+(const RowNorms& a, const RowNorms& b) { return {a.one + b.one, a.two + b.two}; }
RowNorms operator*(const RowNorms& a, Mag factor) { return {a.one * factor, a.two * factor}; }
RowNorms tighter(const RowNorms& a, const RowNorms& b) { return {min(a.one, b.one), min(a.two, b.two)}; }

RowNorms norms_of(const std::vector<Mag>& row, Extent copies) {
  Mag sum;
  Mag squares;
  for (const Mag x : row) {
    sum += x;
    squares += x * x;
  }
  const auto times = static_cast<double>(copies.hi);
  return {sum * times, sqrt(squares * times)};
}

// Of the rows of `grid` broadcast to `length` elements.
RowNorms worst_row(const Grid<Mag>& grid, Extent length) {
  if (grid.rank() == 0) return norms_of({grid[0]}, length);
  const int axis = grid.rank() - 1;
  const Extent copies = grid.shape()[axis] == 1 ? length : Extent{1, 1};
  const auto of_row = [&](const std::vector<Mag>& row) { return std::vector{norms_of(row, copies)}; };
  const Grid<RowNorms> rows = map_rows(grid.extents(), axis, 1, of_row, grid);
  RowNorms worst = {0, 0};
  for (const RowNorms& row : rows.cells()) worst = {max(worst.one, row.one), max(worst.two, row.two)};
  return worst;
}

// A norm of a product is at most one factor's norm times the other's largest element; norms of a sum add.
RowNorms of_elementwise(F function, const Step& step) {
  const auto known = [&](int operand) {
    const Bound& bound = step.operands[operand];
    const bool whole_rows = bound.ideal.rank() > 0 && bound.ideal.extents().back().hi == step.extents.back().hi;
    return whole_rows ? bound.norms : RowNorms{};
  };
  if (step.extents.empty()) return {};
  if (function == F::Negate || function == F::Abs) return known(0);
  if (step.operands.size() != 2 || (!known(0).known() && !known(1).known())) return {};
  const auto all = [&](int operand) { return hull_of(step.operands[operand].ideal.cells()); };
  if ((all(0).specials | all(1).specials) != kNoSpecial) return {};
  const auto scaled = [&](int operand, Mag factor) {
    return known(operand).known() ? known(operand) * factor : RowNorms{};
  };
  const auto best = [&](int operand) {
    return tighter(known(operand), worst_row(magnitudes(step.operands[operand].ideal), step.extents.back()));
  };
  if (function == F::Multiply) return tighter(scaled(0, magnitude(all(1))), scaled(1, magnitude(all(0))));
  if (function == F::Divide) return scaled(0, Mag(1) / mignitude(all(1)));
  return function == F::Add || function == F::Subtract ? best(0) + best(1) : RowNorms{};
}

RowNorms of_normalized(op::Normalize::Kind kind, Extent length) {
  const Mag n = static_cast<double>(length.hi);
  switch (kind) {
    case op::Normalize::Kind::Softmax: return {1, 1};
    case op::Normalize::Kind::RmsNorm:
    case op::Normalize::Kind::LayerNorm: return {n, sqrt(n)};
    case op::Normalize::Kind::L2Norm: return {sqrt(n), 1};
    case op::Normalize::Kind::LogSoftmax: break;
  }
  return {};
}

}  // namespace

Grid<Mag> magnitudes(const Grid<Enclosure>& grid) {
  return map_cells(
      grid.extents(), [](const Enclosure& x) { return Mag(magnitude(x)); }, grid);
}

RowNorms ideal_norms(const Step& step) {
  const Operation& operation = step.node.operation;
  if (std::holds_alternative<op::Convert>(operation)) return step.operands[0].norms;
  if (const auto* elementwise = std::get_if<op::Elementwise>(&operation))
    return of_elementwise(elementwise->function, step);
  if (const auto* normalize = std::get_if<op::Normalize>(&operation))
    return of_normalized(normalize->kind, step.extents.back());
  return {};
}

// Each error is at most floor + relative * |ideal|.
RowNorms error_norms(const Bound& bound) {
  if (!bound.norms.known()) return {};
  const Extents& extents = bound.drift.extents();
  const Grid<Mag> floors = map_cells(
      extents, [](const Drift& drift) { return drift.floor; }, bound.drift);
  return worst_row(floors, extents.back()) + bound.norms * hull_of(bound.drift.cells()).relative;
}

RowNorms computed_norms(const Bound& bound) { return bound.norms + error_norms(bound); }

// By Hölder's inequality, the sum is at most |a|_1 |b|_inf, and |a|_2 |b|_2.
Grid<Mag> weighted_sums(const Grid<Mag>& a, const RowNorms& norms, const Grid<Mag>& b, const Extents& extents) {
  Grid<Mag> sums = reference::matmul(a, b, extents);
  if (!norms.known()) return sums;
  const int axis = b.rank() - 2;
  const auto of_column = [&](const std::vector<Mag>& column) {
    return std::vector{min(norms.one * hull_of<Mag>(column), norms.two * norms_of(column, b.copies(axis)).two)};
  };
  return map_cells(
      extents, [](Mag x, Mag y) { return min(x, y); }, sums, map_rows(b.extents(), axis, 1, of_column, b));
}

Grid<Enclosure> ideal_within_norms(const Step& step) {
  if (step.operands.empty() || !step.operands[0].norms.known()) return step.ideal;
  const Bound& a = step.operands[0];
  const auto within = [](const Enclosure& x, Mag size) { return restricted(x, -size.value, size.value); };
  if (std::holds_alternative<op::Matmul>(step.node.operation)) {
    const Grid<Mag> sizes =
        weighted_sums(magnitudes(a.ideal), a.norms, magnitudes(step.operands[1].ideal), step.extents);
    return map_cells(step.extents, within, step.ideal, sizes);
  }
  const auto* reduce = std::get_if<op::Reduce>(&step.node.operation);
  const bool adds =
      reduce && (reduce->kind == op::Reduce::Kind::Sum || reduce->kind == op::Reduce::Kind::CumulativeSum);
  if (!adds || reduce->axis != a.ideal.rank() - 1) return step.ideal;
  return map_cells(
      step.extents, [&](const Enclosure& x) { return within(x, a.norms.one); }, step.ideal);
}

}  // namespace tpcheck::rules
