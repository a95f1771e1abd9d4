#pragma once

#include <optional>
#include <string>

#include "checkers/rules/bound.h"

namespace tpcheck::test {

// Whether a value is in the enclosure, and on its grid.
bool holds_value(const Enclosure& allowed, const Enclosure& value);

// The error that a value is certain to have. It is infinite where the ideal is undefined.
double certain_error(const Enclosure& value, const Enclosure& ideal);

struct Breach {
  int64_t element = 0;
  std::string text;  // "is 3, outside [1, 2]".
};

// The first element that is certain to break what `bound` says of its value, its ideal or its error.
std::optional<Breach> first_breach(const Bound& bound, const Grid<Enclosure>& values, const Grid<Enclosure>& ideals);

}  // namespace tpcheck::test
