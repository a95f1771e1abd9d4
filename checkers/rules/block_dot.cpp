// Below, u is the accumulator's unit roundoff.
#include "checkers/rules/block_dot.h"

#include <numeric>

#include "checkers/rules/parts.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "core/arithmetic.h"
#include "data/block_groups.h"
#include "kernels/cuda/builtin/coded_lines.h"
#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/device/encoded_arguments.h"
#include "kernels/rdu/product_plan.h"
#include "reference/matmul.h"

namespace tpcheck::rules {
namespace {

// Parts are summed apart in runs of 4 to 256 terms, and then the runs' results. Within a run, tensor cores may lose
// a whole ulp for every 8 terms, which is as much as 64 more additions.
constexpr int64_t kShortestRun = 4;
constexpr int64_t kDepthOfRun = 256 + 64;

bool is_all_zero(const Grid<Mag>& grid) { return hull_of(grid.cells()) == 0; }

// The sums of the magnitudes of each element's parts.
Magnitudes part_magnitudes(const Bound& bound, const Parts& parts) {
  if (parts.factors.parts == 1) return computed_magnitudes(bound);
  const auto one = [](const Enclosure& x, Mag offset) { return offset * 2 + magnitude(x); };
  return {map_cells(bound.computed.extents(), one, bound.computed, parts.offsets)};
}

// How many elements of each row along `axis` are not zero.
Grid<int64_t> counts_along(const Grid<Mag>& sizes, int axis) {
  const auto of_row = [&](const std::vector<Mag>& row) {
    return std::vector{std::count_if(row.begin(), row.end(), [](Mag x) { return x > 0; }) * sizes.copies(axis).hi};
  };
  return map_rows(sizes.extents(), axis, 1, of_row, sizes);
}

// An infinite stored sum spoils even a zero offset.
Grid<Mag> spoiled_lines(const Grid<Mag>& gaps, int axis) {
  const auto one = [](Mag worst) { return worst.bounded() ? 0 : worst; };
  return map_cells(gaps.extents(), one, collapsed(gaps, axis));
}

// Sum of gap * offset, and of the slack that either factor already has times the other.
Grid<Mag> slack_of_products(const Parts& a, const Parts& b, const Magnitudes& of_a, const Magnitudes& of_b,
                            const Extents& extents) {
  Grid<Mag> slack = Grid<Mag>::uniform(extents, 0);
  const auto add = [&](const Grid<Mag>& more) { slack = map_cells(extents, std::plus<>(), slack, more); };
  const auto add_products = [&](const Grid<Mag>& left, const Grid<Mag>& right, bool left_may_spoil) {
    if (is_all_zero(left_may_spoil ? left : right)) return;
    add(reference::matmul(left, right, extents));
    add(left_may_spoil ? spoiled_lines(left, left.rank() - 1) : spoiled_lines(right, right.rank() - 2));
  };
  if (b.factors.takes_sums) add_products(a.gaps, b.offsets, true);
  if (a.factors.takes_sums) add_products(a.offsets, b.gaps, false);
  add_products(a.slack, of_b.cells, true);
  add_products(of_a.cells, b.slack, false);
  return slack;
}

// How the built-in kernels add, where they are sure to take integer dots: of whole rows of int8 codes, by any but fp8
// ones. Each span of 32 terms gives a dot for each of its scales, and for each word if both sides are int8. In a matvec
// a thread takes every 32nd span, adds its offsets on their own, and joins the others in 5 more additions.
std::optional<IntegerDots> integer_dots(const Step& step) {
  const auto of = [&](int operand) {
    const int rank = static_cast<int>(step.operand_node(operand).shape.size());
    return cuda::encoding_of_lines(step.plan.program, step.node.operands[operand], rank - 1 - operand);
  };
  const std::optional<Encoding> a = of(0);
  const std::optional<Encoding> b = of(1);
  if (!a || !b) return std::nullopt;
  const bool a_is_int8 = is_int8_activation(*a);
  const Encoding& weights = a_is_int8 ? *b : *a;
  if (!has_integer_codes(weights) || !is_int8_activation(a_is_int8 ? *a : *b)) return std::nullopt;
  const Encoding two_words = ScaledCodes{ScaledCodes::Code::TwoInt8};
  const int64_t spans = step.operands[0].computed.extents().back().hi / cuda::kSpan;
  const bool are_both_int8 = is_int8_activation(weights);
  const bool splits_words = are_both_int8 && (*a == two_words || *b == two_words);
  const bool has_halves = !are_both_int8 && group_form(std::get<BlockFormat>(weights)).length < cuda::kSpan;
  const int64_t per_span = splits_words || has_halves ? 2 : 1;
  const bool is_thin = cuda::is_matvec(step.extents.rbegin()[1].hi, step.extents.back().hi);
  const int64_t spans_of_thread = count_parts(spans, cuda::kWarp);
  return IntegerDots{spans_of_thread * per_span * 2 + 5, is_thin ? 0 : spans * per_span, splits_words};
}

// An RDU adds the dots of each chip in turn. In any tree, the i-th addition then has no more runs under it than on one
// chip, and an all-reduce in f64 rounds no more than one in f32.
std::optional<IntegerDots> integer_dots_on_rdu(const Step& step) {
  const rdu::ProductPlan plan(step.plan.program, step.id, step.plan.rdu.value());
  if (plan.path != rdu::ProductPlan::Path::Codes) return std::nullopt;
  return IntegerDots{.in_tile = step.operands[0].computed.extents().back().hi / plan.code_run};
}

// Scales that a program spells out stay in place where it also spells out the order.
bool may_regroup(const Summation& summation, const Factors& factors) {
  return is_float(summation.acc.type) && (factors.is_encoded || summation.order == op::Order::Any);
}

}  // namespace

// (|a| + 2 oa) (|b| + 2 ob) - |a| |b| = 2 oa (|b| + 2 ob) + 2 |a| ob.
Grid<PartSums> part_sums_of_products(const Step& step) {
  const Parts a = operand_parts(step, 0);
  const Parts b = operand_parts(step, 1);
  if (a.factors.parts * b.factors.parts == 1) return Grid<PartSums>::uniform(step.extents, {});
  const Magnitudes of_a = part_magnitudes(step.operands[0], a);
  const Magnitudes of_b = part_magnitudes(step.operands[1], b);
  const Grid<Mag> none = Grid<Mag>::uniform(step.extents, 0);
  const Grid<Mag> from_a = a.factors.parts == 1 ? none : sums_of_products({a.offsets}, of_b, step.extents);
  const Grid<Mag> from_b =
      b.factors.parts == 1 ? none : sums_of_products(computed_magnitudes(step.operands[0]), {b.offsets}, step.extents);
  const auto one = [](int64_t in_row, int64_t in_column, Mag first, Mag second, Mag slack) {
    return PartSums{std::min(in_row, in_column), (first + second) * 2, slack};
  };
  return map_cells(step.extents, one, counts_along(of_a.cells, of_a.cells.rank() - 1),
                   counts_along(of_b.cells, of_b.cells.rank() - 2), from_a, from_b,
                   slack_of_products(a, b, of_a, of_b, step.extents));
}

Grid<PartSums> part_sums_of_rows(const Step& step, int axis) {
  const Parts parts = operand_parts(step, 0);
  const auto sums = [&](const Grid<Mag>& grid) {
    const auto of_row = [&](const std::vector<Mag>& row) {
      return std::vector{std::accumulate(row.begin(), row.end(), Mag()) * static_cast<double>(grid.copies(axis).hi)};
    };
    return map_rows(step.extents, axis, 1, of_row, grid);
  };
  const auto one = [](int64_t count, Mag offsets, Mag slack) { return PartSums{count, offsets * 2, slack}; };
  return map_cells(step.extents, one, counts_along(part_magnitudes(step.operands[0], parts).cells, axis),
                   sums(parts.offsets), sums(parts.slack));
}

// Every code fits a 16-bit tensor core.
BlockDot::BlockDot(const Summation& summation, const Factors& factors, const Plan& plan)
    : summation_(summation),
      factors_(factors),
      plan_(&plan),
      depth_of_parts_(std::min(factors.parts * (summation.depth + 1), summation.length / kShortestRun + kDepthOfRun)) {
  const bool may_truncate = summation.order == op::Order::Any && summation.acc.type != Scalar::F64;
  if (may_truncate && summation_.tensor_core_block == 0) summation_.tensor_core_block = 8;
}

// The built-in kernels regroup only sums in any order into f32, and only where both operands are encoded.
std::optional<BlockDot> BlockDot::of_matmul(const Summation& summation, const Step& step) {
  if (!step.operands[0].parts && !step.operands[1].parts) return std::nullopt;
  const Factors factors = operand_parts(step, 0).factors * operand_parts(step, 1).factors;
  if (!may_regroup(summation, factors)) return std::nullopt;
  BlockDot dot(summation, factors, step.plan);
  if (step.plan.any_kernel()) return dot;

  if (summation.order != op::Order::Any || summation.acc != Rounding{}) return std::nullopt;
  if (!step.operands[0].parts || !step.operands[1].parts) return std::nullopt;
  dot.integer_dots_ = step.plan.rdu ? integer_dots_on_rdu(step) : integer_dots(step);
  if (!dot.integer_dots_) return dot;
  dot.summation_.tensor_core_block = 0;
  dot.depth_of_parts_ = dot.summation_.depth = std::max(dot.integer_dots_->in_matvec, dot.integer_dots_->in_tile);
  return dot;
}

std::optional<BlockDot> BlockDot::of_sum(const Summation& summation, const Step& step) {
  const std::optional<Parts>& parts = step.operands[0].parts;
  if (!parts || !step.plan.any_kernel() || !may_regroup(summation, parts->factors)) return std::nullopt;
  return BlockDot(summation, parts->factors, step.plan);
}

Outcome BlockDot::outcome(const Outcome& as_written, const Enclosure& exact, const Terms& terms, const PartSums& parts,
                          const Enclosure& start) const {
  const Outcome regrouped = in_parts(exact, terms, parts, start);
  return integer_dots_ ? regrouped : hull(as_written, regrouped);
}

// A sum that lacks some factors is smaller by their product, and its quantum is coarser by no less.
bool BlockDot::is_exact(const Terms& terms, const PartSums& parts) const {
  const int quantum = std::min(factors_.quantum, terms.quantum);
  const Mag size = max(terms.magnitude, factors_.hidden);
  return parts.excess == 0 && quantum >= -126 && holds(Scalar::F32, quantum, size) &&
         holds(summation_.acc.type, quantum, size) && summation_.spills.hold(quantum, size, terms.largest) &&
         (!summation_.fp8_unit || summation_.fp8_unit->holds(terms));
}

// Any product or sum may underflow or be flushed, and is then multiplied by the factors that it still lacks.
Mag BlockDot::underflow(int64_t additions) const {
  const Mag in_f32 = factors_.reach * kLeastNormal * (factors_.roundings + 2);
  const Mag in_accumulator = underflow_error(summation_.acc) * max(factors_.largest, 1);
  const Mag aligned = summation_.tensor_core_block > 0 ? factors_.hidden * kHalfUlp : 0;
  return (in_f32 + in_accumulator + aligned) * static_cast<double>(additions);
}

// A running sum holds whole spans, and the excess of at most one more; with the words apart, that of any. In a tile the
// i-th of n additions has at most i / n of the terms under it, or with the words apart, twice that.
Mag BlockDot::error_of_integer_dots(const Terms& terms, const PartSums& parts) const {
  const auto in_tile = static_cast<double>(integer_dots_->in_tile);
  const Mag in_all = parts.slack + (integer_dots_->splits_words ? parts.excess : 0);
  const Mag growing = terms.largest * static_cast<double>(summation_.length) *
                      (integer_dots_->splits_words ? in_tile : (in_tile + 2) / 2);
  const Mag of_tile = min(max(terms.positive, terms.negative) * in_tile, growing) + in_all * in_tile;
  const Mag of_matvec = (terms.magnitude + in_all) * static_cast<double>(integer_dots_->in_matvec);
  return (max(of_tile, of_matvec) + parts.excess * 2) * kHalfUlp;
}

// Offsets are summed apart from the codes, whose products may then have any signs.
Drift BlockDot::error_of_fp8_unit(Terms terms, Mag size, Mag largest_part, const Enclosure& start) const {
  if (!summation_.fp8_unit) return {};
  if (factors_.parts > 1) terms = {summation_.length + 1, largest_part, size, size, size};
  return summation_.fp8_unit->error(terms, largest_part, magnitude(start));
}

// A partial sum that lacks its scale lies in another binade, so each addition errs by u times its size, and not by half
// an ulp of that. The i-th largest has at most i terms under it, and a term is in at most `depth` of them. A tensor
// core also truncates once an instruction. Where parts are summed apart, nothing is known of their signs. On top of
// that each part is rounded to f32 as it is formed, once more as an integer dot, and once to the accumulator.
Outcome BlockDot::in_parts(const Enclosure& exact, Terms terms, const PartSums& parts, const Enclosure& start) const {
  if (!is_finite(exact) || !parts.slack.bounded()) return unrestricted();
  const bool is_all_zeros = terms.magnitude + parts.excess + parts.slack == 0;
  const bool keeps_sign = terms.have_one_sign() && parts.excess + parts.slack + magnitude(start) == 0;
  const int64_t count_of_parts = factors_.parts * std::max(parts.count, terms.count) + 1;
  const Mag largest_part = terms.largest + min(parts.excess, factors_.largest * 8);
  terms.add(start);
  const Mag size = terms.magnitude + parts.excess + parts.slack;

  const Spills& spills = summation_.spills;
  Summation deepest = summation_;
  deepest.depth = std::max(summation_.depth + 1, parts.excess > 0 ? depth_of_parts_ : 0);
  const Mag u = unit_roundoff(summation_.acc);
  const Mag of_factors = compounded(Mag(kHalfUlp) * (factors_.roundings + 1) + u);
  const Mag growth = growth_of_sum(count_of_parts, deepest) * (1 + of_factors);
  const bool may_overflow =
      factors_.reach * growth * static_cast<double>(count_of_parts) > format_of(Scalar::F32).highest ||
      size * growth > format_of(summation_.acc.type).highest;
  // Even beside zeros: a scale times a sum of codes may overflow before it meets a zero offset.
  if (may_overflow && (plan_->overflows || summation_.acc.saturate)) return unrestricted();
  if (spills.overflow(size * growth, largest_part * (1 + of_factors), plan_->overflows)) return unrestricted();
  if (is_all_zeros || (parts.slack == 0 && is_exact(terms, parts))) return {exact, {}};

  const auto n = static_cast<double>(terms.count);
  const auto depth = static_cast<double>(std::clamp<int64_t>(terms.count - 1, 0, summation_.depth + 1));
  const int block = summation_.tensor_core_block;
  const double instructions = block == 0 ? 0 : std::min(depth, static_cast<double>(summation_.length) / block + 2);
  const Mag reach = max(terms.positive, terms.negative);
  const Mag of_sizes = terms.largest * n * ((n + 1) / 2);
  const Mag of_terms = u * min(terms.magnitude * depth, min(reach * n, of_sizes)) + reach * kUlp * instructions;
  const Mag of_parts =
      parts.excess == 0 ? 0 : u * size * static_cast<double>(std::min(count_of_parts, depth_of_parts_));
  const Mag floor = underflow(count_of_parts) + spills.underflow(count_of_parts, kNoQuantum) * growth;
  const Mag of_spills = spills.relative_error(count_of_parts);
  const Mag of_additions = integer_dots_ ? error_of_integer_dots(terms, parts) : max(of_terms, of_parts);
  const Drift of_unit = error_of_fp8_unit(terms, size, largest_part, start);
  const Mag error = (of_additions + of_unit.absolute + (of_factors + of_spills) * size) * growth + parts.slack + floor;
  if (!keeps_sign) return {widened(exact, Drift::of(error)), Drift::of(error)};
  const Drift drift = {error, floor + of_unit.floor * growth,
                       (u * depth + Mag(kUlp) * instructions + of_factors + of_spills + of_unit.relative) * growth};
  return limited({widened(exact, drift), drift}, terms.negative == 0 ? 0 : -kInfinity,
                 terms.positive == 0 ? 0 : kInfinity);
}

}  // namespace tpcheck::rules
