#include "checkers/witness/patterns.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "numeric/directed.h"

namespace tpcheck {
namespace {

class Filler {
 public:
  Filler(Scalar type, Range range, Random random)
      : type_(type),
        range_(range),
        lo_(std::min(std::max(range.lo, format_of(type).lowest), range.hi)),
        hi_(std::max(std::min(range.hi, format_of(type).highest), range.lo)),
        random_(random) {}

  void fill_row(Pattern pattern, std::span<double> row) {
    const int64_t length = std::ssize(row);
    const auto each = [&](const auto& value) {
      for (int64_t i = 0; i < length; ++i) row[i] = std::clamp<double>(value(i), range_.lo, range_.hi);
    };
    if (range_.lo == range_.hi) return each([&](int64_t) { return range_.lo; });
    const int64_t place = coin() ? length - 1 : coin() ? 0 : random_.below(length);
    const double level = uniform();
    const double far = coin() ? hi_ : lo_;
    switch (pattern) {
      case Pattern::Moderate: return each([&](int64_t) { return moderate(); });
      case Pattern::SmallIntegers: return each([&](int64_t) { return small_integer(); });
      case Pattern::Uniform: return each([&](int64_t) { return uniform(); });
      case Pattern::OneHot: return each([&](int64_t i) { return i == place ? moderate() : 0; });
      case Pattern::Ends: return each([&](int64_t) { return coin() ? range_.lo : range_.hi; });
      case Pattern::Highest: return each([&](int64_t) { return hi_; });
      case Pattern::Offset: {
        const double spread =
            power_of_two(-static_cast<int>(2 + random_.below(std::min(format_of(type_).precision, 22))));
        return each([&](int64_t) { return far * (1 - spread * random_.uniform()); });
      }
      case Pattern::Spike: return each([&](int64_t i) { return i == place ? hi_ : along(0.5 * random_.uniform()); });
      case Pattern::ConstantRows: return each([&](int64_t) { return level; });
      case Pattern::Magnitudes: return each([&](int64_t) { return of_any_magnitude(); });
      case Pattern::Lowest: return each([&](int64_t) { return lo_; });
      case Pattern::OneSign: return each([&](int64_t) { return widest_end() * (1 - 0.5 * random_.uniform()); });
      case Pattern::Zeros: return each([](int64_t) { return 0; });
      case Pattern::Tiny: {
        const int exponent = format_of(type_).min_exponent + 2 -
                             static_cast<int>(random_.below(is_float(type_) ? format_of(type_).precision : 2));
        return each([&](int64_t) { return (2 * random_.uniform() - 1) * power_of_two(exponent); });
      }
      case Pattern::Small:
      case Pattern::Minute: {
        const int wanted = pattern == Pattern::Minute ? -44 : -10 - static_cast<int>(random_.below(6));
        const double size = is_float(type_) ? power_of_two(std::max(wanted, format_of(type_).min_exponent)) : 1;
        return each([&](int64_t) { return bell() * size; });
      }
      case Pattern::Ramp:
        return each([&](int64_t i) {
          return along((static_cast<double>(i) + random_.uniform()) / static_cast<double>(length));
        });
      case Pattern::Masked: {
        const int64_t masked = random_.below(length + 1);
        return each([&](int64_t i) { return i < masked ? range_.lo : moderate(); });
      }
      case Pattern::Sparse: return each([&](int64_t) { return random_.below(length / 4 + 2) == 0 ? uniform() : 0; });
      case Pattern::Ties: return each([&](int64_t) { return tie(); });
      case Pattern::NearlyConstant: {
        const double large = round_to(widest_end() * (1 - 0.25 * random_.uniform()), type_, Direction::TowardZero);
        const double other = large - std::copysign(small_step(large), large);
        return each([&](int64_t i) { return i == place || random_.below(2 * length) == 0 ? other : large; });
      }
      case Pattern::Cancelling: {
        const double size = round_to(std::max(std::min(hi_, -lo_), 0.0), type_, Direction::TowardZero);
        const int64_t lag = coin() ? 1 : std::max<int64_t>(length / 2, 1);
        each([&](int64_t i) { return i / lag % 2 == 1 ? -row[i - lag] : size * random_.uniform(); });
        row[place] = std::clamp(moderate(), range_.lo, range_.hi);
        if (const int64_t partner = place / lag % 2 == 1 ? place - lag : place + lag; partner < length)
          row[partner] = std::clamp(0.0, range_.lo, range_.hi);
        return;
      }
      case Pattern::Limits: {
        const double limit = limit_within(far);
        const double spread = power_of_two(-static_cast<int>(3 + random_.below(format_of(type_).precision)));
        return each([&](int64_t) { return limit * (1 + spread * (2 * random_.uniform() - 1)); });
      }
    }
    TPCHECK_UNREACHABLE();
  }

 private:
  bool coin() { return random_.below(2) == 0; }
  double along(double share) const { return lo_ * (1 - share) + hi_ * share; }
  double uniform() { return along(random_.uniform()); }
  double widest_end() const { return hi_ >= -lo_ ? hi_ : lo_; }

  // Of mean 0 and variance 1, from three uniform draws: far cheaper than a normal one.
  double bell() {
    constexpr uint64_t kThird = (1 << 21) - 1;
    const uint64_t bits = random_.bits();
    const auto sum = static_cast<int64_t>((bits & kThird) + (bits >> 21 & kThird) + (bits >> 42 & kThird));
    return static_cast<double>(sum) * (2.0 / kThird) - 3;
  }

  // With the sign of `end`, and no larger. The ends of integers and floats, their roots, and where exp reaches them.
  double limit_within(double end) {
    constexpr auto kLimits =
        std::to_array<double>({1,   11.09, 16.6, 20,    87.34, 88.72, 103.3,  127,    256,    448,
                               464, 2048,  4096, 32768, 57344, 65504, 0x1p24, 0x1p31, 0x1p64, 0x1p127});
    const int64_t count = std::ranges::upper_bound(kLimits, std::abs(end)) - kLimits.begin();
    return count == 0 ? end : std::copysign(kLimits[random_.below(count)], end);
  }

  // Within a few units of the value nearest to zero.
  double moderate() {
    const double centre = std::clamp(0.0, lo_, hi_);
    if (!is_float(type_)) return uniform_within(centre - 100, centre + 100);
    const double value = centre + bell();
    return value >= lo_ && value <= hi_ ? value : uniform_within(centre - 4, centre + 4);
  }

  double uniform_within(double lo, double hi) {
    const double from = std::max(lo, lo_);
    return from + (std::min(hi, hi_) - from) * random_.uniform();
  }

  // Times a power of two, where the range is narrow.
  double small_integer() {
    const double step = is_float(type_) ? power_of_two(std::clamp(exponent_of(hi_ / 4 - lo_ / 4), -1000, 0)) : 1;
    const double first = std::ceil(lo_ / step);
    const double last = std::floor(hi_ / step);
    const double centre = std::clamp(0.0, first, std::max(first, last));
    const double from = std::max(first, centre - 3);
    return step * (from + static_cast<double>(random_.below(
                              static_cast<int64_t>(std::max(std::min(last, centre + 3) - from, 0.0)) + 1)));
  }

  // Its square is lost in f32 sums of the square of `value`, but it is not itself lost in sums of `value`.
  double small_step(double value) {
    const int exponent = exponent_of(value) - 7 - static_cast<int>(random_.below(6));
    return power_of_two(std::max(exponent, spacing_exponent(type_, value)));
  }

  double tie() {
    constexpr std::array<Scalar, 7> kCoarser = {Scalar::BF16, Scalar::BF16, Scalar::F16, Scalar::E4M3,
                                                Scalar::E5M2, Scalar::F32,  Scalar::I32};
    const Scalar coarse = kCoarser[random_.below(kCoarser.size())];
    const double value = round_unbounded(coin() ? moderate() : uniform(), coarse, Direction::TowardZero);
    return value + std::copysign(power_of_two(spacing_exponent(coarse, value) - 1), value);
  }

  // Half of them are within 2^24 of the largest.
  double of_any_magnitude() {
    const double end = lo_ < 0 && hi_ > 0 ? (coin() ? hi_ : lo_) : widest_end();
    const double nearest = std::abs(std::clamp(0.0, lo_, hi_));
    const int top = exponent_of(end);
    const int bottom = std::max({exponent_of(nearest), format_of(type_).min_exponent, coin() ? top - 24 : -1022});
    const int exponent = std::min(bottom, top) + static_cast<int>(random_.below(std::max(top - bottom, 0) + 1));
    return std::copysign(std::min((1 + random_.uniform()) * power_of_two(exponent), std::abs(end)), end);
  }

  Scalar type_;
  Range range_;
  double lo_;  // The finite part of the range.
  double hi_;
  Random random_;
};

// A double has no bits for the low end of a large i64.
Tensor with_low_bits(const Shape& shape, const std::vector<double>& values, Range range, Random& random) {
  std::vector<std::byte> bytes(values.size() * sizeof(int64_t));
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = round_to(values[i], Scalar::I64);
    const bool has_room = std::abs(value) >= 0x1p53 && value < range.hi;
    const int64_t whole =
        static_cast<int64_t>(value) + (has_room ? random.below(static_cast<int64_t>(next_up(value) - value)) : 0);
    std::memcpy(&bytes[i * sizeof whole], &whole, sizeof whole);
  }
  return {Scalar::I64, shape, std::move(bytes)};
}

}  // namespace

Tensor fill(Pattern pattern, Scalar type, const Shape& shape, Range range, Random random) {
  std::vector<double> values(element_count(shape));
  const size_t length = shape.empty() ? 1 : shape.back();
  Filler filler(type, range, random);
  for (size_t start = 0; start < values.size(); start += length)
    filler.fill_row(pattern, std::span(values).subspan(start, length));
  // Rounding to bool would make nearly everything true.
  if (type == Scalar::Bool)
    std::transform(values.begin(), values.end(), values.begin(), [](double x) { return std::round(x); });
  return type == Scalar::I64 ? with_low_bits(shape, values, range, random) : Tensor::rounded(type, shape, values);
}

Tensor fill_one_run_a_row(Scalar type, const Shape& shape, Range range, int64_t first_run, Random random) {
  std::vector<double> values(element_count(shape), std::clamp(0.0, range.lo, range.hi));
  const int64_t length = shape.back();
  Filler filler(type, range, random);
  for (int64_t row = 0; row * length < std::ssize(values); ++row) {
    const int64_t start = row * length + (first_run + row) % (length / kRunLength) * kRunLength;
    filler.fill_row(Pattern::Moderate, std::span(values).subspan(start, kRunLength));
  }
  return Tensor::rounded(type, shape, values);
}

}  // namespace tpcheck
