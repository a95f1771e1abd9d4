#pragma once

#include <span>

#include "checkers/fuzz/shrink.h"
#include "checkers/witness/recipe.h"
#include "program/parser.h"

namespace tpcheck {

struct Diagnostics {
  const Plan& plan;
  const Target& target;
  const ParseOptions& parsing;
  std::span<const Probe> probes;  // The cases that a weaker plan must pass.
};

// The detail that has the line of a finding which was moved.
inline constexpr const char* kProgramLabel = "program";

// Adds the cause to a finding about a value from a user's kernels, and moves it to their line if one is to blame.
// `first` is the case in which it was found.
void diagnose(const Diagnostics& diagnostics, const Case& first, Exhibit& exhibit);

}  // namespace tpcheck
