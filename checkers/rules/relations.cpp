#include "checkers/rules/relations.h"

#include "reference/evaluate.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;
using Reduction = op::Reduce::Kind;

// How many operations back a relation is looked for.
constexpr int kReach = 8;

// The graph as the ideal sees it: without roundings.
class IdealGraph {
 public:
  explicit IdealGraph(const Program& program) : program_(program) {}

  const Node& operator[](NodeId id) const { return program_.nodes[before_rounding(program_, id)]; }

  // Also where a program writes a short expression twice.
  bool same(NodeId a, NodeId b, int reach = kReach / 2) const {
    const Node& x = (*this)[a];
    const Node& y = (*this)[b];
    if (&x == &y) return true;
    const auto* elementwise = std::get_if<op::Elementwise>(&x.operation);
    const auto* reduce = std::get_if<op::Reduce>(&x.operation);
    const op::Reduce* other = reduce ? reduction(b, reduce->kind) : nullptr;
    const bool is_alike = elementwise ? is(b, elementwise->function) : other && other->axis == reduce->axis;
    return reach > 0 && is_alike &&
           std::ranges::equal(x.operands, y.operands, [&](NodeId p, NodeId q) { return same(p, q, reach - 1); });
  }

  bool is(NodeId id, F function) const { return is_function((*this)[id], {function}); }
  NodeId operand(NodeId id, int index) const { return (*this)[id].operands[index]; }

  const op::Reduce* reduction(NodeId id, Reduction kind) const {
    const auto* reduce = std::get_if<op::Reduce>(&(*this)[id].operation);
    return reduce && reduce->kind == kind ? reduce : nullptr;
  }

  // The value of a literal; anything for another node.
  Enclosure constant(NodeId id) const {
    const auto* literal = std::get_if<op::Literal>(&(*this)[id].operation);
    return literal ? reference::enclose<double>(literal->value) : anything();
  }

 private:
  const Program& program_;
};

// The maximum in x - amax(x), or null.
const op::Reduce* subtracted_maximum(const IdealGraph& graph, NodeId id) {
  if (!graph.is(id, F::Subtract)) return nullptr;
  const NodeId top = graph.operand(id, 1);
  const op::Reduce* maximum = graph.reduction(top, Reduction::Max);
  return maximum && graph.same(graph.operand(top, 0), graph.operand(id, 0)) ? maximum : nullptr;
}

// sum(exp(x - amax(x))) has a term that is 1.
bool is_shifted_sum(const IdealGraph& graph, NodeId id) {
  const op::Reduce* sum = graph.reduction(id, Reduction::Sum);
  if (!sum || !graph.is(graph.operand(id, 0), F::Exp)) return false;
  const op::Reduce* maximum = subtracted_maximum(graph, graph.operand(graph.operand(id, 0), 0));
  return maximum && maximum->axis == sum->axis;
}

// Whether two shapes are the same, but for leading axes of length 1.
bool line_up(const SymbolicShape& a, const SymbolicShape& b) {
  const auto length = [](const SymbolicShape& shape, size_t back) {
    return back < shape.size() ? shape[shape.size() - 1 - back].text() : "1";
  };
  for (size_t back = 0; back < std::max(a.size(), b.size()); ++back) {
    if (length(a, back) != length(b, back)) return false;
  }
  return true;
}

// Bounds on |x|^p / d. Where `largest` is finite, d is not negative.
struct SharedTerm {
  Mag largest = kUnbounded;
  RowNorms norms;

  SharedTerm operator*(Mag factor) const {
    return largest.bounded() ? SharedTerm{largest * factor, norms * factor} : SharedTerm{};
  }
  SharedTerm root() const { return {sqrt(largest), {norms.axis, kUnbounded, sqrt(norms.one)}}; }
};

// Finds how far a divisor d dominates one operand x of a step.
class Domination {
 public:
  Domination(const Step& step, int operand)
      : step_(step),
        graph_(step.plan.program),
        x_(step.node.operands[operand]),
        values_(step.operands[operand].ideal) {}

  // Bounds |x|^power / d.
  SharedTerm over(NodeId d, int power, int reach = kReach) const { return over(d, power, reach, graph_[d].shape); }

  // Reshapes on the way keep the order of d's elements, so they are in place if it has the shape in which it is `seen`.
  SharedTerm over(NodeId d, int power, int reach, const SymbolicShape& seen) const {
    const Node& node = graph_[d];
    const bool is_in_place = line_up(node.shape, seen);
    if (is_in_place && is_power_of_x(d, power)) return {1};
    if (reach == 0) return {};
    const auto over_operand = [&](int index) { return over(node.operands[index], power, reach - 1, seen); };
    if (std::holds_alternative<op::Reshape>(node.operation)) return over_operand(0);
    if (const auto* reduce = std::get_if<op::Reduce>(&node.operation))
      return is_in_place ? reduced(*reduce, node, over(node.operands[0], power, reach - 1)) : SharedTerm{};
    if (power == 1 && graph_.is(d, F::Sqrt)) return over(node.operands[0], 2, reach - 1, seen).root();
    if (!is_function(node, {F::Add, F::Multiply, F::Divide, F::Max})) return {};
    for (const int side : {0, 1}) {
      const Enclosure other = graph_.constant(node.operands[1 - side]);
      if (other.specials != kNoSpecial) continue;
      if (graph_.is(d, F::Max) || (graph_.is(d, F::Add) && other.lo >= 0)) return over_operand(side);
      if (graph_.is(d, F::Multiply) && other.lo > 0) return over_operand(side) * (Mag(1) / other.lo);
      if (graph_.is(d, F::Divide) && side == 0 && other.lo > 0) return over_operand(side) * other.hi;
    }
    return {};
  }

  // Bounds |x r|, for r = rsqrt(d) or a literal over d.
  SharedTerm times(NodeId r) const {
    if (graph_.is(r, F::Rsqrt)) return over(graph_.operand(r, 0), 2).root();
    if (!graph_.is(r, F::Divide)) return {};
    return over(graph_.operand(r, 1), 1) * magnitude(graph_.constant(graph_.operand(r, 0)));
  }

 private:
  bool is_power_of_x(NodeId id, int power) const {
    const auto operand_is_x = [&](int index) { return graph_.same(graph_.operand(id, index), x_); };
    if (power == 1) {
      return graph_.same(id, x_) ? least(hull_of(values_.cells())) >= 0 : graph_.is(id, F::Abs) && operand_is_x(0);
    }
    if (graph_.is(id, F::Multiply)) return operand_is_x(0) && operand_is_x(1);
    if (!graph_.is(id, F::Power)) return false;
    const Enclosure exponent = graph_.constant(graph_.operand(id, 1));
    return operand_is_x(0) && is_point(exponent) && exponent.lo == 2;
  }

  // A maximum dominates each term. So does a sum, and the terms' shares of it add up to 1.
  SharedTerm reduced(const op::Reduce& reduce, const Node& node, const SharedTerm& of_terms) const {
    if (reduce.kind == Reduction::Max) return of_terms;
    if (reduce.kind != Reduction::Sum && reduce.kind != Reduction::Mean) return {};
    const Extents terms = step_.scope.extents(graph_[node.operands[0]].shape);
    const Mag n = reduce.kind == Reduction::Mean ? static_cast<double>(terms[reduce.axis].hi) : 1;
    const bool whole_rows = terms == step_.extents;
    return SharedTerm{of_terms.largest,
                      whole_rows ? RowNorms{reduce.axis, of_terms.largest, of_terms.largest} : RowNorms{}} *
           n;
  }

  const Step& step_;
  IdealGraph graph_;
  NodeId x_;
  const Grid<Enclosure>& values_;
};

SharedTerm share_of(const Step& step) {
  const std::vector<NodeId>& operands = step.node.operands;
  if (is_function(step.node, {F::Divide})) return Domination(step, 0).over(operands[1], 1);
  if (!is_function(step.node, {F::Multiply})) return {};
  const SharedTerm first = Domination(step, 0).times(operands[1]);
  return first.largest.bounded() ? first : Domination(step, 1).times(operands[0]);
}

// The ideal of a node that is an elementwise function of `x` and literals alone, where x is in `range`.
std::optional<Enclosure> function_of(NodeId id, NodeId x, const Enclosure& range, const Step& step, int reach) {
  const IdealGraph graph(step.plan.program);
  if (graph.same(id, x)) return range;
  const Node& node = graph[id];
  if (std::holds_alternative<op::Literal>(node.operation)) return graph.constant(id);
  if (reach == 0 || !std::holds_alternative<op::Elementwise>(node.operation)) return std::nullopt;
  std::vector<Grid<Enclosure>> operands;
  for (const NodeId operand : node.operands) {
    const std::optional<Enclosure> value = function_of(operand, x, range, step, reach - 1);
    if (!value) return std::nullopt;
    operands.push_back(Grid<Enclosure>::uniform({}, *value));
  }
  return reference::evaluate(step.plan.program, node, operands, step.scope)[0];
}

}  // namespace

Implied implied_by_graph(const Step& step) {
  if (is_rounding(step.node.operation)) return {};
  const IdealGraph graph(step.plan.program);
  if (subtracted_maximum(graph, step.id)) return {restricted(anything(), -kInfinity, 0)};
  if (is_shifted_sum(graph, step.id)) return {restricted(anything(), 1, kInfinity)};
  const SharedTerm share = share_of(step);
  return {restricted(anything(), -share.largest.value, share.largest.value), share.norms};
}

// The condition is wrong only where the ideal x is within its own error of the threshold, give or take the threshold's
// rounding and a flush of either.
Mag jump_at_threshold(const Step& step, Mag error_of_a, Mag error_of_b) {
  const std::vector<Node>& nodes = step.plan.program.nodes;
  const Node& condition = step.operand_node(0);
  if (!is_function(condition, {F::Less, F::LessEqual}) || !is_float(step.node.type)) return kUnbounded;
  for (const int side : {0, 1}) {
    const NodeId x = condition.operands[side];
    const auto* threshold = std::get_if<op::Literal>(&nodes[condition.operands[1 - side]].operation);
    const int branch = step.node.operands[1] == x ? 1 : 2;
    if (!threshold || step.node.operands[branch] != x) continue;
    const Mag error = (branch == 1 ? error_of_a : error_of_b) + 2 * kLeastNormal;
    const Enclosure near = widened(reference::enclose<double>(threshold->value), Drift::of(error, kHalfUlp));
    const std::optional<Enclosure> other = function_of(step.node.operands[3 - branch], x, near, step, kReach);
    if (other && error.bounded()) return farthest(near, *other);
  }
  return kUnbounded;
}

}  // namespace tpcheck::rules
