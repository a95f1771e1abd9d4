#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "numeric/format.h"
#include "program/edited.h"

// Declarations that would let a program's plan permit more.
namespace tpcheck {

struct Weakening {
  std::string name;  // "`acc = f16` on line 5"
  std::vector<Splice> splices;
  std::string added;               // A new statement.
  std::optional<Rounding> rounds;  // If all it does is permit this rounding of one value.
};

// What the kernels may be doing.
struct Habits {
  bool were_seen = true;  // Otherwise they are guesses.
  std::vector<Rounding> roundings;
  std::vector<Rounding> sum_roundings;   // Tried only as options of operations.
  std::set<Scalar> nearest_types;        // A result of such a type is seldom truncated, so that is tried last.
  std::set<std::string> approximations;  // By the names that `allow` takes.
  bool may_use_fp8_unit = false;
  std::set<Scalar> tensor_types;
  std::set<Scalar> scratch_types;  // Of the work buffers, which are likely to hold the parts of a sum.
};

// The mildest first: freedoms that need no type, and then for each of the roundings, the finest first, an option of an
// operation, a type on a result, and a rounding inside an expression. Not every one gives a valid program.
std::vector<Weakening> weakenings_of(const Editor& editor, Habits habits);

std::string weakened(const Editor& editor, std::span<const Weakening> weakenings);

}  // namespace tpcheck
