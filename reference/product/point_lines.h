#pragma once

#include <span>
#include <vector>

#include "numeric/format.h"

// As factor_lines.h, for cells that are single numbers. These functions set those that are not regular to zero.
namespace tpcheck::reference {

struct PointLines {
  explicit PointLines(size_t count) : lowest_bit(count, kInfinity), squares(count), irregular(count) {}

  std::vector<double> lowest_bit;  // Of any value: a power of two, or infinite if all are zero.
  std::vector<double> squares;
  std::vector<double> irregular;
};

// Some terms of one line, and one term of each.
void add_to_line(std::span<double> values, int64_t line, PointLines& lines);
void add_to_each_line(std::span<double> values, PointLines& lines);

// Replaces each by its magnitude.
void make_sizes(std::span<double> values);

}  // namespace tpcheck::reference
