#pragma once

#include "checkers/commands/expression.h"

namespace tpcheck {

inline constexpr const char* kExpressionName = "<expression>";

// The text and the prelude of the program that stores an expression in the types of `results`. Each line of the
// expression keeps its number. Throws InputError.
ParseOptions program_for(const Expression& expression, const std::vector<Tensor>& results);

void require_result_count(size_t computed, size_t given);

}  // namespace tpcheck
