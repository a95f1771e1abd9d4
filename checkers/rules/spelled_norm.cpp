// Taken one operation at a time, an error in d reaches the quotient twice, and the divisor's is at its worst where the
// dividend is. But a built-in kernel reads one computed d' in both places. So the result is the norm of d' but for the
// errors that the operations make on an exact operand, and the norm's own rule carries d' - d.
#include "checkers/rules/spelled_norm.h"

#include <set>

#include "checkers/rules/element.h"
#include "checkers/rules/rules.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

// Reads the operations from the result down to d.
class Spelling {
 public:
  Spelling(const Program& program, NodeId id, int side) : nodes_(program.nodes), d_(nodes_[id].operands[side]) {
    const bool divides = side == 0 && is_function(nodes_[id], {F::Divide});
    if (!divides && !is_function(nodes_[id], {F::Multiply})) return;
    inner = {id};
    copies = {d_};
    const Node& root = enter(nodes_[id].operands[1 - side]);
    if (!is_function(root, {divides ? F::Sqrt : F::Rsqrt})) return;
    const Node& radicand = enter(root.operands[0]);
    if (!is_function(radicand, {F::Add})) return;
    const bool starts_with_eps = std::holds_alternative<op::Literal>(nodes_[radicand.operands[0]].operation);
    const auto* eps = std::get_if<op::Literal>(&enter(radicand.operands[starts_with_eps ? 0 : 1]).operation);
    const Node& energy = enter(radicand.operands[starts_with_eps ? 1 : 0]);
    const auto* reduce = std::get_if<op::Reduce>(&energy.operation);
    if (!eps || !(eps->value.lo > 0 && eps->value.hi < kInfinity) || !reduce ||
        reduce->axis + 1 != std::ssize(nodes_[d_].shape) || !is_square(enter(energy.operands[0])))
      return;
    if (reduce->kind == op::Reduce::Kind::Mean) norm = {op::Normalize::Kind::RmsNorm, eps->value};
    if (reduce->kind == op::Reduce::Kind::Sum) norm = {op::Normalize::Kind::L2Norm, eps->value};
  }

  std::optional<op::Normalize> norm;
  std::set<NodeId> inner;
  std::set<NodeId> copies;  // Of d, and itself.

 private:
  // Passes through roundings.
  const Node& enter(NodeId id) {
    for (inner.insert(id); std::holds_alternative<op::Convert>(nodes_[id].operation); inner.insert(id))
      id = nodes_[id].operands[0];
    return nodes_[id];
  }

  // A program may write x - mean(x) twice, which gives the same bits.
  bool is_d(NodeId id) {
    const Node& a = nodes_[id];
    const Node& b = nodes_[d_];
    const bool repeats = is_function(a, {F::Subtract}) && is_function(b, {F::Subtract}) &&
                         a.operands[0] == b.operands[0] && is_same_sum(a.operands[1], b.operands[1]);
    if (repeats) copies.insert(id);
    return copies.contains(id);
  }

  bool is_same_sum(NodeId a, NodeId b) const {
    const auto* first = std::get_if<op::Reduce>(&nodes_[a].operation);
    const auto* second = std::get_if<op::Reduce>(&nodes_[b].operation);
    return a == b || (first && second && nodes_[a].operands == nodes_[b].operands && first->kind == second->kind &&
                      first->axis == second->axis && first->accumulation.order == second->accumulation.order &&
                      first->accumulation.acc == Rounding{} && second->accumulation.acc == Rounding{});
  }

  bool is_square(const Node& node) {
    if (!is_function(node, {F::Multiply, F::Power}) || !is_d(node.operands[0])) return false;
    if (is_function(node, {F::Multiply})) return is_d(node.operands[1]);
    const auto* exponent = std::get_if<op::Literal>(&enter(node.operands[1]).operation);
    return exponent && exponent->value.lo == 2 && exponent->value.hi == 2;
  }

  const std::vector<Node>& nodes_;
  NodeId d_;
};

}  // namespace

void follow_spelled_norm(const Step& step, const std::map<NodeId, Bound>& bounds, Bound& bound) {
  if (step.plan.any_kernel() || !is_function(step.node, {F::Multiply, F::Divide})) return;
  for (const int side : {0, 1}) {
    const NodeId operand = step.node.operands[side];
    const Spelling spelling(step.plan.program, step.id, side);
    if (!spelling.norm || spelling.inner.contains(operand)) continue;
    const Bound& d = bounds.at(operand);
    const Drift worst = hull_of(d.drift.cells());
    if (worst.is_zero() || !worst.absolute.bounded() || !is_finite(hull_of(d.computed.cells()))) continue;

    std::map<NodeId, Bound> alone;
    for (const NodeId copy : spelling.copies) alone[copy] = leaf_bound(d.computed, std::nullopt);
    for (const NodeId id : spelling.inner) alone[id] = apply(step.plan, id, alone, step.scope, Purpose::Proof);
    const Bound& own = alone.at(step.id);
    Step as_norm = step;
    as_norm.operands = {d};
    as_norm.exact = own.ideal;
    const Grid<Drift> from_d = weighted(carried(*spelling.norm, as_norm), step.facts().carried_weight);

    const auto one = [](const Enclosure& ideal, const Enclosure& computed, const Drift& drift, const Enclosure& result,
                        const Drift& of_result, const Drift& of_d) {
      const Element other = settled_element({result, of_result}, of_d, ideal);
      const Element known = {ideal, computed, drift};
      const Element both = other.error() < known.error() ? narrowed(other, known) : narrowed(known, other);
      return Outcome{both.computed, both.drift};
    };
    const Grid<Outcome> outcomes =
        map_cells(step.extents, one, bound.ideal, bound.computed, bound.drift, own.computed, own.drift, from_d);
    bound.computed = allowed_in(outcomes);
    bound.drift = drifts_in(outcomes);
  }
}

}  // namespace tpcheck::rules
