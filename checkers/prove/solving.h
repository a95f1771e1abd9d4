#pragma once

#include "checkers/prove/splitting.h"

// What is put to Z3 when the rules leave a claim open.
namespace tpcheck {

// Whether Z3 goes before the full effort of splitting, or after it.
bool suits_solver(const Claim& claim);

// `steps` limits the run, as `for N steps` does. A proof lowers `facts`, those of the claim's tensor, to what it shows.
SolverAnswer solve_claim(const Premises& premises, const Claim& claim, std::optional<int64_t> steps, NodeFacts& facts,
                         const QuerySink& sink);

}  // namespace tpcheck
