#pragma once

#include <vector>

#include "checkers/rules/bound.h"
#include "checkers/rules/plan.h"

// What the operations that add exponentials may return for one row, whose cells stand for `copies` elements each.
namespace tpcheck::rules {

// A term this far below the maximum is below 2^-158.
inline constexpr double kWidestGap = 110;

// How far an exponent may err where a term and a maximum of this magnitude are scaled apart.
Mag stable_shift_error(Mag top);

std::vector<Outcome> softmax(const std::vector<Enclosure>& row, Extent copies, const std::vector<Enclosure>& exact,
                             const op::Accumulation& accumulation, const Plan& plan);
std::vector<Outcome> log_softmax(const std::vector<Enclosure>& row, Extent copies, const std::vector<Enclosure>& exact,
                                 const op::Accumulation& accumulation, const Plan& plan);
Outcome log_sum_exp(const std::vector<Enclosure>& row, Extent copies, const Enclosure& exact,
                    const op::Accumulation& accumulation, const Plan& plan);

// The allowed values of the first two in a case. They return whether they have written them; see plain.h.
bool plain_softmax(Enclosures row, Enclosures exact, const op::Accumulation& accumulation, const Plan& plan,
                   Enclosure* results);
bool plain_log_softmax(Enclosures row, Enclosures exact, const op::Accumulation& accumulation, const Plan& plan,
                       Enclosure* results);

// How the `drifts` of a softmax's operand reach its result, which is `exact` for the computed operand.
std::vector<Drift> softmax_drifts(const std::vector<Drift>& drifts, Extent copies, const std::vector<Enclosure>& exact,
                                  const std::vector<Enclosure>& ideal);

}  // namespace tpcheck::rules
