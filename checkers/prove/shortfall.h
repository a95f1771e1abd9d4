#pragma once

#include "checkers/rules/element.h"
#include "program/program.h"

// A shortfall is how far a bound is from a claim; 0 or less meets it.
namespace tpcheck {

// A claim's numbers, at their strictest over some sizes.
struct Limits {
  Claim::Kind kind;
  double first;
  double second;

  double shortfall(const rules::Element& x) const;
  bool depend_on_range() const { return kind == Claim::Kind::InRange || (kind == Claim::Kind::Error && second > 0); }
  bool operator==(const Limits&) const = default;
};

Limits limits_of(const Claim& claim, const SizeBox& box);

double claim_shortfall(const Claim& claim, const Bound& bound, const SizeBox& box);

}  // namespace tpcheck
