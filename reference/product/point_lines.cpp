#include "reference/product/point_lines.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/product/point_lines.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

HWY_INLINE Truths are_regular(Reals x) { return abs(x) <= kLargestRegular; }

// The value of the lowest set bit, which clearing it takes away. Infinite for zero. This is half the work of an
// exponent.
HWY_INLINE Reals lowest_bit(Reals x) {
  const Reals size = abs(x);
  const Reals rest = only(binade(x) < size, from_bits(hn::And(bits_of(size), hn::Sub(bits_of(size), words(1)))));
  return choose(x == 0, kInfinity, size - rest);
}

void line_in_lanes(std::span<double> values, int64_t line, PointLines& lines) {
  Reals lowest = lines.lowest_bit[line];
  Total squares;
  for_each_place(std::ssize(values), [&, row = values.data()](Place at) {
    Reals x = at(row);
    if (HWY_UNLIKELY(any(!are_regular(x)))) {
      lines.irregular[line] = 1;
      at.put(x = only(are_regular(x), x), row);
    }
    lowest = min(lowest, lowest_bit(x));
    squares.add(at, x * x);
  });
  lines.lowest_bit[line] = least_lane(lowest);
  lines.squares[line] += squares.value();
}

void each_line_in_lanes(std::span<double> values, PointLines& lines) {
  double* const row = values.data();
  double* const lowest = lines.lowest_bit.data();
  double* const squares = lines.squares.data();
  double* const irregular = lines.irregular.data();
  for_each_place(std::ssize(values), [=](Place at) {
    Reals x = at(row);
    if (HWY_UNLIKELY(any(!are_regular(x)))) {
      at.put(choose(are_regular(x), at(irregular), 1), irregular);
      at.put(x = only(are_regular(x), x), row);
    }
    at.put(min(at(lowest), lowest_bit(x)), lowest);
    at.put(at(squares) + x * x, squares);
  });
}

void sizes_in_lanes(std::span<double> values) {
  for_each_place(std::ssize(values),
                 [row = values.data()](Place at) { at.put(only(are_regular(at(row)), abs(at(row))), row); });
}

}  // namespace
}  // namespace tpcheck::reference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference {

HWY_EXPORT(line_in_lanes);
HWY_EXPORT(each_line_in_lanes);
HWY_EXPORT(sizes_in_lanes);

void add_to_line(std::span<double> values, int64_t line, PointLines& lines) {
  HWY_DYNAMIC_DISPATCH(line_in_lanes)(values, line, lines);
}

void add_to_each_line(std::span<double> values, PointLines& lines) {
  HWY_DYNAMIC_DISPATCH(each_line_in_lanes)(values, lines);
}

void make_sizes(std::span<double> values) { HWY_DYNAMIC_DISPATCH(sizes_in_lanes)(values); }

}  // namespace tpcheck::reference
#endif
