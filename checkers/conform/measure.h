#pragma once

#include "data/tensor.h"
#include "reference/ideal.h"

// The errors of one tensor at one step.
namespace tpcheck {

struct Measurement {
  // Errors that are certain to be reached, counting none where the ideal is undefined.
  double largest = 0;
  double rms = 0;
  // Errors that are certain not to be passed. Infinite unless every value and every ideal is finite.
  double largest_limit = 0;
  double rms_limit = 0;
  // The largest error that the reference's enclosures leave open, beyond its last digits.
  double doubt = 0;

  bool is_certain() const { return doubt <= 1.01 * largest + 0x1p-36; }
};

Measurement measure(NodeId node, const Tensor& computed, reference::Ideal& ideal);

// Of `count` steps that gave `earlier`, and one more.
Measurement joined(const Measurement& earlier, int64_t count, const Measurement& step);

// An infinity is at no distance from itself, and NaN is infinitely far from everything. Empty if the ideal is
// undefined.
Enclosure distance(const Enclosure& computed, const Enclosure& ideal);

}  // namespace tpcheck
