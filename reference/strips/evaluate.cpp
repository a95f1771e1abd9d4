#include "reference/strips/evaluate.h"

#include "core/arithmetic.h"
#include "core/overloaded.h"
#include "reference/evaluate.h"
#include "reference/strips/operations.h"
#include "reference/tensor_doubles.h"
#include "reference/walk.h"

namespace tpcheck::reference::strips {
namespace {

constexpr int64_t kStripElements = 8192;
constexpr int64_t kTaskElements = 8 * kStripElements;

int64_t width_of(const Shape& shape) { return shape.empty() ? 1 : shape.back(); }

// Whole rows of the result, or a part of one.
struct Place {
  int64_t row, rows, column, columns;
};

class Evaluation {
 public:
  Evaluation(const Program& program, const Case& input, NodeId root)
      : program_(program),
        input_(input),
        order_(schedule(program, {root})),
        shape_(shape_of(root)),
        width_(width_of(shape_)),
        rows_(element_count(shape_) / width_) {
    bool needs_rows = false;
    for (const NodeId id : order_) {
      const Node& node = program.nodes[id];
      const auto* reduction = std::get_if<op::Reduce>(&node.operation);
      if (reduction != nullptr || std::holds_alternative<op::Normalize>(node.operation)) {
        const Shape of_operand = shape_of(node.operands[0]);
        if (width_of(of_operand) != width_ || (reduction && reduction->axis + 1 != std::ssize(of_operand)))
          throw Declined();
        needs_rows = true;
      } else if (!node.operands.empty() && !works_on_elements(node.operation)) {
        throw Declined();
      }
      for (const NodeId operand : node.operands) last_readers_[operand] = id;
    }
    tall_ = std::max<int64_t>(kStripElements / width_, 1);
    wide_ = needs_rows ? width_ : std::min(width_, kStripElements);
  }

  void run(const std::function<void(int64_t, const Strip&)>& sink) const {
    const int64_t across = count_parts(width_, wide_);
    parallel_for(count_parts(rows_, tall_) * across, kTaskElements / (tall_ * wide_), [&](int64_t begin, int64_t end) {
      Arithmetic on(tall_ * wide_);
      std::vector<Strip> values(program_.nodes.size());
      for (int64_t strip = begin; strip < end; ++strip) {
        const int64_t row = strip / across * tall_;
        const int64_t column = strip % across * wide_;
        const Place place = {row, std::min(tall_, rows_ - row), column, std::min(wide_, width_ - column)};
        on.set_shape(place.rows, place.columns);
        for (const NodeId id : order_) {
          values[id] = value_of(program_.nodes[id], values, place, on);
          for (const NodeId operand : program_.nodes[id].operands) {
            if (last_readers_.at(operand) == id) values[operand] = {};
          }
        }
        sink(row * width_ + column, on.in_full(std::exchange(values[order_.back()], {})));
      }
    });
  }

 private:
  static bool works_on_elements(const Operation& operation) {
    return std::holds_alternative<op::Elementwise>(operation) || is_rounding(operation);
  }

  Shape shape_of(NodeId id) const { return shape_at(program_.nodes[id].shape, input_.sizes); }

  Strip read(const Tensor& tensor, const Place& place, Arithmetic& on) const {
    if (!decodes_to_doubles(tensor)) throw Declined();
    const int64_t columns = width_of(tensor.shape()) == 1 ? 1 : place.columns;
    Strip strip = on.blank(tensor.size() == 1 ? 1 : place.rows * columns);
    if (tensor.size() == 1) {
      decode_run(tensor, 0, strip.values());
    } else if (tensor.size() == rows_ * width_) {
      decode_run(tensor, place.row * width_ + place.column, strip.values());
    } else {
      const Shape strides = broadcast_strides(tensor.shape(), shape_);
      for (int64_t row = 0; row < place.rows; ++row)
        decode_run(tensor, strided_offset(shape_, strides, (place.row + row) * width_ + place.column),
                   strip.values().subspan(row * columns, columns));
    }
    return on.stored(std::move(strip), tensor.type());
  }

  Strip value_of(const Node& node, const std::vector<Strip>& values, const Place& place, Arithmetic& on) const {
    const auto first = [&]() -> const Strip& { return values[node.operands.front()]; };
    return std::visit(
        Overloaded{
            [&](const op::Leaf& leaf) { return read(ideal_leaf(input_, leaf.tensor), place, on); },
            [&](const op::Literal& literal) { return on.constant(enclose<double>(literal.value)); },
            [&](const op::DimValue& value) { return on.constant(enclose_integer<double>(input_.sizes[value.dim])); },
            [&](const op::Convert&) { return first(); },
            [&](const op::Quantize&) { return first(); },
            [&](const op::Elementwise& operation) {
              return elementwise(on, operation.function, first(), values[node.operands.back()]);
            },
            [&](const op::Reduce& operation) { return reduce(on, operation.kind, on.in_full(first()), width_); },
            [&](const op::Normalize& operation) { return normalize(on, operation, on.in_full(first()), width_); },
            [](const auto&) -> Strip { throw Declined(); },
        },
        node.operation);
  }

  const Program& program_;
  const Case& input_;
  std::vector<NodeId> order_;
  std::map<NodeId, NodeId> last_readers_;
  Shape shape_;
  int64_t width_;
  int64_t rows_;
  int64_t tall_ = 0;  // The shape of the first strip.
  int64_t wide_ = 0;
};

}  // namespace

bool evaluate(const Program& program, const Case& input, NodeId node,
              const std::function<void(int64_t, const Strip&)>& sink) {
  try {
    Evaluation(program, input, node).run(sink);
    return true;
  } catch (const Declined&) {
    return false;
  }
}

}  // namespace tpcheck::reference::strips
