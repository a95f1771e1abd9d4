#pragma once

#include <map>

#include "checkers/solver/chain.h"

// Arithmetic on whole numbers is exact, in any type, for as long as they fit.
namespace tpcheck::solver {

// The widest run of multiples of 2^quantum that `type` holds, for a quantum of at least 0.
Range whole_range(Scalar type, int quantum = 0);

// Whether the chain reads only exact whole numbers, and makes only whole numbers of them.
bool is_all_integers(const Chain& chain);

// For such a chain: if the ideal of each of these nodes is in its range, every permitted result of the root is exact.
std::map<NodeId, Range> exact_ranges(const Chain& chain);

}  // namespace tpcheck::solver
