#include "checkers/witness/worst/state_tape.h"

#include "program/values.h"
#include "reference/evaluate.h"

namespace tpcheck::witness {
namespace {

using F = op::Function;

constexpr size_t kMostSlots = 20'000;
constexpr int kDeepest = 300;
constexpr int64_t kSparseElements = 4;
constexpr Rounding kExact = {Scalar::F64};

// Thrown within the builder only.
struct CannotFollow {};

std::optional<double> value_of(F function, double x, double y, double z) {
  switch (function) {
    case F::Add: return x + y;
    case F::Subtract: return x - y;
    case F::Multiply: return x * y;
    case F::Divide: return x / y;
    case F::Negate: return -x;
    case F::Abs: return std::abs(x);
    case F::Sqrt: return std::sqrt(x);
    case F::Rsqrt: return 1 / std::sqrt(x);
    case F::Exp: return std::exp(x);
    case F::Log: return std::log(x);
    case F::Tanh: return std::tanh(x);
    case F::Sigmoid: return 1 / (1 + std::exp(-x));
    case F::Silu: return x / (1 + std::exp(-x));
    case F::Softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case F::Power: return std::pow(x, y);
    case F::Modulo: return x - y * std::floor(x / y);
    case F::Min: return std::min(x, y);
    case F::Max: return std::max(x, y);
    case F::Less: return x < y ? 1 : 0;
    case F::LessEqual: return x <= y ? 1 : 0;
    case F::Equal: return x == y ? 1 : 0;
    case F::Where: return x != 0 ? y : z;
    default: return std::nullopt;
  }
}

// The flat index of the element that broadcasts to `place`.
int64_t index_in(const Shape& shape, const Shape& place) {
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index = index * shape[axis] + (shape[axis] == 1 ? 0 : place[axis + place.size() - shape.size()]);
  return index;
}

}  // namespace

class Tape::Builder {
 public:
  Builder(const Site& site, Inputs inputs)
      : site_(site), nodes_(site.program().nodes), inputs_(inputs), reads_state_(nodes_.size()) {
    for (size_t id = 0; id < nodes_.size(); ++id) {
      const auto* leaf = std::get_if<op::Leaf>(&nodes_[id].operation);
      reads_state_[id] =
          leaf ? site.program().tensors[leaf->tensor].role == Role::State
               : std::ranges::any_of(nodes_[id].operands, [&](NodeId x) -> bool { return reads_state_[x]; });
    }
  }

  Tape build(NodeId node, int64_t index) {
    for (const TensorDecl& tensor : site_.program().tensors) {
      if (tensor.role == Role::State && tensor.node == node) element(tensor.start, index);
    }
    tape_.result_ = element(node, index);
    tape_.unrounded_ = is_rounding(nodes_[node].operation) ? element(nodes_[node].operands[0], index) : tape_.result_;
    for (size_t i = 0; i < stored_.size(); ++i) {
      const int next = element(stored_[i].first, stored_[i].second);
      tape_.memory_[i].next = next;
    }
    for (const auto& [place, slot] : variables_) {
      const TensorDecl& tensor = site_.program().tensors[place.first];
      tape_.variables_.push_back({place.first, place.second, site_.finite_range_of(place.first), tensor.type.type,
                                  tensor.role == Role::Input});
      tape_.variable_slots_.push_back(slot);
    }
    return std::move(tape_);
  }

 private:
  int new_slot(Value value, bool is_constant) {
    if (tape_.slots_.size() == kMostSlots) throw CannotFollow();
    tape_.slots_.push_back(value);
    is_constant_.push_back(is_constant);
    return static_cast<int>(tape_.slots_.size()) - 1;
  }

  int constant(double ideal, Scalar type) { return new_slot({round_to(ideal, type), ideal}, true); }

  bool is_zero(int slot) const {
    return is_constant_[slot] && tape_.slots_[slot].computed == 0 && tape_.slots_[slot].ideal == 0;
  }

  // What depends on constants alone is done at once.
  int emit(std::optional<F> function, std::vector<int> operands, const Rounding& rounding) {
    if (function && !value_of(*function, 1, 1, 1)) throw CannotFollow();
    if (function == F::Multiply && (is_zero(operands[0]) || is_zero(operands[1]))) return constant(0, Scalar::F32);
    if (function == F::Add && is_zero(operands[1])) return operands[0];
    const bool is_constant = std::ranges::all_of(operands, [&](int slot) { return is_constant_[slot]; });
    operands.resize(3, operands[0]);
    const Instruction instruction = {
        function, {operands[0], operands[1], operands[2]}, new_slot({}, is_constant), rounding};
    is_constant ? tape_.execute(instruction) : tape_.code_.push_back(instruction);
    return instruction.result;
  }

  int element(NodeId id, int64_t index) {
    if (const auto known = known_.find({id, index}); known != known_.end()) return known->second;
    if (++depth_ > kDeepest) throw CannotFollow();
    const Shape place = coordinates(site_.shape_of(id), index);
    const int slot = std::visit([&](const auto& operation) { return of(operation, id, place); }, nodes_[id].operation);
    --depth_;
    return known_[{id, index}] = slot;
  }

  Shape operand_shape(NodeId id, int index) const { return site_.shape_of(nodes_[id].operands[index]); }
  int operand(NodeId id, int index, const Shape& place) {
    return element(nodes_[id].operands[index], index_in(operand_shape(id, index), place));
  }

  // A state's element that meets a zero is left out.
  int product(NodeId id, const std::array<Shape, 2>& places, const Rounding& rounding) {
    const int first = reads_state_[nodes_[id].operands[0]] ? 1 : 0;
    const int factor = operand(id, first, places[first]);
    return is_zero(factor) ? factor : emit(F::Multiply, {factor, operand(id, 1 - first, places[1 - first])}, rounding);
  }

  template <class Term>
  int sum(int64_t count, const Rounding& accumulator, const Term& term) {
    int total = term(0);
    for (int64_t i = 1; i < count; ++i) total = emit(F::Add, {total, term(i)}, accumulator);
    return total;
  }

  int of(const op::Leaf& leaf, NodeId id, const Shape& place) {
    const TensorDecl& tensor = site_.program().tensors[leaf.tensor];
    const int64_t index = index_in(site_.shape_of(id), place);
    if (tensor.blocks && (tensor.varies() || tensor.role == Role::State)) throw CannotFollow();
    if (inputs_ == Inputs::Sparse && tensor.role == Role::Input && !place.empty() && place.back() >= kSparseElements) {
      const Range range = site_.range_of(leaf.tensor);
      if (range.lo > 0 || range.hi < 0) throw CannotFollow();
      tape_.sparse_.insert(leaf.tensor);
      return constant(0, Scalar::F32);
    }
    Value value;
    if (!tensor.varies()) {
      value = {site_.constants.values.at(leaf.tensor).value(index),
               reference::ideal_leaf(site_.constants, leaf.tensor).value(index)};
      tape_.reads_data_ |= !place.empty() && tensor.data && !std::holds_alternative<data::Constant>(*tensor.data);
    }
    const int slot = new_slot(value, !tensor.varies());
    if (tensor.varies()) variables_[{leaf.tensor, index}] = slot;
    if (tensor.role != Role::State) return slot;
    stored_.emplace_back(tensor.node, index);
    return tape_.memory_.emplace_back(Memory{.now = new_slot({}, false), .first = slot}).now;
  }

  int of(const op::Literal& literal, NodeId id, const Shape&) {
    return constant(literal.value.nearest, nodes_[id].type);
  }
  int of(const op::DimValue& value, NodeId id, const Shape&) {
    return constant(static_cast<double>(site_.constants.sizes[value.dim]), nodes_[id].type);
  }
  int of(const op::Iota&, NodeId id, const Shape& place) {
    return constant(static_cast<double>(place[0]), nodes_[id].type);
  }
  int of(const op::Convert& convert, NodeId id, const Shape& place) {
    return emit(std::nullopt, {operand(id, 0, place)}, convert.rounding);
  }

  // The library's kernels fuse the decay's product with the addition that gives the next state.
  bool is_fused(NodeId product) const {
    return std::ranges::any_of(site_.program().library_calls, [&](const LibraryCall& call) {
      return std::ranges::any_of(call.results, [&](NodeId result) {
        return result >= 0 && is_function(nodes_[result], {F::Add}) && nodes_[result].operands[0] == product;
      });
    });
  }

  int of(const op::Elementwise& elementwise, NodeId id, const Shape& place) {
    const Rounding rounding = is_fused(id) ? kExact : Rounding{nodes_[id].type};
    if (elementwise.function == F::Multiply) return product(id, {place, place}, rounding);
    std::vector<int> operands(nodes_[id].operands.size());
    for (int i = 0; i < std::ssize(operands); ++i) operands[i] = operand(id, i, place);
    return emit(elementwise.function, operands, rounding);
  }

  int of(const op::Reduce& reduce, NodeId id, const Shape& place) {
    using Kind = op::Reduce::Kind;
    if (reduce.kind != Kind::Sum && reduce.kind != Kind::Mean) throw CannotFollow();
    const int64_t count = operand_shape(id, 0)[reduce.axis];
    const int total = sum(count, reduce.accumulation.acc,
                          [&](int64_t i) { return operand(id, 0, with_length(place, reduce.axis, i)); });
    return reduce.kind == Kind::Sum ? total
                                    : emit(F::Divide, {total, constant(static_cast<double>(count), Scalar::F32)}, {});
  }

  int of(const op::Matmul& matmul, NodeId id, const Shape& place) {
    const int last = static_cast<int>(place.size()) - 1;
    const int64_t count = operand_shape(id, 0).back();
    return sum(count, matmul.accumulation.acc, [&](int64_t i) {
      return product(id, {with_length(place, last, i), with_length(place, last - 1, i)}, i == 0 ? Rounding{} : kExact);
    });
  }

  int of(const op::Normalize& norm, NodeId id, const Shape& place) {
    using Kind = op::Normalize::Kind;
    if (norm.kind != Kind::L2Norm && norm.kind != Kind::RmsNorm) throw CannotFollow();
    const int last = static_cast<int>(place.size()) - 1;
    const std::pair row = {id, index_in(site_.shape_of(id), with_length(place, last, 0))};
    if (!scales_.contains(row)) {
      const int64_t count = site_.shape_of(id).back();
      int energy = sum(count, {}, [&](int64_t i) {
        const int x = operand(id, 0, with_length(place, last, i));
        return emit(F::Multiply, {x, x}, kExact);
      });
      if (norm.kind == Kind::RmsNorm)
        energy = emit(F::Divide, {energy, constant(static_cast<double>(count), Scalar::F32)}, {});
      const int scale = emit(F::Rsqrt, {emit(F::Add, {energy, constant(norm.eps.nearest, Scalar::F32)}, {})}, {});
      scales_[row] = scale;
    }
    return emit(F::Multiply, {operand(id, 0, place), scales_.at(row)}, {});
  }

  int of(const op::Transpose& transpose, NodeId id, const Shape& place) {
    Shape before(place.size());
    for (size_t axis = 0; axis < place.size(); ++axis) before[transpose.axes[axis]] = place[axis];
    return operand(id, 0, before);
  }
  int of(const op::Reshape&, NodeId id, const Shape& place) {
    return element(nodes_[id].operands[0], index_in(site_.shape_of(id), place));
  }
  int of(const op::Slice& slice, NodeId id, const Shape& place) {
    const int64_t start = slice.start.integer(site_.constants.sizes);
    return operand(id, 0, with_length(place, slice.axis, start + place[slice.axis] * slice.step));
  }
  int of(const op::Repeat& repeat, NodeId id, const Shape& place) {
    return operand(id, 0,
                   with_length(place, repeat.axis, place[repeat.axis] / repeat.count.integer(site_.constants.sizes)));
  }

  int of(const op::Gather& gather, NodeId id, Shape place) {
    const auto first = place.begin() + gather.axis;
    const auto last = first + std::ssize(operand_shape(id, 1));
    const int slot = operand(id, 1, {first, last});
    const double position = tape_.slots_[slot].ideal;
    if (!is_constant_[slot] || !(position >= 0 && position < static_cast<double>(operand_shape(id, 0)[gather.axis])))
      throw CannotFollow();
    place.insert(place.erase(first, last), static_cast<int64_t>(position));
    return operand(id, 0, place);
  }

  template <class Other>
  int of(const Other&, NodeId, const Shape&) {
    throw CannotFollow();
  }

  using Element = std::pair<int, int64_t>;  // Of a node or a tensor.

  const Site& site_;
  const std::vector<Node>& nodes_;
  Inputs inputs_;
  std::vector<bool> reads_state_;
  Tape tape_;
  std::vector<bool> is_constant_;
  std::map<Element, int> known_;
  std::map<Element, int> scales_;  // Of normalised rows, by their first elements.
  std::map<Element, int> variables_;
  std::vector<Element> stored_;  // The next value of each of the tape's state elements.
  int depth_ = 0;
};

std::optional<Tape> Tape::of(const Site& site, NodeId node, int64_t index, Inputs inputs) {
  try {
    return Builder(site, inputs).build(node, index);
  } catch (const CannotFollow&) {
    return std::nullopt;
  }
}

void Tape::execute(const Instruction& instruction) {
  const auto& [a, b, c] = instruction.operands;
  Value value = slots_[a];
  if (const std::optional<F> function = instruction.function) {
    value = {*value_of(*function, value.computed, slots_[b].computed, slots_[c].computed),
             *value_of(*function, value.ideal, slots_[b].ideal, slots_[c].ideal)};
  }
  const Rounding& rounding = instruction.rounding;
  if (rounding == Rounding{} && std::abs(value.computed) < 0x1p127) {
    value.computed = static_cast<float>(value.computed);
  } else if (rounding != kExact) {
    value.computed = round_to(value.computed, rounding.type, direction_of(rounding), rounding.saturate);
  }
  slots_[instruction.result] = value;
}

void Tape::load(std::span<const double> values) {
  for (size_t i = 0; i < values.size(); ++i) slots_[variable_slots_[i]] = {values[i], values[i]};
}

void Tape::restart(std::span<const double> values) {
  load(values);
  for (const Memory& memory : memory_) slots_[memory.now] = slots_[memory.first];
}

Tape::Value Tape::run(std::span<const double> values) {
  load(values);
  for (const Instruction& instruction : code_) execute(instruction);
  return slots_[result_];
}

// A next value is a rounding's own slot, so no state is overwritten before it is read.
void Tape::advance() {
  for (const Memory& memory : memory_) slots_[memory.now] = slots_[memory.next];
}

}  // namespace tpcheck::witness
