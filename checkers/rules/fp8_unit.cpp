// The unit takes 16 or 32 products at a time. It truncates them and the running sum to multiples of 2^(E - 13), where E
// is their largest exponent, adds them, and truncates the result to 14 bits. See numeric/tensor_core.h.
//
// The product with that exponent has 8 bits, and so loses nothing; where the running sum has it, that loses nothing. So
// an instruction has one loss for each product that is not zero, and one for its result. Each is below 2^-13 of the
// largest of the running sum, the products and their hidden sizes. No loss enlarges a value, so the chunks' results may
// be added in f32 with no more error than their terms. Scales that are applied to a chunk move it to another binade, so
// nothing here counts in ulps.
#include "checkers/rules/fp8_unit.h"

#include "checkers/rules/parts.h"
#include "checkers/rules/summation.h"
#include "core/arithmetic.h"

namespace tpcheck::rules {
namespace {

constexpr int kFractionBits = 13;
constexpr int64_t kShortestBlock = 16;
// A subnormal e4m3 counts as 2^-6, and is at least 2^-9. A product may have two.
constexpr double kMostHidden = 64;

}  // namespace

bool uses_fp8_unit(const Plan& plan) {
  const auto declares = [](const auto& operation) {
    if constexpr (requires { operation.accumulation; }) return operation.accumulation.in_tensor_core;
    return false;
  };
  return plan.any_kernel() && std::ranges::any_of(plan.program.nodes, [&](const Node& node) {
           return std::visit(declares, node.operation);
         });
}

std::optional<Fp8Unit> Fp8Unit::of(const op::Accumulation& accumulation, int64_t length, const Plan& plan) {
  if (!accumulation.in_tensor_core || !plan.any_kernel()) return std::nullopt;
  return Fp8Unit{length, std::max<int64_t>(std::min(accumulation.chunk.value_or(length), length), 1)};
}

std::optional<Fp8Unit> Fp8Unit::of(const op::Accumulation& accumulation, int64_t length, const Step& step,
                                   int factors) {
  std::optional<Fp8Unit> unit = of(accumulation, length, step.plan);
  const auto shows_codes = [&](int operand) {
    const Scalar type = step.operand_node(operand).type;
    return step.operands[operand].parts || type == Scalar::E4M3 || type == Scalar::E5M2;
  };
  if (unit && factors == 2 && shows_codes(0) && shows_codes(1))
    unit->hidden = (operand_parts(step, 0).factors * operand_parts(step, 1).factors).hidden;
  return unit;
}

bool Fp8Unit::holds(const Terms& terms) const {
  const Mag in_chunk = min(max(terms.positive, terms.negative), terms.largest * static_cast<double>(chunk + 1));
  const Mag size = max(in_chunk, min(hidden, terms.largest * kMostHidden));
  return size == 0 || (terms.quantum > -1000 && size < power_of_two(std::min(terms.quantum + kFractionBits + 1, 1023)));
}

// A running sum is at most the magnitudes in its chunk, and the terms of one sign; and the r-th term of a chunk meets
// at most r times the largest.
Drift Fp8Unit::error(const Terms& terms, Mag largest, Mag start) const {
  if (terms.count <= 1 && start == 0 && !is_rescaled) return {};
  const auto count = static_cast<double>(terms.count);
  const auto in_chunk = static_cast<double>(std::min(terms.count, chunk + (start > 0 ? 1 : 0)));
  const auto blocks = static_cast<double>(count_parts(chunk, kShortestBlock) + 1);
  const double each = is_rescaled ? 2 : 1;
  const double of_results = each * std::min(count, blocks * static_cast<double>(count_parts(length, chunk)));
  const Mag losses_in_chunk = in_chunk + each * std::min(in_chunk, blocks);
  const Mag by_rank =
      largest * (Mag(count) * ((in_chunk + 1) / 2) + Mag(of_results) * in_chunk) + start * losses_in_chunk;
  const Mag by_sign = max(terms.positive, terms.negative) * (count + of_results);
  const double step = power_of_two(-kFractionBits);
  const Mag floor = min(hidden, largest * kMostHidden) * (count + (is_rescaled ? of_results : 0)) * step;
  return {min(min(by_rank, by_sign), terms.magnitude * losses_in_chunk) * step + floor, floor, losses_in_chunk * step};
}

}  // namespace tpcheck::rules
