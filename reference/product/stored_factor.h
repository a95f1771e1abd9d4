#pragma once

#include "reference/product/factor.h"

// A factor that is a stored tensor needs no enclosures, which take up to 24 times its room. Each band decodes one run
// of terms at a time.
namespace tpcheck::reference {

// Elements of a tensor, which must outlive it.
struct TensorView {
  const Tensor* tensor;
  Shape shape;
  Shape strides;
  int64_t first = 0;
};

// Whether doubles hold its elements, and decoding them that many times is faster than enclosing them once.
bool suits_factor(const TensorView& view, int64_t readings);

// Of such a view, or of a box in it that has all the terms.
std::shared_ptr<const Factor> factor_of(TensorView view, Side side);

}  // namespace tpcheck::reference
