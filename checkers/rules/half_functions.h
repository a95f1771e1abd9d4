#pragma once

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// What the 16-bit forms of ex2.approx and tanh.approx add to a user's functions, where the program allows them.
namespace tpcheck::rules {

// The logarithm of e^x errs by `error` + `slope` |x|, and its value by `floor` more. All are zero if none is allowed.
struct HalfExponential {
  explicit HalfExponential(const Plan& plan);

  bool is_allowed() const { return error > 0; }
  // `outcome`, or the result of one whose exact value is `exact`.
  Outcome or_half(const Outcome& outcome, const Enclosure& exact) const;
  // Its absolute error in 1 / (1 + e^-x), and its error in log(1 + e^x).
  Mag in_sigmoid() const;
  Drift in_softplus() const;

  Mag error;
  Mag slope;
  Mag floor;
  double highest = kInfinity;  // Above this it overflows, if the plan does.
};

// The absolute error of tanh.
Mag half_tanh_error(const Plan& plan);

// Whether the program allows one of these in the node.
bool may_use_half_function(const Program& program, const Node& node);

}  // namespace tpcheck::rules
