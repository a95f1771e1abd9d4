#pragma once

#include "checkers/rules/summation.h"

// LogitErrors of attention.cpp in vectors, for a summation that `is_plain`, with no coarser arithmetic and no parts.
namespace tpcheck::rules {

struct PlainLogits {
  const Summation& summation;
  const Plan& plan;
  Mag scale;
  Mag of_built_in;  // Of a scaled dot.
  double least_normal_query;
  double least_normal_key;
};

// The scores of one query. `query` and `keys` hold the factors of its dots.
struct ScoreRow {
  Enclosures dots;
  const Mag* sizes;
  Enclosure query;
  Enclosures keys;
  Enclosures biases;
};

Leftovers find_logit_errors(const PlainLogits& how, const ScoreRow& row, Mag* errors);

}  // namespace tpcheck::rules
