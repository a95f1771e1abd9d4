#include "numeric/enclosure_rows.h"

#include <functional>

#include "numeric/lane_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/enclosure_rows.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {
namespace {

// `in_lanes` gives the results for ordinary operands, and may clear `done` for others that it does not handle.
template <class InLanes>
HWY_INLINE Leftovers combine(Enclosures a, Enclosures b, Enclosure* results, const InLanes& in_lanes) {
  Leftovers left;
  for_each_place(std::ssize(a), [&](Place at) {
    const Cells x = at(a);
    const Cells y = at(b);
    Truths done = is_ordinary(x) & is_ordinary(y);
    at.put(in_lanes(x, y, done), results);
    at.leave(done, left);
  });
  return left;
}

// The arithmetic of interval.h, for ordinary operands.
HWY_INLINE Cells negated(const Cells& x) { return {-x.hi, -x.lo, x.quantum}; }

HWY_INLINE Cells sum(const Cells& a, const Cells& b) {
  return between(sum_down(a.lo, b.lo), sum_up(a.hi, b.hi), min(a.quantum, b.quantum));
}

// Each end of the product is that of an end of a, with the end of b that its sign picks. One end of a is enough if b
// has one sign.
HWY_INLINE Cells product(const Cells& a, const Cells& b) {
  const auto least = [&](Reals end) { return product_down(end, choose(end < 0, b.hi, b.lo)); };
  const auto greatest = [&](Reals end) { return product_up(end, choose(end < 0, b.lo, b.hi)); };
  if (any(b.lo * b.hi < 0))
    return between(min(least(a.lo), least(a.hi)), max(greatest(a.lo), greatest(a.hi)), a.quantum + b.quantum);
  const Truths turns = b.lo < 0;
  return between(least(choose(turns, a.hi, a.lo)), greatest(choose(turns, a.lo, a.hi)), a.quantum + b.quantum);
}

HWY_INLINE Cells maximum(const Cells& a, const Cells& b) {
  return between(max(a.lo, b.lo), max(a.hi, b.hi), min(a.quantum, b.quantum));
}

// For b > 0, the remainder a - q b has the sign of the quotient's error.
HWY_INLINE Cells over_positive(const Cells& a, const Cells& b) {
  const Reals under_lo = choose(a.lo >= 0, b.hi, b.lo);
  const Reals under_hi = choose(a.hi >= 0, b.lo, b.hi);
  const Reals lo = a.lo / under_lo;
  const Reals hi = a.hi / under_hi;
  const Truths shifts = (b.lo == b.hi) & (b.lo == binade(b.lo)) & (b.quantum != kNoQuantum);
  return between(down(lo, fma(-lo, under_lo, a.lo)), up(hi, fma(-hi, under_hi, a.hi)),
                 choose(shifts, a.quantum - b.quantum, kNoQuantum));
}

Leftovers sums(Enclosures a, Enclosures b, Enclosure* results) {
  return combine(a, b, results, [](const Cells& x, const Cells& y, Truths& done) {
    if (!any(!done)) return sum(x, y);
    const Truths hides = is_masked(y) & is_within(x, kLargestRegular);
    done = done | hides;
    return choose(hides, y, sum(x, y));
  });
}

Leftovers differences(Enclosures a, Enclosures b, Enclosure* results) {
  return combine(a, b, results, [](const Cells& x, const Cells& y, Truths&) { return sum(x, negated(y)); });
}

Leftovers products(Enclosures a, Enclosures b, Enclosure* results) {
  return combine(a, b, results, [](const Cells& x, const Cells& y, Truths&) { return product(x, y); });
}

Leftovers quotients(Enclosures a, Enclosures b, Enclosure* results) {
  return combine(a, b, results, [](const Cells& x, const Cells& y, Truths& done) {
    done = done & (mignitude(y) > 0);
    return over_positive(choose(y.lo > 0, x, negated(x)), choose(y.lo > 0, y, negated(y)));
  });
}

Leftovers maxima(Enclosures a, Enclosures b, Enclosure* results) {
  return combine(a, b, results, [](const Cells& x, const Cells& y, Truths&) { return maximum(x, y); });
}

Leftovers minima(Enclosures a, Enclosures b, Enclosure* results) {
  return combine(a, b, results,
                 [](const Cells& x, const Cells& y, Truths&) { return negated(maximum(negated(x), negated(y))); });
}

Leftovers squares(Enclosures a, Enclosure* results) {
  return combine(a, a, results, [](const Cells& x, const Cells&, Truths&) {
    return between(product_down(mignitude(x), mignitude(x)), product_up(magnitude(x), magnitude(x)), x.quantum * 2);
  });
}

Leftovers roots(Enclosures a, Enclosure* results) {
  return combine(a, a, results, [](const Cells& x, const Cells&, Truths& done) {
    done = done & (x.lo >= 0);
    const Reals lo = sqrt(x.lo);
    const Reals hi = sqrt(x.hi);
    return between(down(lo, fma(-lo, lo, x.lo)), up(hi, fma(-hi, hi, x.hi)));
  });
}

Leftovers points(std::span<const double> values, Enclosure* results) {
  Leftovers left;
  for_each_place(std::ssize(values), [&](Place at) {
    const Reals x = at(values.data());
    at.put(Cells{x, x, quantum_of(x)}, results);
    at.leave((abs(x) < kInfinity) & ((abs(x) > 0x1p-970) | (x == 0)), left);
  });
  return left;
}

// The margin covers the rounding of the two sums.
void widened(Enclosures row, double distance, Enclosure* results) {
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    const Reals reach = only(has_reals(x), distance + (max(-x.lo, x.hi) + distance) * 0x1p-51 + 0x1p-1000);
    at.put(Cells{x.lo - reach, x.hi + reach, kNoQuantum, x.tag}, results);
  });
}

}  // namespace
}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck {

HWY_EXPORT(sums);
HWY_EXPORT(differences);
HWY_EXPORT(products);
HWY_EXPORT(quotients);
HWY_EXPORT(maxima);
HWY_EXPORT(minima);
HWY_EXPORT(squares);
HWY_EXPORT(roots);
HWY_EXPORT(points);
HWY_EXPORT(widened);

void Leftovers::add(int64_t first, unsigned bits) {
  for (; bits != 0; bits &= bits - 1) push_back(first + std::countr_zero(bits));
}

void add_each(Enclosures a, Enclosures b, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(sums)(a, b, results)) results[i] = a[i] + b[i];
}

void subtract_each(Enclosures a, Enclosures b, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(differences)(a, b, results)) results[i] = a[i] - b[i];
}

void multiply_each(Enclosures a, Enclosures b, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(products)(a, b, results)) results[i] = a[i] * b[i];
}

void divide_each(Enclosures a, Enclosures b, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(quotients)(a, b, results)) results[i] = a[i] / b[i];
}

void maximum_each(Enclosures a, Enclosures b, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(maxima)(a, b, results)) results[i] = maximum(a[i], b[i]);
}

void minimum_each(Enclosures a, Enclosures b, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(minima)(a, b, results)) results[i] = minimum(a[i], b[i]);
}

void square_each(Enclosures x, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(squares)(x, results)) results[i] = square(x[i]);
}

void root_each(Enclosures x, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(roots)(x, results)) results[i] = sqrt(x[i]);
}

void point_each(std::span<const double> values, Enclosure* results) {
  for (const int64_t i : HWY_DYNAMIC_DISPATCH(points)(values, results)) results[i] = point(values[i]);
}

void widen_each(Enclosures x, double distance, Enclosure* results) {
  HWY_DYNAMIC_DISPATCH(widened)(x, distance, results);
}

}  // namespace tpcheck
#endif
