#include "checkers/solver/parts.h"

#include <algorithm>

#include "core/error.h"
#include "core/overloaded.h"

namespace tpcheck::solver {
namespace {

Runs all_of(int64_t length) { return {{0, length - 1}}; }

template <class Move>
Runs moved(Runs runs, const Move& move) {
  for (auto& run : runs) run = std::minmax({move(run.first), move(run.second)});
  std::ranges::sort(runs);
  return runs;
}

// Axes of equal length at either end keep their positions. Of the rest, a box covers the row-major stretch from the
// part's first element to its last.
Part before_reshape(const Part& part, Shape to, Shape from) {
  Part source(from.size());
  while (!to.empty() && !from.empty() && (to.back() == from.back() || to.back() == 1 || from.back() == 1)) {
    const bool takes = to.back() == from.back() || to.back() == 1;
    const bool gives = to.back() == from.back() || from.back() == 1;
    if (gives) source[from.size() - 1] = takes ? part[to.size() - 1] : only(0);
    if (gives) from.pop_back();
    if (takes) to.pop_back();
  }
  int64_t first = 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    first = first * to[axis] + part[axis].front().first;
    last = last * to[axis] + part[axis].back().second;
  }
  bool has_spread = false;
  int64_t stride = element_count(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    stride /= from[axis];
    source[axis] = has_spread ? all_of(from[axis]) : Runs{{first / stride % from[axis], last / stride % from[axis]}};
    has_spread = count_of(source[axis]) > 1 || has_spread;
  }
  return source;
}

}  // namespace

int64_t count_of(const Runs& runs) {
  int64_t count = 0;
  for (const auto& [first, last] : runs) count += last - first + 1;
  return count;
}

double count_of(const Part& part) {
  double count = 1;
  for (const Runs& runs : part) count *= static_cast<double>(count_of(runs));
  return count;
}

void append(Runs& runs, int64_t position) {
  if (runs.empty() || runs.back().second + 1 < position) runs.emplace_back(position, position);
  runs.back().second = position;
}

Part with_axis(Part part, int axis, Runs runs) {
  part[axis] = std::move(runs);
  return part;
}

Part broadcast_from(const Shape& shape, const Part& part) {
  Part source(part.end() - std::ssize(shape), part.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) source[axis] = only(0);
  }
  return source;
}

std::pair<NodeId, Part> source_of(const Program& program, const Node& node, const Part& part, const Sizes& sizes) {
  NodeId operand = node.operands[0];
  const auto shape_of = [&](NodeId id) { return shape_at(program.nodes[id].shape, sizes); };
  const Shape from = shape_of(operand);
  const auto along = [&](int axis, const auto& move) { return with_axis(part, axis, moved(part[axis], move)); };
  const Overloaded by_kind{
      [&](const op::Transpose& transpose) {
        Part source(part.size());
        for (size_t axis = 0; axis < part.size(); ++axis) source[transpose.axes[axis]] = part[axis];
        return source;
      },
      [&](const op::Reshape&) { return before_reshape(part, shape_at(node.shape, sizes), from); },
      [&](const op::Slice& slice) {
        return along(slice.axis, [&](int64_t i) { return slice.start.integer(sizes) + i * slice.step; });
      },
      [&](const op::Repeat& repeat) {
        return along(repeat.axis, [&](int64_t i) { return i / repeat.count.integer(sizes); });
      },
      [&](const op::Concat& concat) {
        int64_t start = 0;
        int64_t length = 0;
        for (size_t i = 0; start + length <= part[concat.axis].front().first; ++i) {
          operand = node.operands[i];
          start += length;
          length = shape_of(operand)[concat.axis];
        }
        return along(concat.axis, [&](int64_t i) { return std::min(i - start, length - 1); });
      },
      [&](const op::Gather& gather) {
        Part source = part;
        const auto at = source.begin() + gather.axis;
        source.insert(source.erase(at, at + std::ssize(shape_of(node.operands[1]))), all_of(from[gather.axis]));
        return source;
      },
      [&](const op::TopK&) { return with_axis(part, static_cast<int>(part.size()) - 1, all_of(from.back())); },
      [](const auto&) -> Part { TPCHECK_UNREACHABLE(); }};
  Part source = std::visit(by_kind, node.operation);
  return {operand, std::move(source)};
}

}  // namespace tpcheck::solver
