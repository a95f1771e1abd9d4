#pragma once

#include "checkers/report/audit_report.h"
#include "data/tensor.h"
#include "numeric/format.h"

// Sums over values, which parts of a tensor add up to.
namespace tpcheck::auditing {

class ValueSums {
 public:
  ValueSums() = default;
  explicit ValueSums(const Tensor& values);

  void add(const ValueSums& later);
  ValueFigures figures() const;

 private:
  ValueFigures counts_ = {.lo = kInfinity, .hi = -kInfinity};
  double squares_ = 0;
};

// Of the differences of two tensors with as many elements.
class ErrorSums {
 public:
  ErrorSums() = default;
  ErrorSums(const Tensor& values, const Tensor& exact);

  void add(const ErrorSums& later);
  // Infinite where a difference is not a number. The relative error is over the root mean square of `exact`.
  ErrorFigures figures() const;

 private:
  int64_t count_ = 0;
  double squares_ = 0;
  double largest_ = 0;
  double exact_squares_ = 0;
};

// How many values have a magnitude above `lo` and up to `hi`.
int64_t count_between(const Tensor& values, double lo, double hi);

}  // namespace tpcheck::auditing
