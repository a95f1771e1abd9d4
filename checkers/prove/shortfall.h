#pragma once

#include "checkers/rules/element.h"
#include "checkers/solver/inquiry.h"

// A shortfall is how far a bound is from a claim; 0 or less meets it.
namespace tpcheck {

Demand demand_of(const Claim& claim, const SizeBox& box);

inline bool depends_on_range(const Demand& demand) {
  return demand.kind == Claim::Kind::InRange || (demand.kind == Claim::Kind::Error && demand.second > 0);
}

double shortfall_of(const Demand& demand, const rules::Element& x);
double claim_shortfall(const Claim& claim, const Bound& bound, const SizeBox& box);

}  // namespace tpcheck
