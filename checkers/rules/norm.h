#pragma once

#include <vector>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// RMSNorm, LayerNorm and L2 normalisation of one row, whose cells stand for `copies` elements each.
namespace tpcheck::rules {

std::vector<Outcome> norm(const op::Normalize& operation, const std::vector<Enclosure>& row, Extent copies,
                          const std::vector<Enclosure>& exact, const Plan& plan);

// How the `drifts` of the computed row reach the result.
std::vector<Drift> norm_drifts(const op::Normalize& operation, const std::vector<Enclosure>& computed, Extent copies,
                               const std::vector<Drift>& drifts, const std::vector<Enclosure>& ideal);

}  // namespace tpcheck::rules
