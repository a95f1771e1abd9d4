#pragma once

#include "checkers/rules/bound.h"

// The sums over an attention's keys that weighted_mean.cpp needs for each output, in vectors, rounded to nearest.
namespace tpcheck::rules {

// What is known of one key that may be visible, once its logit has moved by its error. All are upper bounds.
struct Share {
  int64_t key;
  double gap;     // Below the largest logit.
  double weight;  // The moved p.
  double shared;  // o moves by at most the sum of these times |v - o|.
  double apart;   // The error of a alone, or its rounding, which b may share.
};

// One entry for each output.
struct ColumnSums {
  std::vector<double> lo, hi;  // Of v.
  std::vector<double> size;    // sum weight |v|
  std::vector<double> shared;  // sum shared |v - o|
  std::vector<double> apart;   // sum apart max(|v|, |v - o|)
};

ColumnSums column_sums(std::span<const Share> shares, const Grid<Enclosure>& values, Enclosures outputs);

}  // namespace tpcheck::rules
