#include "checkers/rules/plain_logits.h"

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checkers/rules/plain_logits.cpp"
#include <hwy/foreach_target.h>

#include "checkers/rules/summation_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::rules::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

Leftovers logit_errors_in_lanes(const PlainLogits& how, const ScoreRow& row, Mag* errors) {
  const bool any_kernel = how.plan.any_kernel();
  const auto length = static_cast<double>(how.summation.length);
  const double growth = growth_of_sum(how.summation.length + 2, how.summation).value;
  const double scale = how.scale.value;
  const Cells query = in_every_lane(row.query);
  Leftovers left;
  for_each_place(std::ssize(row.dots), [&](Place at) {
    const Cells key = at(row.keys);
    const Cells dot = at(row.dots);
    const Cells bias = at(row.biases);
    const Reals size = at(&row.sizes->value);
    const Reals exact = min(magnitude(dot), size);
    const Reals reach = min(size, (size + exact) * 0.5);
    const Reals hidden = max(hidden_size(query.quantum, how.least_normal_query, magnitude(key)),
                             hidden_size(key.quantum, how.least_normal_key, magnitude(query)));
    const Reals largest = min(size, product_up(magnitude(query), magnitude(key)));
    const LaneSum sum({length, largest, reach, reach, size, query.quantum + key.quantum, hidden}, nullptr,
                      how.summation, how.plan);
    const Reals as_written = only(size > 0, sum.error() * scale);
    const Reals scaled_first = (reach * (length - 1) + size * 2) * (kHalfUlp * growth) * scale +
                               (magnitude(key) + 2) * (kLeastNormal * length);
    const Reals of_dot = any_kernel ? max(as_written, scaled_first) : min(as_written, how.of_built_in.value);
    const Reals logit = exact * scale + of_dot + magnitude(bias);
    const Reals error = (of_dot + logit * ((any_kernel ? 8 : 1) * kHalfUlp) + kLeastNormal) * kRoundedBounds;
    at.put(only(!is_masked(bias), error), &errors->value);
    const Truths are_ordinary = is_ordinary(query) & is_ordinary(key) & is_finite(dot) & is_finite(bias);
    at.leave(is_masked(bias) | (are_ordinary & sum.is_covered() & (logit < 0x1p120)), left);
  });
  return left;
}

}  // namespace
}  // namespace tpcheck::rules::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::rules {

HWY_EXPORT(logit_errors_in_lanes);

Leftovers find_logit_errors(const PlainLogits& how, const ScoreRow& row, Mag* errors) {
  return HWY_DYNAMIC_DISPATCH(logit_errors_in_lanes)(how, row, errors);
}

}  // namespace tpcheck::rules
#endif
