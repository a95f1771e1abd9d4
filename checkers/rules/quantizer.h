#pragma once

#include <functional>
#include <span>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// What a quantizer may make of one block: the values that share a scale.
namespace tpcheck::rules {

inline constexpr double kInt8Limit = 127;
// Two int8 words take their scale from at least this magnitude.
inline constexpr double kLeastTwoWordSize = 1e-30;

// The decoded value that one element of the block may get.
using BlockQuantizer = std::function<Outcome(const Enclosure& element)>;

// `block` holds every element of the block. One enclosure may stand for several.
BlockQuantizer quantizer_of(const Encoding& encoding, std::span<const Enclosure> block, const Plan& plan);

// No element of a block of this length errs by more than floor + relative a, where a is its largest magnitude.
struct BlockError {
  int length;
  Mag floor;
  Mag relative;
};

// For the encodings with integer codes of 8 bits or more, and magnitudes below 2^100.
std::optional<BlockError> block_error(const Encoding& encoding, const Plan& plan);

// The f32 scale that a block of int8 codes may get, before it is stored.
Enclosure int8_scale(std::span<const Enclosure> block, const Plan& plan);

}  // namespace tpcheck::rules
