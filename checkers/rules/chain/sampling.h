#pragma once

#include <functional>

#include "checkers/rules/chain/chain.h"
#include "checkers/rules/chain/source.h"

// Searches a chain's sources for bad values, by following the built-in kernels' arithmetic on the host. Its library
// functions are correctly rounded and its ideal is a double, so a score is a guess, which only a replay confirms.
namespace tpcheck::rules {

struct Sample {
  size_t cell = 0;
  std::vector<double> values;  // Of each source. Only those with a type vary.
  double score = 0;
};

struct Hunt {
  std::function<double(double computed, double ideal)> score;
  std::vector<Box> starts;    // Where the score is likely to be greatest.
  double enough = kInfinity;  // A score that ends the search.
  size_t wanted = 1;
  uint64_t seed = 0;
  double effort = 0;  // In cells.
};

// The distinct samples of greatest score, in descending order; at least one. Few values are all tried.
std::vector<Sample> worst_samples(const Program& program, const Chain& chain, const std::vector<Sources>& cells,
                                  const Hunt& hunt);

// The distance of a computed value from its ideal: infinite where either is undefined.
double sampled_error(double computed, double ideal);

}  // namespace tpcheck::rules
