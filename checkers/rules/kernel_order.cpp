#include "checkers/rules/kernel_order.h"

#include <fmt/format.h>

#include "checkers/rules/order_error.h"
#include "checkers/rules/rounding.h"
#include "kernels/cuda/builtin/sum_order.h"
#include "program/case.h"

namespace tpcheck::rules {
namespace {

using Reduction = op::Reduce::Kind;

// For one step: the terms that are followed one by one, and the sums that are bounded as if their terms were alike.
constexpr double kMostTermsFollowed = 0x1p24;
constexpr int64_t kMostThoroughSums = 4;
constexpr int64_t kMostAlikeSums = 1 << 14;

bool is_on_tensor_cores(const SumOrder& order) { return order.lane == SumOrder::Lane::TensorCores; }

bool is_scan(const Node& node) {
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  return reduce && reduce->kind == Reduction::CumulativeSum;
}

// A built-in kernel reads each operand from memory, where no rounding has been skipped.
Enclosure as_stored(Enclosure x, Scalar type) {
  x.quantum = static_cast<int16_t>(std::max<int>(x.quantum, spacing_exponent(type, mignitude(x))));
  return x;
}

Extent length_of_sum(const Program& program, const Node& node, const SizeBox& box) {
  const SymbolicShape& shape = program.nodes[node.operands[0]].shape;
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  const Extent length = (reduce ? shape[reduce->axis] : shape.back()).extent(box);
  return {std::max<int64_t>(length.lo, 1), length.hi};
}

std::optional<RduProduct> product_on_chips(const Plan& plan, NodeId id, const SizeBox& box) {
  const Node& node = plan.program.nodes[id];
  if (!plan.rdu || !std::holds_alternative<op::Matmul>(node.operation)) return std::nullopt;
  return RduProduct(plan, id, length_of_sum(plan.program, node, box));
}

// The matrix unit of an RDU rounds each product to f32 before it adds it. Of bf16 factors, only an underflow changes.
Enclosure after_underflow(const Enclosure& product) {
  return between(round_unbounded(product.lo, Scalar::F32, Direction::Down),
                 round_unbounded(product.hi, Scalar::F32, Direction::Up),
                 std::max<int>(product.quantum, spacing_exponent(Scalar::F32, 0)));
}

}  // namespace

// The built-in kernels need sm_80. Ada adds their factors as Ampere does, and Blackwell as Hopper does.
std::vector<Generation> generations_of(const Plan& plan) {
  return plan.generation ? std::vector{*plan.generation} : std::vector{Generation::Ampere, Generation::Hopper};
}

std::vector<SumOrder> row_orders(const Plan& plan, const op::Accumulation& accumulation, Extent length) {
  if (!plan.rdu) return cuda::row_orders(accumulation, length);
  return {{length.hi, accumulation.order == op::Order::Sequential ? 1 : length.hi}};
}

std::vector<SumOrder> sum_orders(const Plan& plan, NodeId id, const SizeBox& box) {
  if (!plan.rdu) return cuda::sum_orders(plan.program, id, box);
  const Node& node = plan.program.nodes[id];
  if (const std::optional<RduProduct> product = product_on_chips(plan, id, box))
    return product->plan.path == rdu::ProductPlan::Path::Codes ? std::vector<SumOrder>()
                                                               : std::vector{product->whole_order()};
  return row_orders(plan, std::get<op::Reduce>(node.operation).accumulation, length_of_sum(plan.program, node, box));
}

KernelOrders::KernelOrders(const Step& step, int64_t sums)
    : step_(step), sums_(sums), rounds_operands_(has_long_integers(step)), generations_(generations_of(step.plan)) {
  if (step.plan.any_kernel() || !is_float(step.node.type)) return;
  orders_ = sum_orders(step.plan, step.id, step.scope.box);
  if (auto product = product_on_chips(step.plan, step.id, step.scope.box)) on_chips_.emplace(*product);
}

Summation KernelOrders::narrowed(Summation summation) const {
  if (step_.plan.any_kernel()) {
    const auto* matmul = std::get_if<op::Matmul>(&step_.node.operation);
    op::Accumulation declared = matmul ? matmul->accumulation : std::get<op::Reduce>(step_.node.operation).accumulation;
    declared.partials = step_.facts().partials;
    summation.spills = declared_spills(declared, summation.length, step_.facts().addend.has_value());
    summation.fp8_unit = Fp8Unit::of(declared, summation.length, step_, matmul ? 2 : 1);
  } else if (on_chips_ && step_.facts().partials) {
    summation.spills = on_chips_->spills();
  }
  if (step_.plan.any_kernel() || summation.order != op::Order::Any) return summation;
  if (on_chips_) {
    summation.depth = on_chips_->order_on(0).depth() + on_chips_->depth_of_all_reduce();
    return summation;
  }
  if (const auto depth =
          step_.plan.rdu ? std::nullopt : cuda::fused_depth(step_.plan.program, step_.id, summation.length)) {
    summation.depth = std::min(summation.depth, *depth);
    summation.tensor_core_block = 0;
  }
  if (!known()) return summation;
  summation.depth = 0;
  summation.tensor_core_block = 0;
  for (const SumOrder& order : orders_) {
    summation.depth = std::max(summation.depth, order.depth());
    // The oldest generation has the shortest blocks.
    if (is_on_tensor_cores(order)) summation.tensor_core_block = order.unit(generations_.front()).block;
  }
  return summation;
}

Mag KernelOrders::error(const Terms& terms, const Summation& summation, const FactorLine& a,
                        const FactorLine& b) const {
  const bool is_moderate = terms.largest > 0x1p-900 && terms.largest < 0x1p900;
  if (!known() || rounds_operands_ || !step_.operands[0].tracks_error() || !is_float(summation.acc.type) ||
      !summation.spills.empty() || !is_moderate || !is_finite(a.all) || !is_finite(b.all))
    return kUnbounded;
  const bool multiplies = step_.operands.size() == 2;
  const auto type_of = [&](int operand) { return step_.operand_node(operand).type; };
  const auto bits_of = [&](int operand) {
    return std::min(step_.operand_facts(operand).bits, format_of(type_of(operand)).precision);
  };
  const auto stored = [&](const Enclosure& x, int operand) {
    return step_.operand_facts(operand).stored ? x : as_stored(x, type_of(operand));
  };
  const bool underflows_first = on_chips_ && on_chips_->plan.path == rdu::ProductPlan::Path::Floats;
  const auto term_of = [&](const Enclosure& x, const Enclosure& y, Scalar factors) -> OrderedTerm {
    if (!multiplies) return {stored(x, 0)};
    const auto exponent = [&](const Enclosure& factor) {
      return std::max(exponent_of(magnitude(factor)), format_of(factors).min_exponent);
    };
    const Enclosure product = stored(x, 0) * stored(y, 1);
    return {underflows_first ? after_underflow(product) : product, exponent(x) + exponent(y)};
  };
  const auto at = [](const FactorLine& line, int64_t k) { return line.first ? line.first[k * line.stride] : line.all; };
  const auto whole = [&](const FactorLine& line) { return line.stride == 0 ? at(line, 0) : line.all; };

  // A partial sum is at most the computed sum of its terms of one sign.
  const Mag underflows = underflow_error(summation.acc) * (2 * static_cast<double>(terms.count));
  const Mag most = (max(terms.positive, terms.negative) + underflows) * growth_of_sum(terms.count, summation);
  const bool follows = (a.stride != 0 || b.stride != 0) && !is_scan(step_.node) && step_.facts().own_weight > 0 &&
                       static_cast<double>(sums_) * static_cast<double>(summation.length) <= kMostTermsFollowed;
  const Mag largest = underflows_first ? after_underflow(point(terms.largest.value)).hi : terms.largest;
  const auto followed = [&](const OrderedSum& sum, int64_t first) {
    if (!follows) return kUnbounded;
    std::vector<OrderedTerm> each(sum.order.length);
    for (int64_t k = 0; k < sum.order.length; ++k)
      each[k] = term_of(at(a, first + k), at(b, first + k), sum.order.factors);
    return error_in_order(sum, each);
  };
  const auto as_if_alike = [&](const OrderedSum& sum) {
    if (sums_ > (follows ? kMostThoroughSums : kMostAlikeSums)) return kUnbounded;
    const OrderedTerm any = term_of(whole(a), whole(b), sum.order.factors);
    const AlikeTerms alike = {std::min(magnitude(any.value), largest.value), any.value.quantum,
                              bits_of(0) + (multiplies ? bits_of(1) : 0), any.exponent};
    return error_in_order(sum, alike, sums_ <= kMostThoroughSums);
  };
  if (on_chips_) {
    const auto on = [&](int chip) {
      return OrderedSum{.order = on_chips_->order_on(chip), .acc = summation.acc, .most = most};
    };
    const int last = on_chips_->chips() - 1;
    Mag one_by_one;
    for (int chip = 0; chip <= last; ++chip) one_by_one += followed(on(chip), on_chips_->first_of(chip));
    Mag error = min(one_by_one, as_if_alike(on(last)) + (last > 0 ? as_if_alike(on(0)) * last : 0));
    if (underflows_first && terms.quantum < spacing_exponent(Scalar::F32, 0)) error += underflows;
    return error + on_chips_->error_of_all_reduce(largest, terms.quantum, error, most);
  }
  const auto error_of = [&](const OrderedSum& sum) { return min(followed(sum, 0), as_if_alike(sum)); };
  Mag error;
  for (const SumOrder& order : orders_) {
    for (const Generation generation :
         std::span(generations_).first(is_on_tensor_cores(order) ? generations_.size() : 1))
      error = max(error, error_of({order, summation.acc, generation, most}));
  }
  return error;
}

Outcome with_error(const Outcome& outcome, const Enclosure& exact, Mag error) {
  if (!outcome.drift.absolute.bounded() || !(error < outcome.drift.absolute)) return outcome;
  return {intersection(outcome.allowed, widened(exact, Drift::of(error))),
          {error, min(outcome.drift.floor, error), outcome.drift.floor < error ? outcome.drift.relative : 0}};
}

std::string describe_order(const Plan& plan, NodeId id) {
  const Program& program = plan.program;
  const Node& node = program.nodes[id];
  if (plan.any_kernel() || !is_float(node.type)) return {};
  const Scope scope = {whole_box(program)};

  const auto* matmul = std::get_if<op::Matmul>(&node.operation);
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  const auto* normalize = std::get_if<op::Normalize>(&node.operation);
  const bool adds = reduce && reduce->kind != Reduction::Max && reduce->kind != Reduction::Min;
  if (!matmul && !adds && !normalize) return {};
  const op::Accumulation& accumulation = matmul ? matmul->accumulation
                                         : adds ? reduce->accumulation
                                                : normalize->accumulation;
  if (const std::optional<RduProduct> product = product_on_chips(plan, id, scope.box)) return product->text();
  if (accumulation.order == op::Order::Sequential) return {};
  if (!plan.rdu && cuda::fused_depth(program, id, 1)) return "strided lanes of a fused kernel, joined in a tree";

  std::vector<std::string> texts;
  for (const SumOrder& order :
       normalize ? row_orders(plan, accumulation, scope.extents(node.shape).back()) : sum_orders(plan, id, scope.box)) {
    if (std::ranges::count(texts, order.text()) == 0) texts.push_back(order.text());
  }
  return fmt::format("{}", fmt::join(texts, "; or "));
}

}  // namespace tpcheck::rules
