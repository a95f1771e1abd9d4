#include "checkers/rules/chain/chain.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace tpcheck::rules {
namespace {

using F = op::Function;

// What decides a node's value, beside its operands, if nothing else does. PTX leaves the library functions some choice.
std::optional<std::string> recipe_of(const Program& program, const Node& node) {
  if (const auto* literal = std::get_if<op::Literal>(&node.operation))
    return literal->value.ratio.empty() ? std::nullopt : std::optional(literal->value.ratio);
  if (!is_float(node.type)) return std::nullopt;
  if (const auto* convert = std::get_if<op::Convert>(&node.operation)) {
    if (convert->stored || convert->rounding.mode == Rounding::Mode::Stochastic) return std::nullopt;
    return to_string(convert->rounding);
  }
  const auto* exponent =
      is_function(node, {F::Power}) ? std::get_if<op::Literal>(&program.nodes[node.operands[1]].operation) : nullptr;
  const bool is_fixed = (exponent && exponent->value.ratio == "2") ||
                        is_function(node, {F::Negate, F::Abs, F::Add, F::Subtract, F::Multiply, F::Divide, F::Sqrt});
  if (!is_fixed) return std::nullopt;
  return "function " + std::to_string(static_cast<int>(std::get<op::Elementwise>(node.operation).function));
}

}  // namespace

bool is_pointwise(const Node& node) {
  return std::holds_alternative<op::Elementwise>(node.operation) || std::holds_alternative<op::Convert>(node.operation);
}

std::set<NodeId> pointwise_reach(const Program& program, NodeId node) {
  std::set<NodeId> reached;
  for (std::vector<NodeId> pending = {node}; !pending.empty();) {
    const Node& own = program.nodes[pending.back()];
    const bool is_new = reached.insert(pending.back()).second;
    pending.pop_back();
    if (is_new && is_pointwise(own)) pending.insert(pending.end(), own.operands.begin(), own.operands.end());
  }
  return reached;
}

Chain::Chain(const Plan& plan, NodeId node) {
  const Program& program = plan.program;
  const std::set<NodeId> reached = pointwise_reach(program, node);
  const auto is_entered = [&](const LibraryCall& call) {
    return std::ranges::any_of(call.results,
                               [&](NodeId id) { return reached.contains(id) && is_pointwise(program.nodes[id]); });
  };
  readers_agree = !plan.any_kernel() && std::ranges::none_of(program.library_calls, is_entered);

  std::map<NodeId, size_t> place_of;
  std::map<std::tuple<std::string, Scalar, std::vector<size_t>, double, double>, size_t> expressions;
  // Whether the node needs a new place.
  const auto take_place = [&](NodeId id, std::vector<size_t> operands) {
    const Node& own = program.nodes[id];
    place_of[id] = places();
    const std::optional<std::string> recipe = readers_agree ? recipe_of(program, own) : std::nullopt;
    if (!recipe) return true;
    if (is_function(own, {F::Add, F::Multiply})) std::ranges::sort(operands);
    const Plan::NodePlan& facts = plan.nodes[id];
    const auto [known, is_new] =
        expressions.emplace(std::tuple(*recipe, own.type, operands, facts.own_weight, facts.carried_weight), places());
    place_of[id] = known->second;
    return is_new;
  };
  for (const NodeId id : reached) {
    if (!is_pointwise(program.nodes[id]) && take_place(id, {})) sources.push_back(id);
  }
  for (const NodeId id : reached) {
    if (!is_pointwise(program.nodes[id])) continue;
    Link link = {id};
    for (const NodeId operand : program.nodes[id].operands) link.operands.push_back(place_of.at(operand));
    if (take_place(id, link.operands)) links.push_back(std::move(link));
  }
}

bool is_transcendental(const Node& node) {
  return is_function(node, {F::Exp, F::Log, F::Log2, F::Tanh, F::Sigmoid, F::Erf, F::Sin, F::Cos, F::Silu, F::Softplus,
                            F::Gelu, F::GeluTanh});
}

}  // namespace tpcheck::rules
