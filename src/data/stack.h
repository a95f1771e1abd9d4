#pragma once

#include <vector>

#include "data/tensor.h"

// Tensors with a leading axis of steps.
namespace tpcheck {

// Joins tensors of one type and shape along a new first axis. It keeps what they hold in memory.
class Stack {
 public:
  void push(const Tensor& tensor);
  Tensor finish() &&;

 private:
  Scalar type_ = Scalar::F32;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

// Element `index` of the first axis, which shares the bytes.
Tensor layer_of(const Tensor& stacked, int64_t index);

}  // namespace tpcheck
