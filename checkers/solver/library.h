#pragma once

#include <set>
#include <vector>

#include "numeric/enclosure.h"
#include "program/operation.h"

// Z3 knows nothing of exp, log and their like, so it is told their values at chosen points.
namespace tpcheck::solver {

struct Sample {
  double at = 0;  // An f32 value.
  double value = 0;
  double lo = 0;  // Of a monotone function: the least result at or above `at`, whether ideal or permitted.
  double hi = 0;  // The greatest at or below it.
};

// Bounds the relative and the absolute error of every library function, with room to spare: the coarsest that a chain
// expands, tanh.approx, errs by 2^-11.
inline constexpr double kLibrarySlack = 0x1p-8;

bool is_logarithm(op::Function function);

// `function` at `at`, which may be infinite.
Sample sample(op::Function function, double at);

// Ascending: at some powers of two, where results leave the range of a type, and at `landmarks`. Of those outside
// `operand`, only the nearest on each side.
std::vector<Sample> samples(op::Function function, const Enclosure& operand, std::set<double> landmarks);

}  // namespace tpcheck::solver
