#include "program/record.h"

namespace tpcheck {

bool is_recorded(const Program& program, const TensorDecl& tensor) {
  return program.half_record && tensor.role == Role::Param && !tensor.blocks && tensor.type.type != Scalar::Bool;
}

std::vector<RecordLoss> pass_through_record(const Program& program, Case& input) {
  std::vector<RecordLoss> losses;
  for (auto& [index, values] : input.values) {
    if (!is_recorded(program, program.tensors[index])) continue;
    const bool floats = is_float(values.type());
    RecordLoss& loss = losses.emplace_back(RecordLoss{index});
    std::vector<double> saved(values.size());
    for (int64_t i = 0; i < values.size(); ++i) {
      const double x = values.value(i);
      saved[i] = floats ? round_to(round_to(x, Scalar::F32), Scalar::F16) : round_to(x, Scalar::I16);
      if (floats ? std::isinf(saved[i]) && std::isfinite(x) : saved[i] != x) loss.lost.push_back(i);
      loss.flushed += saved[i] == 0 && x != 0 ? 1 : 0;
    }
    input.ideals.try_emplace(index, values);
    values = Tensor::rounded(values.type(), values.shape(), saved);
  }
  return losses;
}

}  // namespace tpcheck
