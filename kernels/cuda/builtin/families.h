#pragma once

#include "kernels/cuda/builtin/row_view.h"

// The calls for each operation. Each returns a value that the node's type holds exactly.
namespace tpcheck::cuda {

// convert.cpp
Value schedule(Step& step, const op::Convert& convert);

// quantize.cpp. The result is encoded.
Value schedule(Step& step, const op::Quantize& quantize);

// elementwise.cpp
Value schedule(Step& step, const op::Elementwise& elementwise);

// reduce.cpp
Value schedule(Step& step, const op::Reduce& reduce);
Value schedule(Step& step, const op::Normalize& normalize);

// matmul.cpp
Value schedule(Step& step, const op::Matmul& matmul, NodeValue& a, NodeValue& b);

// attention.cpp
Value schedule(Step& step, const op::Attention& attention);

// rope.cpp
Value schedule(Step& step, const op::Rope& rope);

// layout.cpp
Value schedule(Step& step, const op::Iota& iota);
Value schedule(Step& step, const op::Transpose& transpose);
Value schedule(Step& step, const op::Reshape& reshape);
Value schedule(Step& step, const op::Slice& slice, int64_t start);
Value schedule(Step& step, const op::Concat& concat);
Value schedule(Step& step, const op::Repeat& repeat);
Value schedule(Step& step, const op::Gather& gather);
Value schedule(Step& step, const op::TopK& top);

}  // namespace tpcheck::cuda
