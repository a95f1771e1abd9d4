#pragma once

#include "checkers/conform/judge.h"
#include "reference/window.h"

// Holds the elements of a buffer to their allowed values.
namespace tpcheck {

// What some elements showed. Adding those of all parts of a buffer gives the same in any order, but for `width`.
class Comparison {
 public:
  struct Element {
    int64_t index = 0;
    Enclosure allowed;
    double distance = 0;  // From the allowed values, where both are finite.
  };

  // The grids have the window's shape. `unrounded` is what was permitted before the buffer's own rounding.
  Comparison(const Tensor& buffer, const Window& window, const Grid<Enclosure>& allowed,
             const Grid<Enclosure>& unrounded);
  Comparison() = default;

  void add(const Comparison& other);
  void add_wrong(const Element& element);
  Sharpness sharpness() const;

  int64_t wrong = 0;
  Element first;  // Of the wrong ones.
  Element farthest;
  // Only the ideal can tell whether these are wrong: NaN is allowed and they are something else, or they are an i64
  // that doubles may blur.
  std::vector<Element> doubtful;
  double nearness = 0;

 private:
  void compare(const Tensor& buffer, int64_t element, Enclosures allowed, Enclosures unrounded);

  Sharpness known_;
  double scale_ = 0;            // The largest magnitude that a value is certain to have.
  std::vector<double> widths_;  // Of the finite sets that are not yet known to be sharp.
};

// Of the finite sets in one run of elements.
struct RunFigures {
  int64_t finite, pinned;
  double scale, widest, nearness, width;
};

// A bool's byte must be 0 or 1.
Tensor as_judged(const Tensor& buffer);

}  // namespace tpcheck
