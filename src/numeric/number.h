#pragma once

#include <string>

#include "numeric/format.h"

namespace tpcheck {

// A constant of a program, such as 0.1, which no double holds.
struct Number {
  double lo = 0;  // The doubles at or next to it on each side.
  double hi = 0;
  double nearest = 0;
  std::string ratio = "0";  // "P" or "P/Q" in decimal digits. Empty for an infinite or irrational number.
};

// As for a double, with no second rounding on the way.
double round_to(const Number& number, Scalar type, Direction direction = Direction::Nearest, bool saturate = false);

}  // namespace tpcheck
