// Each element of a node gets the conditions under which it reads no undefined one. A condition is the text of an exact
// expression at symbolic indices, so equal texts have equal values. An index that an operation sums over gets a name of
// its own, which no later condition has.
#include "checkers/prove/hidden.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "checkers/rules/plan.h"
#include "program/axes.h"
#include "program/case.h"
#include "reference/attention.h"

namespace tpcheck {
namespace {

using F = op::Function;
using Index = std::vector<std::string>;
using Conditions = std::set<std::string>;

constexpr int kMostVisits = 2000;
const std::string kNever = "never";

bool is_undefined(const Program& program, NodeId id) {
  const auto is_zero = [&](NodeId operand) {
    const auto* literal = std::get_if<op::Literal>(&program.nodes[operand].operation);
    return literal != nullptr && literal->value.lo == 0 && literal->value.hi == 0;
  };
  return is_function(program.nodes[id], {F::Divide}) && std::ranges::all_of(program.nodes[id].operands, is_zero);
}

// The operand of a given's `where` that alone is `undefined`: 1 or 2, or 0 for none.
int undefined_branch(const Program& program, const TensorDecl& tensor) {
  if (!tensor.is_structured() || tensor.blocks || !is_function(program.nodes[tensor.definition], {F::Where})) return 0;
  const std::vector<NodeId>& operands = program.nodes[tensor.definition].operands;
  if (is_undefined(program, operands[1]) == is_undefined(program, operands[2])) return 0;
  return is_undefined(program, operands[2]) ? 2 : 1;
}

class Guards {
 public:
  explicit Guards(const Program& program) : program_(program), box_(whole_box(program)) {
    for (const Node& node : program.nodes) {
      const auto* leaf = std::get_if<op::Leaf>(&node.operation);
      const TensorDecl* tensor = leaf ? &program.tensors[leaf->tensor] : nullptr;
      const auto is_tainted = [&](NodeId id) -> bool { return tainted_[id]; };
      tainted_.push_back(tensor ? undefined_branch(program, *tensor) != 0 ||
                                      (tensor->is_structured() && tainted_[tensor->definition])
                                : std::ranges::any_of(node.operands, is_tainted));
    }
  }

  bool is_clean(NodeId id) { return needed(id, fresh(id, {}, id)).empty(); }

 private:
  const SymbolicShape& shape_of(NodeId id) const { return program_.nodes[id].shape; }
  bool is_unit(const Formula& length) const { return length.extent(box_).hi == 1; }

  // Names for the indices of `id` that belong to one element of its reader alone.
  Index fresh(NodeId reader, const Index& at, NodeId id) {
    const size_t name = names_.try_emplace({reader, at, id}, names_.size()).first->second;
    Index index;
    for (const Formula& length : shape_of(id))
      index.push_back(is_unit(length) ? "0" : fmt::format("{}.{}", name, index.size()));
    return index;
  }

  // Where the element at `at` of a node reads one of its operands.
  Index index_in(NodeId id, int operand, const Index& at) {
    const Node& node = program_.nodes[id];
    const SymbolicShape& from = shape_of(node.operands[operand]);
    Index index = fresh(id, at, node.operands[operand]);
    const Sizes sizes = program_.largest_sizes();
    const LaneAxes axes = axes_into(node, operand, shape_at(from, sizes), shape_at(node.shape, sizes));
    const auto long_axes = [&](const SymbolicShape& shape) {
      std::vector<std::string> texts;
      for (const Formula& length : shape) {
        if (!is_unit(length)) texts.push_back(length.text());
      }
      return texts;
    };
    const auto* quantize = std::get_if<op::Quantize>(&node.operation);
    const auto* scaled = quantize ? std::get_if<ScaledCodes>(&quantize->encoding) : nullptr;
    if ((scaled && scaled->rows != 1) ||
        (std::holds_alternative<op::Reshape>(node.operation) && long_axes(from) != long_axes(node.shape)))
      return index;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (axes[axis] >= 0 && !is_unit(from[axis]) && from[axis].text() == node.shape[axes[axis]].text())
        index[axis] = at[axes[axis]];
    }
    return index;
  }

  // Only what every kernel computes exactly has a text that another can equal.
  std::string text_of(NodeId id, const Index& at) {
    const Node& node = program_.nodes[id];
    std::string unique = fmt::format("?{}", ++visits_);
    if (is_float(node.type) || visits_ > kMostVisits) return unique;
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation))
      return program_.tensors[leaf->tensor].varies() ? fmt::format("t{}[{}]", leaf->tensor, fmt::join(at, ","))
                                                     : unique;
    if (const auto* literal = std::get_if<op::Literal>(&node.operation)) return literal->value.ratio;
    if (const auto* dim = std::get_if<op::DimValue>(&node.operation)) return fmt::format("d{}", dim->dim);
    if (std::holds_alternative<op::Iota>(node.operation)) return fmt::format("i({})", at[0]);
    if (is_view(node)) return text_of(node.operands[0], index_in(id, 0, at));
    if (!is_function(node, {F::Less, F::LessEqual, F::Equal, F::NotEqual, F::And, F::Or, F::Not})) return unique;
    std::string text = name_of(node.operation);
    for (int i = 0; i < std::ssize(node.operands); ++i)
      text += fmt::format("({})", text_of(node.operands[i], index_in(id, i, at)));
    return text;
  }

  static bool is_view(const Node& node) {
    return std::holds_alternative<op::Reshape>(node.operation) || std::holds_alternative<op::Transpose>(node.operation);
  }

  // All of which hold exactly where the node is true, or where it is false.
  Conditions parts_of(NodeId id, const Index& at, bool is_true) {
    const Node& node = program_.nodes[id];
    const bool splits = is_view(node) || is_function(node, {F::Not, is_true ? F::And : F::Or});
    if (!splits || ++visits_ > kMostVisits) return {(is_true ? "" : "!") + text_of(id, at)};
    Conditions parts;
    for (int i = 0; i < std::ssize(node.operands); ++i)
      parts.merge(parts_of(node.operands[i], index_in(id, i, at), is_true != is_function(node, {F::Not})));
    return parts;
  }

  static Conditions without(Conditions conditions, const Conditions& met) {
    std::erase_if(conditions, [&](const std::string& condition) { return met.contains(condition); });
    return conditions;
  }

  // Of k, v or the mask, for the key that has the name `key`.
  Index index_at_key(NodeId id, int operand, const Index& at, const std::string& key) {
    const Node& node = program_.nodes[id];
    const SymbolicShape& shape = shape_of(node.operands[operand]);
    Index index = fresh(id, at, node.operands[operand]);
    const size_t key_axis = shape.size() - (operand == reference::kMask ? 1 : 2);
    for (size_t axis = 0; axis <= key_axis; ++axis) {
      if (!is_unit(shape[axis]) && (axis == key_axis || shape[axis].text() == node.shape[axis].text()))
        index[axis] = axis == key_axis ? key : at[axis];
    }
    return index;
  }

  Conditions needed_by_operand(NodeId id, int operand, const Index& at) {
    const Node& node = program_.nodes[id];
    const NodeId source = node.operands[operand];
    if (!tainted_[source]) return {};
    const bool is_cache = operand == reference::kKeys || operand == reference::kValues;
    if (is_cache && std::holds_alternative<op::Attention>(node.operation) && reference::has_bool_mask(program_, node)) {
      const std::string key = fmt::format("key{}", ++visits_);
      return without(needed(source, index_at_key(id, operand, at, key)),
                     parts_of(node.operands[reference::kMask], index_at_key(id, reference::kMask, at, key), true));
    }
    Conditions conditions = needed(source, index_in(id, operand, at));
    if (operand == 0 || !is_function(node, {F::Where})) return conditions;
    return without(std::move(conditions), parts_of(node.operands[0], index_in(id, 0, at), operand == 1));
  }

  Conditions needed(NodeId id, const Index& at) {
    if (!tainted_[id]) return {};
    if (++visits_ > kMostVisits) return {kNever};
    const Node& node = program_.nodes[id];
    Conditions conditions;
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const TensorDecl& tensor = program_.tensors[leaf->tensor];
      conditions = needed(tensor.definition, at);
      if (const int branch = undefined_branch(program_, tensor); branch != 0)
        conditions.merge(
            parts_of(program_.nodes[tensor.definition].operands[0], index_in(tensor.definition, 0, at), branch == 2));
    }
    for (int i = 0; i < std::ssize(node.operands); ++i) conditions.merge(needed_by_operand(id, i, at));
    return conditions;
  }

  const Program& program_;
  SizeBox box_;
  std::vector<bool> tainted_;  // It depends on a given that has an undefined branch.
  std::map<std::tuple<NodeId, Index, NodeId>, size_t> names_;
  int visits_ = 0;
};

}  // namespace

std::optional<Program> with_undefined_hidden(const Program& program) {
  if (std::ranges::none_of(program.tensors, [&](const auto& tensor) { return undefined_branch(program, tensor) != 0; }))
    return std::nullopt;
  Guards guards(program);
  if (!std::ranges::all_of(program.subjects(),
                           [&](int tensor) { return guards.is_clean(program.tensors[tensor].node); }))
    return std::nullopt;
  Program hidden = program;
  for (TensorDecl& tensor : hidden.tensors) {
    const int branch = undefined_branch(program, tensor);
    if (branch == 0) continue;
    // Anything else that reads this `where` must still find it undefined.
    const auto reads_it = [&](const Node& node) { return std::ranges::count(node.operands, tensor.definition) > 0; };
    const auto names_it = [&](const TensorDecl& other) {
      return other.node == tensor.definition && other.role == Role::Computed;
    };
    if (std::ranges::any_of(program.nodes, reads_it) || std::ranges::any_of(program.tensors, names_it))
      return std::nullopt;
    std::vector<NodeId>& operands = hidden.nodes[tensor.definition].operands;
    operands[branch] = operands[3 - branch];
  }
  return hidden;
}

}  // namespace tpcheck
