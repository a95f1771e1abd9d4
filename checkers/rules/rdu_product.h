#pragma once

#include <string>

#include "checkers/rules/plan.h"
#include "checkers/rules/spills.h"
#include "kernels/rdu/product_plan.h"
#include "numeric/sum_order.h"

namespace tpcheck::rules {

// How the chips of an RDU add the terms of a Matmul, at any length in an extent.
class RduProduct {
 public:
  RduProduct(const Plan& plan, NodeId node, Extent terms);

  const rdu::ProductPlan plan;

  // No length has more chips, or a longer share.
  int chips() const { return shares_.chips; }
  int64_t first_of(int chip) const { return chip * shares_.each; }
  SumOrder order_on(int chip) const;
  // The nearest that one SumOrder comes to all the chips and their all-reduce.
  SumOrder whole_order() const;
  // The most additions that a term passes through, after those of its chip.
  int64_t depth_of_all_reduce() const;
  Spills spills() const;

  // Of an all-reduce in f32 or f64, and of rounding its total to f32. The terms are multiples of 2^quantum of at most
  // `largest`, the chips err by `of_chips` together, and no partial sum is above `most`.
  Mag error_of_all_reduce(Mag largest, int quantum, Mag of_chips, Mag most) const;

  // "ascending index on each of 2 chips, all-reduced in f64 in their order".
  std::string text() const;

 private:
  const Machine& machine_;
  Extent terms_;
  rdu::Shares shares_;
};

}  // namespace tpcheck::rules
