#include "checkers/witness/worst/sum_terms.h"

#include <algorithm>

#include "numeric/directed.h"

namespace tpcheck::witness {
namespace {

// The values of a wide type are taken this far apart, relatively, so that their products differ in all their bits.
constexpr double kStride = 0.7548776662 * 0x1p-9;

int sign_of(double x) { return x < 0 ? -1 : 1; }

// `count` values from `first` on, in the direction of a sign.
void add_run(const FreeFactor& factor, double first, int sign, int count, double stride, std::vector<double>& values) {
  for (double x = first; count > 0; --count) {
    values.push_back(x);
    x = factor.next(x + sign * std::abs(x) * stride, sign);
    if (x == values.back()) return;
  }
}

// Values near an end of the range, and near the least magnitude in it.
std::vector<double> large_and_small(const FreeFactor& factor, double end, int count, double stride) {
  std::vector<double> values;
  add_run(factor, end, end == factor.at(kInfinity, Direction::Down) ? -1 : 1, count, stride, values);
  const double least = factor.at(0, Direction::Up);
  add_run(factor, least, sign_of(least), least == 0 ? 1 : (count + 1) / 2, stride, values);
  return values;
}

// With a power of two for one factor, the other gives a term all its bits.
std::vector<double> partners(const FreeFactor& factor, double end, int breadth) {
  std::vector<double> values = large_and_small(factor, end, breadth, kStride);
  const double whole = std::copysign(power_of_two(exponent_of(end / factor.unit)), end) * std::abs(factor.unit);
  for (int halvings = 0; halvings <= breadth; halvings += 1 + halvings / 2) {
    for (const double x : {whole, end * 0.93}) values.push_back(factor.at(std::ldexp(x, -halvings), Direction::Up));
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

}  // namespace

double FreeFactor::at(double x, Direction side) const {
  const double step = std::abs(unit);
  const double lo = round_unbounded(range.lo / step, type, Direction::Up);
  const double hi = round_unbounded(range.hi / step, type, Direction::Down);
  const double value = round_unbounded(std::clamp(x, range.lo, range.hi) / step, type, side);
  return (lo <= hi ? std::clamp(value, lo, hi) : value) * step + 0.0;
}

double FreeFactor::next(double x, int sign) const {
  // A unit that is no power of two leaves values a little off their grid.
  const double beyond = x + sign * std::max(std::abs(x) * 0x1p-50, 0x1p-1000);
  return at(beyond, sign > 0 ? Direction::Up : Direction::Down);
}

double FreeFactor::ideal(double x, int sign) const {
  if (!rounding) return x;
  const bool is_outward = x * sign >= 0;
  const double share = rounding->mode != Rounding::Mode::TowardZero ? 0.5 : is_outward ? 1 : 0;
  const double spacing = power_of_two(spacing_exponent(type, is_outward ? x : next_down(std::abs(x))));
  return std::clamp(x + sign * share * spacing, range.lo, range.hi);
}

Term TermSource::term(int64_t k, double first, double second) const {
  const double weight = weights[alike() ? 0 : k];
  second = squares ? first : b ? second : round_unbounded(weight, weight_type, Direction::Nearest);
  const double ideal_a = a.ideal(first, raising(second));
  const double ideal_b = squares ? ideal_a : b ? b->ideal(second, raising(first)) : weight;
  const double value =
      product_type ? round_unbounded(first * second, *product_type, Direction::Nearest) : first * second;
  return {first, second, sign * value, sign * std::fma(ideal_a, ideal_b, -value)};
}

Term TermSource::largest(int64_t k) const {
  std::optional<Term> best;
  for (const double first : {kInfinity, -kInfinity}) {
    for (const double second : {kInfinity, -kInfinity}) {
      const Term corner = term(k, a.at(first, Direction::Nearest), b ? b->at(second, Direction::Nearest) : 0);
      if (!best || corner.value > best->value) best = corner;
      if (!b) break;
    }
  }
  return best.value();
}

Term TermSource::moved(int64_t k, const Term& from, double wanted) const {
  if (squares) {
    const double root = std::copysign(std::sqrt(std::max(wanted, 0.0)), from.a);
    return term(k, a.at(root, Direction::TowardZero), 0);
  }
  if (from.b == 0) return from;
  return term(k, a.at(wanted / (sign * from.b), raising(from.b) > 0 ? Direction::Down : Direction::Up), from.b);
}

void TermSource::offer(int64_t k, double start, double spacing, int breadth, std::vector<Term>& terms) const {
  const Term top = largest(k);
  const int steps = breadth >= 8 ? 4 : 1;
  // A factor of few bits reaches a tie only in a small term.
  const double precise = spacing * power_of_two(format_of(a.type).precision - 2);
  const std::vector<double> firsts =
      large_and_small(a, top.a, squares ? breadth * breadth : breadth, squares ? kStride : 0);
  for (const double second : b ? partners(*b, top.b, breadth) : std::vector{top.b}) {
    for (const double first : firsts) terms.push_back(term(k, first, second));
    terms.push_back(term(k, a.at(-raising(second) * kInfinity, Direction::Nearest), second));
    const Term base = term(k, top.a, second);
    for (const double ceiling : {kInfinity, precise, steps * spacing}) {
      if (ceiling != kInfinity && ceiling >= base.value) continue;
      const double whole = std::floor((start + std::min(ceiling, base.value)) / spacing);
      for (int half = 0; half < 2 * steps; ++half) {
        const Term at = moved(k, base, (whole - 0.5 * half) * spacing - start);
        terms.insert(terms.end(), {at, term(k, a.next(at.a, -raising(at.b)), second)});
      }
    }
  }
}

}  // namespace tpcheck::witness
