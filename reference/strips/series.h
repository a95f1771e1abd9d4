// The functions that strips find faster than SLEEF does, within the arguments and errors that loops.h states. Like
// numeric/lanes.h, this is included once for each of Highway's targets.
#if defined(TPCHECK_SERIES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TPCHECK_SERIES_H
#undef TPCHECK_SERIES_H
#else
#define TPCHECK_SERIES_H
#endif

#include <numbers>

#include "numeric/lanes.h"
#include "reference/strips/erfc_table.h"
#include "reference/strips/loops.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::strips::HWY_NAMESPACE {

using namespace tpcheck::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<int64_t> kIntegers;

inline constexpr auto kInverseFactorials = [] {
  std::array<double, 14> inverses = {1};
  double factorial = 1;
  for (int n = 1; n < std::ssize(inverses); ++n) inverses[n] = 1 / (factorial *= n);
  return inverses;
}();

// From the table's nearest node n, erfc(n + h) = erfc(n) - g h (c0 + c1 / 2 + c2 / 3 + ...), where g is the slope's
// size and c are the terms of exp(-2 n h - h^2) in powers of h. That is below 3174 on the circle |h| = 1/4, so by
// Cauchy |ck| < 3174 / 128^k, and those from c8 on add less than 2^-47.4 to the sum. g h is below erfc(n) / 15. So they
// cost 3 units of 2^-53, the table's erfc 3.3, the last rounding 1, and the 30 of g and the sum 2.2.
HWY_INLINE Reals erfc_from(const ErfcTable& table, Reals z) {
  constexpr double kStep = 1.0 / ErfcTable::kNodesPerUnit;
  const Reals node = nearest_multiple(choose(abs(z) <= kLargestOfErfc, z, 0), kStep);
  const Reals place = (node + kLargestOfErfc) * ErfcTable::kNodesPerUnit + 0x1p52;
  const auto index = hn::BitCast(kIntegers, hn::Xor(bits_of(place), bits_of(0x1p52)));
  const Reals h = z - node;
  const Reals linear = node * h * -2;
  const Reals quadratic = h * h * -2;
  Reals earlier = 1, term = linear, sum = linear * 0.5;
#pragma GCC unroll 8
  for (int k = 2; k < 8; ++k) {
    const Reals next = fma(linear, term, quadratic * earlier) * (1.0 / k);
    earlier = term;
    term = next;
    sum = fma(term, 1.0 / (k + 1), sum);
  }
  const Reals slope = hn::GatherIndex(kDoubles, table.slopes.data(), index);
  return fma(-slope * h, 1 + sum, hn::GatherIndex(kDoubles, table.values.data(), index));
}

// e^x = 2^k e^r, with k nearest to x / log 2 and r = x - k log 2, so |r| < 0.3466. In units of 2^-53 of the result: the
// first step towards r is exact, as both its terms are multiples of 2^-54 unless k is 0, and the second costs 0.25.
// Taylor's terms from r^14 on cost 0.06. The tail (e^r - 1 - r) / r^2 errs by 3.2 of itself and r^2 by 1, and their
// product is below 0.076 e^r, so they cost 0.32. Adding r costs 0.36, and adding 1 costs 1.
HWY_INLINE Reals exponential(Reals x) {
  constexpr double kRestOfLn2 = 0x1.abc9e3b39803fp-56;
  const Reals shifted = fma(x, std::numbers::log2e, 0x1.8p52);
  const Reals k = shifted - 0x1.8p52;
  const Reals r = fma(k, -kRestOfLn2, fma(k, -std::numbers::ln2, x));
  const Reals square = r * r;
  Reals even = kInverseFactorials[12], odd = kInverseFactorials[13];
#pragma GCC unroll 5
  for (int n = 10; n >= 2; n -= 2) {
    even = fma(even, square, kInverseFactorials[n]);
    odd = fma(odd, square, kInverseFactorials[n + 1]);
  }
  const Reals near_one = 1 + fma(square, fma(odd, r, even), r);
  return from_bits(hn::Add(bits_of(near_one), hn::ShiftLeft<52>(bits_of(shifted))));
}

}  // namespace tpcheck::reference::strips::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
