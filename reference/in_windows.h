#pragma once

#include "program/case.h"
#include "reference/window.h"

namespace tpcheck::reference {

using WindowSink = std::function<void(const Window&, const Grid<Enclosure>&)>;

// Walks a case for `evaluate`. If there is a `sink`, it takes the results that are computed in tiles, and their grids
// are empty.
std::map<NodeId, Grid<Enclosure>> evaluate_in_tiles(const Program& program, const Case& input,
                                                    const std::vector<NodeId>& nodes, const WindowSink& sink);

// As `evaluate` for one node, but gives its cells to `sink` on the threads, a window at a time, and keeps none.
void evaluate_in_windows(const Program& program, const Case& input, NodeId node, const WindowSink& sink);

}  // namespace tpcheck::reference
