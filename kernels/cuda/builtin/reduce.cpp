#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/sheets.h"
#include "kernels/cuda/builtin/sums.h"

namespace tpcheck::cuda {
namespace {

const char* kernel_for(op::Normalize::Kind kind) {
  using enum op::Normalize::Kind;
  switch (kind) {
    case Softmax:
    case LogSoftmax: return "softmax";
    case RmsNorm:
    case LayerNorm:
    case L2Norm: return "norm";
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

Value schedule(Step& step, const op::Reduce& reduce) {
  if (const std::optional<Value> sums = row_sums(step, reduce)) return *sums;
  const Scalar arithmetic = arithmetic_for(reduce, step.operands[0].type);
  const Value operand = summed_in_bands(step, reduce, to_native(step, arithmetic, step.operands[0]));
  Value result = step.allocate(native_type(arithmetic, step.type), step.shape);
  HostLines lines(step, result, operand, reduce.axis, reduce.accumulation);
  if (reduce.kind == op::Reduce::Kind::CumulativeSum) lines.limit_team_to_warp();
  step.launch("reduce", kernel_name("reduce", arithmetic), lines.launch_shape(),
              [lines, kind = reduce.kind, terms = step.operands[0].shape[reduce.axis]](Addresses addresses) {
                return ReduceArguments{lines.along(addresses), kind, terms};
              });
  return result;
}

Value schedule(Step& step, const op::Normalize& normalize) {
  const Scalar arithmetic = real_arithmetic(normalize.accumulation.acc, step.operands[0].type);
  const Value operand = to_native(step, arithmetic, step.operands[0]);
  Value result = step.allocate(native_type(arithmetic, step.type), step.shape);
  const HostLines lines(step, result, operand, static_cast<int>(step.shape.size()) - 1, normalize.accumulation);
  step.launch("normalize", kernel_name(kernel_for(normalize.kind), arithmetic), lines.launch_shape(),
              [lines, kind = normalize.kind, eps = round_to(normalize.eps, arithmetic)](Addresses addresses) {
                return NormalizeArguments{lines.along(addresses), kind, eps};
              });
  return result;
}

}  // namespace tpcheck::cuda
