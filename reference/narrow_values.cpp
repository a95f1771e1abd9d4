#include "reference/narrow_values.h"

#include <mutex>

#include "numeric/lane_targets.h"
#include "reference/in_windows.h"
#include "reference/strips/evaluate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/narrow_values.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

Leftovers middles_in_lanes(Enclosures cells, double relative, double* middles, double& largest) {
  Leftovers left;
  Reals most = largest;
  for_each_place(std::ssize(cells), [&](Place at) {
    const Cells x = at(cells);
    const Truths is_narrow = is_within(x, kLargestRegular) & (x.hi - x.lo <= relative * mignitude(x));
    at.put((x.lo + x.hi) * 0.5 + 0.0, middles);
    most = max(most, only(is_narrow, mignitude(x)));
    at.leave(is_narrow, left);
  });
  largest = greatest_lane(most);
  return left;
}

}  // namespace
}  // namespace tpcheck::reference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference {

namespace {

HWY_EXPORT(middles_in_lanes);

void add_part(const NarrowValues& part, NarrowValues& all, std::mutex& mutex) {
  const std::scoped_lock lock(mutex);
  all.others.insert(all.others.end(), part.others.begin(), part.others.end());
  all.largest = std::max(all.largest, part.largest);
}

// A value is narrow where its relative and its absolute error take at most 1/8 and 1/4 of the allowed width, on either
// side. If many are not, intervals will know them better.
bool fill_from_strips(const Program& program, const Case& input, NodeId node, double relative, NarrowValues& all) {
  std::mutex mutex;
  return strips::evaluate(program, input, node, [&](int64_t first, const strips::Strip& strip) {
    if (strip.relative > relative / 8) throw strips::Declined();
    const double least = 4 * strip.absolute / relative;
    NarrowValues own = {.largest = strip.sizes.largest - strip.worst_error() * strips::kMargin};
    const bool has_others = strips::copy_out(strip.values(), &all.middles[first]) < least;
    for (int64_t i = 0; has_others && i < strip.count; ++i) {
      const double value = strip.buffer[i];
      if (std::abs(value) >= least) continue;
      const double reach = (strip.relative * std::abs(value) + strip.absolute) * strips::kMargin;
      own.others.emplace_back(first + i, between(value - reach, value + reach));
      if (std::ssize(own.others) > 4 + strip.count / 1024) throw strips::Declined();
    }
    add_part(own, all, mutex);
  });
}

void fill_from_intervals(const Program& program, const Case& input, NodeId node, double relative, NarrowValues& all) {
  const Shape& shape = all.middles.shape();
  std::mutex mutex;
  evaluate_in_windows(program, input, node, [&](const Window& window, const Grid<Enclosure>& part) {
    const Grid<Enclosure> cells = expanded(part, window.shape);
    parallel_for(cells.size(), kTaskCells, [&](int64_t begin, int64_t end) {
      NarrowValues own;
      window.for_each_run(shape, begin, end, [&](int64_t cell, int64_t element, int64_t count) {
        const Enclosures run = cells.cells().subspan(cell, count);
        for (const int64_t i :
             HWY_DYNAMIC_DISPATCH(middles_in_lanes)(run, relative, &all.middles[element], own.largest))
          own.others.emplace_back(element + i, run[i]);
      });
      add_part(own, all, mutex);
    });
  });
}

}  // namespace

NarrowValues narrow_values(const Program& program, const Case& input, NodeId node, double relative) {
  const Shape shape = shape_at(program.nodes[node].shape, input.sizes);
  NarrowValues all = {{extents_of(shape), shape}};
  if (!fill_from_strips(program, input, node, relative, all)) {
    all = {all.middles};
    fill_from_intervals(program, input, node, relative, all);
  }
  std::ranges::sort(all.others, {}, [](const auto& other) { return other.first; });
  return all;
}

}  // namespace tpcheck::reference
#endif
