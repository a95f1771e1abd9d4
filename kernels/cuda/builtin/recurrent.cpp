#include "kernels/cuda/builtin/recurrent.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/device/recurrent_arguments.h"

namespace tpcheck::cuda {
namespace {

Gate gate(const Value& values, Addresses addresses) { return {values.array(addresses), values.shape.empty() ? 0 : 1}; }

uint32_t last_heads(const Shape& vectors) { return vectors.size() < 2 ? 1 : vectors.end()[-2]; }

std::vector<Value> delta_rule(Step& step, Scalar kept) {
  const std::vector<Value>& in = step.operands;
  const Shape& shape = in[0].shape;
  const Value result = step.allocate(Scalar::F32, in[3].shape);
  const Value next = step.allocate(kept, shape);
  const int64_t rows = shape.end()[-2];
  const int64_t heads = element_count(result.shape) / rows;
  step.launch("recurrent", "delta_rule", shape_for_threads(heads * count_parts(rows, kSheetRows) * kWarp),
              [=](Addresses addresses) {
                return DeltaRuleArguments{.result = result.pointer<float>(addresses),
                                          .next = next.array(addresses),
                                          .memory = in[0].array(addresses),
                                          .q = in[1].array(addresses),
                                          .k = in[2].array(addresses),
                                          .v = in[3].array(addresses),
                                          .alpha = gate(in[4], addresses),
                                          .beta = gate(in[5], addresses),
                                          .heads = heads,
                                          .own_heads = last_heads(in[3].shape),
                                          .key_heads = last_heads(in[1].shape),
                                          .rows = rows,
                                          .depth = shape.back()};
              });
  return {result, next};
}

std::vector<Value> conv_ring(Step& step, Scalar kept) {
  const std::vector<Value>& in = step.operands;
  const Shape& shape = in[0].shape;
  const Value result = step.allocate(Scalar::F32, {shape[1]});
  const Value next = step.allocate(kept, shape);
  const Value next_slot = step.allocate(Scalar::I32, {});
  step.launch("recurrent", "conv_ring", shape_for_threads(count_parts(shape[1], kGroup)), [=](Addresses addresses) {
    return ConvRingArguments{.result = result.pointer<float>(addresses),
                             .next = next.array(addresses),
                             .next_slot = next_slot.array(addresses),
                             .ring = in[0].array(addresses),
                             .slot = in[1].array(addresses),
                             .x = in[2].array(addresses),
                             .weights = in[3].array(addresses),
                             .taps = shape[0],
                             .channels = shape[1]};
  });
  return {result, next, next_slot};
}

std::vector<Value> ssm_scan(Step& step, Scalar kept) {
  const std::vector<Value>& in = step.operands;
  const Shape& shape = in[0].shape;
  const Value result = step.allocate(Scalar::F32, {shape[0]});
  const Value next = step.allocate(kept, shape);
  const auto team = static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(count_parts(shape[1], kGroup), kWarp)));
  step.launch("recurrent", "ssm_scan", shape_for_threads(shape[0] * team), [=](Addresses addresses) {
    return SsmScanArguments{.result = result.pointer<float>(addresses),
                            .next = next.array(addresses),
                            .memory = in[0].array(addresses),
                            .x = in[1].array(addresses),
                            .dt = in[2].array(addresses),
                            .a = in[3].array(addresses),
                            .b = in[4].array(addresses),
                            .c = in[5].array(addresses),
                            .channels = shape[0],
                            .depth = shape[1],
                            .team = team};
  });
  return {result, next};
}

enum class Operand {
  Floats,  // That f32 holds.
  Factor,  // Only floats are multiplied by it, so it is rounded to f32 whatever it is.
  Slot,
};

struct Recurrence {
  std::string_view function;
  std::vector<Operand> operands;
  std::vector<Value> (*schedule)(Step&, Scalar kept);
};

const Recurrence* find_recurrence(const LibraryCall& call) {
  using enum Operand;
  static const std::array<Recurrence, 3> kAll = {{
      {"delta_rule", {Floats, Floats, Floats, Floats, Factor, Factor}, delta_rule},
      {"conv_ring", {Floats, Slot, Floats, Floats}, conv_ring},
      {"ssm_scan", {Floats, Floats, Floats, Floats, Floats, Floats}, ssm_scan},
  }};
  const auto* found = std::ranges::find(kAll, call.function, &Recurrence::function);
  return found != kAll.end() ? found : nullptr;
}

bool takes(Operand operand, Scalar type) {
  switch (operand) {
    case Operand::Floats: return is_float(type) && type != Scalar::F64;
    case Operand::Factor: return type != Scalar::F64;
    case Operand::Slot: return !is_float(type) && type != Scalar::I64;
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

bool has_kernel(const Program& program, const LibraryCall& call) {
  const Recurrence* recurrence = find_recurrence(call);
  const auto fits = [&](Operand operand, NodeId argument) { return takes(operand, program.nodes[argument].type); };
  return recurrence != nullptr && std::ranges::equal(recurrence->operands, call.arguments, fits);
}

std::vector<Value> schedule(Step& step, const LibraryCall& call, Scalar kept) {
  const Recurrence& recurrence = *find_recurrence(call);
  for (size_t i = 0; i < step.operands.size(); ++i) {
    Value& value = step.operands[i];
    const Scalar as_float = SheetTypes::has(value.type) ? value.type : Scalar::F32;
    value = cast(step, value, recurrence.operands[i] == Operand::Slot ? Scalar::I32 : as_float);
  }
  return recurrence.schedule(step, kept);
}

}  // namespace tpcheck::cuda
