#include "data/stack.h"

namespace tpcheck {

void Stack::push(const Tensor& tensor) {
  const Tensor& stored = tensor.in_memory();
  if (shape_.empty()) {
    type_ = stored.type();
    shape_ = stored.shape();
    shape_.insert(shape_.begin(), 0);
  }
  ++shape_[0];
  bytes_.insert(bytes_.end(), stored.bytes().begin(), stored.bytes().end());
}

Tensor Stack::finish() && { return {type_, std::move(shape_), std::move(bytes_)}; }

Tensor layer_of(const Tensor& stacked, int64_t index) {
  const size_t length = stacked.bytes().size() / stacked.shape()[0];
  return {stacked.type(), Shape(stacked.shape().begin() + 1, stacked.shape().end()),
          stacked.bytes().subspan(index * length, length), std::make_shared<const Tensor>(stacked)};
}

}  // namespace tpcheck
