#pragma once

#include <bit>
#include <span>

#include "checkers/rules/families.h"
#include "checkers/rules/fp8_unit.h"
#include "checkers/rules/spills.h"

// The rule for adding many terms, shared by sums, means, scans, matrix products and the normalising operations.
namespace tpcheck::rules {

inline constexpr Rounding kTensorCoreRounding = {Scalar::F32, Rounding::Mode::TowardZero};

// What is known of the terms of one sum. Zero terms add no error, and are not counted.
struct Terms {
  int64_t count = 0;
  Mag largest;
  Mag positive;  // The sum of the positive terms, and of the magnitudes of the negative ones.
  Mag negative;
  Mag magnitude;  // The sum of all magnitudes.
  int quantum = kZeroQuantum;
  Mag hidden;  // A tensor core aligns terms to the largest, counting a subnormal factor as the least normal number.

  static Terms of(const RowFacts& row) {
    return {row.nonzero, tpcheck::magnitude(row.hull), row.positive, row.negative, row.magnitude, row.hull.quantum};
  }

  // Counts `copies` more terms within `x`.
  void add(const Enclosure& x, int64_t copies = 1);
  bool have_one_sign() const { return positive == 0 || negative == 0; }
};

// How the terms are added.
struct Summation {
  Rounding acc;
  op::Order order = op::Order::Any;
  int64_t length = 0;         // The number of terms, zeros included.
  int64_t depth = 0;          // The most additions that a term passes through.
  int term_bits = 64;         // No term has more significant bits.
  bool rounds_terms = false;  // Each term may be rounded to f32 first, as a product is.
  int tensor_core_block = 0;  // The fewest terms in a tensor-core instruction; 0 where none may be used.
  Spills spills;
  std::optional<Fp8Unit> fp8_unit;
};

// A sum of `length` terms in any order that `accumulation` permits.
Summation summation_of(const op::Accumulation& accumulation, int64_t length);
// The same in a normalising operation or a logsumexp, where the built-in kernels use a shallower tree. A block takes
// the longest rows, and is shallower than a warp on shorter ones: so give the least length too, where it is known.
Summation row_summation(const op::Accumulation& accumulation, Extent length, const Plan& plan);

// The tensor-core block for products of these two operands of a step.
int tensor_core_block(const op::Accumulation& accumulation, const Step& step, int left, int right);
// Whether an operand is an integer that f64 may not hold, so that even a sum in f64 rounds it as it reads it.
bool has_long_integers(const Step& step);
// The least normal number of the tensor-core format that holds this type.
double least_normal_factor(Scalar type);
// The size that a tensor core may take a product to have, where one factor is a multiple of 2^quantum of this type and
// may be subnormal, and the other is at most `other`.
Mag hidden_size(int quantum, Scalar type, Mag other);

// Whether dividing by this length only shifts the exponent.
inline bool is_exact_divisor(Extent length) {
  return length.fixed() && std::has_single_bit(static_cast<uint64_t>(length.lo));
}

// The sum's result, where `exact` holds the exact sum. A kernel may start the sum from a value in `start`, in place of
// adding that afterwards; the result then stands for its total less that value.
Outcome summed(const Enclosure& exact, const Terms& terms, const Summation& summation, const Step& step,
               const Enclosure& start = point(0));

// Whether summation_lanes.h covers such sums of products.
bool is_plain(const Summation& summation, const Plan& plan);

// For `count` terms of one sign that are not zero, apart from underflow: a bound on |log(computed / exact)|, and one
// on computed / exact, which is smaller for long sums.
Mag log_error_of_sum(int64_t count, const Summation& summation);
Mag growth_of_sum(int64_t count, const Summation& summation);

// Every partial sum of a sequential float sum, by following it step by step. Sharper than `summed` in a case.
std::vector<Enclosure> sequential_sums(std::span<const Enclosure> terms, const Summation& summation, const Plan& plan);
bool is_worth_following(const Summation& summation, const Step& step, int64_t total_terms);

}  // namespace tpcheck::rules
