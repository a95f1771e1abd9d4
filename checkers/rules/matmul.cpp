#include "reference/matmul.h"

#include "checkers/rules/row_norms.h"
#include "checkers/rules/summation.h"
#include "reference/reduce.h"

namespace tpcheck::rules {
namespace {

// What is known of the factors in one row of a, or one column of b.
struct Line {
  int64_t count = 0;  // Of those that are not zero.
  double lo = 0;
  double hi = 0;
  int16_t quantum = kZeroQuantum;

  Mag largest() const { return std::max(-lo, hi); }
};

Grid<Line> lines_of(const Grid<Enclosure>& grid, int axis) {
  Grid<Line> lines(grid.extents(), with_length(grid.shape(), axis, 1));
  const int64_t length = grid.shape()[axis];
  const int64_t copies = grid.copies(axis).hi;
  const Rows rows(grid.shape(), axis);
  // Neighbouring columns are taken together, so that memory is read in order.
  parallel_for(lines.size(), std::max<int64_t>(kTaskCells / length, std::min(rows.stride(), kChunk)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t first = begin, run = 0; first < end; first += run) {
                   run = std::min(end - first, rows.stride() - first % rows.stride());
                   for (int64_t k = 0; k < length; ++k) {
                     const Enclosure* cells = &grid[rows.start(first, length) + k * rows.stride()];
                     for (int64_t j = 0; j < run; ++j) {
                       Line& line = lines[first + j];
                       line = {line.count + (magnitude(cells[j]) > 0 ? copies : 0), std::min(line.lo, cells[j].lo),
                               std::max(line.hi, cells[j].hi), std::min(line.quantum, cells[j].quantum)};
                     }
                   }
                 }
               });
  return lines;
}

// The positive products sum to (sum |t| + sum t) / 2, and the negative ones to (sum |t| - sum t) / 2.
Terms products_of(const Line& a, const Line& b, Mag size, const Enclosure& exact) {
  const Enclosure product = between(a.lo, a.hi, a.quantum) * between(b.lo, b.hi, b.quantum);
  const int64_t count = size == 0 ? 0 : std::min(a.count, b.count);
  const auto of_sign = [&](double term, double sum) {
    const Mag half = exact.specials == kNoSpecial ? Mag(std::max(sum_ends(size.value, sum).up, 0.0)) * 0.5 : size;
    return min(min(size, half), Mag(std::max(term, 0.0)) * static_cast<double>(count));
  };
  return {.count = count,
          .largest = min(size, magnitude(product)),
          .positive = of_sign(product.hi, exact.hi),
          .negative = of_sign(-product.lo, -exact.lo),
          .magnitude = size,
          .quantum = product.quantum};
}

// Narrows each outcome to what following its sum in order allows.
void follow_in_order(Grid<Outcome>& outcomes, const Summation& summation, const Step& step) {
  const Grid<Enclosure>& a = step.operands[0].computed;
  const Grid<Enclosure>& b = step.operands[1].computed;
  const int rank = outcomes.rank();
  const Shape a_strides = broadcast_strides(a.shape(), outcomes.shape());
  const Shape b_strides = broadcast_strides(b.shape(), outcomes.shape());
  parallel_for(outcomes.size(), kTaskCells / summation.length, [&](int64_t begin, int64_t end) {
    std::vector<Enclosure> products(summation.length);
    for (int64_t cell = begin; cell < end; ++cell) {
      const Shape at = coordinates(outcomes.shape(), cell);
      const int64_t row = std::inner_product(at.begin(), at.end() - 1, a_strides.begin(), int64_t{0});
      const int64_t column = std::inner_product(at.begin(), at.end() - 2, b_strides.begin(), at.back());
      for (int64_t k = 0; k < summation.length; ++k) products[k] = a[row + k] * b[column + k * b_strides[rank - 2]];
      outcomes[cell].allowed =
          intersection(outcomes[cell].allowed, sequential_sums(products, summation, step.plan).back());
    }
  });
}

Grid<Mag> errors(const Bound& bound) {
  return map_cells(
      bound.drift.extents(), [](const Drift& drift) { return drift.absolute; }, bound.drift);
}

}  // namespace

Grid<Outcome> permitted(const op::Matmul& operation, const Step& step) {
  const Grid<Enclosure>& a = step.operands[0].computed;
  const Grid<Enclosure>& b = step.operands[1].computed;
  const Scalar a_type = step.operand_node(0).type;
  const Scalar b_type = step.operand_node(1).type;
  const Summation summation = {.accumulation = operation.accumulation,
                               .length = a.extents().back().hi,
                               .term_bits = step.operand_facts(0).bits + step.operand_facts(1).bits,
                               .rounds_terms = true,
                               .tensor_core_block = tensor_core_block(operation.accumulation, a_type, b_type),
                               .start = step.addend};
  const auto hidden_by = [](const Line& line, Scalar type, const Line& other) {
    const double least_normal = least_normal_factor(type);
    return line.quantum < exponent_of(least_normal) ? max(other.largest(), 0x1p-14) * least_normal : 0;
  };
  const auto one = [&](const Enclosure& exact, Mag size, const Line& row, const Line& column) {
    const Enclosure sum = restricted(exact, -size.value, size.value);
    Terms terms = products_of(row, column, size, sum);
    terms.hidden = max(hidden_by(row, a_type, column), hidden_by(column, b_type, row));
    return summed(sum, terms, summation, step);
  };
  const Grid<Mag> sizes = weighted_sums(magnitudes(a), computed_norms(step.operands[0]), magnitudes(b), step.extents);
  Grid<Outcome> outcomes =
      map_cells(step.extents, one, step.exact, sizes, lines_of(a, a.rank() - 1), lines_of(b, b.rank() - 2));
  if (is_worth_following(summation, step, outcomes.size() * summation.length))
    follow_in_order(outcomes, summation, step);
  return outcomes;
}

// a'b' - ab = (a' - a) b' + a (b' - b), term by term.
Grid<Drift> carried(const op::Matmul&, const Step& step) {
  const Bound& a = step.operands[0];
  const Bound& b = step.operands[1];
  const Drift worst_a = hull_of(a.drift.cells());
  const Drift worst_b = hull_of(b.drift.cells());
  if (!worst_a.absolute.bounded() || !worst_b.absolute.bounded())
    return Grid<Drift>::uniform(step.extents, Drift::of(kUnbounded));
  const Grid<Mag> none = Grid<Mag>::uniform(step.extents, 0);
  const Grid<Mag> from_a =
      worst_a.is_zero() ? none : weighted_sums(errors(a), error_norms(a), magnitudes(b.computed), step.extents);
  const Grid<Mag> from_b =
      worst_b.is_zero() ? none : weighted_sums(magnitudes(a.ideal), a.norms, errors(b), step.extents);
  return map_cells(
      step.extents, [](Mag x, Mag y) { return Drift::of(x + y); }, from_a, from_b);
}

}  // namespace tpcheck::rules
