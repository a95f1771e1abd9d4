#pragma once

#include <optional>
#include <vector>

#include "numeric/mag.h"
#include "program/program.h"

namespace tpcheck {

// Half an ulp of f32 and a whole one, relative to the value, at their largest.
inline constexpr double kHalfUlp = 0x1p-24;
inline constexpr double kUlp = 0x1p-23;
inline constexpr double kLeastNormal = 0x1p-126;

// Whose kernels the plan describes. The built-in ones use fewer of the freedoms that the language grants.
enum class Kernels { Any, BuiltIn };

// What a program permits at each node, beyond what the node itself says.
struct Plan {
  Plan(const Program& program, Kernels kernels);

  struct NodePlan {
    int bits = 53;       // No permitted value has more significant bits.
    bool wide = false;   // A value may be one that f32 does not hold, and its error does not yet count rounding it.
    bool wraps = false;  // An integer that is cut to its type's width, or less, before anything depends on the rest.
    std::optional<NodeId> addend;  // What is added to this sum next, and may be its starting value.
  };

  const Program& program;
  Kernels kernels;
  std::vector<NodePlan> nodes;
  bool overflows = true;  // False asks what the plan would permit if floats had no largest value.

  bool fast() const { return program.math == Math::Fast; }
  bool any_kernel() const { return kernels == Kernels::Any; }
};

}  // namespace tpcheck
