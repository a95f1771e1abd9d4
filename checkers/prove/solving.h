#pragma once

#include "checkers/prove/prover.h"
#include "checkers/prove/splitting.h"

// What is put to Z3. Everywhere, `steps` limits the run as `for N steps` does.
namespace tpcheck {

// Whether Z3 goes before the full effort of splitting, or after it.
bool suits_solver(const Claim& claim);

// Lowers `facts` to what `other` says of the same node.
void lower(NodeFacts& facts, const NodeFacts& other);

// For a claim that the rules leave open. It lowers `facts`, those of the claim's tensor, to what it shows.
SolverAnswer solve_claim(const Premises& premises, const Claim& claim, std::optional<int64_t> steps, NodeFacts& facts,
                         const QuerySink& sink);

// Cases that may refute a claim to which that was the answer.
std::vector<Suspect> suspects_against(const Premises& premises, const Claim& claim, std::optional<int64_t> steps,
                                      const SolverAnswer& answer, const QuerySink& sink);

// Cases in which a tensor may overflow, if `facts` allow that. It is meant for programs without claims, and is cheap.
std::vector<Suspect> suspects_of_overflow(const Premises& premises, int tensor, const NodeFacts& facts,
                                          const QuerySink& sink);

// With a sink, or for `exact` on an RDU: puts a claim that the rules proved to Z3 too, without their facts about the
// nodes that Z3 can work out. If Z3 disagrees, its models are returned: one that fails on replay shows a fault in the
// rules.
std::vector<Suspect> check_again(const Premises& premises, const Claim& claim, std::optional<int64_t> steps,
                                 const QuerySink& sink);

}  // namespace tpcheck
