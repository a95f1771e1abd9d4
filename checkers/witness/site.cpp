#include "checkers/witness/site.h"

#include <boost/range/adaptor/reversed.hpp>

#include "reference/evaluate.h"
#include "reference/ideal.h"
#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using F = op::Function;

bool only_moves(const Node& node) {
  return std::holds_alternative<op::Transpose>(node.operation) || std::holds_alternative<op::Reshape>(node.operation) ||
         std::holds_alternative<op::Slice>(node.operation);
}

// The operand of a node that is a fixed multiple of it, and that factor.
std::optional<std::pair<NodeId, double>> multiple_of(const Site& site, const Node& node) {
  if (only_moves(node) || is_rounding(node.operation)) return {{node.operands[0], 1}};
  if (is_function(node, {F::Negate})) return {{node.operands[0], -1}};
  if (!is_function(node, {F::Multiply, F::Divide})) return std::nullopt;
  const bool divides = is_function(node, {F::Divide});
  for (const int side : {1, 0}) {
    if ((divides && side == 0) || !site.shape_of(node.operands[side]).empty()) continue;
    const std::optional<std::vector<double>> factor = fixed_values(site, node.operands[side]);
    if (factor && std::isnormal(factor->front()))
      return {{node.operands[1 - side], divides ? 1 / factor->front() : factor->front()}};
  }
  return std::nullopt;
}

// For each element of the socket's node, its index in the tensor. Empty where they are the same.
Grid<Mag> places_of(const Site& site, const Socket& socket) {
  const Scope scope = {site.box()};
  Grid<Mag> places;
  for (const NodeId id : boost::adaptors::reverse(socket.path)) {
    const Node& node = site.program().nodes[id];
    if (!only_moves(node) || (places.size() == 0 && std::holds_alternative<op::Reshape>(node.operation))) continue;
    if (places.size() == 0) {
      const Shape before = site.shape_of(node.operands[0]);
      places = Grid<Mag>(extents_of(before), before);
      for (int64_t i = 0; i < places.size(); ++i) places[i] = static_cast<double>(i);
    }
    const auto move = [&]<class Op>(const Op& operation) {
      if constexpr (reference::Rearrangement<Op>)
        places = reference::rearrange(operation, std::vector{places}, scope.extents(node.shape), scope);
    };
    std::visit(move, node.operation);
  }
  return places;
}

// The value of `type` that is farthest from `value` against the lean, among those that `rounding` takes to it.
double leaning(double value, int lean, const Rounding& rounding, Scalar type) {
  const bool truncates = rounding.mode == Rounding::Mode::TowardZero;
  const Direction away = lean > 0 ? Direction::Down : Direction::Up;
  const Direction back = lean > 0 ? Direction::Up : Direction::Down;
  const double neighbour = round_unbounded(std::nextafter(value, -lean * kInfinity), rounding.type, away);
  const double edge = round_unbounded(truncates ? neighbour : (value + neighbour) / 2, type, back);
  for (const double x : {edge, round_unbounded(std::nextafter(edge, value), type, back)}) {
    if (round_unbounded(x, rounding.type, truncates ? Direction::TowardZero : Direction::Nearest) == value) return x;
  }
  return value;
}

}  // namespace

Range Site::finite_range_of(int tensor) const {
  const Range range = range_of(tensor);
  const Format& format = format_of(program().tensors[tensor].type.type);
  return {std::max(range.lo, format.lowest), std::min(range.hi, format.highest)};
}

std::optional<Socket> socket_of(const Site& site, NodeId node) {
  const Program& program = site.program();
  Socket socket = {.shape = site.shape_of(node), .type = Scalar::F64};
  for (NodeId id = node;;) {
    const Node& own = program.nodes[id];
    socket.path.push_back(id);
    if (is_narrower(own.type, socket.type)) socket.type = own.type;
    if (const auto* leaf = std::get_if<op::Leaf>(&own.operation)) {
      if (!program.tensors[leaf->tensor].varies()) return std::nullopt;
      const Range range = site.finite_range_of(leaf->tensor);
      const double first = range.lo * socket.scale;
      const double last = range.hi * socket.scale;
      socket.tensor = leaf->tensor;
      socket.range = {std::min(first, last), std::max(first, last)};
      return socket;
    }
    const auto multiple = multiple_of(site, own);
    if (!multiple) return std::nullopt;
    id = multiple->first;
    socket.scale *= multiple->second;
  }
}

Tensor plugged(const Site& site, const Socket& socket, std::span<const double> values, std::span<const int8_t> leans) {
  const TensorDecl& tensor = site.program().tensors[socket.tensor];
  const Scalar type = tensor.type.type;
  const Range range = site.range_of(socket.tensor);
  std::optional<Rounding> narrowing;
  for (const NodeId id : socket.path) {
    const auto* convert = std::get_if<op::Convert>(&site.program().nodes[id].operation);
    if (convert && convert->rounding.type == socket.type && socket.type != type) narrowing = convert->rounding;
  }
  const Shape shape = shape_at(tensor.shape, site.constants.sizes);
  const Grid<Mag> places = places_of(site, socket);
  std::vector<double> stored(element_count(shape), std::clamp(0.0, range.lo, range.hi));
  parallel_for(std::ssize(values), kTaskCells, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const bool is_leaning = narrowing && !leans.empty() && leans[i] != 0;
      const double value = is_leaning ? leaning(values[i], leans[i], *narrowing, type) : values[i];
      // Adding zero turns -0, which a range from 0 is not meant to hold, into 0.
      stored[places.size() == 0 ? i : static_cast<int64_t>(places[i].value)] =
          std::clamp(value / socket.scale, range.lo, range.hi) + 0.0;
    }
  });
  return Tensor::rounded(type, shape, stored);
}

std::optional<std::vector<double>> fixed_values(const Site& site, NodeId node) {
  const Program& program = site.program();
  for (const NodeId id : schedule(program, {node})) {
    const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation);
    if (leaf && (program.tensors[leaf->tensor].varies() || program.tensors[leaf->tensor].role == Role::State))
      return std::nullopt;
  }
  return reference::representatives(reference::evaluate(program, site.constants, {node}).at(node));
}

std::optional<Rounding> rounding_after(const Site& site) {
  std::optional<Rounding> narrowest;
  for (NodeId id = site.program().tensors[site.subject].node; id != site.id;) {
    const Node& node = site.program().nodes[id];
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    if (!convert && !only_moves(node)) return std::nullopt;
    if (convert && (!narrowest || is_narrower(convert->rounding.type, narrowest->type))) narrowest = convert->rounding;
    id = node.operands[0];
  }
  return narrowest;
}

}  // namespace tpcheck
