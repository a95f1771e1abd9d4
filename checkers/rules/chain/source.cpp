#include "checkers/rules/chain/source.h"

#include <numbers>

namespace tpcheck::rules {
namespace {

// A range of reals is not cut below these widths, relative and absolute.
constexpr double kFinestCut = 0x1p-30;
constexpr double kLeastCut = 0x1p-200;

// One 16-bit input, or two of 8 bits.
constexpr double kMostSwept = 0x1p16;

}  // namespace

int64_t ordinal(double value, Scalar type) {
  if (!is_float(type)) return static_cast<int64_t>(value);
  const auto steps = static_cast<int64_t>(encode(std::abs(value), type) >> (type == Scalar::TF32 ? 13 : 0));
  return value < 0 ? -steps : steps;
}

double value_at(int64_t ordinal, Scalar type) {
  if (!is_float(type)) return static_cast<double>(ordinal);
  const double size = decode(static_cast<uint64_t>(std::abs(ordinal)) << (type == Scalar::TF32 ? 13 : 0), type);
  return ordinal < 0 ? -size : size;
}

double steps_between(double lo, double hi, Scalar type) {
  return static_cast<double>(static_cast<uint64_t>(ordinal(hi, type)) - static_cast<uint64_t>(ordinal(lo, type)));
}

Source::Source(const Element& whole, std::optional<Scalar> type) : whole_(whole) {
  const Enclosure& x = whole.computed;
  if (!whole.drift.is_zero() || !has_reals(x)) return;
  if (x.quantum >= 0 && magnitude(x) < 0x1p53 && (!type || !is_float(*type))) type = Scalar::I64;
  // Doubles do not tell larger neighbours apart.
  if (!type || (type == Scalar::I64 && magnitude(x) >= 0x1p53)) return;
  type_ = type;
  const double lo = snapped(std::max(x.lo, format_of(*type).lowest), Direction::Up);
  const double hi = snapped(std::min(x.hi, format_of(*type).highest), Direction::Down);
  if (lo <= hi) {
    whole_.ideal = whole_.computed = between(lo, hi, std::max(x.quantum, reals(lo, hi).quantum), x.specials);
  } else {
    type_.reset();
  }
}

bool Source::is_divisible() const { return whole_.error().bounded() && magnitude(whole_.ideal) < kInfinity; }

Enclosure Source::reals(double lo, double hi) const {
  // Adding zero turns -0 into 0.
  return between(lo + 0.0, hi + 0.0, type_ ? spacing_exponent(*type_, std::max({lo, -hi, 0.0})) : kNoQuantum);
}

double Source::snapped(double x, Direction direction) const {
  return type_ ? round_unbounded(x, *type_, direction) : x;
}

Element Source::element(const Enclosure& part) const {
  if (type_) return {part, part, {}};
  const Enclosure& all = whole_.ideal;
  if (part.lo == all.lo && part.hi == all.hi && part.specials == all.specials) return whole_;
  const Drift drift = whole_.drift.within(magnitude(part));
  const Enclosure near = widened(part, drift);
  // A narrow part may hold no multiple of the whole's quantum.
  const Enclosure computed = restricted(near, whole_.computed.lo, whole_.computed.hi);
  return {part, has_reals(computed) ? computed : near, drift};
}

double Source::count(const Enclosure& part) const {
  const double specials = std::popcount(part.specials);
  if (!has_reals(part)) return specials;
  if (type_) return specials + 1 + steps_between(part.lo, part.hi, *type_);
  return halves(part) ? kInfinity : 1;
}

// Absolute errors live in the top binades and relative ones in all. So the first cut takes off the top binade, and each
// later one as many binades as lie above it already, up to half of those that are left.
std::optional<std::pair<Enclosure, Enclosure>> Source::positive_halves(double lo, double hi) const {
  const double least_width = std::max({hi * kFinestCut, kLeastCut, whole_.drift.at(hi).value / 8});
  if (lo == hi || (!type_ && hi - lo <= least_width)) return std::nullopt;
  const double second = type_ ? snapped(next_up(lo), Direction::Up) : lo + least_width / 2;
  double cut = lo + (hi - lo) / 2;
  if (hi > 2 * second) {
    const double aim = std::max(hi / magnitude(whole_.ideal) * hi / 2, std::sqrt(second) * std::sqrt(hi));
    cut = power_of_two(exponent_of(aim * std::numbers::sqrt2));
  }
  cut = std::clamp(snapped(cut, Direction::Up), second, hi);
  return {{reals(lo, type_ ? snapped(next_down(cut), Direction::Down) : cut), reals(cut, hi)}};
}

std::optional<std::pair<Enclosure, Enclosure>> Source::halves(const Enclosure& part) const {
  if (!is_divisible()) return std::nullopt;
  if (part.specials != kNoSpecial) {
    const uint8_t first = std::bit_floor(part.specials);
    if (!has_reals(part) && first == part.specials) return std::nullopt;
    return {{nothing(first), with_specials(part, part.specials & ~first)}};
  }
  if (part.lo >= 0) return positive_halves(part.lo, part.hi);
  if (part.hi > 0) return {{reals(part.lo, type_ ? snapped(next_down(0), Direction::Down) : 0), reals(0, part.hi)}};
  const auto mirrored = positive_halves(-part.hi, -part.lo);
  if (!mirrored) return std::nullopt;
  const auto& [small, large] = *mirrored;
  return {{reals(-large.hi, -large.lo), reals(-small.hi, -small.lo)}};
}

Enclosure Source::sliver(const Enclosure& part, Spot spot, double width) const {
  if (!is_divisible()) return part;
  if (!has_reals(part)) return nothing(std::bit_floor(part.specials));
  if (!type_ && !halves(part)) return part;
  // Off centre, where the values are seldom round ones, which make operations exact.
  const double inside = snapped(part.lo * 0.4142 + part.hi * 0.5858, Direction::Nearest);
  const double at = spot == Spot::Low ? part.lo : spot == Spot::High ? part.hi : std::clamp(inside, part.lo, part.hi);
  const double reach = is_coarse() ? 0 : std::abs(at) * width;
  return reals(std::max(part.lo, snapped(at - reach, Direction::Down)),
               std::min(part.hi, snapped(at + reach, Direction::Up)));
}

bool can_sweep(const std::vector<Sources>& cells) {
  double total = 0;
  for (const Sources& sources : cells) {
    double values = 1;
    for (const Source& source : sources) values *= source.count(source.whole().ideal);
    total += values;
  }
  return total <= kMostSwept;
}

}  // namespace tpcheck::rules
