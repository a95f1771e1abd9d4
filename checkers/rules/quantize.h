#pragma once

#include <span>

#include "checkers/rules/families.h"

// The rule for rounding to codes and scales.
namespace tpcheck::rules {

// What a buffer in this encoding may hold for `x`, whose rounding it cannot skip.
Grid<Enclosure> quantized(const Encoding& encoding, const Grid<Enclosure>& x, const Plan& plan);

// The parts (see parts.h) of the result of a Quantize, and of any values that a quantizer made, short of their sums.
Parts quantized_parts(const Encoding& encoding, const Grid<Outcome>& outcomes, const Step& step);
Parts parts_of_quantized(const Encoding& encoding, const Grid<Enclosure>& values, const Plan& plan);

// The norms of the errors in the result's rows, in a proof.
RowNorms quantized_errors(const op::Quantize& operation, const Step& step);

// The two sums that a Q8_1 block may store.
struct BlockSums {
  Enclosure of_inputs;
  Enclosure of_codes;
};

// For the 32 inputs `block`, whose stored codes add up to `code_sum`.
BlockSums q8_1_sums(std::span<const Enclosure> block, double code_sum, const Plan& plan);

}  // namespace tpcheck::rules
