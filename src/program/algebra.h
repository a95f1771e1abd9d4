#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/formula.h"
#include "program/operation.h"

// Builds formulas. Past a limit these throw an InputError with no location, which the parser supplies.
namespace tpcheck {

// The exact value of an unsigned decimal literal, or of "inf".
Formula literal_formula(std::string_view text);
// With the sign of `sign`, which is 1 or -1.
Formula infinite_formula(int sign);
Formula dim_formula(int dim, const std::string& name);

bool formula_has(op::Function function);
// Simplified so that it reads dims as few times as possible, which keeps its ranges tight.
Formula formula_of(op::Function function, std::vector<Formula> operands);

Formula operator+(const Formula& a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);
Formula floor_divide(const Formula& a, const Formula& b);
Formula product(const std::vector<Formula>& factors);

// Conditions, which are 1 or 0.
Formula equal(const Formula& a, const Formula& b);
Formula at_most(const Formula& a, const Formula& b);
Formula is_integer(const Formula& formula);
// 1 where the formula has a value. Elsewhere it has none either.
Formula is_defined(const Formula& formula);

// Whether it rounds or compares a number that is only enclosed, as floor(log(8) / log(2)) does.
bool may_be_undecidable(const Formula& formula);

// The same value where that is an integer, in integer arithmetic if possible.
Formula as_integer(const Formula& formula);

// Whether the condition has a value other than 0 at every size in the box. Exact on a fixed box.
bool certainly(const Formula& condition, const SizeBox& box);

}  // namespace tpcheck
