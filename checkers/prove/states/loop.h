#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "checkers/prove/bounding.h"
#include "reference/scope.h"

// What the proofs about a state whose ideal step is affine, s -> A s + b, have in common.
//
// Let s' be the stored state and s its ideal. The next error is A (s' - s) plus the local error: that of one step from
// s', taken as exact. The algebra bounds A, and the rules bound the local error, for any s' within a guess.
namespace tpcheck {

// One state, and what is known of the others.
struct LoopProblem {
  const Plan& plan;
  const Givens& givens;  // Has a bound for every state, this one included.
  int tensor;
  const Bound& start;            // Finite.
  std::optional<int64_t> steps;  // Taken before the last one starts; none for any number.
  double effort;                 // In cells.
  Region sizes = whole_region(plan.program);

  const TensorDecl& state() const { return plan.program.tensors[tensor]; }
};

struct LoopBounds {
  std::optional<Bound> state;  // At the start of each step.
  Ceilings ceilings;
  std::string doubt;  // What to tell the user if the error proves to have no bound but that of the ranges.
};

// The doubt about a state without a bound. Its exact step has this gain, for this cause, and where it has this size the
// step's roundings add this share of it.
std::string no_contraction(const TensorDecl& state, Mag gain, const std::string& cause, Mag rounding, Mag size);

// For each node, whether it depends on `source` within one step.
std::vector<bool> dependents_of(const Program& program, NodeId source);

// For each axis of a node, the index that runs along it: mostly an axis of the state.
using View = std::vector<int>;
inline constexpr int kNoIndex = -1;  // Of an axis of length 1.

// The view of a node along its own axes.
View own_view(const Scope& scope, const Node& node);

// The view of an operand, where one element of the node reads one of it. That rules out sums and most layouts.
std::optional<View> operand_view(const Plan& plan, const Scope& scope, NodeId id, int operand, const View& view);

// The nodes between `start` and `end`, such as a state and its next value, to which the rules are applied again and
// again. Those that they read are bounded once.
class Loop {
 public:
  using Bounds = std::map<NodeId, Bound>;
  // May narrow each node's bound, before others read it.
  using Narrowing = std::function<void(NodeId, Bound&)>;

  Loop(const LoopProblem& problem, NodeId start, NodeId end, std::set<NodeId> inside);
  Loop(const LoopProblem& problem, std::set<NodeId> inside)
      : Loop(problem, problem.state().start, problem.state().node, std::move(inside)) {}

  const Scope& scope() const { return scope_; }
  const std::vector<NodeId>& inside() const { return inside_; }
  const Bound& given_start() const { return given_start_; }
  // Of the nodes that those inside read, apart from the start.
  Bounds outside;

  // Whether all of those are finite, with a bounded error.
  bool reads_finite_values() const;
  // Keeps one cell of each bound outside.
  void collapse();
  // The bounds inside and outside, from this one at the start.
  Bounds step_from(
      Bound start, const Narrowing& narrow = [](NodeId, Bound&) {}) const;
  // Of one such step, in cells.
  double cost() const;

 private:
  const Plan& plan_;
  NodeId start_;
  Scope scope_;
  std::vector<NodeId> inside_;
  Bound given_start_;
};

// The magnitude of a finite value, and no bound on any other.
inline Mag size_of(const Enclosure& x) { return is_finite(x) ? magnitude(x) : kUnbounded; }

// A tensor without error.
Bound exact_bound(const Grid<Enclosure>& values);
// A tensor whose ideal is what `bound`'s was computed as.
Bound taken_as_exact(const Bound& bound);
// The same facts in one cell.
Bound collapsed(const Bound& bound);

// Bounds x after `steps` steps x -> gain x + added, and at each step before.
Mag grown(Mag x, Mag gain, Mag added, int64_t steps);
// The same for any number of steps.
Mag settled(Mag x, Mag gain, Mag added);

}  // namespace tpcheck
