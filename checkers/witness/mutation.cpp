#include "checkers/witness/mutation.h"

#include <algorithm>
#include <set>

#include "data/for_each_value.h"

namespace tpcheck {
namespace {

// Element i of lane j is at `starts[j] + offsets[i]`.
struct Lanes {
  Lanes(const Shape& shape, const LaneAxes& axes) {
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      std::vector<int64_t>& places = axes[axis] < 0 ? offsets : starts;
      const size_t inner = places.size();
      for (size_t i = inner; i < inner * shape[axis]; ++i) places.push_back(places[i - inner] + stride);
    }
  }

  std::vector<int64_t> starts = {0};
  std::vector<int64_t> offsets = {0};
};

class Mutator {
 public:
  Mutator(Scalar type, Range range, std::span<const Scalar> roundings, Random& random)
      : type_(type),
        roundings_(roundings),
        lo_(std::max(range.lo, format_of(type).lowest)),
        hi_(std::min(range.hi, format_of(type).highest)),
        random_(random) {}

  void change(std::vector<double>& lane) {
    const int64_t length = std::ssize(lane);
    // The largest element most often decides the result's binade.
    const auto smaller = [](double a, double b) { return std::abs(a) < std::abs(b); };
    double& chosen = random_.below(4) == 0 ? *std::ranges::max_element(lane, smaller) : lane[random_.below(length)];
    const int64_t some = 1 + random_.below(std::max<int64_t>(length >> random_.below(8), 1));
    switch (length == 1 ? 0 : random_.below(8)) {
      case 0:
      case 1:
      case 2: chosen = moved(chosen); break;
      case 3: std::ranges::replace(lane, double{chosen}, moved(chosen)); break;
      case 4: std::swap(chosen, lane[random_.below(length)]); break;
      case 5: {
        const double value = random_.below(2) == 0 ? chosen : moved(chosen);
        std::fill_n(lane.begin() + random_.below(length - some + 1), some, value);
        break;
      }
      case 6:
        for (int64_t i = 0; i < some; ++i) {
          double& x = lane[random_.below(length)];
          x = moved(x);
        }
        break;
      default: {
        const double factor = 1 + step_of_any_size();
        for (double& x : lane) x = fitted(x * factor);
      }
    }
  }

 private:
  // Adding zero turns -0, which a range from 0 is not meant to hold, into 0.
  double fitted(double x) const { return round_to(std::clamp(x, lo_, hi_), type_) + 0.0; }

  // Relative, from the type's last bit up to its first.
  double step_of_any_size() {
    const double share = 2 * random_.uniform() - 1;
    return share * power_of_two(-static_cast<int>(random_.below(format_of(type_).precision)));
  }

  // As far as a value can be from the one that `x` rounds to, or from a neighbour of that.
  double beside_tie(double x) {
    const Scalar type = roundings_[random_.below(std::ssize(roundings_))];
    const double side = random_.below(2) == 0 ? -1 : 1;
    const double near = round_unbounded(x, type, Direction::Nearest);
    const double tie = near + side * power_of_two(spacing_exponent(type, std::nextafter(near, side * kInfinity))) / 2;
    return tie + static_cast<double>(random_.below(3) - 1) * power_of_two(spacing_exponent(type_, tie));
  }

  double moved(double x) {
    if (!std::isfinite(x) || !(lo_ <= hi_)) return x;
    const double share = random_.uniform();
    const double end = random_.below(2) == 0 ? lo_ : hi_;
    switch (random_.below(roundings_.empty() ? 10 : 13)) {
      case 10:
      case 11:
      case 12: return fitted(beside_tie(share < 0.25 ? end : x));
      case 0: return fitted(lo_ * (1 - share) + hi_ * share);
      case 1: return fitted(end);
      case 2: return fitted(end * (1 + step_of_any_size()));
      case 3: return fitted(share < 0.5 ? -x : 0);
      case 4: return fitted(x * power_of_two(static_cast<int>(random_.below(9)) - 4));
      case 5:
      case 6: return fitted(x + std::ceil(4 * share) * (end < x ? -1 : 1) * power_of_two(spacing_exponent(type_, x)));
      default: return fitted(x * (1 + step_of_any_size()));
    }
  }

  Scalar type_;
  std::span<const Scalar> roundings_;
  double lo_;
  double hi_;
  Random& random_;
};

}  // namespace

std::vector<Scalar> narrow_roundings(const Program& program) {
  std::set<Scalar> types;
  for (const Node& node : program.nodes) {
    if (std::holds_alternative<op::Convert>(node.operation) && node.type != Scalar::F32 && node.type != Scalar::F64)
      types.insert(node.type);
  }
  return {types.begin(), types.end()};
}

Tensor cloned(const Tensor& values, const LaneAxes& axes, const Shape& at) {
  const Lanes lanes(values.shape(), axes);
  int64_t source = 0;
  for (size_t axis = 0; axis < axes.size(); ++axis)
    source = source * values.shape()[axis] + (axes[axis] < 0 ? 0 : at[axes[axis]]);
  std::vector<double> all(values.size());
  for (const int64_t offset : lanes.offsets) {
    const double value = values.value(source + offset);
    for (const int64_t start : lanes.starts) all[start + offset] = value;
  }
  return Tensor::rounded(values.type(), values.shape(), all);
}

Tensor mutated(const Tensor& values, const LaneAxes& axes, Range range, std::span<const Scalar> roundings,
               Random& random) {
  const Lanes lanes(values.shape(), axes);
  Mutator mutator(values.type(), range, roundings, random);
  std::vector<double> all = values_of(values);
  std::vector<double> lane(lanes.offsets.size());
  for (const int64_t start : lanes.starts) {
    for (size_t i = 0; i < lane.size(); ++i) lane[i] = all[start + lanes.offsets[i]];
    mutator.change(lane);
    for (size_t i = 0; i < lane.size(); ++i) all[start + lanes.offsets[i]] = lane[i];
  }
  return Tensor::rounded(values.type(), values.shape(), all);
}

}  // namespace tpcheck
