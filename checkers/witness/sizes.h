#pragma once

#include <vector>

#include "numeric/random.h"
#include "program/program.h"

// The sizes at which cases run. Costs are in the units of case_cost.
namespace tpcheck {

inline constexpr double kLargestCase = 3e7;

enum class SizeClass { Smallest, Small, Ragged, Long, Largest };

// A long case has one dim at or near its end, taking the ranged dims in turn, and the others small.
Sizes draw_sizes(const Program& program, SizeClass scale, int turn, Random& random);

// Small numbers, and around each power of two every remainder that a vector width of up to 16 tells apart.
std::vector<int64_t> edges_up_to(int64_t last);

// Sizes at which fast paths begin and end, cheapest first: each dim alone through small numbers and around each power
// of two, and then all dims together at multiples of one.
std::vector<Sizes> size_sweep(const Program& program, Random& random);

// Sizes at which a tensor's error can be largest. The dims that make its sums longer are at their end, as far as a case
// of `limit` allows. The others are small, and shrink from one to the next.
std::vector<Sizes> worst_sizes(const Program& program, NodeId node, double limit);

// The declared sizes nearest to those wanted, shrunk until a case costs at most `limit` or nothing can shrink.
Sizes sizes_near(const Program& program, const Sizes& wanted, double limit);

// The largest sizes, shrunk until a case costs at most `limit` or nothing can shrink.
Sizes largest_within(const Program& program, double limit);

}  // namespace tpcheck
