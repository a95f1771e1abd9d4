#pragma once

#include <map>
#include <span>
#include <vector>

#include "program/case.h"

namespace tpcheck::auditing {

using Floats = std::vector<float>;

// `sum` may be empty.
void add(const Floats& part, Floats& sum);

// Adds op(a) op(b) to the row-major `sum` of [rows, columns].
void add_product(const float* a, bool transposes_a, const float* b, bool transposes_b, int64_t rows, int64_t columns,
                 int64_t terms, float* sum);

// Derivatives of the operations that the programs in models/ use, in f32, at the values of one run. A rounding passes
// them through.
class Adjoint {
 public:
  // `computed` has every Leaf, and any of the other nodes.
  Adjoint(const Program& program, const std::map<NodeId, Tensor>& computed);

  // Empty for a matrix of weights, and for its Transpose.
  std::span<const float> value(NodeId node) const;
  // Whether the node is the product of a matrix and the Transpose of a Leaf.
  bool is_linear(NodeId node) const;

  struct Gradients {
    std::map<NodeId, Floats> of_nodes;  // But for the matrices of weights.
    // For each linear product, what passes through it to its input.
    std::map<NodeId, Floats> through_products;
  };
  // Of the dot of `seed` and the node's value.
  Gradients gradients(NodeId node, Floats seed) const;

 private:
  class Step;

  const Program& program_;
  std::vector<Shape> shapes_;
  std::map<NodeId, Tensor> values_;
  std::map<NodeId, Tensor> matrices_;
  // For an operation that moves elements: which element of its first operand each one is.
  std::map<NodeId, Tensor> sources_;
};

}  // namespace tpcheck::auditing
