#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkers/prove/bounding.h"
#include "checkers/solver/filling.h"

namespace tpcheck {

// An input at which a proof got stuck, worth replaying.
struct Suspect {
  Sizes sizes;
  Filling values;
};

inline constexpr double kLikelihood = 0.999999;

struct Proofs {
  // For each output, state, and tensor in a `prove` claim: its range and error, over all sizes, inputs and steps.
  std::map<int, NodeFacts> bounds;
  // Where a state does not contract: the bound over the declared number of steps, if that is smaller.
  std::map<int, double> errors_in_declared_steps;
  // For each `prove` claim that is not proved, by index into `Program::claims`: why not.
  std::map<int, std::string> open;
  std::map<int, std::string> doubts;  // For each state that is not shown to contract: why not.
  // On an RDU, where stochastic roundings reach the tensor: a bound that holds for any one input, over the declared
  // steps, with a probability of kLikelihood.
  std::map<int, double> likely_errors;
  std::vector<Suspect> suspects;
  double quick_cost = 0;  // Of one of the quick proofs below, in cells.
};

// The rules bound each tensor. Where that is not enough, the sizes and ranges are split, worst part first, and then
// Z3 is asked. All limits count work, never time.
Proofs prove(const Plan& plan, const QuerySink& sink = {});

// With a small part of that effort, and without Z3, for asking what a proof owes to each thing. `steps` limits the run.
std::map<int, double> quick_errors(const Plan& plan, const Constants& constants, std::optional<int64_t> steps);
bool quickly_proves(const Plan& plan, const Claim& claim);

}  // namespace tpcheck
