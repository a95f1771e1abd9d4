#include "checkers/rules/weighted_columns.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checkers/rules/weighted_columns.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::rules::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

ColumnSums sums_in_lanes(std::span<const Share> shares, const Grid<Enclosure>& values, Enclosures outputs) {
  constexpr size_t kKeysAtOnce = 16;
  const int64_t width = std::ssize(outputs);
  const auto each = [&](double start) { return std::vector(width, start); };
  ColumnSums sums = {each(kInfinity), each(-kInfinity), each(0), each(0), each(0)};
  for (size_t first = 0; first < shares.size(); first += kKeysAtOnce) {
    const std::span<const Share> some = shares.subspan(first, std::min(kKeysAtOnce, shares.size() - first));
    for_each_place(width, [&](Place at) {
      const Cells output = at(outputs);
      Reals lo = at(sums.lo.data()), hi = at(sums.hi.data());
      Reals of_size = at(sums.size.data()), shared = at(sums.shared.data()), apart = at(sums.apart.data());
      for (const Share& share : some) {
        const Cells v = at(&values[share.key * width]);
        const Reals size = max(-v.lo, v.hi);
        const Reals distance = max(v.hi - output.lo, output.hi - v.lo);
        lo = min(lo, v.lo);
        hi = max(hi, v.hi);
        of_size = fma(share.weight, size, of_size);
        shared = fma(share.shared, distance, shared);
        apart = fma(share.apart, max(size, distance), apart);
      }
      at.put(lo, sums.lo.data());
      at.put(hi, sums.hi.data());
      at.put(of_size, sums.size.data());
      at.put(shared, sums.shared.data());
      at.put(apart, sums.apart.data());
    });
  }
  return sums;
}

}  // namespace
}  // namespace tpcheck::rules::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::rules {

HWY_EXPORT(sums_in_lanes);

ColumnSums column_sums(std::span<const Share> shares, const Grid<Enclosure>& values, Enclosures outputs) {
  return HWY_DYNAMIC_DISPATCH(sums_in_lanes)(shares, values, outputs);
}

}  // namespace tpcheck::rules
#endif
