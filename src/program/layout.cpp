#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "program/graph.h"
#include "program/term.h"

namespace tpcheck {

NodeId Graph::transpose(NodeId x, const std::vector<int>& axes) {
  if (std::is_sorted(axes.begin(), axes.end())) return x;
  SymbolicShape lengths(axes.size());
  std::transform(axes.begin(), axes.end(), lengths.begin(), [&](int axis) { return nodes_[x].shape[axis]; });
  return add(op::Transpose{axes}, {x}, lengths, type(x));
}

NodeId Graph::swap_with_last(NodeId x, int axis) {
  std::vector<int> axes(rank(x));
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axis], axes.back());
  return transpose(x, axes);
}

NodeId Graph::view(NodeId x, SymbolicShape lengths) {
  if (std::holds_alternative<op::Reshape>(nodes_[x].operation) && !pinned_.contains(x)) x = nodes_[x].operands[0];
  return to_string(lengths) == to_string(shape(x)) ? x : add(op::Reshape{}, {x}, std::move(lengths), type(x));
}

NodeId Graph::insert_axis(NodeId x, int axis) {
  SymbolicShape lengths = shape(x);
  lengths.insert(lengths.begin() + axis, 1);
  return view(x, lengths);
}

NodeId Graph::with_rank(NodeId x, int rank) {
  SymbolicShape lengths = shape(x);
  lengths.insert(lengths.begin(), rank - lengths.size(), 1);
  return view(x, lengths);
}

NodeId Graph::reshape(NodeId x, SymbolicShape lengths) {
  const std::string request = fmt::format("cannot reshape {} to {}", to_string(shape(x)), to_string(lengths));
  const Formula count = product(shape(x));
  const auto is_open = [](const Formula& length) { return length.text() == "-1"; };
  if (std::count_if(lengths.begin(), lengths.end(), is_open) > 1) fail(request + ": only one length may be -1");
  const auto open = std::find_if(lengths.begin(), lengths.end(), is_open);
  if (open != lengths.end()) *open = 1;
  check_shape(lengths);
  if (open != lengths.end()) {
    const Formula others = product(lengths);
    *open = floor_divide(count, others);
    require(equal(*open * others, count),
            fmt::format("{}: {} does not divide {}", request, others.text(), count.text()));
    // A quotient such as 16 * N // (N // 2) has a loose range, and may well be a constant.
    const Formula constant = open->integer(sizes_.smallest());
    if (open->term().reads > 1 && sizes_.always(equal(constant * others, count))) *open = constant;
  } else if (const auto difference = mismatch(count, product(lengths))) {
    fail(fmt::format("{}: the numbers of elements are {}", request, *difference));
  }
  return view(x, lengths);
}

// A negative index counts from the end.
Formula Graph::from_start(const Formula& index, const Formula& length) const {
  if (sizes_.always(at_most(0, index))) return index;
  if (sizes_.always(at_most(index, -1))) return index + length;
  return formula_of(op::Function::Where, {at_most(0, index), index, index + length});
}

Formula Graph::clamped(const Formula& x, const Formula& lo, const Formula& hi) const {
  if (sizes_.always(at_most(hi, x))) return hi;
  if (sizes_.always(at_most(x, lo))) return lo;
  const Formula below = sizes_.always(at_most(x, hi)) ? x : formula_of(op::Function::Min, {x, hi});
  return sizes_.always(at_most(lo, x)) ? below : formula_of(op::Function::Max, {below, lo});
}

NodeId Graph::slice(NodeId x, int axis, const std::optional<Formula>& start, const std::optional<Formula>& stop,
                    int64_t step) {
  if (step == 0) fail("a slice's step cannot be 0");
  SymbolicShape lengths = shape(x);
  const Formula length = lengths[axis];
  // As Python's slice.indices: going backward, the ends lie in [-1, length - 1].
  const Formula lowest = step > 0 ? 0 : -1;
  const Formula highest = length + lowest;
  const auto end = [&](const std::optional<Formula>& index, const Formula& omitted) {
    return index ? clamped(from_start(*index, length), lowest, highest) : omitted;
  };
  const Formula first = end(start, step > 0 ? lowest : highest);
  const Formula last = end(stop, step > 0 ? highest : lowest);
  const Formula distance = step > 0 ? last - first : first - last;
  if (const auto sizes = sizes_.counterexample(at_most(1, distance)))
    fail(fmt::format("this slice of an axis of length {} is empty{}", length.text(),
                     sizes_.when({length, distance}, *sizes)));
  lengths[axis] = floor_divide(distance + (std::abs(step) - 1), std::abs(step));
  if (step == 1 && !mismatch(lengths[axis], length)) return x;
  return add(op::Slice{axis, first, step}, {x}, lengths, type(x));
}

NodeId Graph::element(NodeId x, int axis, const Formula& index) {
  SymbolicShape lengths = shape(x);
  const Formula length = lengths[axis];
  const Formula position = from_start(index, length);
  const std::string cause = fmt::format("the index {} is outside an axis of length {}", index.text(), length.text());
  require(at_most(0, position), cause);
  require(at_most(position + 1, length), cause);
  lengths[axis] = 1;
  const NodeId sliced = add(op::Slice{axis, position, 1}, {x}, lengths, type(x));
  lengths.erase(lengths.begin() + axis);
  return view(sliced, lengths);
}

NodeId Graph::concat(const std::vector<NodeId>& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  SymbolicShape lengths = shape(parts[0]);
  Formula total = 0;
  for (const NodeId part : parts) {
    if (rank(part) == std::ssize(lengths)) lengths[axis] = shape(part)[axis];
    if (const auto difference = mismatch(lengths, shape(part)))
      fail(fmt::format("cannot join the shapes {} and {} along axis {}: {}", to_string(shape(parts[0])),
                       to_string(shape(part)), axis, *difference));
    total = total + lengths[axis];
  }
  lengths[axis] = total;
  const bool alike = std::all_of(parts.begin(), parts.end(), [&](NodeId part) { return type(part) == type(parts[0]); });
  return add(op::Concat{axis}, parts, lengths, alike ? type(parts[0]) : common_type(parts));
}

NodeId Graph::repeat(NodeId x, const Formula& count, int axis) {
  require(at_most(1, count), fmt::format("`repeat` needs a count of at least 1, and {} is less", count.text()));
  SymbolicShape lengths = shape(x);
  lengths[axis] = lengths[axis] * count;
  return add(op::Repeat{axis, count}, {x}, lengths, type(x));
}

NodeId Graph::broadcast_to(const std::string& subject, NodeId x, const SymbolicShape& lengths) {
  if (const auto difference = misfit(shape(x), lengths))
    fail(fmt::format("{} has the shape {}, which does not broadcast to {}: {}", subject, to_string(shape(x)),
                     to_string(lengths), *difference));
  x = with_rank(x, static_cast<int>(lengths.size()));
  for (int axis = rank(x); axis-- > 0;) {
    if (mismatch(shape(x)[axis], lengths[axis])) x = repeat(x, lengths[axis], axis);
  }
  return x;
}

NodeId Graph::gather(NodeId x, NodeId index, int axis) {
  if (is_float(type(index)) || type(index) == Scalar::Bool)
    fail(fmt::format("an index must have an integer type, and this one is {}: convert it with i32(...)",
                     name_of(type(index))));
  SymbolicShape lengths = shape(x);
  const SymbolicShape picks = shape(index);
  lengths.insert(lengths.erase(lengths.begin() + axis), picks.begin(), picks.end());
  return add(op::Gather{axis}, {x, index}, lengths, type(x));
}

NodeId Graph::top_k(NodeId x, const Formula& count, bool indices) {
  SymbolicShape lengths = shape(x);
  const std::string cause =
      fmt::format("`topk` cannot take {} values from an axis of length {}", count.text(), lengths.back().text());
  require(at_most(1, count), cause);
  require(at_most(count, lengths.back()), cause);
  lengths.back() = count;
  return add(op::TopK{indices}, {x}, lengths, indices ? Scalar::I32 : type(x));
}

}  // namespace tpcheck
