#pragma once

#include <span>

#include "checkers/fuzz/trial.h"
#include "checkers/fuzz/weakenings.h"
#include "checkers/witness/recipe.h"
#include "program/parser.h"

namespace tpcheck {

struct Fault {
  Case input;
  std::optional<WrongElement> wrong;
};

// Kernels that have left their plan, and what is known of them.
struct Departure {
  const Program& program;
  const ParseOptions& parsing;
  const Target& target;
  std::vector<Fault> faults;      // Cases that show it, the cheapest first.
  std::span<const Probe> probes;  // Those that a weaker plan must pass too.
  Habits habits;
};

struct WeakerPlan {
  std::vector<std::string> declarations;  // None if no plan was found.
  bool overflows = false;                 // The kernels keep to it, but on the declared ranges it overflows.
  bool is_erratic = false;                // The same inputs also gave a right result, so no plan was sought.
  bool is_vacuous = false;                // A badly wrong result would keep to it too.
  bool is_exhaustive = true;              // Otherwise the work ran out, before all were tried or all cases run.
};

// The declarations with which the kernels keep to the plan: the fewest and mildest that fit their habits, or, where
// those were not seen, the ones that leave the least room.
WeakerPlan weaker_plan(const Departure& departure);

}  // namespace tpcheck
