#pragma once

#include "checkers/witness/worst/row_dial.h"

namespace tpcheck::witness {

using Twins = std::vector<Twin>;

enum class RowOperation { Softmax, LogSoftmax, LogSumExp, RmsNorm, LayerNorm, L2Norm };

// How to choose the elements of a row so that the additions of one of its sums all round one way.
struct Steering {
  int direction = 0;         // Up or down; 0 leaves the row alone.
  bool of_the_mean = false;  // And otherwise the sum of squares, or of exponentials.
  int neighbours = 1;        // How many values of its type an element may move by, where they are far apart.
};

// The arithmetic of the built-in kernel on one row, beside the ideal.
class RowKernel {
 public:
  // Steering a row costs about this many times as much as evaluating it.
  static constexpr int kChoices = 16;

  // None for a site of another kind.
  static std::optional<RowKernel> of(const Site& site);

  Twin result(const Twins& row, int64_t column) const;
  // Moves each element a little, but for the one that is `kept`.
  void steer(Twins& row, int64_t kept, const Steering& steering, const Dial& dial) const;

  bool adds_exponentials() const { return operation <= RowOperation::LogSumExp; }

  RowOperation operation = RowOperation::Softmax;
  int axis = 0;
  int64_t length = 0;
  Rounding acc;
  int64_t lanes = 1;  // Each adds every so many terms in turn, and their sums are added pairwise.

 private:
  Twin of_exponentials(const Twins& row, int64_t column) const;
  Twin of_norm(const Twins& row, int64_t column) const;
  Twin centre(const Twins& row) const;
  template <class Term>
  Twin sum(const Twins& row, const Term& term) const;

  double eps_ = 0;
};

}  // namespace tpcheck::witness
