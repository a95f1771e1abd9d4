#pragma once

#include <span>

#include "data/tensor.h"
#include "program/operation.h"

// The choices that the built-in kernels of every target make alike. The error rules rely on them.
namespace tpcheck {

// A kernel computes in f32, f64 or i64: its arithmetic. This one holds every value of `type`.
Scalar exact_arithmetic(Scalar type);
Scalar arithmetic_for(const op::Elementwise& elementwise, std::span<const Scalar> operands, Scalar result);
Scalar arithmetic_for(const op::Reduce& reduce, Scalar operand);
// Of the kernels that add values of these types with this rounding.
Scalar arithmetic_for_sum(const Rounding& acc, std::initializer_list<Scalar> operands);
// For operations whose terms or results are real, whatever the operand is.
Scalar real_arithmetic(const Rounding& acc, Scalar operand);

// Whether the rounding leaves every value of a type as it is.
bool changes_nothing(const Rounding& rounding, Scalar from);
// Whether the sum is in f32, in any order.
bool may_regroup(const op::Accumulation& accumulation);
// Whether an online softmax serves the operation. Any other finds its maximum first.
bool is_online(const op::Attention& attention);
// Whether a declared rounding may give the operation another result for the same operands.
bool draws(const Operation& operation);

// The kernels take integer dots where one operand has integer codes, and the other is an int8 activation.
bool has_integer_codes(const Encoding& encoding);
bool is_int8_activation(const Encoding& encoding);

Tensor scalar(Scalar type, uint64_t bits);
Tensor literal(const Number& number, Scalar type);
// Of each of `count` pairs, rounded to f32.
Tensor frequencies_of(const op::Rope& rope, int64_t count);

}  // namespace tpcheck
