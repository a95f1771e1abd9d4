#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "numeric/random.h"

// Small mechanical changes to PTX.
namespace tpcheck::bench {

inline constexpr std::array<std::string_view, 6> kMutationKinds = {
    "loop bound", "predicate", "rounding mode", "narrow accumulator", "constant", "swapped operands"};

struct Mutant {
  size_t kind = 0;
  int source_line = 0;  // In the kernel's own file.
  std::string before;
  std::string after;
  std::string ptx;
  std::string trapping_ptx;  // With a trap in the statement's place.
};

// Up to `count` of each kind, drawn evenly from all places in the kernels of these names.
std::vector<Mutant> mutants_of(const std::string& ptx, const std::vector<std::string>& kernels, size_t count,
                               Random random);

}  // namespace tpcheck::bench
