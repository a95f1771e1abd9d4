#pragma once

#include <functional>

#include "checkers/witness/site.h"

// The way from a tensor to the operand of a product, followed one element at a time.
namespace tpcheck::witness {

// For each element of a node, the element of an operand that it comes from.
struct View {
  Shape shape;  // Of the node. Empty where the two have the same row-major order.
  Shape strides;
  Shape repeats;
  int64_t offset = 0;

  static View broadcasting(const Shape& operand, const Shape& node);
  int64_t source(int64_t index) const;
};

// One node on the way.
struct Stage {
  Shape shape;
  View view;
  std::optional<Rounding> rounding;
  std::optional<Encoding> encoding;
  std::vector<double> gains = {1};  // The factor on each element, or one for all.
  View of_gains;
  std::function<void(std::vector<double>&)> function;  // Takes values to the ideals of any other elementwise node.
  bool normalizes = false;                             // It scales each row by a factor that depends on the row.

  double gain(int64_t index) const { return gains.size() == 1 ? gains[0] : gains[of_gains.source(index)]; }
  // Whether its result is not a known function of its operand's value alone.
  bool is_indirect() const { return normalizes || gains.size() > 1; }
  // Of one element, short of a quantizer or a function.
  double result(double operand, int64_t index = 0) const;
};

// Unlike a Socket, it may start at a constant, and pass through a norm, or a function of it and other tensors.
struct Feed {
  int tensor = 0;
  std::vector<Stage> stages;      // From the operand back to the tensor.
  std::map<int, Tensor> assumed;  // The values of other tensors that the gains and indices were found for.

  // The element of the tensor behind one of the stage `from`, and the factor between their ideals, norms aside.
  struct Source {
    int64_t index;
    double gain;
  };
  Source source(int64_t index, size_t from = 0, size_t to = SIZE_MAX) const;
};

std::optional<Feed> feed_of(const Site& site, NodeId node);

// The row-major ideal of a small node, where each tensor that varies is as near to `wanted` as its range allows. Those
// go into `assumed`.
std::optional<std::vector<double>> assumed_values(const Site& site, NodeId node, std::map<int, Tensor>& assumed,
                                                  double wanted = kInfinity);

Tensor filled_with(double value, Scalar type, const Shape& shape);

}  // namespace tpcheck::witness
