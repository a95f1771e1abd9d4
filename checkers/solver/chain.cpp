#include "checkers/solver/chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "checkers/rules/half_functions.h"
#include "core/overloaded.h"
#include "numeric/interval.h"

namespace tpcheck::solver {
namespace {

using op::Function;

constexpr int kLargestExponent = 4;
constexpr size_t kLinkLimit = 128;  // Converts and variables count here too.

// Holds the ideal of a node.
Enclosure ideal_range(const NodeFacts& facts) {
  const auto& [computed, error] = facts;
  if (error == 0) return computed;
  if (!std::isfinite(error)) return anything();
  if (computed.specials != kNoSpecial) return anything(computed.specials);
  return {round_to(std::nextafter(computed.lo - error, -kInfinity), Scalar::F32, Direction::Down),
          round_to(std::nextafter(computed.hi + error, kInfinity), Scalar::F32, Direction::Up), kNoQuantum, kNoSpecial};
}

// For each node that `root` depends on, whether it and its ideal are integers whatever is skipped.
std::vector<bool> integral_nodes(const Program& program, NodeId root, const FactsOf& facts) {
  std::vector<bool> needed(root + 1);
  needed[root] = true;
  for (NodeId id = root; id >= 0; --id) {
    for (const NodeId operand : program.nodes[id].operands) needed[operand] = needed[operand] || needed[id];
  }
  std::vector<bool> integral;
  for (NodeId id = 0; id <= root; ++id) {
    const Node& node = program.nodes[id];
    const auto from = [&](int first) {
      return std::all_of(node.operands.begin() + first, node.operands.end(), [&](NodeId n) { return integral[n]; });
    };
    const Overloaded by_kind{
        [&](const op::Leaf&) { return facts(id).error == 0; },
        [&](const op::TopK& top) { return top.indices || from(0); },
        [&](const op::Reduce& reduce) { return reduce.kind != op::Reduce::Kind::Mean && from(0); },
        [&](const op::Elementwise& e) { return is_predicate(e.function) || from(e.function == Function::Where); },
        [&](const auto&) { return from(0); }};
    integral.push_back(needed[id] && !is_float(node.type) && std::visit(by_kind, node.operation));
  }
  return integral;
}

bool is_softmax(const Node& node) {
  const auto* normalize = std::get_if<op::Normalize>(&node.operation);
  return normalize != nullptr && normalize->kind == op::Normalize::Kind::Softmax;
}

// Whether a node has the value of its first operand, when all elements of that are equal.
bool keeps_a_constant(const Operation& operation) {
  using Kind = op::Reduce::Kind;
  if (const auto* reduce = std::get_if<op::Reduce>(&operation)) {
    return reduce->kind == Kind::Max || reduce->kind == Kind::Min || reduce->kind == Kind::Mean;
  }
  if (const auto* top = std::get_if<op::TopK>(&operation)) return !top->indices;
  return std::holds_alternative<op::Transpose>(operation) || std::holds_alternative<op::Reshape>(operation) ||
         std::holds_alternative<op::Slice>(operation) || std::holds_alternative<op::Repeat>(operation) ||
         std::holds_alternative<op::Gather>(operation) || std::holds_alternative<op::Concat>(operation) ||
         is_rounding(operation);
}

}  // namespace

std::string name_of_node(const Program& program, NodeId id) {
  const Node& node = program.nodes[id];
  const auto* leaf = std::get_if<op::Leaf>(&node.operation);
  const TensorDecl* tensor = leaf != nullptr ? &program.tensors[leaf->tensor] : program.tensor_at(id);
  return tensor != nullptr ? tensor->name : fmt::format("line{}", node.location.line);
}

bool is_predicate(Function function) {
  return function == Function::Not || function == Function::And || function == Function::Or ||
         function == Function::Less || function == Function::LessEqual || function == Function::Equal ||
         function == Function::NotEqual;
}

bool Link::fits_f32() const {
  if (on_grid() && holds_in_f32(node->type)) return true;
  const Enclosure& range = facts.computed;
  const double size = std::max(std::abs(range.lo), std::abs(range.hi));
  const int quantum = integral ? std::max<int>(range.quantum, 0) : range.quantum;
  return size <= format_of(Scalar::F32).highest && quantum >= spacing_exponent(Scalar::F32, std::nextafter(size, 0));
}

Chain::Chain(const Knowledge& knowledge, NodeId root, int limit)
    : program_(knowledge.program), facts_(knowledge.facts) {
  const Program& program = program_;
  const std::vector<bool> integral = integral_nodes(program, root, facts_);
  const auto has_encoding = [&](NodeId id, Function function) {
    // These err by more than the encodings of the library allow for, so the rules alone bound them.
    if (rules::may_use_half_function(program, program.nodes[id])) return false;
    if (function == Function::Power) return small_exponent(program.nodes[id]).has_value();
    return integral[id] || (function != Function::FloorDivide && function != Function::Modulo);
  };
  for (std::deque<NodeId> waiting{root}; !waiting.empty(); waiting.pop_front()) {
    const NodeId id = waiting.front();
    if (links_.contains(id)) continue;
    const Node& node = program.nodes[id];
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    // Probabilities may be rounded before they are normalised, which is no function of the softmax's result.
    bool expanded = convert != nullptr && (convert->stored || !is_softmax(program.nodes[node.operands[0]]));
    const auto* elementwise = std::get_if<op::Elementwise>(&node.operation);
    if (elementwise != nullptr && has_encoding(id, elementwise->function)) {
      expanded = limit-- > 0;
      cut_ = !expanded;
    }
    const NodeFacts facts = expanded && knowledge.doubts_rules ? NodeFacts{anything(), kInfinity} : facts_(id);
    Enclosure ideal = ideal_range(facts);
    if (knowledge.ideal_ranges.contains(id)) ideal = intersection(ideal, knowledge.ideal_ranges.at(id));
    links_.emplace(id, Link{&node, facts, ideal, expanded, integral[id]});
    if (expanded || convert != nullptr) waiting.insert(waiting.end(), node.operands.begin(), node.operands.end());
  }
}

bool Chain::is_too_large() const { return links_.size() > kLinkLimit; }

int Chain::operations() const {
  return static_cast<int>(std::ranges::count_if(links_, [](const auto& entry) {
    return entry.second.expanded && std::holds_alternative<op::Elementwise>(entry.second.node->operation);
  }));
}

std::vector<NodeId> Chain::variables() const {
  std::vector<NodeId> ids;
  for (const auto& [id, link] : links_) {
    if (link.is_variable()) ids.push_back(id);
  }
  return ids;
}

bool Chain::is_closed() const {
  return std::ranges::all_of(links_, [&](const auto& entry) {
    const auto* leaf = std::get_if<op::Leaf>(&entry.second.node->operation);
    if (leaf == nullptr) return !entry.second.is_variable();
    const TensorDecl& tensor = program_.tensors[leaf->tensor];
    return tensor.is_chosen() && tensor.role != Role::State;
  });
}

bool Chain::reads_twice() const {
  std::set<NodeId> read;
  for (const auto& [id, link] : links_) {
    if (!link.expanded) continue;
    for (const NodeId operand : link.node->operands) {
      const bool is_literal = std::holds_alternative<op::Literal>(program_.nodes[operand].operation);
      if (!is_literal && !read.insert(operand).second) return true;
    }
  }
  return false;
}

std::string Chain::description() const {
  const std::string name = name_of_node(program_, root());
  return cut_ ? fmt::format("{}, by its last {} operations,", name, operations()) : name;
}

bool Chain::always_on_integers(const Link& operation) const {
  if (!is_predicate(std::get<op::Elementwise>(operation.node->operation).function)) return operation.integral;
  const std::vector<NodeId>& operands = operation.node->operands;
  return std::all_of(operands.begin(), operands.end(), [&](NodeId id) { return links_.at(id).integral; });
}

std::optional<int> Chain::small_exponent(const Node& power) const {
  const auto* literal = std::get_if<op::Literal>(&program_.nodes[power.operands[1]].operation);
  for (int n = 1; literal != nullptr && n <= kLargestExponent; ++n) {
    if (literal->value.lo == n && literal->value.hi == n) return n;
  }
  return std::nullopt;
}

std::set<double> Chain::landmarks() const {
  std::set<double> marks;
  for (const auto& [id, link] : links_) {
    const auto* literal = std::get_if<op::Literal>(&link.node->operation);
    if (literal == nullptr) continue;
    for (const double mark : {round_to(literal->value.lo, Scalar::F32, Direction::Down),
                              round_to(literal->value.hi, Scalar::F32, Direction::Up)}) {
      if (std::isfinite(mark)) marks.insert({-mark, mark});
    }
  }
  return marks;
}

std::map<int, double> Chain::inputs(const std::function<double(NodeId)>& value_of) const {
  std::map<int, double> values;
  for (const auto& [id, link] : links_) {
    if (link.expanded) continue;
    NodeId source = id;
    while (keeps_a_constant(program_.nodes[source].operation)) source = program_.nodes[source].operands[0];
    const Node& node = program_.nodes[source];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    if (leaf == nullptr || !program_.tensors[leaf->tensor].varies()) continue;
    const Enclosure range = facts_(source).computed;
    const double lo = round_to(range.lo, node.type, Direction::Up, true);
    const double hi = round_to(range.hi, node.type, Direction::Down, true);
    const double value = round_to(value_of(id), node.type, Direction::Nearest, true);
    if (lo <= hi && !std::isnan(value)) values.emplace(leaf->tensor, std::clamp(value, lo, hi));
  }
  return values;
}

}  // namespace tpcheck::solver
