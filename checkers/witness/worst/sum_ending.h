#pragma once

#include "checkers/witness/site.h"
#include "checkers/witness/worst/sum_search.h"

// What becomes of a sum on its way to the subject.
namespace tpcheck::witness {

// The subject is scale * sum + offset, rounded. Where it is anything else, this is the sum itself.
struct Ending {
  double scale = 1;
  double offset = 0;
  std::optional<Rounding> rounding;  // The narrowest, if that is narrower than f32.
  std::map<int, Tensor> biases;      // Those that vary, with the values that give the offset.
};

// For a sum of this sign, which a bias then adds to. Of a bias with data, the element for `line` counts, or without
// one the largest.
Ending ending_of(const Site& site, int sign, std::optional<int64_t> line);

// Moves a few of the terms, so that the last rounding loses what it can too. Returns the subject's error.
double land(std::vector<Term>& terms, const SumTask& task, const Ending& ending);

}  // namespace tpcheck::witness
