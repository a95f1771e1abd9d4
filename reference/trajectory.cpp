#include "reference/trajectory.h"

#include "numeric/enclosure_rows.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck::reference {
namespace {

constexpr double kBlur = 0x1p-36;

void move(Enclosures cells, Mag distance, Enclosure* results) {
  if (distance == 0) {
    std::copy(cells.begin(), cells.end(), results);
  } else if (distance.bounded()) {
    widen_each(cells, distance.value, results);
  } else {
    std::fill_n(results, cells.size(), anything());
  }
}

Enclosure moved(const Enclosure& x, Mag distance) {
  Enclosure result;
  move({&x, 1}, distance, &result);
  return result;
}

}  // namespace

Trajectory::Trajectory(const Program& program, const Case& input, std::vector<NodeId> nodes)
    : program_(program),
      scope_{box_of(input.sizes)},
      nodes_(std::move(nodes)),
      roots_(nodes_),
      loop_of_(program.nodes.size(), -1),
      changes_(program.nodes.size(), input.steps == 1) {
  for (int i = 0; i < std::ssize(program.tensors); ++i) {
    const TensorDecl& tensor = program.tensors[i];
    if (tensor.role != Role::State) continue;
    roots_.push_back(tensor.node);
    State& state = states_[i] = {LinearLoop::of(program, tensor, input.sizes), {}, {enclose(ideal_leaf(input, i)), 0}};
    // Two states that feed each other share nodes, and a node can follow only one.
    for (NodeId id = 0; id <= tensor.node && state.loop; ++id) {
      if (state.loop->contains(id) && loop_of_[id] >= 0) state.loop.reset();
    }
    for (NodeId id = 0; id <= tensor.node && state.loop; ++id) {
      if (state.loop->contains(id)) loop_of_[id] = i;
    }
  }
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    const Node& node = program.nodes[id];
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation))
      changes_[id] = changes_[id] || program.tensors[leaf->tensor].role != Role::Param;
    for (const NodeId operand : node.operands) changes_[id] = changes_[id] || changes_[operand];
  }
}

// Inside a loop, a node's value is that for the centre of the state.
Grid<Enclosure> Trajectory::enclosing(NodeId id, const Grid<Enclosure>& value) const {
  if (loop_of_[id] < 0) return value;
  const State& state = states_.at(loop_of_[id]);
  if (state.start.radius == 0) return value;
  const Mag distance = state.loop->reach(id) * state.start.radius;
  Grid<Enclosure> result(value.extents(), value.shape());
  parallel_for(value.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    move(value.cells().subspan(begin, end - begin), distance, &result[begin]);
  });
  return result;
}

Grid<Enclosure> Trajectory::evaluate_node(NodeId id, const Case& input,
                                          const std::map<NodeId, Grid<Enclosure>>& values) {
  if (!changes_[id] && !is_first_step_) return kept_.contains(id) ? kept_.at(id) : Grid<Enclosure>();
  const Node& node = program_.nodes[id];
  std::vector<Grid<Enclosure>> operands = operands_of(node, values);
  for (size_t i = 0; i < operands.size(); ++i) {
    const NodeId operand = node.operands[i];
    if (changes_[id] && !changes_[operand]) kept_.try_emplace(operand, operands[i]);
    if (loop_of_[operand] != loop_of_[id]) operands[i] = enclosing(operand, operands[i]);
  }
  if (loop_of_[id] >= 0) states_.at(loop_of_[id]).loop->follow(id, operands);
  const auto* leaf = std::get_if<op::Leaf>(&node.operation);
  if (!leaf) return evaluate(program_, node, operands, scope_);
  const auto state = states_.find(leaf->tensor);
  return state != states_.end() ? state->second.start.grid : enclose(ideal_leaf(input, leaf->tensor));
}

// Shrinks each cell to its middle, and adds the largest 2-norm of a row's half-widths to the radius.
void Trajectory::recentre(Ball& ball, int axis) {
  const Grid<Enclosure>& grid = ball.grid;
  const int64_t length = grid.shape()[axis];
  const Rows rows(grid.shape(), axis);
  Grid<Enclosure> centre(grid.extents(), grid.shape());
  std::vector<double> squares(grid.size() / length);
  rows.for_each([&](int64_t row) {
    double sum = 0;
    for (int64_t i = 0, cell = rows.start(row, length); i < length; ++i, cell += rows.stride()) {
      const Enclosure& x = grid[cell];
      const double middle = x.lo + (x.hi - x.lo) / 2;
      // Raising a width that is not zero keeps its square from underflow.
      const double half = x.lo == x.hi ? 0 : std::max({x.hi - middle, middle - x.lo, 0x1p-500});
      sum += x.specials == kNoSpecial && std::abs(middle) < kInfinity ? half * half : kInfinity;
      centre[cell] = {middle, middle, x.lo == x.hi ? x.quantum : kNoQuantum, kNoSpecial};
    }
    squares[row] = sum;
  });
  const Mag most =
      Mag(*std::max_element(squares.begin(), squares.end())) * (1 + static_cast<double>(length + 8) * 0x1p-52);
  if (most.bounded()) ball = {centre, ball.radius + sqrt(most)};
}

std::map<NodeId, Grid<Enclosure>> Trajectory::step(const Case& input) {
  if (states_.empty()) return evaluate(program_, input, nodes_);
  for (auto& entry : states_) entry.second.start = entry.second.next;
  auto values = walk<Grid<Enclosure>>(
      program_, roots_, [&](NodeId id, const auto& earlier) { return evaluate_node(id, input, earlier); });
  std::map<NodeId, Grid<Enclosure>> results;
  for (const NodeId id : nodes_) results[id] = enclosing(id, values.at(id));
  for (const NodeId id : roots_) {
    if (!changes_[id]) kept_.try_emplace(id, values.at(id));
  }
  for (auto& [tensor, state] : states_) {
    const NodeId next = program_.tensors[tensor].node;
    if (!state.loop) {
      state.next = {enclosing(next, values.at(next)), 0};
      continue;
    }
    state.gain = state.loop->gain();
    state.next = {values.at(next), state.gain * state.start.radius};
    recentre(state.next, state.loop->axis());
  }
  is_first_step_ = false;
  return results;
}

Enclosure Trajectory::start(int tensor, int64_t index) const {
  const Ball& ball = states_.at(tensor).start;
  return moved(ball.grid[index], ball.radius);
}

std::optional<Trajectory::Gain> Trajectory::gain(int tensor) const {
  const State& state = states_.at(tensor);
  return state.loop ? std::optional(Gain{state.loop->axis(), state.gain}) : std::nullopt;
}

bool Trajectory::is_blurred() const {
  return std::any_of(states_.begin(), states_.end(), [](const auto& entry) {
    const Ball& ball = entry.second.next;
    double width = ball.radius.value;
    double size = 0x1p-400;
    for (const Enclosure& x : ball.grid.cells()) {
      width = std::max(width, x.hi - x.lo);
      size = has_reals(x) ? std::max(size, mignitude(x)) : size;
    }
    return width > kBlur * size;
  });
}

void Trajectory::sharpen(int tensor, const Grid<Enclosure>& values) {
  State& state = states_.at(tensor);
  const Mag radius = state.next.radius;
  const auto both = [&](const Enclosure& x, const Enclosure& y) { return intersection(moved(x, radius), y); };
  state.next = {map_cells(values.extents(), both, state.next.grid, values), 0};
  if (state.loop) recentre(state.next, state.loop->axis());
}

}  // namespace tpcheck::reference
