#pragma once

#include <span>

#include "checkers/rules/families.h"

// The elementwise rules for one element. Of a step they read only the plan, the scope, the node and its extents.
namespace tpcheck::rules {

// What a proof knows of an element.
struct Element {
  Enclosure ideal;
  Enclosure computed;
  Drift drift;

  Mag error() const { return drift.absolute; }
  // Holds the ideal, the computed value and everything between.
  Enclosure span() const { return hull(ideal, computed); }
};

inline Element hull(const Element& a, const Element& b) {
  return {hull(a.ideal, b.ideal), hull(a.computed, b.computed), hull(a.drift, b.drift)};
}

// Two enclosures of one value are apart only where no input gives it, or under a weight below 1.
inline Enclosure common(const Enclosure& a, const Enclosure& b) { return overlap(a, b) ? intersection(a, b) : a; }

// An error times one of a node's weights.
inline Drift scaled(const Drift& drift, double weight) {
  return weight == 1 ? drift : Drift{drift.absolute * weight, drift.floor * weight, drift.relative * weight};
}

// `x`, given that `known` is true of it too.
inline Element narrowed(const Element& x, const Element& known) {
  return {common(x.ideal, known.ideal),
          common(x.computed, known.computed),
          {min(x.error(), known.error()), x.drift.floor, x.drift.relative}};
}

// What an Elementwise step may return, where `exact` is its exact result on the first two operands `x` and `y`.
Outcome function_result(const Enclosure& exact, const Enclosure& x, const Enclosure& y, const Step& step);

// What a Convert step may return.
Outcome conversion_result(const Enclosure& x, const Step& step);

// The error that an Elementwise step carries from its operands to a result with this ideal.
Drift carried_error(const Enclosure& ideal, std::span<const Element> operands, const Step& step);

// Joins an operation's own error to the one it carries. The computed range and the error then narrow each other.
Element settled_element(const Outcome& own, const Drift& carried, const Enclosure& ideal);

}  // namespace tpcheck::rules
