#pragma once

#include <optional>
#include <span>
#include <vector>

#include "numeric/block_coding.h"
#include "numeric/random.h"
#include "program/formula.h"

namespace tpcheck {

// The blocks of a format that are valid for a range: those whose scales decode every code inside it.
class ValidBlocks {
 public:
  using PerGroup = std::array<double, kMaxBlockGroups>;

  // The ends of the range are values of f32.
  ValidBlocks(BlockFormat format, Range range);

  BlockFormat format() const { return format_; }
  const BlockCoding& coding() const { return coding_; }
  // As far as the format reaches into it.
  Range range() const { return range_; }

  // Whether there are any. Without a minimum, the range must hold zero. Making a block needs that there are.
  bool exist() const;
  // A value outside the range that the block's scales can encode.
  std::optional<float> escape(const BlockFields& fields) const;

  // With random codes, multipliers and minima, and a scale of either sign, uniform up to the largest.
  BlockFields draw(Random& random) const;
  // Near `values`, by scales that span each group and are then refined by least squares.
  BlockFields fit(std::span<const float> values) const;

  // The steps of making a block, in their order. Each comes as near to what is wanted as a valid block can.
  void set_multipliers(const PerGroup& wanted, BlockFields& fields) const;
  // A group's base is the value of the code 0. False if no minimum lies in the range.
  bool set_bases(PerGroup wanted, BlockFields& fields) const;
  // NVFP4 has no scale of its own, and this goes into its multipliers.
  void set_scale(double wanted, BlockFields& fields) const;
  void set_codes(std::span<const float> wanted, BlockFields& fields) const;
  void draw_codes(Random& random, BlockFields& fields) const;
  // Sets the stored sums, and lowers the scale if they would overflow.
  BlockFields finished(BlockFields fields) const;

  // Of the sign of `direction`, for the block's multipliers and bases.
  double largest_scale(const BlockFields& fields, double direction) const;
  // The multiplier of the largest magnitude.
  double widest_multiplier() const { return widest_multiplier_; }

 private:
  bool holds(double x) const { return x >= range_.lo && x <= range_.hi; }
  uint8_t nearest_code(float level) const;
  void set_entries(std::span<float> levels, BlockFields& fields) const;

  BlockFormat format_;
  BlockCoding coding_;
  std::array<float, 2> end_levels_;  // The least and greatest code, with their deltas.
  Range range_;
  std::vector<std::pair<double, uint8_t>> multipliers_;  // Ascending, each with its stored form.
  double widest_multiplier_;
  // For each half unit from -128 up: the stored form of the nearest code, or the rank of a codebook's nearest level.
  std::array<uint8_t, 512> nearest_codes_{};
  std::vector<uint16_t> nearest_entries_;  // For each run of levels, by the number that its ranks are the digits of.
};

}  // namespace tpcheck
