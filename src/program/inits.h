#pragma once

#include "program/declaration.h"

// The values that a declaration's `init` stands for.
namespace tpcheck {

// Throws InputError, with no location, for a list of the wrong length and for a value outside the type or the range.
// Returns whether all the values are finite.
bool check_init(const Declaration& declaration);

// A float as an init stores it: cut toward zero into an integer type, and rounded through f32 into any other.
double stored_float(double value, Scalar type);

// Of a checked declaration. None for External.
std::optional<Data> data_of(const Declaration& declaration);
Tensor init_values(const Declaration& declaration);

}  // namespace tpcheck
