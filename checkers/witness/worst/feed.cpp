#include "checkers/witness/worst/feed.h"

#include "program/values.h"
#include "reference/elementwise.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"
#include "reference/walk.h"

namespace tpcheck::witness {
namespace {

using F = op::Function;

constexpr int kMostNodes = 48;           // That the search for one feed visits.
constexpr double kMostAssumed = 0x1p21;  // Elements, for a unit of effort.

bool is_uniform(const std::vector<double>& values) {
  return std::ranges::count(values, values[0]) == std::ssize(values);
}

class FeedFinder {
 public:
  explicit FeedFinder(const Site& site) : site_(site), program_(site.program()) {}

  std::optional<Feed> find(NodeId id) {
    const Node& node = program_.nodes[id];
    if (++visited_ > kMostNodes) return std::nullopt;
    if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
      const bool is_given = program_.tensors[leaf->tensor].varies() || site_.constants.values.contains(leaf->tensor);
      return is_given ? std::optional(Feed{leaf->tensor}) : std::nullopt;
    }
    if (std::holds_alternative<op::Elementwise>(node.operation) && !is_function(node, {F::Negate}))
      return through_elementwise(id);
    is_under_norm_ |= std::holds_alternative<op::Normalize>(node.operation);
    std::map<int, Tensor> assumed;
    const std::optional<Stage> stage = stage_of(id, assumed);
    return stage ? extended(find(node.operands[0]), *stage, assumed) : std::nullopt;
  }

 private:
  static std::optional<Feed> extended(std::optional<Feed> feed, const Stage& stage, std::map<int, Tensor>& assumed) {
    if (!feed || assumed.contains(feed->tensor)) return std::nullopt;
    feed->stages.insert(feed->stages.begin(), stage);
    feed->assumed.merge(assumed);
    return feed;
  }

  std::optional<Stage> stage_of(NodeId id, std::map<int, Tensor>& assumed) const {
    using Kind = op::Normalize::Kind;
    const Node& node = program_.nodes[id];
    Stage stage = {.shape = site_.shape_of(id)};
    if (const auto* convert = std::get_if<op::Convert>(&node.operation)) {
      stage.rounding = convert->rounding;
    } else if (const auto* quantize = std::get_if<op::Quantize>(&node.operation)) {
      stage.encoding = quantize->encoding;
    } else if (const auto* normalize = std::get_if<op::Normalize>(&node.operation)) {
      if (normalize->kind == Kind::Softmax || normalize->kind == Kind::LogSoftmax) return std::nullopt;
      stage.normalizes = true;
    } else if (is_function(node, {F::Negate})) {
      stage.gains = {-1};
    } else if (!std::holds_alternative<op::Reshape>(node.operation)) {
      const std::optional<View> view = node.operands.empty() ? std::nullopt : view_of(id, assumed);
      if (!view) return std::nullopt;
      stage.view = *view;
    }
    return stage;
  }

  // Every index of a Gather is taken to be its first.
  std::optional<View> view_of(NodeId id, std::map<int, Tensor>& assumed) const {
    const Node& node = program_.nodes[id];
    const Shape from = site_.shape_of(node.operands[0]);
    const Shape strides = broadcast_strides(from, from);
    View view = {site_.shape_of(id), strides};
    view.repeats.assign(view.shape.size(), 1);
    if (const auto* transpose = std::get_if<op::Transpose>(&node.operation)) {
      std::ranges::transform(transpose->axes, view.strides.begin(), [&](int axis) { return strides[axis]; });
    } else if (const auto* slice = std::get_if<op::Slice>(&node.operation)) {
      view.offset = slice->start.integer(site_.constants.sizes) * strides[slice->axis];
      view.strides[slice->axis] *= slice->step;
    } else if (const auto* repeat = std::get_if<op::Repeat>(&node.operation)) {
      view.repeats[repeat->axis] = view.shape[repeat->axis] / from[repeat->axis];
    } else if (const auto* gather = std::get_if<op::Gather>(&node.operation)) {
      const std::optional<std::vector<double>> indices = assumed_values(site_, node.operands[1], assumed);
      const bool is_known = indices && indices->front() >= 0 && indices->front() < from[gather->axis];
      view.offset = is_known ? static_cast<int64_t>(indices->front()) * strides[gather->axis] : 0;
      view.strides.insert(view.strides.erase(view.strides.begin() + gather->axis), view.shape.size() + 1 - from.size(),
                          0);
    } else {
      return std::nullopt;
    }
    return view;
  }

  // Follows an operand that has an element for each of the result's, and of several such, the first that varies.
  std::optional<Feed> through_elementwise(NodeId id) {
    const Node& node = program_.nodes[id];
    const Shape shape = site_.shape_of(id);
    const auto varies = [&](const std::optional<Feed>& feed) {
      return feed && program_.tensors[feed->tensor].varies();
    };
    std::optional<Feed> feed;
    size_t side = 0;
    for (size_t operand = 0; operand < node.operands.size() && !varies(feed); ++operand) {
      if (element_count(site_.shape_of(node.operands[operand])) != element_count(shape)) continue;
      std::optional<Feed> found = find(node.operands[operand]);
      if (!found) continue;
      feed = std::move(found);
      side = operand;
    }
    if (!feed) return std::nullopt;
    std::map<int, Tensor> assumed;
    std::optional<Stage> stage;
    if (is_function(node, {F::Multiply}) || (is_function(node, {F::Divide}) && side == 0)) {
      stage = gain_of(id, node.operands[1 - side], assumed);
    } else if (varies(feed) && std::ranges::none_of(feed->stages, &Stage::is_indirect)) {
      stage = function_of(id, side, assumed);
    }
    return stage ? extended(std::move(feed), *stage, assumed) : std::nullopt;
  }

  std::optional<Stage> gain_of(NodeId id, NodeId other, std::map<int, Tensor>& assumed) const {
    std::optional<std::vector<double>> gains = assumed_values(site_, other, assumed);
    if (!gains) return std::nullopt;
    for (double& gain : *gains) gain = is_function(program_.nodes[id], {F::Divide}) ? 1 / gain : gain;
    if (!std::ranges::all_of(*gains, [](double gain) { return std::isfinite(gain); })) return std::nullopt;
    if (is_uniform(*gains)) gains->resize(1);
    if (gains->size() == 1 && gains->front() == 0) return std::nullopt;
    const Shape shape = site_.shape_of(id);
    return Stage{
        .shape = shape, .gains = std::move(*gains), .of_gains = View::broadcasting(site_.shape_of(other), shape)};
  }

  // The other operands must be the same for all elements. Under a norm they are zero, so that a sum changes nothing.
  std::optional<Stage> function_of(NodeId id, size_t side, std::map<int, Tensor>& assumed) const {
    const Node& node = program_.nodes[id];
    std::vector<double> others(node.operands.size());
    for (size_t i = 0; i < others.size(); ++i) {
      if (i == side) continue;
      const auto values = assumed_values(site_, node.operands[i], assumed, is_under_norm_ ? 0 : kInfinity);
      if (!values || !is_uniform(*values)) return std::nullopt;
      others[i] = values->front();
    }
    const auto function = [&node, side, others](std::vector<double>& values) {
      std::array<reference::Row<double>, 3> rows;
      for (size_t i = 0; i < others.size(); ++i) rows[i].assign(values.size(), point(others[i]));
      std::ranges::transform(values, rows[side].begin(), [](double x) { return point(x); });
      const reference::Chunks chunks = {rows[0], rows[1], rows[2]};
      std::ranges::transform(reference::elementwise<double>(node, chunks), values.begin(), reference::representative);
    };
    return Stage{.shape = site_.shape_of(id), .function = function};
  }

  const Site& site_;
  const Program& program_;
  int visited_ = 0;
  bool is_under_norm_ = false;
};

}  // namespace

View View::broadcasting(const Shape& operand, const Shape& node) {
  return {node, broadcast_strides(operand, node), Shape(node.size(), 1)};
}

int64_t View::source(int64_t index) const {
  if (shape.empty()) return index + offset;
  int64_t source = offset;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    source += index % shape[axis] / repeats[axis] * strides[axis];
  return source;
}

double Stage::result(double operand, int64_t index) const {
  if (rounding) return round_to(operand, rounding->type, direction_of(*rounding), rounding->saturate);
  const double factor = gain(index);
  return factor == 1 ? operand : round_to(operand * factor, Scalar::F32);
}

Feed::Source Feed::source(int64_t index, size_t from, size_t to) const {
  Source source = {index, 1};
  for (size_t i = from; i < std::min(to, stages.size()); ++i)
    source = {stages[i].view.source(source.index), source.gain * stages[i].gain(source.index)};
  return source;
}

std::optional<Feed> feed_of(const Site& site, NodeId node) { return FeedFinder(site).find(node); }

std::optional<std::vector<double>> assumed_values(const Site& site, NodeId node, std::map<int, Tensor>& assumed,
                                                  double wanted) {
  const Program& program = site.program();
  std::vector<int> varying;
  double elements = 0;
  for (const NodeId id : schedule(program, {node})) {
    elements += static_cast<double>(element_count(site.shape_of(id)));
    const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation);
    if (!leaf || site.constants.values.contains(leaf->tensor)) continue;
    if (program.tensors[leaf->tensor].blocks) return std::nullopt;
    varying.push_back(leaf->tensor);
  }
  if (elements > kMostAssumed * site.effort) return std::nullopt;
  Case input = site.constants;
  for (const int index : varying) {
    const TensorDecl& tensor = program.tensors[index];
    const Range range = site.range_of(index);
    const double value = std::min(std::max(range.lo, std::min(wanted, range.hi)), format_of(tensor.type.type).highest);
    input.values[index] = assumed[index] = filled_with(value, tensor.type.type, shape_at(tensor.shape, input.sizes));
  }
  return reference::representatives(
      expanded(reference::evaluate(program, input, {node}).at(node), site.shape_of(node)));
}

// Adding zero turns -0, which a range from 0 is not meant to hold, into 0.
Tensor filled_with(double value, Scalar type, const Shape& shape) {
  const int width = format_of(type).bytes;
  const uint64_t bits = encode(round_to(value + 0.0, type), type);
  std::vector<std::byte> bytes(element_count(shape) * width);
  for (size_t at = 0; at < bytes.size() && bits != 0; at += width) store_bits(&bytes[at], width, bits);
  return {type, shape, std::move(bytes)};
}

}  // namespace tpcheck::witness
