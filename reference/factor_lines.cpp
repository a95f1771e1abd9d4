#include "reference/factor_lines.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/factor_lines.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

// The facts of one lane's cells. Sums are taken apart, since their order matters.
struct Extremes {
  Reals lo, hi, quantum, least, widest, irregular;

  // Returns the cell as it counts.
  HWY_INLINE Cells add(const Cells& cell) {
    const Truths is_regular = is_within(cell, kLargestRegular);
    const Cells x = {only(is_regular, cell.lo), only(is_regular, cell.hi)};
    const Reals size = max(-x.lo, x.hi);
    *this = {min(lo, x.lo),
             max(hi, x.hi),
             min(quantum, cell.quantum),
             min(least, choose(size > 0, size, kInfinity)),
             max(widest, x.hi - x.lo),
             choose(is_regular, irregular, 1)};
    return x;
  }
};

HWY_INLINE Reals midpoint(const Cells& x) { return (x.lo + x.hi) * 0.5; }
HWY_INLINE Reals count_of(const Cells& x) { return only(max(-x.lo, x.hi) > 0, 1); }

HWY_INLINE void write(Place at, const Cells& x, double* midpoints) { at.put(midpoint(x), midpoints); }

HWY_INLINE void write(Place at, const Cells& x, float* magnitudes) {
  at.put(multiple_above(magnitude(x), spacing(format_of(Scalar::F32), magnitude(x))), magnitudes);
}

template <class T>
void read_row(Enclosures row, T* out, FactorLines& lines, int64_t line) {
  Extremes all = {0, 0, kZeroQuantum, kInfinity, 0, 0};
  Total nonzero, squares;
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = all.add(at(row));
    nonzero.add(at, count_of(x));
    squares.add(at, midpoint(x) * midpoint(x));
    write(at, x, out);
  });
  lines.lo[line] = least_lane(all.lo);
  lines.hi[line] = greatest_lane(all.hi);
  lines.quantum[line] = least_lane(all.quantum);
  lines.least[line] = least_lane(all.least);
  lines.widest[line] = greatest_lane(all.widest);
  lines.irregular[line] = greatest_lane(all.irregular);
  lines.nonzero[line] = nonzero.value();
  lines.squares[line] = squares.value();
}

// Adds a few rows of `count` neighbouring columns to their lines.
template <class T>
void read_columns(const Enclosure* cells, T* out, const Shape& block, int64_t stride, FactorLines& lines,
                  int64_t line) {
  const int64_t rows = block[0];
  for_each_place(block[1], [&](Place at) {
    const Place own = {line + at.first, at.count};
    Extremes all = {own(lines.lo.data()),    own(lines.hi.data()),     own(lines.quantum.data()),
                    own(lines.least.data()), own(lines.widest.data()), own(lines.irregular.data())};
    Reals nonzero = own(lines.nonzero.data());
    Reals squares = own(lines.squares.data());
    for (int64_t row = 0; row < rows; ++row) {
      const Cells x = all.add(at(cells + row * stride));
      nonzero = nonzero + count_of(x);
      squares = squares + midpoint(x) * midpoint(x);
      write(at, x, out + row * stride);
    }
    own.put(all.lo, lines.lo.data());
    own.put(all.hi, lines.hi.data());
    own.put(all.quantum, lines.quantum.data());
    own.put(all.least, lines.least.data());
    own.put(all.widest, lines.widest.data());
    own.put(all.irregular, lines.irregular.data());
    own.put(nonzero, lines.nonzero.data());
    own.put(squares, lines.squares.data());
  });
}

template <class T>
FactorLines read_lines(const Grid<Enclosure>& grid, Side side, T* out) {
  constexpr int64_t kRowsAtOnce = 4;
  const int64_t width = grid.shape().back();
  const int64_t height = grid.shape().rbegin()[1];
  const int64_t count = grid.size() / (side == Side::Left ? width : height);
  const auto each = [&](double start) { return std::vector(count, start); };
  FactorLines lines = {each(0), each(0), each(kZeroQuantum), each(kInfinity), each(0), each(0), each(0), each(0)};
  if (side == Side::Left) {
    parallel_for(count, kTaskCells / width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        read_row(grid.cells().subspan(row * width, width), out + row * width, lines, row);
    });
    return lines;
  }
  parallel_for(count, std::max(kTaskCells / height, 2 * kChunk), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first = (first / width + 1) * width) {
      const int64_t top = first / width * height * width + first % width;
      Shape block = {0, std::min(end - first, width - first % width)};
      for (int64_t row = 0; row < height; row += kRowsAtOnce) {
        block[0] = std::min(kRowsAtOnce, height - row);
        read_columns(&grid[top + row * width], out + top + row * width, block, width, lines, first);
      }
    }
  });
  return lines;
}

FactorLines with_midpoints(const Grid<Enclosure>& grid, Side side, double* out) { return read_lines(grid, side, out); }
FactorLines with_magnitudes(const Grid<Enclosure>& grid, Side side, float* out) { return read_lines(grid, side, out); }

// A difference is exact or within half an ulp.
void radii_in_lanes(Enclosures cells, double* radii) {
  for_each_place(std::ssize(cells), [&](Place at) {
    const Cells x = at(cells);
    at.put(only(is_within(x, kLargestRegular), max(x.hi - midpoint(x), midpoint(x) - x.lo) * (1 + 0x1p-51)), radii);
  });
}

}  // namespace
}  // namespace tpcheck::reference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference {

HWY_EXPORT(with_midpoints);
HWY_EXPORT(with_magnitudes);
HWY_EXPORT(radii_in_lanes);

FactorLines lines_with_midpoints(const Grid<Enclosure>& grid, Side side, double* midpoints) {
  return HWY_DYNAMIC_DISPATCH(with_midpoints)(grid, side, midpoints);
}

FactorLines lines_with_magnitudes(const Grid<Enclosure>& grid, Side side, float* magnitudes) {
  return HWY_DYNAMIC_DISPATCH(with_magnitudes)(grid, side, magnitudes);
}

void radius_of_each(Enclosures cells, double* radii) { HWY_DYNAMIC_DISPATCH(radii_in_lanes)(cells, radii); }

}  // namespace tpcheck::reference
#endif
