#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/sheets.h"

namespace tpcheck::cuda {

Value schedule(Step& step, const op::Elementwise& elementwise) {
  std::vector<Value> operands = step.operands;
  // A condition has no say in the arithmetic.
  if (elementwise.function == op::Function::Where) operands[0] = cast(step, operands[0], Scalar::Bool);
  std::vector<Scalar> types(operands.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = operands[i].type;
  const Scalar arithmetic = arithmetic_for(elementwise, types, step.type);

  Value result = step.allocate(native_type(arithmetic, step.type), step.shape);
  std::vector<View> views = {view_of(result)};
  for (const Value& operand : operands) views.push_back(view_of(to_native(step, arithmetic, operand), step.shape));
  if (views.size() == 3 && map_by_sheets(step, step.shape, views, elementwise.function)) return result;
  launch_map(step, "elementwise", kernel_name("elementwise", arithmetic), step.shape, views,
             {.function = elementwise.function});
  return result;
}

}  // namespace tpcheck::cuda
