#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "numeric/enclosure.h"

// Arithmetic on many enclosures at once, in vectors. A result is as long as the operands, and apart from them.
namespace tpcheck {

using Enclosures = std::span<const Enclosure>;

// The same results as the operators give.
void add_each(Enclosures a, Enclosures b, Enclosure* results);
void subtract_each(Enclosures a, Enclosures b, Enclosure* results);
void multiply_each(Enclosures a, Enclosures b, Enclosure* results);

// Each enclosure, and all the reals within a finite distance of it.
void widen_each(Enclosures x, double distance, Enclosure* results);

// Finite, and so small that no product of two, or sum of those, overflows.
bool is_regular(const Enclosure& x);

// The midpoint of an enclosure that is not regular is 0, and so is its radius.
void radius_of_each(Enclosures x, double* radii);

// What the enclosures of each of several lanes have in common.
struct LaneFacts {
  enum Flag : int64_t { kWide = 1, kIrregular = 2 };

  explicit LaneFacts(size_t lanes) : squares(lanes), quanta(lanes, kZeroQuantum), flags(lanes) {}

  // Deals the enclosures to the lanes in turn, and writes their midpoints.
  void add(Enclosures x, double* midpoints);
  void clear();

  std::vector<double> squares;  // The sum of the midpoints' squares.
  std::vector<int64_t> quanta;  // The least.
  std::vector<int64_t> flags;
};

}  // namespace tpcheck
