#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "checkers/solver/inquiry.h"
#include "checkers/solver/parts.h"

namespace tpcheck::solver {

// One element of a node at fixed sizes, as a chain of scalars that goes all the way to the inputs. Each input is cut
// into a few parts with one value each, so a sum is a few terms times their counts. It describes only some inputs,
// and roughly: it serves to find a case, and proves nothing.
class Unfolding {
 public:
  // A row is cut into so many `runs`, beside its single elements. With 0, all of it is one part.
  Unfolding(const Knowledge& source, NodeId root, const Sizes& sizes, int runs);
  Unfolding(const Unfolding&) = delete;
  Unfolding& operator=(const Unfolding&) = delete;

  // None if it grew too large.
  std::optional<NodeId> root() const { return visits_left_ >= 0 ? std::optional(root_) : std::nullopt; }
  const Knowledge& knowledge() const { return knowledge_; }
  // What making it took, in the units of an inquiry.
  double effort() const { return effort_; }
  // How many an input of the chain stands for.
  double elements_of(NodeId input) const;
  // The same chain, with its inputs known to have these values.
  Knowledge pinned(const std::map<int, double>& inputs) const;
  // From values for the chain's inputs.
  Filling filling(const std::map<int, double>& inputs) const;

 private:
  using Function = op::Function;
  using Factors = std::vector<std::pair<NodeId, Part>>;

  Shape shape_of(NodeId id) const { return shape_at(source_.program.nodes[id].shape, sizes_); }
  Part worst_element(NodeId root) const;
  std::vector<Runs> parts_of_row(int64_t length, int64_t count) const;

  // Each of these makes scalars, and returns the last.
  NodeId scalar(NodeId id, const Part& part);
  NodeId define(NodeId id, const Part& part);
  NodeId input(int tensor, const Part& part);
  NodeId elementwise(NodeId id, const Part& part);
  NodeId reduced(NodeId id, const op::Reduce& reduce, const Part& part);
  NodeId product(NodeId id, const Part& part);
  NodeId normalized(NodeId id, const op::Normalize& normalize, const Part& part);
  NodeId attended(NodeId id, const Part& part);
  NodeId dot(int64_t length, int64_t count, const std::function<Factors(const Runs&)>& factors);
  NodeId sum(const std::vector<Runs>& parts, const std::function<NodeId(const Runs&)>& term);
  NodeId fold(Function function, const std::vector<Runs>& parts, const std::function<NodeId(const Runs&)>& term);
  NodeId mean(NodeId total, int64_t count);
  NodeId rounded(NodeId operand, const Rounding& rounding);
  NodeId literal(double value, bool is_integer);
  NodeId apply(Function function, std::vector<NodeId> operands);
  NodeId add(Operation operation, std::vector<NodeId> operands, Scalar type);

  // The value of the part's first element, if no input can change it.
  std::optional<double> fixed_value(NodeId id, const Part& part);
  bool is_integer(NodeId scalar) const { return !is_float(program_.nodes[scalar].type); }

  const Knowledge& source_;
  Sizes sizes_;
  int runs_;
  std::vector<bool> varies_;                      // For each node of the source.
  std::map<int64_t, std::set<int64_t>> singles_;  // For rows of each length, the elements that are read alone.
  std::map<NodeId, Grid<Enclosure>> fixed_;

  Program program_;
  Knowledge knowledge_;
  std::vector<Patch> patches_;  // For each tensor of `program_`.
  std::map<NodeId, Enclosure> ranges_;
  std::map<std::pair<NodeId, Part>, NodeId> scalars_;
  NodeId root_ = 0;
  Location location_;
  int visits_left_ = 0;
  double effort_ = 0;
};

}  // namespace tpcheck::solver
