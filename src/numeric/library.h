#pragma once

#include <cstdint>
#include <span>

#include "numeric/directed.h"

namespace tpcheck {

// The transcendental functions from which the reference builds the others.
enum class Library : uint8_t { Exp, Log, Log2, Log1p, Tanh, Erf, Erfc, Sin, Cos };

inline constexpr int kLanesOfLibrary = 4;

// SLEEF's value of `function`, within about an ulp, at each of `count` arguments, a multiple of those lanes.
void library_values(Library function, const double* arguments, double* values, size_t count);

// Brackets `function` at each argument, which is in its domain or at an end of it. From SLEEF, in vectors.
void library_ends(Library function, std::span<const double> arguments, std::span<Ends<double>> results);

}  // namespace tpcheck
