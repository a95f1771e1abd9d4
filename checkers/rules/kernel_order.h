#pragma once

#include <string>

#include "checkers/rules/rdu_product.h"
#include "checkers/rules/summation.h"
#include "numeric/sum_order.h"

// Narrows the rule for a sum to the orders in which the built-in kernels add it.
namespace tpcheck::rules {

// The tensor cores whose sums stand for all that the built-in kernels may meet, the oldest first.
std::vector<Generation> generations_of(const Plan& plan);

// The orders in which the target's built-in kernels add, whoever's kernels the plan is for. See cuda::row_orders and
// cuda::sum_orders. A product on several chips has only the order that is nearest to theirs.
std::vector<SumOrder> row_orders(const Plan& plan, const op::Accumulation& accumulation, Extent length);
std::vector<SumOrder> sum_orders(const Plan& plan, NodeId node, const SizeBox& box);

// One factor of each term of a sum. Without a stride, the first cell stands for all.
struct FactorLine {
  Enclosure all = point(1);
  const Enclosure* first = nullptr;
  int64_t stride = 0;
};

// The orders of a step that is a Matmul, or a Reduce that adds.
class KernelOrders {
 public:
  // `sums` is the number of cells that will be bounded, which sets how much work each may take.
  KernelOrders(const Step& step, int64_t sums);

  // False for a user's kernel, a product of codes, and inside a fused kernel.
  bool known() const { return !orders_.empty(); }

  // With its coarser roundings, and for built-in kernels their depth.
  Summation narrowed(Summation summation) const;
  // In a proof, the error that following the orders finds, short of overflow; else no bound. A Reduce has no second
  // factors. For a scan this holds for every running sum.
  Mag error(const Terms& terms, const Summation& summation, const FactorLine& a, const FactorLine& b = {}) const;

 private:
  const Step& step_;
  int64_t sums_;
  bool rounds_operands_;
  std::vector<SumOrder> orders_;
  std::vector<Generation> generations_;
  std::optional<RduProduct> on_chips_;
};

// The outcome of a sum, given another bound on its error that holds unless it overflows.
Outcome with_error(const Outcome& outcome, const Enclosure& exact, Mag error);

// In a few words, the order that a proof takes a node to add in: "32 strided lanes, joined in a tree". Empty where it
// takes none but the declared one, or the node does not add.
std::string describe_order(const Plan& plan, NodeId node);

}  // namespace tpcheck::rules
