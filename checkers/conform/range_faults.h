#pragma once

#include <atomic>
#include <optional>

#include "checkers/conform/evidence.h"

namespace tpcheck {

// Whether `allow outside-plan` frees the kernels' values. The built-in kernels are still held to the plan.
bool may_leave_plan(const Plan& plan);

// Finds the faults that are no kernel's: the declared ranges let the plan itself overflow, or index past an axis.
class RangeFaults {
 public:
  explicit RangeFaults(const Evidence& evidence)
      : evidence_(evidence),
        program_(evidence.plan.program),
        has_specials_(program_.nodes.size()),
        has_new_specials_(program_.nodes.size()) {}

  // Call with each node's permitted values, in order. They are empty for one that is computed in tiles.
  void observe(NodeId node, const Bound& permitted, const std::map<NodeId, Bound>& earlier);
  // The same for a window of a node that is computed in tiles. Several threads may call it, in any order.
  void observe_part(NodeId node, const Bound& permitted, const std::map<NodeId, Bound>& earlier);
  std::optional<Finding> first() const;

 private:
  struct Element {
    NodeId node;
    int64_t index;
  };

  // Where an infinity or NaN may first arise. One from a mask may hide a new one.
  std::optional<NodeId> overflow() const;
  Finding spoiled_sum() const;
  Finding blaming_range(Finding finding, NodeId cause) const;
  std::optional<Finding> spoiled_output(const std::function<bool(NodeId, int64_t, const Enclosure&)>& is_spoiled) const;

  const Evidence& evidence_;
  const Program& program_;
  std::optional<Finding> bad_index_;
  std::optional<Element> infinite_sum_;  // Starts the first Q8_1 block whose stored sum is infinite.
  // For each node: whether it may hold an infinity or NaN that is more than a mask's, and one that no operand has.
  std::vector<std::atomic<bool>> has_specials_;
  std::vector<std::atomic<bool>> has_new_specials_;
  std::vector<NodeId> order_;
};

}  // namespace tpcheck
