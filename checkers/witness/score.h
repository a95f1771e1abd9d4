#pragma once

#include "device/target.h"

namespace tpcheck {

// What a search makes large: the error of a tensor, or how far it passes a claim on it, which is above 0 if it does.
struct Aim {
  int subject = 0;  // By index into `Program::tensors`.
  const Claim* claim = nullptr;
};

struct Score {
  double value = -kInfinity;  // Infinite for a run with a fault.
  int64_t element = 0;        // Where it is reached.
  double cost = 0;            // The work that it took, in the units of case_cost.
};

// Runs a case on the target, beside the reference's first tier. It guides a search, and judges nothing.
Score score_of(const Program& program, const Target& target, const Aim& aim, Case input);

// An estimate of that work.
double scoring_cost(const Program& program, const Sizes& sizes, int64_t steps);

}  // namespace tpcheck
