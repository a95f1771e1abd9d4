#include "program/graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/capacity.h"
#include "program/signature.h"
#include "program/term.h"

namespace tpcheck {
namespace {

using op::Function;

bool fits(Scalar type, const Number& value) {
  // A power of two is a double, so these comparisons are exact.
  return value.lo >= format_of(type).lowest && value.lo < -format_of(type).lowest;
}

bool is_natural_constant(const Node& node) {
  const auto* literal = std::get_if<op::Literal>(&node.operation);
  return literal != nullptr ? literal->value.lo >= 0 : std::holds_alternative<op::DimValue>(node.operation);
}

}  // namespace

NodeId Graph::add(Operation operation, std::vector<NodeId> operands, SymbolicShape shape, Scalar type) {
  if (nodes_.size() >= kMaxNodes) fail(fmt::format("a program is limited to {} operations", kMaxNodes));
  check_shape(shape);
  nodes_.push_back({std::move(operation), std::move(operands), std::move(shape), type, location_});
  return static_cast<NodeId>(nodes_.size()) - 1;
}

void Graph::require(const Formula& condition, const std::string& cause) const {
  if (const auto sizes = sizes_.counterexample(condition)) fail(cause + sizes_.when({condition}, *sizes));
}

void Graph::check_shape(const SymbolicShape& shape) const {
  if (shape.size() > kMaxRank)
    fail(fmt::format("a tensor is limited to {} axes, and this has {}", kMaxRank, shape.size()));
  // Range tests alone: they need no algebra, and nearly always pass at once.
  const auto filled = [&](const SizeBox& box) {
    return std::all_of(shape.begin(), shape.end(), [&](const Formula& length) { return length.extent(box).lo >= 1; });
  };
  if (const auto sizes = sizes_.counterexample(shape, filled))
    fail(fmt::format("the shape {} has an empty axis{}", to_string(shape), sizes_.when(shape, *sizes)));
  const auto small = [&](const SizeBox& box) {
    double count = 1;
    for (const Formula& length : shape) count *= length.range(box).hi;
    return count <= kMaxElements;
  };
  if (const auto sizes = sizes_.counterexample(shape, small, SizeSpace::Prefer::Large))
    fail(fmt::format("a tensor is limited to {} elements, and {} has more{}", kMaxElements, to_string(shape),
                     sizes_.when(shape, *sizes)));
}

void Graph::check_blocks(const std::string& subject, const SymbolicShape& shape, const Encoding& encoding) const {
  const auto* scaled = std::get_if<ScaledCodes>(&encoding);
  const size_t least_rank = scaled != nullptr && scaled->rows > 1 ? 2 : 1;
  if (shape.size() < least_rank)
    fail(fmt::format("{} has the shape {}, and its {} blocks need {}", subject, to_string(shape), name_of(encoding),
                     least_rank == 1 ? "an axis" : "two axes"));
  if (scaled != nullptr && scaled->is_fp8()) return;
  const int64_t block = scaled != nullptr ? scaled->columns : layout_of(std::get<BlockFormat>(encoding)).values;
  const Formula& row = shape.back();
  if (const auto sizes = sizes_.counterexample(equal(formula_of(Function::Modulo, {row, block}), 0)))
    fail(fmt::format("a row of {} is not whole blocks: it has {} values{}, and a block of {} has {}", subject,
                     row.integer(*sizes), sizes_.when({row}, *sizes), name_of(encoding), block));
}

std::optional<std::string> Graph::mismatch(const Formula& a, const Formula& b) const {
  const auto sizes = sizes_.counterexample(equal(a, b));
  if (!sizes) return std::nullopt;
  return fmt::format("{} against {}{}", a.integer(*sizes), b.integer(*sizes), sizes_.when({a, b}, *sizes));
}

std::optional<std::string> Graph::mismatch(const SymbolicShape& a, const SymbolicShape& b) const {
  if (a.size() != b.size()) return fmt::format("rank {} against {}", a.size(), b.size());
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (auto difference = mismatch(a[axis], b[axis])) return difference;
  }
  return std::nullopt;
}

SymbolicShape Graph::broadcast(const std::string& name, const SymbolicShape& a, const SymbolicShape& b) const {
  SymbolicShape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Formula& left = a[a.size() - back];
    const Formula& right = b[b.size() - back];
    const bool stretch_left = sizes_.always(equal(left, 1));
    result[result.size() - back] = stretch_left ? right : left;
    if (stretch_left || sizes_.always(equal(right, 1))) continue;
    if (const auto difference = mismatch(left, right))
      fail(fmt::format("the shapes {} and {} do not broadcast in `{}`: {}", to_string(a), to_string(b), name,
                       *difference));
    if (right.term().size < left.term().size) result[result.size() - back] = right;
  }
  return result;
}

std::optional<std::string> Graph::misfit(const SymbolicShape& from, const SymbolicShape& to) const {
  if (from.size() > to.size()) return fmt::format("rank {} against {}", from.size(), to.size());
  for (size_t back = 1; back <= from.size(); ++back) {
    const Formula& length = from[from.size() - back];
    if (sizes_.always(equal(length, 1))) continue;
    if (auto difference = mismatch(length, to[to.size() - back])) return difference;
  }
  return std::nullopt;
}

Scalar Graph::common_type(const std::vector<NodeId>& operands) const {
  const auto any = [&](auto test) {
    return std::any_of(operands.begin(), operands.end(), [&](NodeId x) { return test(type(x)); });
  };
  if (any([](Scalar type) { return type == Scalar::F64; })) return Scalar::F64;
  if (any(is_float)) return Scalar::F32;
  return any([](Scalar type) { return type == Scalar::I64; }) ? Scalar::I64 : Scalar::I32;
}

Scalar Graph::sum_type(const op::Accumulation& accumulation, const std::vector<NodeId>& operands,
                       bool only_adds) const {
  const Scalar acc = accumulation.acc.type;
  if (is_float(acc)) return acc == Scalar::F64 ? acc : Scalar::F32;
  if (acc == Scalar::Bool) fail("`acc = bool` cannot hold a sum");
  if (!only_adds) fail(fmt::format("`acc = {}` is an integer type, and this operation's result is not", name_of(acc)));
  for (const NodeId x : operands) {
    if (is_float(type(x)))
      fail(fmt::format("`acc = {}` needs integer operands, and one is {}", name_of(acc), name_of(type(x))));
  }
  return acc == Scalar::I64 ? acc : Scalar::I32;
}

NodeId Graph::leaf(int tensor, Scalar type, const SymbolicShape& shape) {
  return add(op::Leaf{tensor}, {}, shape, type);
}

NodeId Graph::literal(const Number& value, bool integer) {
  Scalar type = Scalar::F32;
  if (integer && fits(Scalar::I64, value)) type = fits(Scalar::I32, value) ? Scalar::I32 : Scalar::I64;
  return add(op::Literal{value}, {}, {}, type);
}

NodeId Graph::undefined() { return elementwise(Function::Divide, {dim_value(0), dim_value(0)}); }

NodeId Graph::dim_value(const Formula& formula) {
  const Formula::Term& term = formula.term();
  if (term.reads == 0) return literal(formula.value({}), term.whole);
  // A part that passes 2^31 makes the whole computation 64 bits wide.
  const bool wide = term.whole && !sizes_.always(at_most(formula_of(Function::Abs, {formula}), INT32_MAX));
  if (term.kind == Formula::Term::Kind::Dim)
    return add(op::DimValue{term.dim}, {}, {}, wide ? Scalar::I64 : Scalar::I32);
  std::vector<NodeId> operands(term.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = dim_value(term.operands[i]);
    if (wide && !is_float(type(operands[i]))) operands[i] = convert(operands[i], {Scalar::I64});
  }
  const NodeId result = elementwise(term.function, operands);
  return term.whole && is_float(type(result)) ? convert(result, {wide ? Scalar::I64 : Scalar::I32}) : result;
}

NodeId Graph::iota(const Formula& length) {
  const bool narrow = sizes_.always(at_most(length - 1, INT32_MAX));
  return add(op::Iota{}, {}, {length}, narrow ? Scalar::I32 : Scalar::I64);
}

NodeId Graph::convert(NodeId x, const Rounding& rounding) {
  if (rounding == Rounding{type(x)}) return x;
  // A softmax along another axis ends in a transposition. The rounding commutes with that, and goes next to the
  // softmax, where the rules let it come before the division.
  const Node node = nodes_[x];
  if (const auto* moved = std::get_if<op::Transpose>(&node.operation); moved != nullptr && !pinned_.contains(x)) {
    const auto* normalize = std::get_if<op::Normalize>(&nodes_[node.operands[0]].operation);
    if (normalize != nullptr && normalize->kind == op::Normalize::Kind::Softmax)
      return transpose(convert(node.operands[0], rounding), moved->axes);
  }
  return add(op::Convert{rounding}, {x}, shape(x), rounding.type);
}

NodeId Graph::store(NodeId x, const Rounding& rounding) {
  return add(op::Convert{rounding, true}, {x}, shape(x), rounding.type);
}

NodeId Graph::quantize(NodeId x, const Encoding& encoding, op::Quantize::Use use) {
  if (const auto* format = std::get_if<BlockFormat>(&encoding); format != nullptr && !layout_of(*format).has_quantizer)
    fail(fmt::format("tpcheck reads {} but cannot round to it: it can be the type of an input or a param only",
                     name_of(encoding)));
  for (auto [entry, end] = quantized_.equal_range(x); entry != end; ++entry) {
    const auto& earlier = std::get<op::Quantize>(nodes_[entry->second].operation);
    if (earlier.encoding == encoding && earlier.use == use) return entry->second;
  }
  const NodeId result = add(op::Quantize{encoding, use}, {x}, shape(x), Scalar::F32);
  // Each stored result has a buffer of its own.
  if (use != op::Quantize::Use::Stored) quantized_.emplace(x, result);
  return result;
}

NodeId Graph::elementwise(Function function, const std::vector<NodeId>& operands) {
  const std::string name = name_of(op::Elementwise{function});
  SymbolicShape result_shape;
  for (const NodeId x : operands) {
    result_shape = broadcast(name, result_shape, shape(x));
    if ((function == Function::FloorDivide || function == Function::Modulo) && is_float(type(x)))
      fail(fmt::format("`{}` is for integers, and an operand is {}; for floats there is floor(a / b)", name,
                       name_of(type(x))));
  }
  Scalar result_type = common_type({operands.begin() + (function == Function::Where ? 1 : 0), operands.end()});
  const bool integer =
      keeps_integers(function) && (function != Function::Power || is_natural_constant(nodes_[operands[1]]));
  if (!integer && !is_float(result_type)) result_type = Scalar::F32;
  return add(op::Elementwise{function}, operands, result_shape, gives_bool(function) ? Scalar::Bool : result_type);
}

NodeId Graph::reduce(NodeId x, op::Reduce reduce, std::vector<int> axes, bool keepdims) {
  using Kind = op::Reduce::Kind;
  const bool selects = reduce.kind == Kind::Max || reduce.kind == Kind::Min;
  const bool only_adds = reduce.kind == Kind::Sum || reduce.kind == Kind::CumulativeSum;
  const Scalar result_type = selects ? type(x) : sum_type(reduce.accumulation, {x}, only_adds);
  std::sort(axes.begin(), axes.end());
  reduce.axis = axes[0];
  if (reduce.kind == Kind::CumulativeSum) return add(reduce, {x}, shape(x), result_type);

  // Several axes are merged into one, so that `order = any` permits every tree over all their elements.
  const SymbolicShape lengths = shape(x);
  std::vector<int> order;
  SymbolicShape merged;
  SymbolicShape result_shape;
  for (int axis = 0; axis < rank(x); ++axis) {
    const bool reduced = std::binary_search(axes.begin(), axes.end(), axis);
    if (!reduced || keepdims) result_shape.push_back(reduced ? 1 : lengths[axis]);
    if (axis == reduce.axis) order.insert(order.end(), axes.begin(), axes.end());
    if (!reduced) order.push_back(axis);
    if (reduced && axis != reduce.axis) {
      merged[reduce.axis] = merged[reduce.axis] * lengths[axis];
    } else {
      merged.push_back(lengths[axis]);
    }
  }
  const NodeId operand = view(transpose(x, order), merged);
  merged[reduce.axis] = 1;
  return view(add(reduce, {operand}, merged, result_type), result_shape);
}

NodeId Graph::matmul(NodeId a, NodeId b, const op::Accumulation& accumulation) {
  if (rank(a) == 0 || rank(b) == 0)
    fail("`matmul` needs operands with at least one axis: multiply by a scalar with `*`");
  const NodeId left = rank(a) == 1 ? insert_axis(a, 0) : a;
  const NodeId right = rank(b) == 1 ? insert_axis(b, 1) : b;
  const SymbolicShape rows = shape(left);
  const SymbolicShape columns = shape(right);
  if (const auto difference = mismatch(rows.back(), columns[columns.size() - 2]))
    fail(fmt::format("the shapes {} and {} do not fit in `matmul`: the inner lengths are {}", to_string(shape(a)),
                     to_string(shape(b)), *difference));
  SymbolicShape lengths = broadcast("matmul", {rows.begin(), rows.end() - 2}, {columns.begin(), columns.end() - 2});
  lengths.insert(lengths.end(), {rows[rows.size() - 2], columns.back()});
  const NodeId result = add(op::Matmul{accumulation}, {left, right}, lengths, sum_type(accumulation, {a, b}, true));
  if (rank(a) == 1) lengths.erase(lengths.end() - 2);
  if (rank(b) == 1) lengths.pop_back();
  return view(result, lengths);
}

NodeId Graph::normalize(NodeId x, const op::Normalize& normalize) {
  if (rank(x) == 0) fail(fmt::format("`{}` needs a tensor with at least one axis", name_of(normalize)));
  return add(normalize, {x}, shape(x), sum_type(normalize.accumulation, {x}, false));
}

}  // namespace tpcheck
