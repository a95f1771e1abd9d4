#pragma once

#include <map>
#include <optional>

#include "reference/shared_grids.h"
#include "reference/walk.h"
#include "reference/window.h"

// The last nodes before a large result are computed in tiles, each of which goes through all those nodes. Their values
// then stay in the cache, and never exist in full. The tiles depend on the sizes alone.
namespace tpcheck {

// The tiles of one result.
class Tiles {
 public:
  int64_t count() const { return element_count(counts_); }

  // The one that holds an element of the result.
  int64_t tile_at(int64_t index) const;

  // Calls `finish(tile, window, values)` on the threads for the tiles from `first` to before `end`, with the values of
  // the result and of its operands. `evaluate(node, values, window)` gives a node's value in a window.
  template <class Value, class Evaluate, class Finish, class GridOf = std::identity>
  void for_each(const Evaluate& evaluate, const Finish& finish, int64_t first, int64_t end,
                const GridOf& grid_of = {}) const {
    std::map<NodeId, Value> shared;
    std::vector<NodeId> cut;
    for (const auto& [id, grid] : inputs_) {
      if (is_cut(id)) cut.push_back(id);
      if (!is_cut(id)) shared.emplace(id, Value{grid});
    }
    for (const NodeId id : once_) shared.emplace(id, evaluate(id, std::as_const(shared), window(id, 0)));
    const SharedGrids marked;
    for (const auto& entry : shared) marked.add(std::invoke(grid_of, entry.second));
    parallel_for(end - first, 1, [&](int64_t tile, int64_t) {
      tile += first;
      std::map<NodeId, Value> values = shared;
      for (const NodeId id : cut) values.emplace(id, Value{window(id, tile).cut(inputs_.at(id))});
      for (const auto& [id, last_reads] : each_time_) {
        values.emplace(id, evaluate(id, std::as_const(values), window(id, tile)));
        for (const NodeId operand : last_reads) values.erase(operand);
      }
      finish(tile, window(end_, tile), std::as_const(values));
    });
  }

 private:
  friend class Tiling;

  // For each axis of a node, the axis of the result that it runs along, or -1.
  using Axes = std::vector<int>;
  struct Layout {
    Shape shape;
    Axes axes;
  };

  Window window(NodeId id, int64_t tile) const;
  bool is_cut(NodeId id) const { return window(id, 0).shape != layouts_.at(id).shape; }

  NodeId end_ = 0;
  Shape tile_;    // The shape of the result's first.
  Shape counts_;  // Along each of its axes.
  std::map<NodeId, Layout> layouts_;
  std::map<NodeId, Grid<Enclosure>> inputs_;                       // Computed in full elsewhere.
  std::vector<NodeId> once_;                                       // The same in all tiles.
  std::vector<std::pair<NodeId, std::vector<NodeId>>> each_time_;  // With the operands that nothing reads after it.
};

// Which nodes of a `walk` are left to tiles.
class Tiling {
 public:
  struct Request {
    std::vector<NodeId> kept;  // The roots of the walk.
    std::vector<NodeId> ends;  // Those that may be given in tiles, if no node reads them.
    std::function<bool(NodeId)> admits = [](NodeId) { return true; };
    // A node beside its operands that a node looks at, if that has been computed.
    std::function<std::optional<NodeId>(NodeId)> also_reads = [](NodeId) { return std::nullopt; };
    // A factor that its product reads from a tensor, or a node on the way there.
    std::function<bool(NodeId)> has_no_grid = [](NodeId) { return false; };
  };

  Tiling(const Program& program, const Sizes& sizes, Request request);

  // Whether the walk must give a node no value of its own. Call it for each, as it keeps the values that tiles read.
  template <class Value, class GridOf = std::identity>
  bool takes(NodeId id, const std::map<NodeId, Value>& values, const GridOf& grid_of = {}) {
    if (!has(id)) return false;
    for (const NodeId operand : program_.nodes[id].operands) {
      if (!has(operand)) inputs_.try_emplace(operand, std::invoke(grid_of, values.at(operand)));
    }
    return true;
  }

  bool has(NodeId id) const { return roles_[id] != Role::Whole; }
  bool ends_at(NodeId id) const { return roles_[id] == Role::End; }
  // Of all the nodes' elements.
  double share() const;
  // For each node, the most cells in one grid.
  std::vector<int64_t> cells_at_once() const;
  // Once the walk has reached that end.
  Tiles tiles_of(NodeId end) const;

 private:
  enum class Role : uint8_t { Whole, Inner, End };

  Shape shape_of(NodeId id) const { return shape_at(program_.nodes[id].shape, sizes_); }
  std::vector<NodeId> nodes_of(NodeId end) const;
  std::vector<bool> lay_out(const std::vector<NodeId>& nodes, Tiles& tiles) const;
  void choose_tile(const std::vector<NodeId>& nodes, const std::vector<bool>& may_cut, Tiles& tiles) const;

  const Program& program_;
  Sizes sizes_;
  Request request_;
  std::vector<NodeId> order_;
  std::vector<Role> roles_;
  std::map<NodeId, Grid<Enclosure>> inputs_;
};

}  // namespace tpcheck
