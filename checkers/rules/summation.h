#pragma once

#include <span>

#include "checkers/rules/families.h"

// The rule for adding many terms, shared by sums, means, scans and matrix products.
namespace tpcheck::rules {

// What is known of the terms of one sum. Zero terms add no error, and are not counted.
struct Terms {
  int64_t count = 0;
  Mag largest;
  Mag positive;  // The sum of the positive terms, and of the magnitudes of the negative ones.
  Mag negative;
  Mag magnitude;  // The sum of all magnitudes.
  int quantum = kZeroQuantum;
  Mag hidden;  // A tensor core aligns terms to the largest, counting a subnormal factor as the least normal number.

  // Counts `copies` more terms within `x`.
  void add(const Enclosure& x, int64_t copies = 1);
};

// How the terms are added.
struct Summation {
  op::Accumulation accumulation;
  int64_t length = 0;              // The number of terms, zeros included.
  int term_bits = 64;              // No term has more significant bits.
  bool rounds_terms = false;       // Each term is itself the result of an f32 operation.
  int tensor_core_block = 0;       // The fewest terms in a tensor-core instruction; 0 where none may be used.
  std::optional<Enclosure> start;  // A value that the sum may start from, in place of adding it afterwards.
};

// The tensor-core block for factors of these types.
int tensor_core_block(const op::Accumulation& accumulation, Scalar a, Scalar b);
// The least normal number of the tensor-core format that holds this type.
double least_normal_factor(Scalar type);

// The most additions that one of `count` terms passes through.
int64_t depth_of(op::Order order, int64_t count);

// The sum's result, where `exact` holds the exact sum.
Outcome summed(const Enclosure& exact, const Terms& terms, const Summation& summation, const Step& step);

// Every partial sum of a sequential float sum, by following it step by step. Sharper than `summed` in a case.
std::vector<Enclosure> sequential_sums(std::span<const Enclosure> terms, const Summation& summation, const Plan& plan);
bool is_worth_following(const Summation& summation, const Step& step, int64_t total_terms);

}  // namespace tpcheck::rules
