#pragma once

#include <array>
#include <optional>

#include "checkers/rules/element.h"

namespace tpcheck::rules {

// The exact result of a pointwise node on its operands' ideals, or on their computed values.
Enclosure exact_result(const Node& node, std::span<const Element> operands, Enclosure Element::*values);

using Slopes = std::array<Enclosure, 3>;

// For a pointwise node f, with ideal operands a and computed ones a': f(a') - f(a) is the sum of s[i] (a'[i] - a[i]),
// for some s within these slopes. `results` holds f(a) and f(a'), and is finite. None where f may jump or has no finite
// slope.
std::optional<Slopes> slopes_of(const Node& node, std::span<const Element> operands, const Enclosure& results);

}  // namespace tpcheck::rules
