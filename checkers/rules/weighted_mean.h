#pragma once

#include "checkers/rules/summation.h"
#include "reference/attention.h"

// The second half of attention, for one query: from its scores to the mean of the values that they weight.
namespace tpcheck::rules {

// One query of a block.
struct Query {
  const reference::AttentionScores& scores;
  int64_t row;
  std::span<const Mag> errors;         // Of each visible key's logit.
  const Grid<Enclosure>& values;       // [keys, E]
  std::span<const Enclosure> outputs;  // The exact ones.
};

// What the outputs may be.
std::vector<Outcome> weighted_means(const Query& query, const op::Attention& operation, const Step& step);

// How far the errors of the logits, and these of the values, move the outputs.
std::vector<Drift> weighted_mean_drifts(const Query& query, const Grid<Enclosure>& value_errors);

}  // namespace tpcheck::rules
