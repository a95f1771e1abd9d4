#pragma once

#include <cmath>
#include <compare>

#include "numeric/directed.h"

namespace tpcheck {

// An upper bound on a magnitude. Its arithmetic rounds up; infinity means "no bound", and 0 times that is 0.
struct Mag {
  double value = 0;

  constexpr Mag() = default;
  constexpr Mag(double bound) : value(bound) {}

  bool bounded() const { return value < kInfinity; }

  friend Mag operator+(Mag a, Mag b) { return sum_ends(a.value, b.value).up; }
  friend Mag operator*(Mag a, Mag b) { return product_ends(a.value, b.value).up; }
  // `least` is a lower bound on the divisor.
  friend Mag operator/(Mag a, double least) {
    if (a.value == 0) return 0;
    return a.bounded() && least > 0 ? quotient_ends(a.value, least).up : kInfinity;
  }
  Mag& operator+=(Mag other) { return *this = *this + other; }
  friend auto operator<=>(Mag a, Mag b) { return a.value <=> b.value; }
  friend bool operator==(Mag a, Mag b) { return a.value == b.value; }
};

inline constexpr Mag kUnbounded = kInfinity;

inline Mag min(Mag a, Mag b) { return a < b ? a : b; }
inline Mag max(Mag a, Mag b) { return a < b ? b : a; }
inline Mag hull(Mag a, Mag b) { return max(a, b); }
inline Mag sqrt(Mag a) { return root_ends(a.value).up; }

// Covers the few ulps by which the C library's functions may err.
inline constexpr double kLibraryMargin = 1 + 0x1p-48;

inline Mag expm1(Mag a) { return Mag(std::expm1(a.value)) * kLibraryMargin; }

// A lower bound on a - b, and at least 0.
inline double excess(double a, Mag b) { return b.value < a ? sum_ends(a, -b.value).down : 0; }

// a / (1 - a), which bounds both 1 / (1 - a) - 1 and -log(1 - a).
inline Mag compounded(Mag a) { return a / excess(1, a); }

}  // namespace tpcheck
