#include "checkers/prove/states/scan_form.h"

#include <boost/range/adaptor/reversed.hpp>

#include "checkers/prove/states/spellings.h"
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
  for (const NodeId id : boost::adaptors::reverse(order)) {
    const std::vector<NodeId>& operands = plan.program.nodes[id].operands;
    const std::optional<View> view = cone.views.at(id);
    for (int i = 0; i < std::ssize(operands); ++i) {
      const std::optional<View> own = view ? operand_view(plan, scope, id, i, *view) : std::nullopt;
      if (own) cone.pointwise.insert(id);
      const auto [known, is_new] = cone.views.emplace(operands[i], own);
      if (!is_new && known->second != own) known->second.reset();
      ++cone.readers[operands[i]];
    }
  }
  return cone;
}

// The factor in g * (x - s) is part of the slope and of the offset, so it counts twice.
void count_shared_factors(const Program& program, const std::vector<NodeId>& order, const std::vector<bool>& depends,
                          Cone& cone) {
  std::set<NodeId> with_offset;
  for (const NodeId id : order) {
    if (!depends[id]) continue;
    const Node& node = program.nodes[id];
    const bool adds = is_function(node, {F::Add, F::Subtract, F::Where});
    const auto brings_offset = [&](NodeId operand) {
      return with_offset.contains(operand) || (adds && !depends[operand]);
    };
    if (std::ranges::none_of(node.operands, brings_offset)) continue;
    with_offset.insert(id);
    for (const NodeId operand : node.operands) cone.readers[operand] += adds ? 0 : 1;
  }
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

  count_shared_factors(program, order, depends, cone);

  const std::map<NodeId, NodeId> firsts = first_spellings(program, order);
  std::map<std::pair<NodeId, View>, Twins> spellings;
  for (const NodeId id : boost::adaptors::reverse(order)) {
    const Node& node = program.nodes[id];
    const std::optional<View>& view = cone.views.at(id);
    if (!view || depends[id] || std::holds_alternative<op::Literal>(node.operation)) continue;
    // What only moves or rounds a value hands its readers on to that value.
    const bool passes_on = cone.pointwise.contains(id) && node.operands.size() == 1 &&
                           !std::holds_alternative<op::Elementwise>(node.operation) && cone.views.at(node.operands[0]);
    if (passes_on) cone.readers[node.operands[0]] += cone.readers[id] - 1;
    if (!passes_on) spellings[{firsts.at(id), *view}].push_back(id);
  }
  ScanForm form(plan, state);
  std::vector<Twins> shared;
  std::set<NodeId> varied;
  for (auto entry = spellings.rbegin(); entry != spellings.rend() && shared.size() < kMostJunctions; ++entry) {
    const Twins& twins = entry->second;
    if (twins.size() == 1 && cone.readers[twins[0]] < 2) continue;
    shared.push_back(twins);
    varied.insert(twins.begin(), twins.end());
    form.junctions.push_back(twins[0]);
  }
  const auto changes = [&](NodeId id) { return depends[id] || form.inside.contains(id) || varied.contains(id); };
  for (const NodeId id : order) {
    if (cone.pointwise.contains(id) && std::ranges::any_of(program.nodes[id].operands, changes)) form.inside.insert(id);
  }
  if (!form.is_linear_in({state.start})) return std::nullopt;
  for (const Twins& junction : shared) {
    if (form.linear_junctions_.size() < kMostLinearJunctions && form.is_linear_in(junction))
      form.linear_junctions_.push_back(junction);
  }
  return form;
}

bool ScanForm::is_linear_in(const Twins& sources) const {
  std::map<NodeId, int> degrees;
  for (const NodeId source : sources) degrees[source] = 1;
  for (const NodeId id : inside) {
    const Node& node = program_->nodes[id];
    std::vector<int> of_operands;
    of_operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) of_operands.push_back(degrees[operand]);
    if (std::ranges::count(sources, id) == 0) degrees[id] = degree_of(node, of_operands);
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
  std::vector<Twins> ends = linear_junctions_;
  std::erase_if(ends, [&](const Twins& twins) {
    return std::ranges::all_of(bounds.at(twins[0]).ideal.cells(), is_point<double>);
  });
  std::vector<Grid<Affine>> corners;
  for (size_t corner = 0; corner < size_t{1} << ends.size(); ++corner) {
    std::map<NodeId, Grid<Affine>> values;
    values[state_->start] = Grid<Affine>::uniform(loop.scope().extents(state_->shape), {point(1), point(0)});
    for (size_t i = 0; i < ends.size(); ++i) {
      const bool is_upper = (corner >> i & 1) != 0;
      const auto end = [&](const Enclosure& x) { return is_finite(x) ? point(is_upper ? x.hi : x.lo) : x; };
      for (const NodeId twin : ends[i]) values[twin] = fixed(ends[i][0], end);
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
