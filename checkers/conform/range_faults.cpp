#include "checkers/conform/range_faults.h"

#include <fmt/core.h>

#include "checkers/conform/block_fields.h"
#include "checkers/conform/describe.h"
#include "program/record.h"
#include "reference/evaluate.h"
#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

int specials_in(const Bound& bound) { return hull_of(bound.computed.cells()).specials; }

// Whether each special value of a node is only the -inf of an operand in its place, which no overflow has a part in.
bool only_passes_masks(const Plan& plan, const Node& node, const Grid<Enclosure>& values,
                       const std::map<NodeId, Bound>& earlier) {
  const bool is_choice = is_function(node, {op::Function::Where});
  const auto operands = std::span(node.operands).subspan(is_choice ? 1 : 0);
  if (!std::holds_alternative<op::Elementwise>(node.operation) && !std::holds_alternative<op::Convert>(node.operation))
    return false;
  if (std::ranges::any_of(operands, [&](NodeId operand) { return plan.nodes[operand].wide; })) return false;
  const auto is_mask = [](const Enclosure& x) { return x.specials == kMinusInfinity && !has_reals(x); };
  const Grid<Enclosure>& first = earlier.at(operands.front()).computed;
  const Grid<Enclosure>& last = earlier.at(operands.back()).computed;
  std::atomic<bool> passes = true;
  reference::for_each_chunk({values, first, last}, values.shape(), [&](int64_t, const reference::Chunks& chunks) {
    const auto& [y, a, b] = chunks;
    for (size_t i = 0; i < y.size(); ++i) {
      if (!is_finite(y[i]) && !(is_mask(y[i]) && (is_mask(a[i]) || is_mask(b[i])))) passes = false;
    }
  });
  return passes;
}

bool is_flushed_by_record(const Evidence& evidence, int tensor) {
  if (!is_recorded(evidence.plan.program, evidence.plan.program.tensors[tensor])) return false;
  const Tensor& values = evidence.input.values.at(tensor);
  const Tensor& originals = reference::ideal_leaf(evidence.input, tensor);
  for (int64_t i = 0; i < values.size(); ++i) {
    if (values.value(i) == 0 && originals.value(i) != 0) return true;
  }
  return false;
}

using Results = std::map<NodeId, Bound>;

// What the results of a program with the same nodes could be in this case, if nothing overflowed.
Results without_overflow(const Evidence& evidence, const Program& program) {
  Plan plan = evidence.plan.of(program, evidence.plan.kernels);
  plan.overflows = false;
  const Evidence unlimited = {plan, evidence.input, evidence.computed, evidence.ideal, evidence.unseen_states};
  return walk<Bound>(program, result_nodes(program),
                     [&](NodeId id, const auto& earlier) { return unlimited.permitted(id, earlier); });
}

// None if the program has no `empty = any`.
std::optional<Program> with_empty_rows_as_zeros(const Program& program) {
  std::optional<Program> strict;
  for (size_t id = 0; id < program.nodes.size(); ++id) {
    const auto clear = [&]<class Op>(const Op& operation) {
      if constexpr (requires { operation.empty_is_any; }) {
        if (!operation.empty_is_any) return;
        if (!strict) strict = program;
        std::get<Op>(strict->nodes[id].operation).empty_is_any = false;
      }
    };
    std::visit(clear, program.nodes[id].operation);
  }
  return strict;
}

}  // namespace

bool may_leave_plan(const Plan& plan) { return plan.any_kernel() && plan.program.allow_outside_plan; }

void RangeFaults::observe(NodeId id, const Bound& permitted, const std::map<NodeId, Bound>& earlier) {
  const Node& node = program_.nodes[id];
  if (const auto* gather = std::get_if<op::Gather>(&node.operation)) {
    const Extent length = earlier.at(node.operands[0]).computed.extents()[gather->axis];
    for (const Enclosure& index : earlier.at(node.operands[1]).computed.cells()) {
      if (bad_index_ || !reference::positions_of(index, length).runs.empty()) continue;
      const std::string message = fmt::format("the declared ranges let {} take index {} of an axis of {}",
                                              describe_node(program_, id), describe(index), length.hi);
      bad_index_ = blaming_range({.kind = FindingKind::OutOfBounds, .message = message, .source = node.location},
                                 node.operands[1]);
    }
  }
  if (const auto stored = evidence_.computed.find(id); !infinite_sum_ && stored != evidence_.computed.end()) {
    if (const auto first = overflowed_block_sum(stored->second)) infinite_sum_ = {id, *first};
  }
  order_.push_back(id);
  if (permitted.computed.size() > 0) observe_part(id, permitted, earlier);
}

void RangeFaults::observe_part(NodeId id, const Bound& permitted, const std::map<NodeId, Bound>& earlier) {
  const Node& node = program_.nodes[id];
  const bool is_view =
      std::holds_alternative<op::Transpose>(node.operation) || std::holds_alternative<op::Reshape>(node.operation);
  int fresh = node.operands.empty() || is_view || has_new_specials_[id] ? kNoSpecial : specials_in(permitted);
  if (fresh == kNoSpecial) return;
  const bool is_result = std::ranges::count(result_nodes(program_), id) > 0;
  if (fresh == kMinusInfinity && !is_result && only_passes_masks(evidence_.plan, node, permitted.computed, earlier))
    return;
  has_specials_[id] = true;
  for (const NodeId operand : node.operands) fresh &= ~specials_in(earlier.at(operand));
  if (fresh != kNoSpecial) has_new_specials_[id] = true;
}

std::optional<NodeId> RangeFaults::overflow() const {
  const auto found = std::ranges::find_if(order_, [&](NodeId id) { return has_new_specials_[id].load(); });
  return found != order_.end() ? std::optional(*found) : std::nullopt;
}

// Points to the tensor with the largest value in this case, among those that vary and reach `cause`.
Finding RangeFaults::blaming_range(Finding finding, NodeId cause) const {
  const TensorDecl* widest = nullptr;
  double largest = -1;
  std::vector<NodeId> roots = {cause};
  for (size_t index = program_.tensors.size(); index-- > 0;) {
    const TensorDecl& tensor = program_.tensors[index];
    if (tensor.is_structured() && std::ranges::count(schedule(program_, roots), tensor.node) > 0)
      roots.push_back(tensor.definition);
  }
  for (const NodeId ancestor : schedule(program_, roots)) {
    const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[ancestor].operation);
    if (leaf && is_flushed_by_record(evidence_, leaf->tensor))
      finding.details.emplace_back("record",
                                   "it flushes values of " + program_.tensors[leaf->tensor].name + " to zero");
    if (!leaf || !program_.tensors[leaf->tensor].is_chosen()) continue;
    const double size = magnitude(hull_of(reference::enclose(evidence_.input.values.at(leaf->tensor)).cells()));
    if (size > largest) widest = &program_.tensors[leaf->tensor];
    largest = std::max(largest, size);
  }
  if (!widest) return finding;
  finding.details.emplace_back("fix",
                               fmt::format("{} the range of {}", widest->range ? "narrow" : "declare", widest->name));
  finding.source = widest->location;
  return finding;
}

std::optional<Finding> RangeFaults::spoiled_output(
    const std::function<bool(NodeId, int64_t, const Enclosure&)>& is_spoiled) const {
  for (const NodeId id : result_nodes(program_)) {
    if (!evidence_.computed.contains(id)) continue;
    const Tensor& values = evidence_.computed.at(id);
    for (int64_t i = 0; i < values.size(); ++i) {
      if (!is_spoiled(id, i, reference::enclose(values, i)) || !is_finite(evidence_.ideal_at(id, i))) continue;
      const std::string complaint =
          fmt::format("is {} because the declared ranges let the plan itself overflow or give NaN, from {}",
                      describe(values, i), describe_node(program_, overflow().value_or(id)));
      Finding finding = evidence_.finding_at(FindingKind::NonFinite, id, i, complaint);
      if (infinite_sum_) finding.details.emplace_back("cause", spoiled_sum().message);
      return blaming_range(std::move(finding), infinite_sum_ ? infinite_sum_->node : id);
    }
  }
  return std::nullopt;
}

Finding RangeFaults::spoiled_sum() const {
  return evidence_.finding_at(FindingKind::NonFinite, infinite_sum_->node, infinite_sum_->index,
                              "starts a q8_1 block whose sum the declared ranges let overflow its f16 field");
}

// An overflow that the plan permits is a fault if it reaches an output whose ideal is finite: as an infinity or NaN,
// or as a finite value that no run without overflow could give.
std::optional<Finding> RangeFaults::first() const {
  const TensorDecl* summed = infinite_sum_ ? program_.tensor_at(infinite_sum_->node) : nullptr;
  if (!bad_index_ && summed && summed->is_result() && is_finite(evidence_.ideal_at(summed->node, infinite_sum_->index)))
    return blaming_range(spoiled_sum(), summed->node);
  if (bad_index_ || std::ranges::none_of(has_specials_, std::identity())) return bad_index_;
  std::optional<Results> declared;
  const auto allowed = [&](NodeId id, int64_t i) {
    if (!declared) declared = without_overflow(evidence_, program_);
    return declared->at(id).computed[i];
  };
  // What `empty = any` alone leaves free is no fault of the ranges.
  const std::optional<Program> strict = with_empty_rows_as_zeros(program_);
  std::optional<Results> with_zeros;
  const auto is_of_empty_row = [&](NodeId id, int64_t i) {
    if (!strict || !may_be(allowed(id, i), kNotANumber)) return false;
    if (!with_zeros) with_zeros = without_overflow(evidence_, *strict);
    return is_finite(with_zeros->at(id).computed[i]);
  };
  const auto has_blown_up = [&](NodeId id, int64_t i, const Enclosure& value) {
    return !is_finite(value) && !is_of_empty_row(id, i);
  };
  if (auto finding = spoiled_output(has_blown_up); finding || may_leave_plan(evidence_.plan)) return finding;
  return spoiled_output([&](NodeId id, int64_t i, const Enclosure& value) {
    return !overlap(widened(value, Drift::of(kNegligible)), allowed(id, i));
  });
}

}  // namespace tpcheck
