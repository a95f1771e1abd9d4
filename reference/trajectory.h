#pragma once

#include <map>
#include <optional>
#include <vector>

#include "program/case.h"
#include "reference/linear_loop.h"

namespace tpcheck::reference {

// The first tier of the reference, over the steps of one case. It keeps nothing of earlier steps but the states.
class Trajectory {
 public:
  Trajectory(const Program& program, const Case& input, std::vector<NodeId> nodes);

  // Encloses the nodes in the next step, whose inputs are in `input`.
  std::map<NodeId, Grid<Enclosure>> step(const Case& input);

  // One element of a state, at the start of the step that was taken last.
  Enclosure start(int tensor, int64_t index) const;
  // For the last step, the factor by which a LinearLoop shrinks the 2-norm of rows along its axis.
  struct Gain {
    int axis;
    Mag factor;
  };
  std::optional<Gain> gain(int tensor) const;

  // Whether some state has lost so many digits that the coming steps would soon tell little.
  bool is_blurred() const;
  // Takes a narrower enclosure of a state for the next step.
  void sharpen(int tensor, const Grid<Enclosure>& values);

 private:
  // Some point of `grid`, moved in each row by at most `radius` in the 2-norm. Only a LinearLoop has a radius.
  struct Ball {
    Grid<Enclosure> grid;
    Mag radius;
  };
  struct State {
    std::optional<LinearLoop> loop;
    Ball start;
    Ball next;
    Mag gain;
  };

  Grid<Enclosure> evaluate_node(NodeId id, const Case& input, const std::map<NodeId, Grid<Enclosure>>& values);
  Grid<Enclosure> enclosing(NodeId id, const Grid<Enclosure>& value) const;
  static void recentre(Ball& ball, int axis);

  const Program& program_;
  Scope scope_;
  std::vector<NodeId> nodes_;
  std::vector<NodeId> roots_;
  std::map<int, State> states_;
  std::vector<int> loop_of_;  // For each node, the state in whose LinearLoop it is, or -1.
  std::vector<bool> changes_;
  std::map<NodeId, Grid<Enclosure>>
      kept_;  // The nodes that are the same at every step, where one that is not reads them.
  bool is_first_step_ = true;
};

}  // namespace tpcheck::reference
