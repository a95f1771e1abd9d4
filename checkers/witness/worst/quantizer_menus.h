#pragma once

#include "checkers/witness/worst/feed.h"
#include "numeric/block_coding.h"

// The values worth giving to the elements that share a scale. They are found by trying the quantizer itself, so one
// search serves every format, input type and chain of roundings.
namespace tpcheck::witness {

struct Pick {
  double given = 0;  // To the tensor, or where the feed is indirect, to the stage after that.
  double ideal = 0;  // Of the operand.
  double computed = 0;
};

// What the elements of one block may be, once its scale is fixed.
struct Menu {
  std::vector<Pick> anchors;   // The elements that a quantizer takes the scale from.
  BlockFields scales;          // Or the stored scales of a tensor in a block format.
  std::vector<Pick> picks;     // Many, on both sides of ties.
  std::vector<Pick> extremes;  // Those that have the most error, the most size, or some mix of both.
};

// The largest magnitude and the largest error among some picks.
struct Reach {
  double size = 0;
  double error = 0;
};

Reach reach_of(std::span<const Menu> menus);

struct MenuRequest {
  std::span<const Stage> stages;  // From the operand back, and none indirect.
  Range range;                    // Of the given values.
  Scalar type = Scalar::F32;
  double margin = 0;         // The distance to keep from a tie, relative to the value.
  bool stays_small = false;  // Whether to take only the ties nearest to zero.
};

// For a tensor of plain values.
std::vector<Menu> menus_of_values(const MenuRequest& request);
// For one in a block format, which must have valid blocks for the range.
std::vector<Menu> menus_of_blocks(const MenuRequest& request, BlockFormat format);

// The tiles that share a scale.
ScaledCodes tiles_of(const Encoding& encoding);

}  // namespace tpcheck::witness
