#pragma once

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// What codes and scales in memory add to the bound of their values.
namespace tpcheck::rules {

// For the values of this encoded tensor.
Bound with_stored_blocks(const Tensor& decoded, Bound values, const Plan& plan);

// For a tensor in a block format of which only a range is known.
Bound with_any_blocks(const TensorDecl& tensor, Bound values, const Plan& plan);

// For a state that may also hold blocks of which nothing but the values is known.
Bound with_foreign_blocks(BlockFormat format, Bound values, const Plan& plan);

}  // namespace tpcheck::rules
