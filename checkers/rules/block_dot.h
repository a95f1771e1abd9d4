#pragma once

#include <optional>

#include "checkers/rules/summation.h"

// The rule for a sum that a kernel may take in parts (see parts.h), with scales applied to partial sums.
namespace tpcheck::rules {

// What offsets add to the terms of one sum.
struct PartSums {
  int64_t count = 0;  // Of the terms with a part that is not zero. Where no term has an offset, this may be 0.
  Mag excess;         // By how much the parts' magnitudes add up to more than the terms' own.
  Mag slack;          // What the use of stored block sums may change.
};

// For each element of a Matmul, and of a Reduce along `axis`.
Grid<PartSums> part_sums_of_products(const Step& step);
Grid<PartSums> part_sums_of_rows(const Step& step, int axis);

// The most additions that an integer dot passes through in the built-in kernels.
struct IntegerDots {
  int64_t in_matvec = 0;
  int64_t in_tile = 0;        // 0 where the product is too thin for tiles.
  bool splits_words = false;  // The two words of an operand are added apart.
};

class BlockDot {
 public:
  // None where the step must sum its terms as they are.
  static std::optional<BlockDot> of_matmul(const Summation& summation, const Step& step);
  static std::optional<BlockDot> of_sum(const Summation& summation, const Step& step);

  // One sum, which would have the outcome `as_written` if its terms were plain. The rest is as for `summed`.
  Outcome outcome(const Outcome& as_written, const Enclosure& exact, const Terms& terms, const PartSums& parts,
                  const Enclosure& start) const;

 private:
  BlockDot(const Summation& summation, const Factors& factors, const Plan& plan);

  Outcome in_parts(const Enclosure& exact, Terms terms, const PartSums& parts, const Enclosure& start) const;
  Mag error_of_integer_dots(const Terms& terms, const PartSums& parts) const;
  Drift error_of_fp8_unit(Terms terms, Mag size, Mag largest_part, const Enclosure& start) const;
  bool is_exact(const Terms& terms, const PartSums& parts) const;
  Mag underflow(int64_t additions) const;

  Summation summation_;
  Factors factors_;
  const Plan* plan_;
  int64_t depth_of_parts_;  // The most additions that a part passes through, where parts are summed apart.
  std::optional<IntegerDots> integer_dots_;  // Where no kernel takes the sum in any other way.
};

}  // namespace tpcheck::rules
