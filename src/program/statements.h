#pragma once

#include <optional>

#include "program/lowering.h"

// Statements that define no name. Each reads on from after its keyword.
namespace tpcheck {

// `[LO, HI]`, which must hold a value at every size: one of the tensor's type, if there is a tensor.
DeclaredRange read_range(Statement& statement, const NameScope& scope, SizeSpace& sizes, const TensorDecl* tensor);

// A number of steps.
Formula read_steps(Statement& statement, const NameScope& scope, SizeSpace& sizes);

Claim read_claim(Statement& statement, Claim::Method method, const Program& program, const NameScope& scope,
                 SizeSpace& sizes);

}  // namespace tpcheck
