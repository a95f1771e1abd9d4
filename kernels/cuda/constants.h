#pragma once

#include <cstdint>
#include <optional>

#include "numeric/format.h"
#include "numeric/number.h"

namespace tpcheck::cuda {

// The value of a float type that is nearest to the exact `number`.
double nearest_value(const Number& number, Scalar type);

// Nothing for a fraction, or for an integer that is wider than both i64 and u64.
std::optional<__int128> exact_integer(const Number& number);

}  // namespace tpcheck::cuda
