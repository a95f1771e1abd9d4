#include "checkers/prove/scan_form.h"

#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using F = op::Function;

constexpr size_t kMostJunctions = 4;
constexpr size_t kMostLinearJunctions = 3;

bool multiplies(const Node& node) {
  return is_function(node, {F::Multiply}) || std::holds_alternative<op::Matmul>(node.operation);
}

// The degree of a node in some variable, from its operands': 2 stands for anything that is not affine.
int degree_of(const Node& node, const std::vector<int>& degrees) {
  const int most = *std::ranges::max_element(degrees);
  if (multiplies(node)) return std::min(degrees[0] + degrees[1], 2);
  if (is_function(node, {F::Divide})) return degrees[1] > 0 ? 2 : most;
  if (is_function(node, {F::Where})) return degrees[0] > 0 ? 2 : most;
  const bool is_other =
      std::holds_alternative<op::Elementwise>(node.operation) && !is_function(node, {F::Add, F::Subtract, F::Negate});
  return is_other && most > 0 ? 2 : most;
}

// Of a node that is affine in the state, so that one slope in a product is zero.
Affine combined(const Node& node, const Affine& a, const Affine& b, const Affine& c) {
  if (multiplies(node)) return {a.slope * b.offset + a.offset * b.slope, a.offset * b.offset};
  if (is_function(node, {F::Add})) return {a.slope + b.slope, a.offset + b.offset};
  if (is_function(node, {F::Subtract})) return {a.slope - b.slope, a.offset - b.offset};
  if (is_function(node, {F::Negate})) return {-a.slope, -a.offset};
  if (is_function(node, {F::Divide})) return {a.slope / b.offset, a.offset / b.offset};
  if (!is_function(node, {F::Where})) return a;
  if (!is_finite(a.offset)) return {anything(), anything()};
  return !may_be_zero(a.offset) ? b : !may_be_nonzero(a.offset) ? c : hull(b, c);
}

Grid<Affine> through(const Node& node, const std::vector<Grid<Affine>>& operands, const Scope& scope) {
  const Extents extents = scope.extents(node.shape);
  if (const auto* reshape = std::get_if<op::Reshape>(&node.operation))
    return reference::rearrange(*reshape, operands, extents, scope);
  if (const auto* transpose = std::get_if<op::Transpose>(&node.operation))
    return reference::rearrange(*transpose, operands, extents, scope);
  return map_cells(extents, std::bind_front(combined, std::cref(node)), operands[0], operands[operands.size() > 1],
                   operands.back());
}

// The nodes of which each element of the next state reads just one element: which one, and how often.
struct Cone {
  std::map<NodeId, std::optional<View>> views;
  std::map<NodeId, int> readers;
  std::set<NodeId> pointwise;  // Those that in turn read one element of each operand.
};

Cone cone_of(const Plan& plan, const Scope& scope, const std::vector<NodeId>& order) {
  Cone cone;
  cone.views[order.back()] = own_view(scope, plan.program.nodes[order.back()]);
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const std::vector<NodeId>& operands = plan.program.nodes[*id].operands;
    const std::optional<View> view = cone.views.at(*id);
    for (int i = 0; i < std::ssize(operands); ++i) {
      const std::optional<View> own = view ? operand_view(plan, scope, *id, i, *view) : std::nullopt;
      if (own) cone.pointwise.insert(*id);
      const auto [known, is_new] = cone.views.emplace(operands[i], own);
      if (!is_new && known->second != own) known->second.reset();
      ++cone.readers[operands[i]];
    }
  }
  return cone;
}

}  // namespace

std::optional<ScanForm> ScanForm::of(const Plan& plan, const TensorDecl& state) {
  const Program& program = plan.program;
  const Scope scope = {whole_box(program)};
  const std::vector<bool> depends = dependents_of(program, state.start);
  if (!depends[state.node] || state.blocks) return std::nullopt;
  const std::vector<NodeId> order = schedule(program, {state.node});
  Cone cone = cone_of(plan, scope, order);
  if (cone.views.at(state.start) != own_view(scope, program.nodes[state.start])) return std::nullopt;

  ScanForm form(plan, state);
  for (auto id = order.rbegin(); id != order.rend() && form.junctions.size() < kMostJunctions; ++id) {
    const bool is_literal = std::holds_alternative<op::Literal>(program.nodes[*id].operation);
    if (!depends[*id] && !is_literal && cone.views.at(*id) && cone.readers[*id] > 1) form.junctions.push_back(*id);
  }
  const auto changes = [&](NodeId id) {
    return depends[id] || form.inside.contains(id) || std::ranges::count(form.junctions, id) > 0;
  };
  for (const NodeId id : order) {
    if (cone.pointwise.contains(id) && std::ranges::any_of(program.nodes[id].operands, changes)) form.inside.insert(id);
  }
  if (!form.is_linear_in(state.start)) return std::nullopt;
  for (const NodeId junction : form.junctions) {
    if (form.linear_junctions_.size() < kMostLinearJunctions && form.is_linear_in(junction))
      form.linear_junctions_.push_back(junction);
  }
  return form;
}

bool ScanForm::is_linear_in(NodeId source) const {
  std::map<NodeId, int> degrees = {{source, 1}};
  for (const NodeId id : inside) {
    const Node& node = program_->nodes[id];
    std::vector<int> of_operands;
    of_operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) of_operands.push_back(degrees[operand]);
    if (id != source) degrees[id] = degree_of(node, of_operands);
  }
  return degrees[state_->node] <= 1;
}

// A function that is affine in each of its variables maps a box into the convex hull of its values at the corners.
std::vector<Grid<Affine>> ScanForm::corners(const Loop& loop, const Loop::Bounds& bounds) const {
  const auto fixed = [&](NodeId id, const auto& value) {
    const Grid<Enclosure>& ideal = bounds.at(id).ideal;
    return map_cells(
        ideal.extents(),
        [&](const Enclosure& x) {
          return Affine{point(0), value(x)};
        },
        ideal);
  };
  std::vector<NodeId> ends = linear_junctions_;
  std::erase_if(ends, [&](NodeId id) { return std::ranges::all_of(bounds.at(id).ideal.cells(), is_point<double>); });
  std::vector<Grid<Affine>> corners;
  for (size_t corner = 0; corner < size_t{1} << ends.size(); ++corner) {
    std::map<NodeId, Grid<Affine>> values;
    values[state_->start] = Grid<Affine>::uniform(loop.scope().extents(state_->shape), {point(1), point(0)});
    for (size_t i = 0; i < ends.size(); ++i) {
      const bool is_upper = (corner >> i & 1) != 0;
      values[ends[i]] =
          fixed(ends[i], [&](const Enclosure& x) { return is_finite(x) ? point(is_upper ? x.hi : x.lo) : x; });
    }
    for (const NodeId id : inside) {
      const Node& node = program_->nodes[id];
      const auto is_followed = [&](NodeId operand) { return values.contains(operand); };
      if (values.contains(id) || std::ranges::none_of(node.operands, is_followed)) continue;
      std::vector<Grid<Affine>> operands;
      operands.reserve(node.operands.size());
      for (const NodeId operand : node.operands)
        operands.push_back(is_followed(operand) ? values.at(operand) : fixed(operand, std::identity()));
      values[id] = through(node, operands, loop.scope());
    }
    corners.push_back(values.at(state_->node));
  }
  return corners;
}

}  // namespace tpcheck
