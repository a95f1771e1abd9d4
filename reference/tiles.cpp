#include "reference/tiles.h"

#include <ranges>
#include <set>

#include "core/arithmetic.h"
#include "core/overloaded.h"

namespace tpcheck {
namespace {

// A few grids of this size fit the second-level cache.
constexpr int64_t kTileCells = kTaskCells;
// Smaller tiles read some operands more often. They may add this share to the work.
constexpr double kMostExtraWork = 0.15;
// In the work of one cell.
constexpr double kTermsPerCell = 128;
constexpr double kCopyOfFactor = 0.15;
constexpr int64_t kShortestRun = 32;
// A factor that all tiles read is prepared once, but is then held in full.
constexpr int64_t kMostSharedCells = int64_t{1} << 24;

bool works_in_windows(const Operation& operation) {
  return std::visit(
      []<class Op>(const Op&) {
        return std::same_as<Op, op::Leaf> || std::same_as<Op, op::Convert> || std::same_as<Op, op::Elementwise> ||
               std::same_as<Op, op::Reduce> || std::same_as<Op, op::Matmul> || std::same_as<Op, op::Normalize> ||
               std::same_as<Op, op::Transpose> || std::same_as<Op, op::Reshape>;
      },
      operation);
}

// The axis of an operand that gives each element along an axis of the node's. Else the operand is the same all along
// it, or is needed whole.
constexpr int kSame = -1;
constexpr int kWhole = -2;

int source_axis(const Operation& operation, const Shape& shape, int axis, int operand, const Shape& of_operand) {
  const int rank = static_cast<int>(shape.size());
  const int aligned = axis - rank + static_cast<int>(of_operand.size());
  const int broadcast = aligned >= 0 && of_operand[aligned] > 1 ? aligned : kSame;
  const auto before = [](const Shape& lengths, int end) {
    return element_count({lengths.begin(), lengths.begin() + end});
  };
  return std::visit(Overloaded{
                        [&](const op::Reduce& reduce) { return axis == reduce.axis ? kWhole : axis; },
                        [&](const op::Normalize&) { return axis == rank - 1 ? kWhole : axis; },
                        [&](const op::Matmul&) { return axis == rank - 1 - operand ? kSame : broadcast; },
                        [&](const op::Transpose& transpose) { return transpose.axes[axis]; },
                        [&](const op::Reshape&) {
                          for (int own = 0; own < std::ssize(of_operand); ++own) {
                            if (of_operand[own] == shape[axis] && before(of_operand, own) == before(shape, axis))
                              return own;
                          }
                          return kWhole;
                        },
                        [&](const auto&) { return broadcast; },
                    },
                    operation);
}

}  // namespace

int64_t Tiles::tile_at(int64_t index) const {
  const Shape at = coordinates(layouts_.at(end_).shape, index);
  int64_t tile = 0;
  for (size_t axis = 0; axis < at.size(); ++axis) tile = tile * counts_[axis] + at[axis] / tile_[axis];
  return tile;
}

Window Tiles::window(NodeId id, int64_t tile) const {
  const Layout& layout = layouts_.at(id);
  const Shape at = coordinates(counts_, tile);
  Window window = Window::whole(layout.shape);
  for (size_t own = 0; own < layout.shape.size(); ++own) {
    const int axis = layout.axes[own];
    if (axis < 0) continue;
    window.first[own] = at[axis] * tile_[axis];
    window.shape[own] = std::min(tile_[axis], layout.shape[own] - window.first[own]);
  }
  return window;
}

// A node is left to tiles if all that read it are. Several ends may each compute it again, unless it is a product.
Tiling::Tiling(const Program& program, const Sizes& sizes, Request request)
    : program_(program), sizes_(sizes), request_(std::move(request)), roles_(program.nodes.size(), Role::Whole) {
  const auto is_large = [&](const TensorDecl& tensor) {
    return element_count(shape_at(tensor.shape, sizes)) > 2 * kTileCells;
  };
  if (request_.ends.empty() || std::ranges::none_of(program.tensors, is_large)) return;
  order_ = schedule(program, request_.kept);
  std::vector<bool> is_needed_whole(roles_.size());
  std::vector<std::set<NodeId>> ends(roles_.size());
  for (const NodeId id : std::views::reverse(order_)) {
    const Node& node = program.nodes[id];
    const bool is_kept = std::ranges::count(request_.kept, id) > 0;
    const bool is_end = ends[id].empty() && !node.operands.empty() && std::ranges::count(request_.ends, id) > 0;
    const bool is_inner = !is_kept && (ends[id].size() == 1 || !std::holds_alternative<op::Matmul>(node.operation));
    if ((is_end || is_inner) && !is_needed_whole[id] && works_in_windows(node.operation) && request_.admits(id))
      roles_[id] = is_end ? Role::End : Role::Inner;
    if (ends_at(id)) ends[id] = {id};
    std::vector<NodeId> read = node.operands;
    if (const std::optional<NodeId> other = request_.also_reads(id); other && !has(id)) read.push_back(*other);
    for (const NodeId operand : read) {
      if (!has(id)) is_needed_whole[operand] = true;
      if (has(id)) ends[operand].insert(ends[id].begin(), ends[id].end());
    }
  }
}

double Tiling::share() const {
  double in_tiles = 0;
  double all = 0;
  for (const NodeId id : order_) {
    const auto cells = static_cast<double>(element_count(shape_of(id)));
    in_tiles += has(id) ? cells : 0;
    all += cells;
  }
  return all > 0 ? in_tiles / all : 0;
}

std::vector<int64_t> Tiling::cells_at_once() const {
  std::vector<int64_t> cells(roles_.size());
  for (NodeId id = 0; id < std::ssize(cells); ++id) {
    if (!has(id)) cells[id] = element_count(shape_of(id));
    if (!ends_at(id)) continue;
    const std::vector<NodeId> nodes = nodes_of(id);
    Tiles tiles;
    tiles.end_ = id;
    choose_tile(nodes, lay_out(nodes, tiles), tiles);
    for (const NodeId own : nodes) cells[own] = std::max(cells[own], element_count(tiles.window(own, 0).shape));
  }
  return cells;
}

// In the order of the walk.
std::vector<NodeId> Tiling::nodes_of(NodeId end) const {
  std::set<NodeId> reached = {end};
  std::vector<NodeId> nodes;
  for (const NodeId id : std::views::reverse(order_)) {
    if (!has(id) || !reached.contains(id)) continue;
    nodes.push_back(id);
    reached.insert(program_.nodes[id].operands.begin(), program_.nodes[id].operands.end());
  }
  return {nodes.rbegin(), nodes.rend()};
}

// Follows the axes of the end back through its nodes, and returns which may be cut. A node has one window, so an axis
// stays whole where two readers differ about it.
std::vector<bool> Tiling::lay_out(const std::vector<NodeId>& nodes, Tiles& tiles) const {
  Tiles::Layout& of_end = tiles.layouts_[tiles.end_] = {shape_of(tiles.end_)};
  std::vector<bool> may_cut;
  for (const int64_t length : of_end.shape) {
    of_end.axes.push_back(length > 1 ? static_cast<int>(may_cut.size()) : -1);
    may_cut.push_back(length > 1);
  }
  const auto keep_whole = [&](int axis) {
    if (axis >= 0) may_cut[axis] = false;
  };
  for (const NodeId id : std::views::reverse(nodes)) {
    const Node& node = program_.nodes[id];
    const Tiles::Layout& own = tiles.layouts_.at(id);
    for (int operand = 0; operand < std::ssize(node.operands); ++operand) {
      Tiles::Layout read = {shape_of(node.operands[operand])};
      read.axes.assign(read.shape.size(), -1);
      for (int axis = 0; axis < std::ssize(own.shape); ++axis) {
        const int source =
            own.axes[axis] < 0 ? kSame : source_axis(node.operation, own.shape, axis, operand, read.shape);
        if (source >= 0) read.axes[source] = own.axes[axis];
        if (source == kWhole) keep_whole(own.axes[axis]);
      }
      const Tiles::Axes& known = tiles.layouts_.try_emplace(node.operands[operand], read).first->second.axes;
      for (size_t axis = 0; axis < known.size(); ++axis) {
        if (known[axis] == read.axes[axis]) continue;
        keep_whole(known[axis]);
        keep_whole(read.axes[axis]);
      }
    }
  }
  return may_cut;
}

// Halves the axis that adds the least work, the first of several, until the windows are small or that costs too much.
void Tiling::choose_tile(const std::vector<NodeId>& nodes, const std::vector<bool>& may_cut, Tiles& tiles) const {
  const Shape all = tiles.layouts_.at(tiles.end_).shape;
  struct Cost {
    double work = 0;
    int64_t largest = 0;  // Of the windows that are cut.
  };
  const auto cost_of = [&](const Shape& tile) {
    tiles.tile_ = tile;
    tiles.counts_ = tile;
    std::ranges::transform(all, tile, tiles.counts_.begin(),
                           [](int64_t length, int64_t part) { return count_parts(length, part); });
    const double times = static_cast<double>(element_count(all)) / static_cast<double>(element_count(tile));
    const auto cells = [&](NodeId id) {
      Shape shape = tiles.window(id, 0).shape;
      if (!shape.empty())
        shape.back() = std::max(shape.back(), std::min(kShortestRun, tiles.layouts_.at(id).shape.back()));
      return element_count(shape);
    };
    const auto held = [&](NodeId id) { return request_.has_no_grid(id) ? 0 : cells(id); };
    Cost cost;
    for (const NodeId id : nodes) {
      const Node& node = program_.nodes[id];
      auto work = static_cast<double>(held(id));
      if (std::holds_alternative<op::Matmul>(node.operation)) {
        work += work * static_cast<double>(tiles.layouts_.at(node.operands[0]).shape.back()) / kTermsPerCell;
        for (const NodeId factor : node.operands) {
          const bool is_shared = !tiles.is_cut(factor) && cells(factor) <= kMostSharedCells;
          (is_shared ? cost.work : work) += static_cast<double>(held(factor));
          work += static_cast<double>(cells(factor)) * kCopyOfFactor;
        }
      }
      cost.work += tiles.is_cut(id) ? work * times : work;
      if (tiles.count() == 1 || tiles.is_cut(id)) cost.largest = std::max(cost.largest, held(id));
      for (const NodeId operand : node.operands) {
        if (tiles.count() == 1 || tiles.is_cut(operand)) cost.largest = std::max(cost.largest, held(operand));
      }
    }
    return cost;
  };
  Shape tile = all;
  Cost cost = cost_of(tile);
  const double most_work = cost.work * (1 + kMostExtraWork);
  while (cost.largest > kTileCells) {
    std::optional<std::pair<Shape, Cost>> best;
    for (int axis = 0; axis < std::ssize(tile); ++axis) {
      if (!may_cut[axis] || tile[axis] == 1) continue;
      const Shape half = with_length(tile, axis, (tile[axis] + 1) / 2);
      const Cost of_half = cost_of(half);
      if (of_half.work <= most_work && (!best || of_half.work < best->second.work * 0.999)) best = {half, of_half};
    }
    if (!best) break;
    std::tie(tile, cost) = *best;
  }
  cost_of(tile);
}

Tiles Tiling::tiles_of(NodeId end) const {
  const std::vector<NodeId> nodes = nodes_of(end);
  Tiles tiles;
  tiles.end_ = end;
  choose_tile(nodes, lay_out(nodes, tiles), tiles);
  for (const auto& entry : tiles.layouts_) {
    if (!has(entry.first)) tiles.inputs_[entry.first] = inputs_.at(entry.first);
  }
  std::set<NodeId> varying;
  const auto varies = [&](NodeId id) {
    return tiles.layouts_.contains(id) && (tiles.is_cut(id) || varying.contains(id));
  };
  for (const NodeId id : nodes) {
    const std::optional<NodeId> other = request_.also_reads(id);
    if (tiles.count() == 1 || varies(id) || std::ranges::any_of(program_.nodes[id].operands, varies) ||
        (other && varies(*other))) {
      varying.insert(id);
      tiles.each_time_.push_back({id, {}});
    } else {
      tiles.once_.push_back(id);
    }
  }
  std::set<NodeId> read_later;
  for (auto& [id, last_reads] : std::views::reverse(tiles.each_time_)) {
    for (const NodeId operand : program_.nodes[id].operands) {
      if (read_later.insert(operand).second && id != end) last_reads.push_back(operand);
    }
  }
  return tiles;
}

}  // namespace tpcheck
