#include "device/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/overloaded.h"

namespace tpcheck {

Scalar exact_arithmetic(Scalar type) {
  if (!is_float(type)) return Scalar::I64;
  return type == Scalar::F64 ? Scalar::F64 : Scalar::F32;
}

Scalar arithmetic_for(const op::Elementwise& elementwise, std::span<const Scalar> operands, Scalar result) {
  // A condition has no say in the arithmetic.
  if (elementwise.function == op::Function::Where) operands = operands.subspan(1);
  const auto any_operand = [&](auto test) { return std::ranges::any_of(operands, test); };
  if (!is_float(result) && !any_operand(is_float)) return Scalar::I64;
  if (result == Scalar::F64 || any_operand([](Scalar type) { return type == Scalar::F64; })) return Scalar::F64;
  // A comparison is by value, so it must not round a wide integer to f32 first.
  const bool inexact = any_operand([](Scalar type) { return !holds(Scalar::F32, type); });
  return result == Scalar::Bool && inexact ? Scalar::F64 : Scalar::F32;
}

Scalar arithmetic_for(const op::Reduce& reduce, Scalar operand) {
  using enum op::Reduce::Kind;
  switch (reduce.kind) {
    case Sum:
    case CumulativeSum: return arithmetic_for_sum(reduce.accumulation.acc, {operand});
    case Mean:
    case LogSumExp: return real_arithmetic(reduce.accumulation.acc, operand);
    case Max:
    case Min: return exact_arithmetic(operand);
  }
  TPCHECK_UNREACHABLE();
}

Scalar arithmetic_for_sum(const Rounding& acc, std::initializer_list<Scalar> operands) {
  if (!is_float(acc.type) && std::ranges::none_of(operands, is_float)) return Scalar::I64;
  const bool fits = std::ranges::all_of(operands, [](Scalar type) { return holds(Scalar::F32, type); });
  return fits && acc == Rounding{Scalar::F32} ? Scalar::F32 : Scalar::F64;
}

Scalar real_arithmetic(const Rounding& acc, Scalar operand) { return arithmetic_for_sum(acc, {operand, Scalar::F32}); }

// Saturation changes an infinity, even in a type that holds it.
bool changes_nothing(const Rounding& rounding, Scalar from) {
  return holds(rounding.type, from) && !(rounding.saturate && format_of(from).has_infinity);
}

bool may_regroup(const op::Accumulation& accumulation) {
  return accumulation.acc == Rounding{Scalar::F32} && accumulation.order == op::Order::Any;
}

bool is_online(const op::Attention& attention) {
  const Rounding& probabilities = attention.probabilities;
  return may_regroup(attention.accumulation) &&
         (probabilities == Rounding{} || probabilities == Rounding{Scalar::BF16} ||
          probabilities == Rounding{Scalar::F16});
}

bool draws(const Operation& operation) {
  return std::visit(Overloaded{
                        [](const op::Convert& convert) { return convert.rounding.is_stochastic(); },
                        [](const op::Attention& attention) {
                          return attention.probabilities.is_stochastic() || attention.accumulation.acc.is_stochastic();
                        },
                        [](const auto& other) {
                          if constexpr (requires { other.accumulation; }) return other.accumulation.acc.is_stochastic();
                          return false;
                        },
                    },
                    operation);
}

bool has_integer_codes(const Encoding& encoding) {
  const auto* scaled = std::get_if<ScaledCodes>(&encoding);
  return scaled == nullptr || !scaled->is_fp8();
}

bool is_int8_activation(const Encoding& encoding) {
  const auto* format = std::get_if<BlockFormat>(&encoding);
  return format == nullptr ? has_integer_codes(encoding) : *format == BlockFormat::Q8_0 || *format == BlockFormat::Q8_1;
}

Tensor scalar(Scalar type, uint64_t bits) {
  std::vector<std::byte> bytes(format_of(type).bytes);
  store_bits(bytes.data(), format_of(type).bytes, bits);
  return {type, {}, std::move(bytes)};
}

Tensor literal(const Number& number, Scalar type) {
  if (is_float(type)) return scalar(type, encode(round_to(number, type), type));
  return scalar(type, std::stoll(number.ratio));
}

Tensor frequencies_of(const op::Rope& rope, int64_t count) {
  std::vector<double> table(count);
  for (int64_t i = 0; i < count; ++i)
    table[i] = std::pow(rope.base.nearest, -static_cast<double>(i) / static_cast<double>(count));
  return Tensor::rounded(Scalar::F32, {count}, table);
}

}  // namespace tpcheck
