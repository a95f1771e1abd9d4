#pragma once

#include <span>

#include "kernels/rdu/machine/stage.h"
#include "kernels/rdu/product_plan.h"

namespace tpcheck::rdu {

// How a program runs on an RDU at some sizes, whatever its values: one stage after another, in the order of the nodes.
class Schedule {
 public:
  // Where a node's values are.
  struct Site {
    NodeId owner = 0;  // Of the buffer: the node itself, unless it is only a pattern of loads from an earlier one.
    Layout layout;
    Scalar held = Scalar::F32;     // The type of the buffer's values.
    std::optional<Demand> demand;  // Where it has a stage.
    Split split;                   // Of a Matmul.
    bool changes = false;          // From step to step.
  };

  // The program and the machine must outlive it.
  Schedule(const Program& program, const Rdu& rdu, Sizes sizes);

  // Runs a node's stage, given the buffers of the earlier ones.
  std::pair<Tensor, std::optional<Lapse>> execute(NodeId id, std::span<const Tensor> buffers, uint64_t seed) const;
  // The values of a node that has no buffer of its own.
  Tensor packed(NodeId id, std::span<const Tensor> buffers) const;

  const Program& program;
  const Rdu& rdu;
  const Sizes sizes;
  std::vector<Site> sites;

 private:
  void add(NodeId id);
  std::optional<Layout> pattern_of(const Node& node, const Shape& shape) const;
  View view_of(NodeId id, std::span<const Tensor> buffers) const;
  void run_kernel(Stage& stage, std::span<const Tensor> buffers) const;
};

}  // namespace tpcheck::rdu
