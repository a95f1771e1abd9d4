#include "checkers/rules/quantize.h"

#include "checkers/rules/copied_blocks.h"
#include "checkers/rules/parts.h"
#include "checkers/rules/quantizer.h"
#include "checkers/rules/reading.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/row_norms.h"
#include "data/block_groups.h"
#include "data/scaled_codes.h"

namespace tpcheck::rules {
namespace {

constexpr Rounding kToHalf = {Scalar::F16};
// Of the magnitudes in a block: the roundings in reading its values and adding them in f32.
constexpr double kSumError = 33 * kHalfUlp;

// `function` takes each grid's cells that share a scale, and gives the result's. An axis may store one cell for all.
template <class Function, class T, class... Ts>
auto map_blocks(const Encoding& encoding, const Function& function, const Grid<T>& grid, const Grid<Ts>&... others) {
  using Cell = typename std::invoke_result_t<Function, std::vector<T>, std::vector<Ts>...>::value_type;
  const auto* format = std::get_if<BlockFormat>(&encoding);
  const ScaledCodes tiles =
      format ? ScaledCodes{.columns = group_form(*format).length} : std::get<ScaledCodes>(encoding);
  const ScaledLayout layout(tiles, grid.shape());
  Grid<Cell> result(grid.extents(), grid.shape());
  for_each_tile(layout, [&](int64_t, const auto& each) {
    const auto read = [&]<class U>(const Grid<U>& source) {
      std::vector<U> cells;
      cells.reserve(layout.tile_rows * layout.tile_columns);
      each([&](int64_t i) { cells.push_back(source[i]); });
      return cells;
    };
    const std::vector<Cell> cells = function(read(grid), read(others)...);
    auto next = cells.begin();
    each([&](int64_t i) { result[i] = *next++; });
  });
  return result;
}

Grid<Outcome> outcomes_of(const Encoding& encoding, const Grid<Enclosure>& x, const Plan& plan) {
  const auto of_block = [&](const std::vector<Enclosure>& block) {
    std::vector<Outcome> outcomes(block.size());
    std::transform(block.begin(), block.end(), outcomes.begin(), quantizer_of(encoding, block, plan));
    return outcomes;
  };
  return map_blocks(encoding, of_block, x);
}

// How far a Q8_1 block's stored sum may be from the sum of its values, of which one cell may stand for all 32. The
// scale times the codes differs by the scale's rounding to f16, and the sum of the inputs by their quantization errors.
// Either is then rounded to f16.
Mag sum_gap(const std::vector<Enclosure>& inputs, const std::vector<Outcome>& outcomes, const Plan& plan) {
  Enclosure of_inputs = point(0);
  Enclosure of_values = point(0);
  Mag errors;
  Mag sizes;
  for (size_t i = 0; i < kSumLength; ++i) {
    const Enclosure& x = inputs[i % inputs.size()];
    const Outcome& outcome = outcomes[i % inputs.size()];
    of_inputs = of_inputs + x;
    of_values = of_values + outcome.allowed;
    errors += outcome.drift.absolute;
    sizes += std::max(magnitude(x), magnitude(outcome.allowed));
  }
  if (!errors.bounded()) return kUnbounded;
  const Enclosure scale = int8_scale(inputs, plan);
  const Mag most_codes = kSumLength * kInt8Limit;
  const bool may_underflow = scale.lo < power_of_two(format_of(Scalar::F16).min_exponent);
  const Mag of_scale = min(most_codes * rounding_error(scale.hi, kToHalf),
                           compounded(unit_roundoff(kToHalf)) * magnitude(of_values) +
                               (may_underflow ? most_codes * underflow_error(kToHalf) : 0));
  const Mag of_quantizing = plan.any_kernel() ? min(errors, farthest(of_inputs, of_values)) : 0;
  const Mag unrounded = max(of_scale, of_quantizing) + sizes * kSumError;
  const Mag size = min(unrounded + magnitude(of_values), sizes * (1 + 2 * kSumError));
  const bool overflows = !is_finite(rounded(between(0.0, size.value), kToHalf, plan).allowed);
  return overflows ? kUnbounded : unrounded + rounding_error(size, kToHalf);
}

Grid<Mag> sum_gaps(const Grid<Enclosure>& inputs, const Grid<Outcome>& outcomes, const Plan& plan) {
  const auto of_block = [&](const std::vector<Enclosure>& block, const std::vector<Outcome>& results) {
    return std::vector(block.size(), sum_gap(block, results, plan) / kSumLength);
  };
  return map_blocks(BlockFormat::Q8_1, of_block, inputs, outcomes);
}

}  // namespace

Grid<Enclosure> quantized(const Encoding& encoding, const Grid<Enclosure>& x, const Plan& plan) {
  const auto read = [&](const Enclosure& value) { return as_read(value, 64, {true, plan.fast()}, plan).allowed; };
  return allowed_in(outcomes_of(encoding, map_cells(x.extents(), read, x), plan));
}

Grid<Outcome> permitted(const op::Quantize& operation, const Step& step) {
  Grid<Outcome> outcomes = outcomes_of(operation.encoding, step.exact, step.plan);
  const bool may_copy = step.plan.any_kernel() && !sources_of_blocks(step.plan.program, step.id).empty();
  if (operation.use != op::Quantize::Use::Permitted && !may_copy) return outcomes;
  return map_cells(step.extents, or_skipped, outcomes, step.exact);
}

// A quantizer gives its block's extreme the code that is the offset alone. A low word is at most half of the high
// word's step, and cancels nothing where that word is zero.
Parts parts_of_quantized(const Encoding& encoding, const Grid<Enclosure>& values, const Plan& plan) {
  Parts parts = without_offsets(factors_of(encoding, magnitude(hull_of(values.cells())), 0, plan), values.extents());
  if (parts.factors.parts == 1) return parts;
  const auto of_block = [&](const std::vector<Enclosure>& block) {
    const Mag largest = magnitude(hull_of<Enclosure>(block));
    std::vector<Mag> offsets(block.size(), largest);
    if (std::holds_alternative<BlockFormat>(encoding)) return offsets;
    const Mag half_step = max(largest, kLeastTwoWordSize) * (0.51 / kInt8Limit);
    for (size_t i = 0; i < block.size(); ++i) offsets[i] = min(half_step, magnitude(block[i]));
    return offsets;
  };
  parts.offsets = map_blocks(encoding, of_block, values);
  return parts;
}

Parts quantized_parts(const Encoding& encoding, const Grid<Outcome>& outcomes, const Step& step) {
  Parts parts = parts_of_quantized(encoding, allowed_in(outcomes), step.plan);
  if (encoding == Encoding(BlockFormat::Q8_1)) parts.gaps = sum_gaps(step.exact, outcomes, step.plan);
  return parts;
}

// An element errs by at most floor + relative a, for the largest magnitude a of its block. The squares of a block's
// errors therefore sum to at most its length times the square of that, and a is within the block's own 2-norm.
RowNorms quantized_errors(const op::Quantize& operation, const Step& step) {
  const Bound& x = step.operands[0];
  const int axis = x.computed.rank() - 1;
  const Mag size = computed_norms(x).along(axis).two;
  if (!(size < 0x1p100)) return {};
  const std::optional<BlockError> error = block_error(operation.encoding, step.plan);
  if (!error) return {};
  const Mag length = static_cast<double>(step.extents[axis].hi);
  const Mag two = error->floor * sqrt(length) + error->relative * sqrt(Mag(error->length)) * size;
  return error_norms(x) + RowNorms{axis, two * sqrt(length), two};
}

// The codes may be multiplied by the scale before or after it is rounded to f16.
BlockSums q8_1_sums(std::span<const Enclosure> block, double code_sum, const Plan& plan) {
  const Enclosure scale = is_finite(hull_of(block)) ? int8_scale(block, plan) : anything();
  const Enclosure stored_scale = rounded(scale, kToHalf, plan).allowed;
  if (!is_finite(stored_scale)) return {anything(), anything()};
  Enclosure sum = point(0);
  Mag sizes;
  for (const Enclosure& x : block) {
    sum = sum + x;
    sizes += magnitude(x);
  }
  const auto stored = [&](const Enclosure& exact) {
    return rounded(widened(exact, Drift::of(sizes * kSumError)), kToHalf, plan).allowed;
  };
  return {stored(sum), stored(hull(scale, stored_scale) * point(code_sum))};
}

}  // namespace tpcheck::rules
