#pragma once

#include <memory>
#include <vector>

#include "numeric/enclosure.h"
#include "numeric/library.h"
#include "reference/strips/loops.h"

// A few rows of a tensor as plain doubles, with one bound on the errors of all. That makes an operation as cheap as an
// unchecked one, and serves while the values are of ordinary size and little cancels.
namespace tpcheck::reference::strips {

// Thrown where that is not so. Intervals take over.
struct Declined {};

// Each ideal is within relative |v| + absolute of its value v. Values are zero, or between 2^-450 and 2^450 in
// magnitude, so no product or quotient of two overflows or underflows.
struct Strip {
  std::shared_ptr<double[]> buffer;
  int64_t count = 0;  // One for each element, for each row, or for all.
  Magnitudes sizes = {};
  double relative = 0;  // At most kLargestRelative.
  double absolute = 0;
  int quantum = 0;  // If it is exact, its values are multiples of 2^quantum.
  bool is_nonnegative = false;

  std::span<double> values() const { return {buffer.get(), static_cast<size_t>(count)}; }
  bool is_exact() const { return relative == 0 && absolute == 0; }
  double worst_error() const { return relative * sizes.largest + absolute; }
};

inline constexpr double kLargestRelative = 0x1p-30;
// Covers terms of second order in such errors, and the roundings of the bounds themselves.
inline constexpr double kMargin = 1 + 0x1p-20;

// The operations on strips of one shape, which share their buffers.
class Arithmetic {
 public:
  explicit Arithmetic(int64_t most_elements) : capacity_(most_elements + kSlack) {}

  void set_shape(int64_t rows, int64_t width);

  // Room for values, which `stored` then takes as exact ones of that type.
  Strip blank(int64_t count);
  Strip stored(Strip filled, Scalar type);
  Strip constant(const Enclosure& value);
  // With a value for each element.
  Strip in_full(const Strip& x);

  Strip negated(const Strip& x);
  Strip absolute(const Strip& x);
  Strip root(const Strip& x);
  Strip exponential(const Strip& x);
  Strip erfc(const Strip& z);
  // For a function that has no method of its own.
  Strip library(Library function, const Strip& x);
  Strip sum(const Strip& a, const Strip& b) { return sum_or_difference(Loop::Add, a, b); }
  Strip difference(const Strip& a, const Strip& b) { return sum_or_difference(Loop::Subtract, a, b); }
  Strip product(const Strip& a, const Strip& b);
  Strip quotient(const Strip& a, const Strip& b);
  // For Min or Max.
  Strip extreme(Loop loop, const Strip& a, const Strip& b);
  // Of each row of a strip in full.
  Strip folded(Fold fold, const Strip& x);
  // Of each row less its centre: the sum of the squares, and the product with the row's own factor.
  Strip squares_about(const Strip& x, const Strip& centre);
  Strip scaled_about(const Strip& x, const Strip& centre, const Strip& factors);

 private:
  Strip applied(Loop loop, const Strip& a, const Strip& b);
  Strip sum_or_difference(Loop loop, const Strip& a, const Strip& b);

  int64_t capacity_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
  std::vector<std::shared_ptr<double[]>> buffers_;
};

}  // namespace tpcheck::reference::strips
