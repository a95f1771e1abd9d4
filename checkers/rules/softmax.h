#pragma once

#include <vector>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// What the operations that add exponentials may return for one row, whose cells stand for `copies` elements each.
namespace tpcheck::rules {

std::vector<Outcome> softmax(const std::vector<Enclosure>& row, Extent copies, const std::vector<Enclosure>& exact,
                             const op::Accumulation& accumulation, const Plan& plan);
std::vector<Outcome> log_softmax(const std::vector<Enclosure>& row, Extent copies, const std::vector<Enclosure>& exact,
                                 const op::Accumulation& accumulation, const Plan& plan);
Outcome log_sum_exp(const std::vector<Enclosure>& row, Extent copies, const Enclosure& exact,
                    const op::Accumulation& accumulation, const Plan& plan);

// Bounds |log(computed / exact)| for a sum of `count` terms of one sign, inside a normalising operation.
Mag row_sum_error(int64_t count, const op::Accumulation& accumulation, const Plan& plan);

}  // namespace tpcheck::rules
