#pragma once

#include <vector>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// RMSNorm, LayerNorm and L2 normalisation of one row, whose cells stand for `copies` elements each.
namespace tpcheck::rules {

// No element has more significant `bits`.
std::vector<Outcome> norm(const op::Normalize& operation, const std::vector<Enclosure>& row, Extent copies, int bits,
                          const std::vector<Enclosure>& exact, const Plan& plan);

// The allowed values of that in a case. Returns whether it has written them; see plain.h.
bool plain_norm(const op::Normalize& operation, Enclosures row, int bits, Enclosures exact, const Plan& plan,
                Enclosure* results);

// How `relative` errors of the values that are divided move a result of at most this size. The `divisor` of their sum
// of squares is at most this.
Drift of_relative_errors(Mag relative, Mag size, double divisor);

// A row that carries errors.
struct DriftingRow {
  const std::vector<Enclosure>& span;  // Holds each element's ideal and its computed value.
  Extent copies;
  const std::vector<Drift>& drifts;
  Mag error_norm;  // The 2-norm of the errors, where more is known of it than `drifts` say.
};

// How the errors of a row reach its `ideal` result.
std::vector<Drift> norm_drifts(const op::Normalize& operation, const DriftingRow& row,
                               const std::vector<Enclosure>& ideal);

}  // namespace tpcheck::rules
