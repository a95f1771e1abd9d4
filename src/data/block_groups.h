#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "data/tensor.h"

// Blocks as integer kernels see them: groups of consecutive values, each `scale * code - offset`. That number is exact
// here; a decoded value is it rounded to f32, which changes it only where there is a minimum, and for Q8_K.
namespace tpcheck {

struct GroupForm {
  int length = 32;
  // Of the signed codes that the format can store: -8 and 7 for Q4_0, -127 and 113 for IQ4_NL, -12 and 12 for MXFP4.
  int least_code = 0;
  int greatest_code = 0;
  // Kernels may multiply by `code + bias`, and take `scale * bias` times the other operand's sum away afterwards.
  int bias = 0;
  bool has_minimum = false;  // The offset is a stored minimum, of either sign.
  double delta = 0;          // IQ1's 1/8: the offset is `scale * delta`, of either sign. Otherwise the offset is 0.
};

GroupForm group_form(BlockFormat format);

struct BlockGroups {
  GroupForm form;
  std::vector<float> scales;  // One for each group, in the order of the values.
  std::vector<float> offsets;
  std::vector<int8_t> codes;  // One for each value.
  std::vector<float> sums;    // For Q8_1, the stored sum of each group. Otherwise empty.

  int code_sum(int64_t first, int count) const { return std::accumulate(&codes[first], &codes[first] + count, 0); }
};

// Of values that were decoded from a block format.
BlockGroups groups_of(const Tensor& blocks);

}  // namespace tpcheck
