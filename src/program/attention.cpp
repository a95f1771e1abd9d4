#include <fmt/core.h>

#include <algorithm>

#include "program/algebra.h"
#include "program/graph.h"

namespace tpcheck {

using op::Function;

NodeId Graph::attention(NodeId q, NodeId k, NodeId v, std::optional<NodeId> scale, std::optional<NodeId> mask,
                        const op::Attention& attention) {
  const std::string request = fmt::format("q {}, k {} and v {} do not fit in `attention`", to_string(shape(q)),
                                          to_string(shape(k)), to_string(shape(v)));
  if (std::min({rank(q), rank(k), rank(v)}) < 2) fail(request + ": each needs at least two axes, [..., T, D]");
  sum_type(attention.accumulation, {}, false);
  const int axes = std::max({rank(q), rank(k), rank(v)});
  for (NodeId* x : {&q, &k, &v}) *x = with_rank(*x, axes);
  const int heads = axes - 3;
  const int rows = axes - 2;
  const Formula depth = shape(q).back();
  if (const auto difference = mismatch(depth, shape(k).back()))
    fail(fmt::format("{}: the last lengths of q and k are {}", request, *difference));
  if (const auto difference = mismatch(shape(k)[rows], shape(v)[rows]))
    fail(fmt::format("{}: the numbers of keys and values are {}", request, *difference));

  SymbolicShape lengths;
  if (heads >= 0) {
    for (const NodeId x : {q, k, v}) {
      const SymbolicShape own = shape(x);
      lengths = broadcast("attention", lengths, {own.begin(), own.begin() + heads});
    }
    for (const NodeId x : {k, v}) {
      const Formula served = shape(x)[heads];
      // One head of queries broadcasts, as any other axis does.
      if (!mismatch(shape(q)[heads], 1) && mismatch(served, 1)) q = repeat(q, served, heads);
      const Formula count = shape(q)[heads];
      if (mismatch(count, served))
        require(equal(formula_of(Function::Modulo, {count, served}), 0),
                fmt::format("{}: {} heads are not a multiple of {}", request, count.text(), served.text()));
    }
    lengths.push_back(shape(q)[heads]);
  }
  lengths.insert(lengths.end(), {shape(q)[rows], shape(k)[rows]});

  if (scale && rank(*scale) > 0)
    fail(fmt::format("`scale` must be a scalar, and has the shape {}", to_string(shape(*scale))));
  if (!scale) scale = elementwise(Function::Divide, {dim_value(1), elementwise(Function::Sqrt, {dim_value(depth)})});
  std::vector<NodeId> operands = {q, k, v, *scale};
  if (mask) {
    if (const auto difference = misfit(shape(*mask), lengths))
      fail(fmt::format("the mask has the shape {}, which does not broadcast to that of the scores, {}: {}",
                       to_string(shape(*mask)), to_string(lengths), *difference));
    operands.push_back(with_rank(*mask, axes));
  }
  lengths.back() = shape(v).back();
  return add(attention, operands, lengths, Scalar::F32);
}

NodeId Graph::rope(NodeId x, NodeId position, const op::Rope& rope) {
  if (rank(x) == 0) fail("`rope` needs a tensor with at least one axis");
  SymbolicShape rows = shape(x);
  require(equal(formula_of(Function::Modulo, {rows.back(), 2}), 0),
          fmt::format("`rope` turns pairs, and the last length of {} is odd", to_string(rows)));
  rows.pop_back();
  if (const auto difference = misfit(shape(position), rows)) {
    // [..., T, H, D] with one position for each token.
    if (rank(position) != 1 || misfit({shape(position)[0], 1}, rows))
      fail(fmt::format("the positions have the shape {}, which does not broadcast to the rows of x, {}: {}",
                       to_string(shape(position)), to_string(rows), *difference));
    position = insert_axis(position, 1);
  }
  return add(rope, {x, with_rank(insert_axis(position, rank(position)), rank(x))}, shape(x), Scalar::F32);
}

}  // namespace tpcheck
