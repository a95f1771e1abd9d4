// Doubles and enclosures in vectors, with the operators of scalars. A file that uses them includes
// <hwy/foreach_target.h> first, which compiles it for AVX-512, AVX2 and plain scalars. All three give the same bits, as
// long as no result that is used comes from the `min` or `max` of a NaN.
#if defined(TPCHECK_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TPCHECK_LANES_H
#undef TPCHECK_LANES_H
#else
#define TPCHECK_LANES_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstring>

#include "numeric/enclosure_rows.h"
#include "numeric/interval.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<double> kDoubles;
inline constexpr hn::ScalableTag<uint64_t> kWords;
inline constexpr int64_t kLanes = hn::MaxLanes(kDoubles);
using Words = hn::Vec<decltype(kWords)>;

struct Truths {
  hn::Mask<decltype(kDoubles)> mask;
};

HWY_INLINE Truths all_lanes(bool truth) { return {hn::FirstN(kDoubles, truth ? kLanes : 0)}; }
HWY_INLINE Truths operator&(Truths a, Truths b) { return {hn::And(a.mask, b.mask)}; }
HWY_INLINE Truths operator|(Truths a, Truths b) { return {hn::Or(a.mask, b.mask)}; }
HWY_INLINE Truths operator!(Truths a) { return {hn::Not(a.mask)}; }
HWY_INLINE bool any(Truths a) { return !hn::AllFalse(kDoubles, a.mask); }

struct Reals {
  // GCC compiles an implicit constructor for no target, so a class that holds Reals must have none to run.
  Reals() = default;
  HWY_INLINE Reals(double each) : vector(hn::Set(kDoubles, each)) {}
  HWY_INLINE Reals(hn::Vec<decltype(kDoubles)> vector) : vector(vector) {}

  hn::Vec<decltype(kDoubles)> vector;
};

HWY_INLINE Reals operator+(Reals a, Reals b) { return hn::Add(a.vector, b.vector); }
HWY_INLINE Reals operator-(Reals a, Reals b) { return hn::Sub(a.vector, b.vector); }
HWY_INLINE Reals operator*(Reals a, Reals b) { return hn::Mul(a.vector, b.vector); }
HWY_INLINE Reals operator/(Reals a, Reals b) { return hn::Div(a.vector, b.vector); }
HWY_INLINE Reals operator-(Reals a) { return hn::Neg(a.vector); }
HWY_INLINE Truths operator==(Reals a, Reals b) { return {hn::Eq(a.vector, b.vector)}; }
HWY_INLINE Truths operator!=(Reals a, Reals b) { return !(a == b); }
HWY_INLINE Truths operator<(Reals a, Reals b) { return {hn::Lt(a.vector, b.vector)}; }
HWY_INLINE Truths operator<=(Reals a, Reals b) { return {hn::Le(a.vector, b.vector)}; }
HWY_INLINE Truths operator>(Reals a, Reals b) { return b < a; }
HWY_INLINE Truths operator>=(Reals a, Reals b) { return b <= a; }
HWY_INLINE Reals min(Reals a, Reals b) { return hn::Min(a.vector, b.vector); }
HWY_INLINE Reals max(Reals a, Reals b) { return hn::Max(a.vector, b.vector); }
HWY_INLINE Reals abs(Reals a) { return hn::Abs(a.vector); }
HWY_INLINE Reals choose(Truths is_first, Reals a, Reals b) { return hn::IfThenElse(is_first.mask, a.vector, b.vector); }
HWY_INLINE Reals only(Truths keeps, Reals a) { return hn::IfThenElseZero(keeps.mask, a.vector); }

// Highway's scalar forms of these are not exact, or not fused.
#if HWY_TARGET == HWY_SCALAR
HWY_INLINE Reals sqrt(Reals a) { return std::sqrt(a.vector.raw); }
HWY_INLINE Reals floor(Reals a) { return std::floor(a.vector.raw); }
HWY_INLINE Reals fma(Reals a, Reals b, Reals c) { return std::fma(a.vector.raw, b.vector.raw, c.vector.raw); }
#else
HWY_INLINE Reals sqrt(Reals a) { return hn::Sqrt(a.vector); }
HWY_INLINE Reals floor(Reals a) { return hn::Floor(a.vector); }
HWY_INLINE Reals fma(Reals a, Reals b, Reals c) { return hn::MulAdd(a.vector, b.vector, c.vector); }
#endif

HWY_INLINE Words words(uint64_t each) { return hn::Set(kWords, each); }
HWY_INLINE Words bits_of(Reals x) { return hn::BitCast(kWords, x.vector); }
HWY_INLINE Reals from_bits(Words bits) { return hn::BitCast(kDoubles, bits); }
HWY_INLINE Truths is_zero(Words bits) { return {hn::RebindMask(kDoubles, hn::Eq(bits, words(0)))}; }

// Beside 2^52, the low bits of a double are an integer.
HWY_INLINE Reals from_integers(Words integers) { return from_bits(hn::Or(integers, bits_of(0x1p52))) - 0x1p52; }

// For a normal x, the power of two at or below |x|, and its exponent.
HWY_INLINE Reals binade(Reals x) { return from_bits(hn::And(bits_of(x), bits_of(kInfinity))); }
HWY_INLINE Reals exponent_of(Reals x) { return from_integers(hn::ShiftRight<52>(bits_of(abs(x)))) - 1023; }

// For a whole exponent, which counts as within [-1022, 1023].
HWY_INLINE Reals power_of_two(Reals exponent) {
  return from_bits(hn::ShiftLeft<52>(bits_of(min(max(exponent, -1022), 1023) + (0x1p52 + 1023))));
}

// Clearing the lowest set bit of a fraction takes away that power of two. For 0, and from 2^-970 on.
HWY_INLINE Reals quantum_of(Reals x) {
  const Words bits = bits_of(x);
  const Reals lowest = choose(abs(x) == binade(x), x, x - from_bits(hn::And(bits, hn::Sub(bits, words(1)))));
  return choose(x == 0, kZeroQuantum, exponent_of(lowest));
}

// Enclosures. The tag is the third word of each, of which only the specials count.
struct Cells {
  Reals lo;
  Reals hi;
  Reals quantum = kNoQuantum;
  Words tag = words(0);
};
static_assert(sizeof(Enclosure) == 24 && offsetof(Enclosure, quantum) == 16 && offsetof(Enclosure, specials) == 18 &&
              std::endian::native == std::endian::little);

HWY_INLINE Words tag_of(uint64_t specials) { return words(specials << 16); }
HWY_INLINE Cells in_every_lane(const Enclosure& x) { return {x.lo, x.hi, x.quantum, tag_of(x.specials)}; }
HWY_INLINE Truths is_finite(const Cells& x) { return is_zero(hn::And(x.tag, tag_of(kAnySpecial))); }
HWY_INLINE Truths has_reals(const Cells& x) { return x.lo <= x.hi; }
HWY_INLINE Reals magnitude(const Cells& x) { return max(max(-x.lo, x.hi), 0); }
HWY_INLINE Reals mignitude(const Cells& x) { return max(max(x.lo, -x.hi), 0); }

// Nothing but -inf, as under a mask.
HWY_INLINE Truths is_masked(const Cells& x) {
  return is_zero(hn::Xor(hn::And(x.tag, tag_of(kAnySpecial)), tag_of(kMinusInfinity))) & !has_reals(x);
}

// Finite, with reals of at most this magnitude. Without reals, both ends are infinite.
HWY_INLINE Truths is_within(const Cells& x, double size) { return is_finite(x) & (abs(max(-x.lo, x.hi)) <= size); }

// Whether 0 < |x| <= size. The bits before those of zero are a NaN's.
HWY_INLINE Truths is_below(Reals x, double size) { return from_bits(hn::Sub(bits_of(abs(x)), words(1))) < size; }

// Regular, and each end is zero or so large that no product or quotient of two underflows, nor its rounding error.
HWY_INLINE Truths is_ordinary(const Cells& x) {
  return is_within(x, kLargestRegular) & !(is_below(x.lo, 0x1p-450) | is_below(x.hi, 0x1p-450));
}

// Beside 1.5 * 2^52 steps, doubles are one step apart. So the sum rounds x to a multiple of it, with ties to even.
HWY_INLINE Reals nearest_multiple(Reals x, Reals step) { return (x + step * 0x1.8p52) - step * 0x1.8p52; }

HWY_INLINE Reals multiple_above(Reals x, Reals step) {
  return nearest_multiple(x, step) + only(nearest_multiple(x, step) < x, step);
}

// Of a float type, at |x| and just above it.
HWY_INLINE Reals spacing(const Format& format, Reals x) {
  return max(binade(x), tpcheck::power_of_two(format.min_exponent)) * tpcheck::power_of_two(1 - format.precision);
}

HWY_INLINE Cells choose(Truths is_first, const Cells& a, const Cells& b) {
  return {choose(is_first, a.lo, b.lo), choose(is_first, a.hi, b.hi), choose(is_first, a.quantum, b.quantum),
          bits_of(choose(is_first, from_bits(a.tag), from_bits(b.tag)))};
}

// For lo <= hi.
HWY_INLINE Cells between(Reals lo, Reals hi, Reals quantum = kNoQuantum) {
  const Reals of_span = choose(quantum < detail::kLeastQuantum, kNoQuantum, min(quantum, kZeroQuantum));
  return {lo, hi, any(lo == hi) ? choose(lo == hi, quantum_of(lo), of_span) : of_span};
}

// One vector's place in a row. Lanes past the row's end read its first, and are not written.
struct Place {
  int64_t first;
  int64_t count;

  HWY_INLINE Truths live() const { return {hn::FirstN(kDoubles, count)}; }

  // Gives `read` a whole vector of elements.
  template <class T, class Read>
  HWY_INLINE auto read(const T* row, const Read& read) const {
    if (count == kLanes) return read(row + first);
    std::array<T, kLanes> padded;
    for (int64_t i = 0; i < kLanes; ++i) std::memcpy(&padded[i], row + first + (i < count ? i : 0), sizeof(T));
    return read(padded.data());
  }

  template <class T, class Write>
  HWY_INLINE void write(T* row, const Write& write) const {
    if (count == kLanes) return write(row + first);
    std::array<T, kLanes> padded;
    write(padded.data());
    std::memcpy(row + first, padded.data(), count * sizeof(T));
  }

  HWY_INLINE Reals operator()(const double* row) const {
    return read(row, [](const double* at) { return Reals(hn::LoadU(kDoubles, at)); });
  }

  HWY_INLINE Reals operator()(const float* row) const {
    const hn::Rebind<float, decltype(kDoubles)> floats;
    return read(row, [&](const float* at) { return Reals(hn::PromoteTo(kDoubles, hn::LoadU(floats, at))); });
  }

  HWY_INLINE Cells operator()(const Enclosure* row) const {
    return read(row, [](const Enclosure* at) {
#if HWY_TARGET == HWY_SCALAR
      return in_every_lane(*at);
#else
      Words lo, hi, tag;
      hn::LoadInterleaved3(kWords, reinterpret_cast<const uint64_t*>(at), lo, hi, tag);
      const Reals biased = from_integers(hn::Xor(hn::And(tag, words(0xffff)), words(0x8000)));
      return Cells{from_bits(lo), from_bits(hi), biased - 0x8000, tag};
#endif
    });
  }

  HWY_INLINE Cells operator()(Enclosures row) const { return (*this)(row.data()); }

  HWY_INLINE void put(Reals x, double* row) const {
    write(row, [&](double* at) { hn::StoreU(x.vector, kDoubles, at); });
  }

  HWY_INLINE void put(Reals x, float* row) const {
    const hn::Rebind<float, decltype(kDoubles)> floats;
    write(row, [&](float* at) { hn::StoreU(hn::DemoteTo(floats, x.vector), floats, at); });
  }

  HWY_INLINE void put(const Cells& x, Enclosure* row) const {
    const Words quantum = hn::And(bits_of(x.quantum + (0x1p52 + 0x10000)), words(0xffff));
    const Words tag = hn::Or(quantum, hn::And(x.tag, tag_of(kAnySpecial)));
    write(row, [&](Enclosure* at) {
#if HWY_TARGET == HWY_SCALAR
      *at = {x.lo.vector.raw, x.hi.vector.raw, static_cast<int16_t>(tag.raw), static_cast<uint8_t>(tag.raw >> 16)};
#else
      hn::StoreInterleaved3(bits_of(x.lo), bits_of(x.hi), tag, kWords, reinterpret_cast<uint64_t*>(at));
#endif
    });
  }

  // Notes the elements that are not `done`.
  HWY_INLINE void leave(Truths done, Leftovers& left) const {
    const Truths open = live() & !done;
    if (HWY_LIKELY(!any(open))) return;
    std::array<uint8_t, 8> bits = {};
    hn::StoreMaskBits(kDoubles, open.mask, bits.data());
    left.add(first, bits[0]);
  }
};

template <class Body>
[[gnu::flatten]] void for_each_place(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(Place{first, kLanes});
  if (first < count) body(Place{first, count - first});
}

HWY_INLINE std::array<double, kLanes> each_lane(Reals x) {
  std::array<double, kLanes> lanes;
  hn::StoreU(x.vector, kDoubles, lanes.data());
  return lanes;
}

// Adding zero gives a zero one sign, whichever lane it came from.
HWY_INLINE double least_lane(Reals x) { return hn::GetLane(hn::MinOfLanes(kDoubles, x.vector)) + 0.0; }
HWY_INLINE double greatest_lane(Reals x) { return hn::GetLane(hn::MaxOfLanes(kDoubles, x.vector)) + 0.0; }

// Adds a row in eight strands at every width.
class Total {
 public:
  static constexpr int64_t kStrands = 8;

  HWY_INLINE Total() {
    for (Reals& part : parts_) part = 0;
  }

  // Bounds the error of a sum of `count` terms that were each rounded a few times, relative to their magnitudes' sum.
  static double error(int64_t count) { return (static_cast<double>(count) / kStrands + 2 * kStrands) * 0x1.01p-53; }

  HWY_INLINE Reals& strands(Place at) { return parts_[static_cast<size_t>(at.first) / kLanes % parts_.size()]; }
  HWY_INLINE void add(Place at, Reals terms) { strands(at) = strands(at) + only(at.live(), terms); }

  HWY_INLINE std::array<double, kStrands> each() const {
    std::array<double, kStrands> all;
    for (size_t i = 0; i < parts_.size(); ++i) hn::StoreU(parts_[i].vector, kDoubles, &all[i * kLanes]);
    return all;
  }

  HWY_INLINE double value() const {
    const std::array<double, kStrands> x = each();
    return ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
  }

 private:
  std::array<Reals, kStrands / kLanes> parts_;
};

// A rounded result, moved at least one ulp down or up where `error`, which has the sign of (exact - rounded), says so.
HWY_INLINE Reals down(Reals rounded, Reals error) { return rounded - only(error < 0, abs(rounded) * 0x1.01p-53); }
HWY_INLINE Reals up(Reals rounded, Reals error) { return rounded + only(error > 0, abs(rounded) * 0x1.01p-53); }

HWY_INLINE Reals error_of_sum(Reals a, Reals b) {
  const Reals from_b = (a + b) - a;
  return (a - ((a + b) - from_b)) + (b - from_b);
}

HWY_INLINE Reals sum_down(Reals a, Reals b) { return down(a + b, error_of_sum(a, b)); }
HWY_INLINE Reals sum_up(Reals a, Reals b) { return up(a + b, error_of_sum(a, b)); }
HWY_INLINE Reals product_down(Reals a, Reals b) { return down(a * b, fma(a, b, -(a * b))); }
HWY_INLINE Reals product_up(Reals a, Reals b) { return up(a * b, fma(a, b, -(a * b))); }

}  // namespace tpcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
