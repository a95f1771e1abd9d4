// Below, g is the gradient of a node's result y, and x its operand.
#include "checkers/audit/adjoint.h"

#include <numbers>
#include <numeric>

#include "checkers/audit/storage.h"
#include "core/overloaded.h"
#include "data/encoded.h"
#include "data/rearranged.h"
#include "numeric/matrix_product.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"
#include "reference/rope.h"

namespace tpcheck::auditing {
namespace {

using op::Function;

Tensor evaluated(const Program& program, const Node& node, const std::vector<Tensor>& operands, Scalar type) {
  const Sizes sizes = program.largest_sizes();
  const Shape shape = shape_at(node.shape, sizes);
  std::vector<Grid<Enclosure>> grids(operands.size());
  std::ranges::transform(operands, grids.begin(), [](const Tensor& operand) { return reference::enclose(operand); });
  const Grid<Enclosure> result = expanded(reference::evaluate(program, node, grids, {box_of(sizes)}), shape);
  return Tensor::rounded(type, shape, reference::representatives(result));
}

// Both activations are x s(u(x)) for the sigmoid s: u = x, or twice the argument of GELU's tanh.
float slope_of(Function function, float x) {
  constexpr float kTwiceRoot = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float kCubic = 0.044715F;
  TPCHECK_ASSERT(function == Function::Silu || function == Function::GeluTanh);
  const bool is_silu = function == Function::Silu;
  const float s = 1 / (1 + std::exp(is_silu ? -x : -kTwiceRoot * x * (1 + kCubic * x * x)));
  return s + x * s * (1 - s) * (is_silu ? 1 : kTwiceRoot * (1 + 3 * kCubic * x * x));
}

}  // namespace

void add(const Floats& part, Floats& sum) {
  sum.resize(part.size());
  std::ranges::transform(sum, part, sum.begin(), std::plus());
}

void add_product(const float* a, bool transposes_a, const float* b, bool transposes_b, int64_t rows, int64_t columns,
                 int64_t terms, float* sum) {
  add_product(transposes_a ? MatrixView<float>{a, 1, rows} : MatrixView<float>{a, terms},
              transposes_b ? MatrixView<float>{b, 1, terms} : MatrixView<float>{b, columns}, {rows, columns, terms},
              sum);
}

// Adds one node's part to the gradients of its operands.
class Adjoint::Step {
 public:
  Step(const Adjoint& adjoint, NodeId id, Gradients& all)
      : adjoint_(adjoint),
        id_(id),
        node_(adjoint.program_.nodes[id]),
        shape_(adjoint.shapes_[id]),
        all_(all),
        g_(all.of_nodes.at(id)) {}

  void take() {
    if (node_.operands.empty()) return;
    if (adjoint_.sources_.contains(id_)) {
      Floats& to = gradient(0);
      for (int64_t i = 0; i < std::ssize(g_); ++i)
        to[static_cast<int64_t>(adjoint_.sources_.at(id_).value(i))] += g_[i];
      return;
    }
    if (is_rounding(node_.operation) || std::holds_alternative<op::Reshape>(node_.operation))
      return add(g_, gradient(0));
    std::visit(Overloaded{
                   [&](const op::Elementwise& operation) { elementwise(operation.function); },
                   [&](const op::Matmul&) { linear(); },
                   [&](const op::Normalize& operation) { norm(operation); },
                   [&](const op::Attention& operation) { attention(operation); },
                   [&](const op::Rope& operation) { rope(operation); },
                   [](const auto&) { TPCHECK_UNREACHABLE(); },
               },
               node_.operation);
  }

 private:
  const Shape& shape_of(int operand) const { return adjoint_.shapes_[node_.operands[operand]]; }
  std::span<const float> value(int operand) const { return adjoint_.value(node_.operands[operand]); }
  Floats& gradient(int operand) {
    return all_.of_nodes.try_emplace(node_.operands[operand], element_count(shape_of(operand))).first->second;
  }

  void elementwise(Function function) {
    if (node_.operands.size() == 1) {
      Floats& to = gradient(0);
      const std::span<const float> x = value(0);
      for (size_t i = 0; i < g_.size(); ++i) to[i] += g_[i] * slope_of(function, x[i]);
      return;
    }
    TPCHECK_ASSERT(function == Function::Add || function == Function::Multiply);
    const std::array sources = {broadcast_sources(shape_of(0), shape_), broadcast_sources(shape_of(1), shape_)};
    for (const int side : {0, 1}) {
      Floats& to = gradient(side);
      const std::span<const float> other = value(1 - side);
      for (size_t i = 0; i < g_.size(); ++i)
        to[sources[side][i]] += function == Function::Add ? g_[i] : g_[i] * other[sources[1 - side][i]];
    }
  }

  void linear() {
    TPCHECK_ASSERT(adjoint_.is_linear(id_));
    Floats& part = all_.through_products.try_emplace(id_, element_count(shape_of(0))).first->second;
    add_product(g_.data(), false, floats_in(adjoint_.matrices_.at(id_)).data(), false, shape_[0], shape_of(0)[1],
                shape_[1], part.data());
    add(part, gradient(0));
  }

  // y = (x - m) / s gives (g - mean(g) - y mean(g y)) / s. An RMSNorm has neither m nor mean(g).
  void norm(const op::Normalize& operation) {
    const bool centres = operation.kind == op::Normalize::Kind::LayerNorm;
    TPCHECK_ASSERT(centres || operation.kind == op::Normalize::Kind::RmsNorm);
    const std::span<const float> x = value(0);
    const std::span<const float> y = adjoint_.value(id_);
    Floats& to = gradient(0);
    for (int64_t first = 0, length = shape_.back(); first < std::ssize(g_); first += length) {
      const auto mean = [&](const auto& term) {
        double sum = 0;
        for (int64_t i = first; i < first + length; ++i) sum += term(i);
        return sum / static_cast<double>(length);
      };
      const double centre = centres ? mean([&](int64_t i) { return x[i]; }) : 0;
      const double scale =
          std::sqrt(mean([&](int64_t i) { return (x[i] - centre) * (x[i] - centre); }) + operation.eps.nearest);
      const double shift = centres ? mean([&](int64_t i) { return g_[i]; }) : 0;
      const double along = mean([&](int64_t i) { return g_[i] * y[i]; });
      for (int64_t i = first; i < first + length; ++i)
        to[i] += static_cast<float>((g_[i] - shift - y[i] * along) / scale);
    }
  }

  // With p = softmax(c q k^T) and y = p v: v gets p^T g, and the scores c p (g v^T - sum(p g v^T)).
  void attention(const op::Attention& operation) {
    TPCHECK_ASSERT(operation.causal && node_.operands.size() == 4 && shape_.size() == 3);
    const int64_t length = shape_[1];
    const int64_t depth = shape_[2];
    const float scale = value(3)[0];
    for (int64_t head = 0; head < shape_[0]; ++head) {
      const int64_t own = head * length * depth;
      const int64_t shared = head / (shape_[0] / shape_of(1)[0]) * length * depth;
      Floats p(length * length);
      Floats scores(p.size());
      add_product(&value(0)[own], false, &value(1)[shared], true, length, length, depth, p.data());
      add_product(&g_[own], false, &value(2)[shared], true, length, length, depth, scores.data());
      for (int64_t row = 0; row < length; ++row) {
        const std::span<float> weights = std::span(p).subspan(row * length, length);
        const float top = std::ranges::max(weights.first(row + 1));
        for (int64_t key = 0; key < length; ++key)
          weights[key] = key <= row ? std::exp(scale * (weights[key] - top)) : 0;
        const float total = std::accumulate(weights.begin(), weights.end(), 0.0F);
        for (float& weight : weights) weight /= total;
        float* of_row = &scores[row * length];
        const float mean = std::inner_product(weights.begin(), weights.end(), of_row, 0.0F);
        for (int64_t key = 0; key < length; ++key) of_row[key] = scale * weights[key] * (of_row[key] - mean);
      }
      add_product(scores.data(), false, &value(1)[shared], false, length, depth, length, &gradient(0)[own]);
      add_product(scores.data(), true, &value(0)[own], false, length, depth, length, &gradient(1)[shared]);
      add_product(p.data(), true, &g_[own], false, length, depth, length, &gradient(2)[shared]);
    }
  }

  // The transpose of a rotation turns back.
  void rope(const op::Rope& operation) {
    const int64_t depth = shape_.back();
    const std::vector<int64_t> positions = broadcast_sources(shape_of(1), shape_);
    const std::span<const float> position = value(1);
    Floats& to = gradient(0);
    for (int64_t column = 0; column < depth; ++column) {
      const reference::RopePair pair(operation, column, depth);
      const auto frequency =
          static_cast<float>(reference::representative(reference::frequency<double>(operation, column, depth)));
      for (int64_t i = column; i < std::ssize(g_); i += depth) {
        const float angle = position[positions[i]] * frequency;
        to[i] += g_[i] * std::cos(angle) - g_[i - column + pair.partner] * std::sin(angle);
      }
    }
  }

  const Adjoint& adjoint_;
  NodeId id_;
  const Node& node_;
  const Shape& shape_;
  Gradients& all_;
  const Floats& g_;
};

Adjoint::Adjoint(const Program& program, const std::map<NodeId, Tensor>& computed) : program_(program) {
  std::vector<bool> is_matrix(program.nodes.size());
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    shapes_.push_back(shape_at(program.nodes[id].shape, program.largest_sizes()));
    if (!is_linear(id)) continue;
    const NodeId turned = program.nodes[id].operands[1];
    const NodeId leaf = program.nodes[turned].operands[0];
    is_matrix[turned] = is_matrix[leaf] = true;
    matrices_[id] = as_floats(computed.at(leaf));
  }
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    const Node& node = program.nodes[id];
    if (is_matrix[id]) continue;
    std::vector<Tensor> operands;
    for (size_t i = 0; i < node.operands.size() && !computed.contains(id); ++i) {
      const NodeId operand = node.operands[i];
      operands.push_back(is_matrix[operand] ? transposed(matrices_.at(id)) : values_.at(operand));
    }
    values_[id] = as_floats(computed.contains(id) ? computed.at(id) : evaluated(program, node, operands, Scalar::F32));
    if (!std::holds_alternative<op::Transpose>(node.operation) && !std::holds_alternative<op::Slice>(node.operation))
      continue;
    std::vector<double> indices(element_count(shapes_[node.operands[0]]));
    std::iota(indices.begin(), indices.end(), 0);
    sources_[id] =
        evaluated(program, node, {Tensor::rounded(Scalar::I32, shapes_[node.operands[0]], indices)}, Scalar::I32);
  }
}

std::span<const float> Adjoint::value(NodeId node) const {
  return values_.contains(node) ? floats_in(values_.at(node)) : std::span<const float>();
}

bool Adjoint::is_linear(NodeId node) const {
  const Node& own = program_.nodes[node];
  if (!std::holds_alternative<op::Matmul>(own.operation) || own.shape.size() != 2) return false;
  const Node& right = program_.nodes[own.operands[1]];
  return std::holds_alternative<op::Transpose>(right.operation) &&
         std::holds_alternative<op::Leaf>(program_.nodes[right.operands[0]].operation);
}

Adjoint::Gradients Adjoint::gradients(NodeId node, Floats seed) const {
  Gradients all;
  all.of_nodes[node] = std::move(seed);
  for (NodeId id = node; id >= 0; --id) {
    if (all.of_nodes.contains(id)) Step(*this, id, all).take();
  }
  return all;
}

}  // namespace tpcheck::auditing
