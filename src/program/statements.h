#pragma once

#include <optional>

#include "program/scope.h"

// Statements that add no node. Each reads on from after its keyword.
namespace tpcheck {

// `[LO, HI]`, which must hold a value at every size: one of `type`, if that is given.
DeclaredRange read_range(Statement& statement, const Scope& scope, SizeSpace& sizes, std::optional<Scalar> type);

Claim read_claim(Statement& statement, Claim::Method method, const Program& program, const Scope& scope,
                 SizeSpace& sizes);

Launch read_launch(Statement& statement, const Scope& scope);

}  // namespace tpcheck
