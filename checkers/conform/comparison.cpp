#include "checkers/conform/comparison.h"

#include <numeric>

#include "core/arithmetic.h"
#include "numeric/decode_rows.h"
#include "numeric/lane_targets.h"
#include "reference/evaluate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checkers/conform/comparison.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {
namespace {

// Sets the figures of the finite sets, and returns the elements that are not seen to lie in one.
//
// Before it was rounded to `type`, a value was within half a step of where it is. An end that is zero, or that a value
// sits on, is most often a bound that right results reach, and does not count as near.
Leftovers compare_in_lanes(const double* values, Scalar type, Enclosures allowed, Enclosures unrounded,
                           RunFigures& figures) {
  const Format format = format_of(type);
  Reals scale = 0, widest = 0, nearness = 0;
  Total finite, pinned, width;
  Leftovers left;
  for_each_place(std::ssize(allowed), [&](Place at) {
    const Reals value = at(values);
    const Cells x = at(allowed);
    const Truths counts = is_finite(x) & has_reals(x);
    scale = max(scale, only(counts, mignitude(x)));
    widest = max(widest, only(counts, x.hi - x.lo));
    finite.add(at, only(counts, 1));
    pinned.add(at, only(counts & (x.lo == x.hi), 1));
    at.leave(counts & (x.lo <= value) & (value <= x.hi) & (abs(value) < kInfinity), left);

    const Cells span = at(unrounded);
    const Reals room = span.hi - span.lo;
    const Reals twice_away = abs(2 * value - span.lo - span.hi) - (format.is_float ? spacing(format, value) : 1);
    const Truths is_nearer = (twice_away > 0) & (twice_away < 0.999 * room) &
                             (room > kNegligible + 8 * kUlp * abs(value)) & (span.lo * span.hi != 0);
    if (any(is_nearer)) nearness = max(nearness, only(is_nearer, twice_away / room));
    width.add(at, only(is_within(span, kLargestRegular), room));
  });
  figures = {static_cast<int64_t>(finite.value()),
             static_cast<int64_t>(pinned.value()),
             greatest_lane(scale),
             greatest_lane(widest),
             greatest_lane(nearness),
             width.value()};
  return left;
}

}  // namespace
}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck {

namespace {

HWY_EXPORT(compare_in_lanes);

double widest_sharp(double scale) { return std::max(scale / 4, kNegligible); }

}  // namespace

Tensor as_judged(const Tensor& buffer) {
  return buffer.type() == Scalar::Bool ? Tensor(Scalar::U8, buffer.shape(), buffer.bytes(), nullptr) : buffer;
}

Comparison::Comparison(const Tensor& buffer, const Window& window, const Grid<Enclosure>& allowed,
                       const Grid<Enclosure>& unrounded) {
  const Tensor values = as_judged(buffer);
  std::vector<Comparison> parts(count_parts(allowed.size(), kTaskCells));
  parallel_for(allowed.size(), kTaskCells, [&](int64_t begin, int64_t end) {
    window.for_each_run(values.shape(), begin, end, [&](int64_t cell, int64_t element, int64_t count) {
      parts[begin / kTaskCells].compare(values, element, allowed.cells().subspan(cell, count),
                                        unrounded.cells().subspan(cell, count));
    });
  });
  for (const Comparison& part : parts) add(part);
}

void Comparison::compare(const Tensor& buffer, int64_t element, Enclosures allowed, Enclosures unrounded) {
  std::array<double, kLongestRun> values;
  decode_each(buffer.type(), &buffer.bytes()[element * format_of(buffer.type()).bytes],
              std::span(values).first(allowed.size()));
  RunFigures figures;
  Leftovers left = HWY_DYNAMIC_DISPATCH(compare_in_lanes)(values.data(), buffer.type(), allowed, unrounded, figures);
  const bool may_blur = buffer.type() == Scalar::I64;
  if (may_blur || buffer.undefined() != nullptr) {
    left.resize(allowed.size());
    std::iota(left.begin(), left.end(), 0);
  }
  int64_t infinite = 0;
  for (const int64_t i : left) {
    const Enclosure& x = allowed[i];
    const Enclosure value = reference::enclose(buffer, element + i);
    infinite += !has_reals(x) && (x.specials == kPlusInfinity || x.specials == kMinusInfinity) ? 1 : 0;
    if (overlap(value, x) ? may_blur && !is_point(x) : may_be(x, kNotANumber)) {
      doubtful.push_back({element + i, x});
    } else if (!overlap(value, x)) {
      const bool has_distance = has_reals(value) && has_reals(x);
      add_wrong({element + i, x, has_distance ? std::max(x.lo - value.hi, value.lo - x.hi) : 0});
    }
  }
  scale_ = std::max(scale_, figures.scale);
  nearness = std::max(nearness, figures.nearness);
  known_ += {std::ssize(allowed), figures.pinned + infinite, figures.finite + infinite, false, figures.width};
  for (size_t i = 0; figures.widest > widest_sharp(scale_) && i < allowed.size(); ++i) {
    if (!is_finite(allowed[i]) || allowed[i].hi - allowed[i].lo <= widest_sharp(scale_)) continue;
    widths_.push_back(allowed[i].hi - allowed[i].lo);
    --known_.sharp;
  }
}

void Comparison::add_wrong(const Element& element) {
  if (wrong == 0 || element.index < first.index) first = element;
  if (wrong == 0 || std::pair(element.distance, farthest.index) > std::pair(farthest.distance, element.index))
    farthest = element;
  ++wrong;
}

void Comparison::add(const Comparison& other) {
  const int64_t all = wrong + other.wrong;
  if (other.wrong > 0) {
    add_wrong(other.first);
    add_wrong(other.farthest);
  }
  wrong = all;
  doubtful.insert(doubtful.end(), other.doubtful.begin(), other.doubtful.end());
  nearness = std::max(nearness, other.nearness);
  known_ += other.known_;
  scale_ = std::max(scale_, other.scale_);
  widths_.insert(widths_.end(), other.widths_.begin(), other.widths_.end());
}

Sharpness Comparison::sharpness() const {
  Sharpness result = known_;
  result.sharp += std::ranges::count_if(widths_, [&](double width) { return width <= widest_sharp(scale_); });
  result.telling = scale_ > kNegligible && result.sharp > 0;
  return result;
}

}  // namespace tpcheck
#endif
