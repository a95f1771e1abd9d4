#pragma once

#include <unordered_map>

#include "core/overloaded.h"
#include "reference/attention.h"
#include "reference/elementwise.h"
#include "reference/evaluate.h"
#include "reference/layout.h"
#include "reference/normalize.h"
#include "reference/rope.h"

namespace tpcheck::reference {

// An element of one of a node's operands.
struct Origin {
  int operand;
  int64_t index;
};

// The grids of a case are stored in full, so nothing merges two cells.
inline Origin hull(const Origin&, const Origin&) { TPCHECK_UNREACHABLE(); }

// Thrown when the second tier has done as much as it may.
struct EffortSpent {};

// Evaluates single elements of one case on demand, by the same formulas as the first tier, and remembers them.
template <class Real>
class SecondTier {
 public:
  // One element of a state at the step's start.
  using StateReader = std::function<Interval<Real>(int tensor, int64_t index)>;

  // Each operation takes `cost` from `effort`.
  SecondTier(const Program& program, const Case& input, StateReader state, int64_t& effort, int64_t cost)
      : program_(program),
        input_(input),
        state_(std::move(state)),
        scope_{box_of(input.sizes)},
        effort_(effort),
        cost_(cost) {}

  Interval<Real> value(NodeId id, int64_t index, int depth = 0) {
    if (depth > kDeepest) throw EffortSpent();
    spend(1);
    const Node& node = program_.nodes[id];
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      if (program_.tensors[leaf->tensor].role == Role::State) return state_(leaf->tensor, index);
      return enclose<Real>(ideal_leaf(input_, leaf->tensor), index);
    }
    auto& known = known_[id];
    if (!known.contains(index)) {
      if (++remembered_ > kMostRemembered / cost_) forget();
      known.insert_or_assign(index, compute({*this, id, node, index, depth + 1}));
    }
    return known.at(index);
  }

 private:
  static constexpr int kDeepest = 1000;  // Keeps the recursion within a thread's stack.
  static constexpr int64_t kMostRemembered = 1 << 20;

  // The element being computed.
  struct Request {
    SecondTier& tier;
    NodeId id;
    const Node& node;
    int64_t index;
    int depth;

    const Shape& shape() const { return tier.shape_of(id); }
    const Shape& shape(int operand) const { return tier.shape_of(node.operands[operand]); }
    Interval<Real> read(int operand, int64_t at) const { return tier.value(node.operands[operand], at, depth); }

    Row<Real> read(int operand, int64_t first, int64_t stride, int64_t count) const {
      Row<Real> row;
      row.reserve(count);
      for (int64_t i = 0; i < count; ++i) row.push_back(read(operand, first + i * stride));
      return row;
    }

    // Where the operand broadcasts to `at`, a place in the result.
    int64_t locate(int operand, const Shape& at) const {
      const Shape strides = broadcast_strides(shape(operand), shape());
      return std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
    }
  };

  void spend(int64_t operations) {
    effort_ -= operations * cost_;
    if (effort_ < 0) throw EffortSpent();
  }

  void forget() {
    for (auto& entry : known_) entry.second.clear();
    remembered_ = 0;
  }

  const Shape& shape_of(NodeId id) {
    if (!shapes_.contains(id)) shapes_[id] = shape_at(program_.nodes[id].shape, input_.sizes);
    return shapes_[id];
  }

  // Computes the whole row along `axis` that holds the element.
  template <class Function>
  Interval<Real> through_row(const Request& request, int axis, const Function& function) {
    const Rows rows(request.shape(0), axis);
    const int64_t length = request.shape()[axis];
    const int64_t row = request.index / (length * rows.stride()) * rows.stride() + request.index % rows.stride();
    const int64_t operand_length = request.shape(0)[axis];
    spend(kLibraryCost * operand_length);
    const Row<Real> results = function(request.read(0, rows.start(row, operand_length), rows.stride(), operand_length));
    remembered_ += length;
    for (int64_t i = 0; i < length; ++i) {
      known_[request.id].insert_or_assign(rows.start(row, length) + i * rows.stride(), results[i]);
    }
    return results[request.index / rows.stride() % length];
  }

  Interval<Real> pointwise(const Request& request) {
    const Shape at = coordinates(request.shape(), request.index);
    std::array<Interval<Real>, 3> values;
    std::array<RowView<Real>, 3> operands;
    for (int i = 0; i < std::ssize(request.node.operands); ++i) {
      values[i] = request.read(i, request.locate(i, at));
      operands[i] = {&values[i], 1};
    }
    spend(cost_of(std::get<op::Elementwise>(request.node.operation).function, request.node.operands.size()));
    return elementwise<Real>(request.node, operands)[0];
  }

  Interval<Real> product(const Request& request) {
    const Shape at = coordinates(request.shape(), request.index);
    const int rank = static_cast<int>(at.size());
    const int64_t terms = request.shape(0).back();
    return dot<Real>(request.read(0, request.locate(0, with_length(at, rank - 1, 0)), 1, terms),
                     request.read(1, request.locate(1, with_length(at, rank - 2, 0)), request.shape().back(), terms));
  }

  // Computes the whole row that holds the element, and never reads a hidden key.
  Interval<Real> attended(const Request& request, const op::Attention& operation) {
    const Shape at = coordinates(request.shape(), request.index);
    const size_t axis = at.size() - 2;
    const auto row_of = [&](int operand, int64_t row) {
      const Shape& shape = request.shape(operand);
      return request.read(operand, first_of_matrix(shape, request.shape(), at) + row % shape[axis] * shape.back(), 1,
                          shape.back());
    };
    const int64_t later_queries = operation.causal ? request.shape()[axis] - 1 - at[axis] : 0;
    const Row<Real> query = row_of(kQueries, at[axis]);
    const Row<Real> mask = request.node.operands.size() > kMask ? row_of(kMask, at[axis]) : Row<Real>{};
    std::vector<int64_t> keys;
    Row<Real> biases;
    Row<Real> logits;
    for (int64_t key = 0; key < request.shape(kKeys)[axis] - later_queries; ++key) {
      const Interval<Real> entry = mask.empty() ? point<Real>(0) : mask[key % mask.size()];
      const Interval<Real> bias = has_bool_mask(program_, request.node) ? hidden_unless(entry) : entry;
      if (!may_be_visible(bias)) continue;
      spend(kLibraryCost);
      keys.push_back(key);
      biases.push_back(bias);
      logits.push_back(logit(dot<Real>(query, row_of(kKeys, key)), request.read(kScale, 0), bias));
    }
    Row<Real> sums(request.shape().back(), point<Real>(0));
    const Row<Real> weights = keys.empty() ? Row<Real>{} : softmax<Real>(logits, {1, 1});
    for (size_t i = 0; i < keys.size(); ++i) {
      const auto add = [&](const auto& sum, const auto& value) {
        return sum + contribution(weights[i], value, biases[i]);
      };
      sums = each(add, sums, row_of(kValues, keys[i]));
    }
    remembered_ += std::ssize(sums);
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      known_[request.id].insert_or_assign(request.index - at.back() + i, sums[i]);
    return sums[at.back()];
  }

  Interval<Real> turned(const Request& request, const op::Rope& operation) {
    const Shape at = coordinates(request.shape(), request.index);
    const int rank = static_cast<int>(at.size());
    const int64_t length = request.shape().back();
    const Shape partner = with_length(at, rank - 1, RopePair(operation, at.back(), length).partner);
    const Row<Real> angle = {request.read(1, request.locate(1, at)) * frequency<Real>(operation, at.back(), length)};
    spend(4 * kLibraryCost);
    return rotated(request.read(0, request.locate(0, at)), request.read(0, request.locate(0, partner)),
                   sine_or_cosine<Real>(Library::Cos, angle)[0], sine_or_cosine<Real>(Library::Sin, angle)[0]);
  }

  // Whether a node has each row of its operand in the same order, with the same ties.
  static bool keeps_order(const Node& node) {
    using Kind = op::Normalize::Kind;
    if (const auto* normalize = std::get_if<op::Normalize>(&node.operation))
      return normalize->kind == Kind::Softmax || normalize->kind == Kind::LogSoftmax;
    if (const auto* elementwise = std::get_if<op::Elementwise>(&node.operation))
      return elementwise->function == op::Function::Sigmoid;
    return std::holds_alternative<op::Convert>(node.operation);
  }

  // No precision shows that two probabilities tie, so they are ranked by their logits.
  Interval<Real> ranked(const Request& request, const op::TopK& operation) {
    const int64_t count = request.shape().back();
    return through_row(request, static_cast<int>(request.shape().size()) - 1, [&](Row<Real> row) {
      NodeId source = request.node.operands[0];
      const bool by_source = operation.indices && std::all_of(row.begin(), row.end(), is_finite<Real>);
      while (by_source && keeps_order(program_.nodes[source])) source = program_.nodes[source].operands[0];
      const int64_t first = request.index / count * std::ssize(row);
      for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = value(source, first + i, request.depth);
      return top_k<Real>(row, count, operation.indices);
    });
  }

  Interval<Real> gathered(const Request& request, int axis) {
    const int64_t length = request.shape(0)[axis];
    const int64_t inner = Rows(request.shape(0), axis).stride();
    const int64_t indices = element_count(request.shape(1));
    const int64_t slot = request.index / inner;
    const Positions positions = positions_of(to_doubles(request.read(1, slot % indices)), {length, length});
    Interval<Real> result = nothing<Real>(positions.may_miss ? kNotANumber : kNoSpecial);
    for (const Extent run : positions.runs) {
      for (int64_t at = run.lo; at <= run.hi; ++at) {
        result = hull(result, request.read(0, (slot / indices * length + at) * inner + request.index % inner));
      }
    }
    return result;
  }

  template <class Operation>
  Interval<Real> moved(const Request& request, const Operation& operation) {
    if (!origins_.contains(request.id)) {
      std::vector<Grid<Origin>> operands;
      for (int i = 0; i < std::ssize(request.node.operands); ++i) {
        Grid<Origin> own(scope_.extents(program_.nodes[request.node.operands[i]].shape), request.shape(i));
        for (int64_t cell = 0; cell < own.size(); ++cell) own[cell] = {i, cell};
        operands.push_back(own);
      }
      origins_[request.id] = rearrange(operation, operands, scope_.extents(request.node.shape), scope_);
    }
    const Origin origin = origins_[request.id][request.index];
    return request.read(origin.operand, origin.index);
  }

  Interval<Real> compute(const Request& request) {
    const int last_axis = static_cast<int>(request.shape().size()) - 1;
    return std::visit(Overloaded{
                          [](const op::Leaf&) -> Interval<Real> { TPCHECK_UNREACHABLE(); },
                          [&](const op::Literal& literal) { return enclose<Real>(literal.value); },
                          [&](const op::DimValue& value) { return enclose_integer<Real>(input_.sizes[value.dim]); },
                          [&](const op::Iota&) { return enclose_integer<Real>(request.index); },
                          [&](const op::Convert&) { return request.read(0, request.index); },
                          [&](const op::Quantize&) { return request.read(0, request.index); },
                          [&](const op::Attention& operation) { return attended(request, operation); },
                          [&](const op::Rope& operation) { return turned(request, operation); },
                          [&](const op::Elementwise&) { return pointwise(request); },
                          [&](const op::Reduce& operation) {
                            return through_row(request, operation.axis, [&](const Row<Real>& row) {
                              return reduce<Real>(operation.kind, row, {1, 1});
                            });
                          },
                          [&](const op::Matmul&) { return product(request); },
                          [&](const op::Normalize& operation) {
                            return through_row(request, last_axis, [&](const Row<Real>& row) {
                              return normalize<Real>(operation, row, {1, 1});
                            });
                          },
                          [&](const op::Gather& operation) { return gathered(request, operation.axis); },
                          [&](const op::TopK& operation) { return ranked(request, operation); },
                          [&](const Rearrangement auto& operation) { return moved(request, operation); },
                      },
                      request.node.operation);
  }

  static constexpr int64_t kLibraryCost = 20;

  // MPFR's erf is a long series.
  static int64_t cost_of(op::Function function, size_t operands) {
    if (function == op::Function::Erf || function == op::Function::Gelu) return 20 * kLibraryCost;
    return operands == 1 || function == op::Function::Power ? kLibraryCost : 0;
  }

  const Program& program_;
  const Case& input_;
  StateReader state_;
  Scope scope_;
  int64_t& effort_;
  int64_t cost_;
  int64_t remembered_ = 0;
  std::map<NodeId, Shape> shapes_;
  std::map<NodeId, Grid<Origin>> origins_;
  std::map<NodeId, std::unordered_map<int64_t, Interval<Real>>> known_;
};

}  // namespace tpcheck::reference
