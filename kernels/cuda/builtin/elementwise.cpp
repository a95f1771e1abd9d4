#include <algorithm>

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/sheets.h"

namespace tpcheck::cuda {
namespace {

Scalar arithmetic_for(const std::vector<Value>& operands, Scalar result) {
  const auto any_operand = [&](auto test) { return std::ranges::any_of(operands, test, &Value::type); };
  if (!is_float(result) && !any_operand(is_float)) return Scalar::I64;
  if (result == Scalar::F64 || any_operand([](Scalar type) { return type == Scalar::F64; })) return Scalar::F64;
  // A comparison is by value, so it must not round a wide integer to f32 first.
  const bool inexact = any_operand([](Scalar type) { return !holds(Scalar::F32, type); });
  return result == Scalar::Bool && inexact ? Scalar::F64 : Scalar::F32;
}

}  // namespace

Value schedule(Step& step, const op::Elementwise& elementwise) {
  std::vector<Value> operands = step.operands;
  // A condition has no say in the arithmetic.
  if (elementwise.function == op::Function::Where) operands[0] = cast(step, operands[0], Scalar::Bool);
  const Scalar arithmetic = arithmetic_for(operands, step.type);

  Value result = step.allocate(native_type(arithmetic, step.type), step.shape);
  std::vector<View> views = {view_of(result)};
  for (const Value& operand : operands) views.push_back(view_of(to_native(step, arithmetic, operand), step.shape));
  if (views.size() == 3 && map_by_sheets(step, step.shape, views, elementwise.function)) return result;
  launch_map(step, "elementwise", kernel_name("elementwise", arithmetic), step.shape, views,
             {.function = elementwise.function});
  return result;
}

}  // namespace tpcheck::cuda
