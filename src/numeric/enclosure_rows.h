#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "numeric/enclosure.h"

// Arithmetic on many enclosures at once, in vectors. A result is as long as the operands, and apart from them.
namespace tpcheck {

using Enclosures = std::span<const Enclosure>;

// The indices of the elements that a loop in vectors has left to the scalar code, in order.
struct Leftovers : std::vector<int64_t> {
  // Adds `first` + i for each bit i.
  [[gnu::cold, gnu::noinline]] void add(int64_t first, unsigned bits);
};

// Shorter rows gain nothing from vectors.
inline constexpr size_t kShortestVectorRow = 16;

// What the operations of interval.h give, or less by an ulp at an end.
void add_each(Enclosures a, Enclosures b, Enclosure* results);
void subtract_each(Enclosures a, Enclosures b, Enclosure* results);
void multiply_each(Enclosures a, Enclosures b, Enclosure* results);
void divide_each(Enclosures a, Enclosures b, Enclosure* results);
void maximum_each(Enclosures a, Enclosures b, Enclosure* results);
void minimum_each(Enclosures a, Enclosures b, Enclosure* results);
void square_each(Enclosures x, Enclosure* results);
void root_each(Enclosures x, Enclosure* results);
void point_each(std::span<const double> values, Enclosure* results);

// Each enclosure, and all the reals within a finite distance of it.
void widen_each(Enclosures x, double distance, Enclosure* results);

// Regular enclosures are finite, and so small that no product of two, or sum of those, overflows.
inline constexpr double kLargestRegular = 0x1p480;

inline bool is_regular(const Enclosure& x) {
  return x.specials == kNoSpecial && -kLargestRegular <= x.lo && x.lo <= x.hi && x.hi <= kLargestRegular;
}

}  // namespace tpcheck
