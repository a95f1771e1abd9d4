#pragma once

#include <optional>

#include "checkers/rules/families.h"

// An encoded value is `scale * code - offset`, or two words times two scales. A kernel need not decode it: it may sum
// the codes' products and the offsets apart, and apply the scales to those sums. Its error then follows the magnitudes
// of those parts. These rules carry what bounds them from a tensor's encoding to the sum that reads it.
namespace tpcheck::rules {

// The values under one stored sum of Q8_1.
inline constexpr int kSumLength = 32;

// What a stored sum that is off by `gap` changes where `factor` multiplies it. An infinite one spoils even a zero.
inline Mag through_gap(Mag gap, Mag factor) { return gap.bounded() ? gap * factor : gap; }

// Of the result of a step whose own outcomes are these; none where a kernel must take its values as they are.
std::optional<Parts> parts_of(const Step& step, const Grid<Outcome>& outcomes);

// Of an operand, which may be plain values: each is then one part with one factor.
Parts operand_parts(const Step& step, int operand);

// Of encoded values of at most the magnitude `largest`.
Factors factors_of(const Encoding& encoding, Mag largest, Mag largest_scale, const Plan& plan);

// Of the products of one value from each tensor.
Factors operator*(const Factors& a, const Factors& b);

Parts without_offsets(const Factors& factors, const Extents& extents);
Parts collapsed(const Parts& parts);
// One cell that covers all of both.
Parts hull(const Parts& a, const Parts& b);

// For each node, whether its bound may have parts in some case.
std::vector<bool> nodes_with_parts(const Program& program);

}  // namespace tpcheck::rules
