#include "reference/in_windows.h"

#include "reference/evaluate.h"
#include "reference/product/stored_operands.h"
#include "reference/tiles.h"

namespace tpcheck::reference {

std::map<NodeId, Grid<Enclosure>> evaluate_in_tiles(const Program& program, const Case& input,
                                                    const std::vector<NodeId>& nodes, const WindowSink& sink) {
  using Values = std::map<NodeId, Grid<Enclosure>>;
  const Scope scope = {box_of(input.sizes)};
  const StoredOperands stored(program, input, nodes);
  const auto is_stored = [&](NodeId id) { return stored.has(id); };
  const auto value_in = [&](NodeId id, const Values& values, const Window& window) {
    const Node& node = program.nodes[id];
    if (is_stored(id)) return Grid<Enclosure>();
    if (std::ranges::any_of(node.operands, is_stored)) return stored.product(node, values, window);
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    return leaf ? enclose(ideal_leaf(input, leaf->tensor), window)
                : evaluate(program, node, operands_of(node, values), scope, extents_of(window.shape));
  };
  Tiling tiling(program, input.sizes, {.kept = nodes, .ends = nodes, .has_no_grid = is_stored});
  return walk<Grid<Enclosure>>(program, nodes, [&](NodeId id, const Values& values) {
    const Shape shape = shape_at(program.nodes[id].shape, input.sizes);
    if (!tiling.takes(id, values)) return value_in(id, values, Window::whole(shape));
    if (!tiling.ends_at(id)) return Grid<Enclosure>();
    const Tiles tiles = tiling.tiles_of(id);
    Grid<Enclosure> result = sink || tiles.count() == 1 ? Grid<Enclosure>() : Grid<Enclosure>(extents_of(shape), shape);
    const auto finish = [&](int64_t, const Window& window, const Values& parts) {
      if (sink) return sink(window, parts.at(id));
      if (tiles.count() > 1) return window.paste(parts.at(id), result);
      result = parts.at(id);
    };
    tiles.for_each<Grid<Enclosure>>(value_in, finish, 0, tiles.count());
    return result;
  });
}

void evaluate_in_windows(const Program& program, const Case& input, NodeId node, const WindowSink& sink) {
  const Grid<Enclosure> whole = evaluate_in_tiles(program, input, {node}, sink).at(node);
  if (whole.size() > 0) sink(Window::whole(shape_at(program.nodes[node].shape, input.sizes)), whole);
}

}  // namespace tpcheck::reference
