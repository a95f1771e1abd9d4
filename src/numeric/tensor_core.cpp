#include "numeric/tensor_core.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.h"

namespace tpcheck {
namespace {

struct Term {
  double value;
  int exponent;
};

int stored_exponent(double x, Scalar type) { return std::max(exponent_of(x), format_of(type).min_exponent); }

double round_sum(const TensorCore& unit, double sum) {
  if (unit.output == Scalar::F16) return round_to(sum, Scalar::F16);
  if (std::abs(sum) >= 0x1p128) return std::copysign(kInfinity, sum);
  const double step = power_of_two(stored_exponent(sum, Scalar::F32) - std::min(unit.fraction_bits, 23));
  return std::trunc(sum / step) * step;
}

// Doubles hold every product, and the sum of the truncated terms, exactly.
double add_block(const TensorCore& unit, std::vector<Term> terms, double c) {
  terms.push_back({c, stored_exponent(c, unit.output)});
  int largest = unit.least_exponent;
  double plain_sum = 0;
  for (const Term& term : terms) {
    if (term.value != 0) largest = std::max(largest, term.exponent);
    plain_sum += term.value;
  }
  if (!std::isfinite(plain_sum)) return plain_sum;
  const double step = power_of_two(largest - unit.fraction_bits);
  double steps = 0;
  for (const Term& term : terms) steps += std::trunc(term.value / step);
  return round_sum(unit, steps * step) + 0.0;  // A zero result is +0.
}

}  // namespace

TensorCore tensor_core(Generation generation, MatrixInstruction instruction, Scalar a, Scalar b, Scalar output) {
  const bool half_output = output == Scalar::F16;
  const bool fp8 = format_of(a).bytes == 1;
  const bool tf32 = a == Scalar::TF32;
  switch (generation) {
    case Generation::Volta: return {a, b, output, 4, 23, half_output ? -19 : -252};
    case Generation::Ampere:
    case Generation::Ada: return {a, b, output, fp8 ? 16 : tf32 ? 4 : 8, fp8 ? 13 : 24, half_output ? -20 : -132};
    case Generation::Hopper:
    case Generation::Blackwell: break;
  }
  const int least = half_output ? -21 : -133;
  if (fp8 && instruction == MatrixInstruction::Wgmma) return {a, b, output, 32, 13, least};
  if (fp8) return {Scalar::F16, Scalar::F16, output, 16, 25, least, true};
  return {a, b, output, !tf32 ? 16 : instruction == MatrixInstruction::Wmma ? 4 : 8, 25, least};
}

double tensor_core_dot(const TensorCore& unit, std::span<const double> a, std::span<const double> b, double c) {
  TPCHECK_ASSERT(a.size() == b.size());
  std::vector<std::vector<Term>> blocks(unit.split ? 2 : (a.size() + unit.block - 1) / unit.block);
  for (size_t k = 0; k < a.size(); ++k) {
    blocks[unit.split ? k % 4 / 2 : k / unit.block].push_back(
        {a[k] * b[k], stored_exponent(a[k], unit.a) + stored_exponent(b[k], unit.b)});
  }
  double sum = unit.split ? 0 : c;
  for (const std::vector<Term>& block : blocks) sum = add_block(unit, block, sum);
  return unit.split ? round_to(sum + c, unit.output) : sum;
}

}  // namespace tpcheck
