#pragma once

#include <set>
#include <string>
#include <vector>

#include "checkers/fuzz/shrink.h"

namespace tpcheck {

// What the kernels' instructions show of a wrong value.
struct Blame {
  bool was_watched = false;  // Only the executor shows them.
  Location line;
  std::string deed;  // What happened there; empty if no line is to blame.
  // Of the roundings that the plan does not account for. One of them may be a declared one of a value that is wrong.
  std::vector<Rounding> roundings;
  // Of those inside an operation that may be additions. Its plan may account for fewer than the kernel makes.
  std::vector<Rounding> sum_roundings;
  std::set<Scalar> nearest_types;        // To which some instruction rounded to nearest.
  std::set<std::string> approximations;  // Of 16 bits, by the names that `allow` takes.
  bool is_doubtful = false;              // The line may be just that.
};

// Runs the last step again while it watches each floating-point instruction. A line is named where an infinity or NaN
// first arises, or a rounding that the plan lacks takes place, if changing that result changes the wrong element.
Blame blame(const Plan& plan, const Target& target, const Exhibit& exhibit);

}  // namespace tpcheck
