#include "checkers/witness/worst/row_dial.h"

#include <algorithm>

#include "numeric/interval.h"
#include "reference/walk.h"

namespace tpcheck::witness {
namespace {

using F = op::Function;

constexpr int kDeepestFormula = 6;

bool is_arithmetic(const Node& node) { return is_function(node, {F::Add, F::Subtract, F::Multiply, F::Divide}); }
F function_of(const Node& node) { return std::get<op::Elementwise>(node.operation).function; }

template <class T>
T arithmetic(F function, const T& a, const T& b) {
  if (function == F::Add) return a + b;
  if (function == F::Subtract) return a - b;
  return function == F::Multiply ? a * b : a / b;
}

Twin combined(const Node& node, const Twin& a, const Twin& b) {
  const F function = function_of(node);
  return {arithmetic(function, a.ideal, b.ideal), rounded_as(arithmetic(function, a.computed, b.computed), {})};
}

// What the operand on one `side` must be to give `result` beside the `other`.
double solved(F function, int side, double result, double other) {
  if (function == F::Add) return result - other;
  if (function == F::Subtract) return side == 0 ? result + other : other - result;
  if (function == F::Multiply) return result / other;
  return side == 0 ? result * other : other / result;
}

Twin converted(const Node& node, const Twin& value) {
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  return convert ? Twin{value.ideal, rounded_as(value.computed, convert->rounding)} : value;
}

}  // namespace

double rounded_as(double value, const Rounding& rounding) {
  if (!std::isfinite(value)) return value;
  const auto toward = [&](Direction direction) { return round_unbounded(value, rounding.type, direction); };
  if (rounding.mode == Rounding::Mode::TowardZero) return toward(Direction::TowardZero);
  const double nearest = toward(Direction::Nearest);
  if (rounding.mode == Rounding::Mode::Nearest) return nearest;
  return toward(nearest > value ? Direction::Down : Direction::Up);
}

std::optional<Dial> Dial::of(const Site& site, NodeId id, int64_t length, const std::optional<Shape>& shape) {
  return within_depth(site, id, length, shape, kDeepestFormula);
}

// A mask is taken to let the last row through, so a `where` stands for its branch that can be set.
std::optional<Dial> Dial::within_depth(const Site& site, NodeId id, int64_t length, const std::optional<Shape>& shape,
                                       int depth) {
  const Node& node = site.program().nodes[id];
  const bool is_formula = is_arithmetic(node) || std::holds_alternative<op::Convert>(node.operation);
  if (depth > 0 && is_function(node, {F::Where})) {
    for (const NodeId branch : {node.operands[1], node.operands[2]}) {
      std::optional<Dial> dial = within_depth(site, branch, length, shape, depth - 1);
      if (dial && dial->is_free()) return dial;
    }
  }
  if (depth == 0 || !is_formula) return of_source(site, id, length, shape);
  Dial dial;
  dial.node_ = &node;
  for (const NodeId operand : node.operands) {
    std::optional<Dial> inner = within_depth(site, operand, length, shape, depth - 1);
    if (!inner) return std::nullopt;
    dial.operands_.push_back(std::move(*inner));
  }
  dial.summarize_operands();
  return dial.range_.lo <= dial.range_.hi ? std::optional(dial) : std::nullopt;
}

std::optional<Dial> Dial::of_source(const Site& site, NodeId id, int64_t length, const std::optional<Shape>& shape) {
  Dial dial;
  dial.node_ = &site.program().nodes[id];
  if (const std::optional<Socket> socket = socket_of(site, id)) {
    if (site.program().tensors[socket->tensor].blocks || !(socket->range.lo <= socket->range.hi)) return std::nullopt;
    const double end = far_end(socket->range);
    const bool is_held = shape && socket->shape != *shape;
    dial.socket_ = socket;
    dial.range_ = is_held ? Range{end, end} : socket->range;
    if (!is_held) dial.finest_ = socket->type;
    return dial;
  }
  const std::optional<std::vector<double>> values = fixed_values(site, id);
  if (!values || values->empty()) return std::nullopt;
  const Shape own = site.shape_of(id);
  dial.fixed_.assign(values->end() - (!own.empty() && own.back() == length ? length : 1), values->end());
  dial.differs_by_column_ = dial.fixed_.size() > 1;
  Enclosure all = nothing();
  for (const double value : dial.fixed_) all = hull(all, point(value));
  dial.range_ = has_reals(all) ? Range{all.lo, all.hi} : Range{};
  return dial;
}

void Dial::summarize_operands() {
  const auto rounds_to = [&](Scalar type) {
    if (!coarsest_ || is_narrower(type, *coarsest_)) coarsest_ = type;
  };
  for (const Dial& operand : operands_) {
    differs_by_column_ |= operand.differs_by_column_;
    if (!operand.finest_) continue;
    if (!finest_ || is_narrower(*finest_, *operand.finest_)) finest_ = operand.finest_;
    if (operand.coarsest_) rounds_to(*operand.coarsest_);
  }
  range_ = operands_[0].range_;
  rounds_to(node_->type);
  if (operands_.size() == 1) return;
  const Range other = operands_[1].range_;
  const Enclosure all = arithmetic(function_of(*node_), between(range_.lo, range_.hi), between(other.lo, other.hi));
  const Format& format = format_of(Scalar::F32);
  range_ = {std::max(all.lo, format.lowest), std::min(all.hi, format.highest)};
}

// The operand that can be set goes first, beside the other at rest. The other then makes up what is missing.
Twin Dial::set(double wanted, int64_t column, const Listener& listener) const {
  if (socket_) {
    const double inside = clamped(std::isnan(wanted) ? 0 : wanted, range_);
    const double value = clamped(rounded_as(inside / socket_->scale, {socket_->type}) * socket_->scale, range_);
    if (listener) listener(*socket_, value);
    return {value, value};
  }
  if (operands_.empty()) {
    const double value = fixed_[fixed_.size() > 1 ? column : 0];
    return {value, rounded_as(value, {node_->type})};
  }
  if (operands_.size() == 1) return converted(*node_, operands_[0].set(wanted, column, listener));
  const F function = function_of(*node_);
  const int side = operands_[0].finest_ ? 0 : 1;
  const Dial& other = operands_[1 - side];
  const double neutral = function == F::Add || function == F::Subtract ? 0 : far_end(other.range_);
  const Twin first =
      operands_[side].set(solved(function, side, wanted, other.set(neutral, column).ideal), column, listener);
  const Twin second = other.set(solved(function, 1 - side, wanted, first.ideal), column, listener);
  return side == 0 ? combined(*node_, first, second) : combined(*node_, second, first);
}

Tail::Tail(const Site& site, int64_t length) {
  const Program& program = site.program();
  NodeId last = site.id;
  for (const NodeId id : schedule(program, {program.tensors[site.subject].node})) {
    const Node& node = program.nodes[id];
    const auto place = std::ranges::find(node.operands, last);
    if (place == node.operands.end()) continue;
    const auto side = static_cast<int>(place - node.operands.begin());
    if (is_arithmetic(node)) {
      std::optional<Dial> weight = Dial::of(site, node.operands[1 - side], length);
      if (!weight) continue;
      weights_.push_back(std::move(*weight));
    } else if (!std::holds_alternative<op::Convert>(node.operation) && passed_through(node).empty()) {
      continue;
    }
    links_.push_back({&node, side});
    last = id;
  }
}

Twin Tail::apply(Twin value, int64_t column, std::span<const double> settings) const {
  size_t next = 0;
  for (const auto& [node, side] : links_) {
    if (!is_arithmetic(*node)) {
      value = converted(*node, value);
      continue;
    }
    const Twin weight = weights_[next].set(settings[next], column);
    value = side == 0 ? combined(*node, value, weight) : combined(*node, weight, value);
    ++next;
  }
  return value;
}

bool Tail::is_coarse() const {
  return std::ranges::any_of(links_, [](const Link& link) { return is_narrower(link.node->type, Scalar::F32); });
}

}  // namespace tpcheck::witness
