#pragma once

#include <span>

#include "numeric/interval.h"
#include "numeric/mag.h"
#include "numeric/sum_order.h"

// The error of a sum in one known order, short of overflow. Subnormals are kept.
namespace tpcheck::rules {

struct OrderedSum {
  SumOrder order;
  Rounding acc;
  Generation generation = Generation::Hopper;
  Mag most = kUnbounded;  // No partial sum is larger, before or after it is rounded.
};

struct OrderedTerm {
  Enclosure value;
  int exponent = 0;  // The greatest that a tensor core may take it to have.
};

// For terms that each have a range of their own.
Mag error_in_order(const OrderedSum& sum, std::span<const OrderedTerm> terms);

// What holds for every term.
struct AlikeTerms {
  double largest = 0;
  int quantum = kNoQuantum;
  int bits = 64;
  int exponent = 0;
};

// Any of the terms may be zero, so this also bounds the sum with some left out. It takes a few microseconds, or
// `thoroughly` up to a millisecond, and is then less by up to a half.
Mag error_in_order(const OrderedSum& sum, const AlikeTerms& terms, bool thoroughly);

// The loss of one block on a tensor core. The sum so far is at most `before`, and the result at most `after`. Each of
// the terms stands for `copies`.
Mag loss_of_block(const TensorCore& unit, Mag before, Mag after, int quantum, std::span<const OrderedTerm> terms,
                  int64_t copies = 1);

// The error of rounding a multiple of 2^quantum of at most this size, which is the sum of a value of the accumulator
// and another of at most `addend`.
Mag error_of_addition(const Rounding& acc, Mag size, int quantum, Mag addend);

}  // namespace tpcheck::rules
