#include "reference/matmul.h"

#include "checkers/rules/block_dot.h"
#include "checkers/rules/kernel_order.h"
#include "checkers/rules/plain.h"
#include "checkers/rules/plain_product.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/summation.h"

namespace tpcheck::rules {
namespace {

// What is known of the factors in one row of a, or one column of b.
struct Line {
  int64_t count = 0;  // Of those that are not zero.
  double lo = 0;
  double hi = 0;
  int16_t quantum = kZeroQuantum;
  uint8_t specials = kNoSpecial;
  const Enclosure* first = nullptr;
  int64_t stride = 0;

  FactorLine factors() const { return {between(lo, hi, quantum, specials), first, stride}; }
  Mag largest() const { return std::max(-lo, hi); }

  void add(const Enclosure& x, int64_t copies) {
    count += magnitude(x) > 0 ? copies : 0;
    lo = std::min(lo, x.lo);
    hi = std::max(hi, x.hi);
    quantum = std::min(quantum, x.quantum);
    specials |= x.specials;
  }
};

Grid<Line> lines_of(const Grid<Enclosure>& grid, int axis) {
  Grid<Line> lines(grid.extents(), with_length(grid.shape(), axis, 1));
  const int64_t length = grid.shape()[axis];
  const int64_t copies = grid.copies(axis).hi;
  const Rows rows(grid.shape(), axis);
  // Neighbouring columns are taken together, so that memory is read in order.
  const auto scan = [&](int64_t begin, int64_t end) {
    for (int64_t first = begin, run = 0; first < end; first += run) {
      run = std::min(end - first, rows.stride() - first % rows.stride());
      for (int64_t j = 0; j < run; ++j)
        lines[first + j] = {.first = &grid[rows.start(first, length) + j], .stride = length > 1 ? rows.stride() : 0};
      for (int64_t k = 0; k < length; ++k) {
        const Enclosure* cells = &grid[rows.start(first, length) + k * rows.stride()];
        for (int64_t j = 0; j < run; ++j) lines[first + j].add(cells[j], copies);
      }
    }
  };
  parallel_for(lines.size(), std::max<int64_t>(kTaskCells / length, std::min(rows.stride(), kChunk)), scan);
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

// What following a sum in order allows.
Enclosure followed(const Line& a, const Line& b, const Summation& summation, const Plan& plan) {
  std::vector<Enclosure> products(summation.length);
  for (int64_t k = 0; k < summation.length; ++k) products[k] = a.first[k * a.stride] * b.first[k * b.stride];
  return sequential_sums(products, summation, plan).back();
}

// An f64 accumulator does not oblige a user's kernel to multiply narrower factors in f64. Rounding a product to
// f32 also covers rounding its factors to f64.
Summation product_summation(const op::Matmul& operation, const Step& step) {
  const auto is_f64 = [&](int operand) { return step.operand_node(operand).type == Scalar::F64; };
  Summation summation = summation_of(operation.accumulation, step.operands[0].computed.extents().back().hi);
  summation.term_bits = step.operand_facts(0).bits + step.operand_facts(1).bits;
  summation.rounds_terms = summation.acc.type != Scalar::F64 || has_long_integers(step) ||
                           (step.plan.any_kernel() && !is_f64(0) && !is_f64(1));
  summation.tensor_core_block = tensor_core_block(operation.accumulation, step, 0, 1);
  return summation;
}

}  // namespace

std::optional<Grid<Enclosure>> plainly_allowed(const op::Matmul& operation, const Step& step) {
  const KernelOrders orders(step, step.exact.size());
  const Summation summation = orders.narrowed(product_summation(operation, step));
  const bool has_parts = !orders.known() && (step.operands[0].parts || step.operands[1].parts);
  if (!is_plain(summation, step.plan) || has_parts ||
      is_worth_following(summation, step, step.exact.size() * summation.length))
    return std::nullopt;
  return plain_product(summation, step);
}

Grid<Outcome> permitted(const op::Matmul& operation, const Step& step) {
  const Bound& a = step.operands[0];
  const Bound& b = step.operands[1];
  const int64_t cells = element_count(reference::product_shape(a.computed.shape(), b.computed.shape()));
  const KernelOrders orders(step, cells);
  const Summation summation = orders.narrowed(product_summation(operation, step));
  const bool follows = is_worth_following(summation, step, cells * summation.length);
  const auto one = [&](const Enclosure& exact, Mag size, const Line& row, const Line& column, const Enclosure& start) {
    const Enclosure sum = restricted(exact, -size.value, size.value);
    Terms terms = products_of(row, column, size, sum);
    terms.hidden = max(hidden_size(row.quantum, step.operand_node(0).type, column.largest()),
                       hidden_size(column.quantum, step.operand_node(1).type, row.largest()));
    Outcome outcome = summed(sum, terms, summation, step, start);
    if (follows) outcome.allowed = intersection(outcome.allowed, followed(row, column, summation, step.plan));
    return with_error(outcome, sum, orders.error(terms, summation, row.factors(), column.factors()));
  };
  const Grid<Mag> sizes = sums_of_products(computed_magnitudes(a), computed_magnitudes(b), step.extents);
  const Grid<Line> rows = lines_of(a.computed, a.computed.rank() - 1);
  const Grid<Line> columns = lines_of(b.computed, b.computed.rank() - 2);
  Grid<Outcome> outcomes = map_cells(step.extents, one, step.exact, sizes, rows, columns, step.start);
  const std::optional<BlockDot> dot = orders.known() ? std::nullopt : BlockDot::of_matmul(summation, step);
  if (!dot) return outcomes;
  const auto in_parts = [&](const Outcome& as_written, const Enclosure& exact, Mag size, const Line& row,
                            const Line& column, const PartSums& parts, const Enclosure& start) {
    const Enclosure sum = restricted(exact, -size.value, size.value);
    return dot->outcome(as_written, sum, products_of(row, column, size, sum), parts, start);
  };
  return map_cells(step.extents, in_parts, outcomes, step.exact, sizes, rows, columns, part_sums_of_products(step),
                   step.start);
}

// a'b' - ab = (a' - a) b' + a (b' - b), term by term.
Grid<Drift> carried(const op::Matmul&, const Step& step) {
  const Bound& a = step.operands[0];
  const Bound& b = step.operands[1];
  const Drift worst_a = hull_of(a.drift.cells());
  const Drift worst_b = hull_of(b.drift.cells());
  // The least error may turn the sign of a factor that meets an infinity.
  const auto is_unknown = [](const Drift& worst, const Bound& other) {
    return !worst.absolute.bounded() || (!worst.is_zero() && !is_finite(hull_of(other.ideal.cells())));
  };
  if (is_unknown(worst_a, b) || is_unknown(worst_b, a)) {
    return Grid<Drift>::uniform(step.extents, Drift::of(kUnbounded));
  }
  const Grid<Mag> none = Grid<Mag>::uniform(step.extents, 0);
  const Grid<Mag> from_a =
      worst_a.is_zero() ? none : sums_of_products(error_magnitudes(a), computed_magnitudes(b), step.extents);
  const Grid<Mag> from_b =
      worst_b.is_zero() ? none : sums_of_products(ideal_magnitudes(a), error_magnitudes(b), step.extents);
  const auto both = [](Mag x, Mag y) { return Drift::of(x + y); };
  return map_cells(step.extents, both, from_a, from_b);
}

}  // namespace tpcheck::rules
