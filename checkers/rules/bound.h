#pragma once

#include <optional>

#include "numeric/interval.h"
#include "numeric/mag.h"
#include "reference/grid.h"

namespace tpcheck {

// Two bounds on the distance of a result from an exact value v: `absolute`, and `floor + relative * |v|`. Where they
// are finite, the result is infinite only if v is the same infinity, and neither is NaN.
struct Drift {
  Mag absolute;
  Mag floor;
  Mag relative;

  static Drift of(Mag absolute) { return {absolute, absolute, 0}; }
  static Drift of(Mag floor, Mag relative) { return {kUnbounded, floor, relative}; }

  bool is_zero() const { return absolute == 0; }
  // For an exact value of at most this magnitude.
  Mag at(Mag size) const { return min(absolute, floor + relative * size); }

  // The same bounds, for values of at most this magnitude, in their best form.
  Drift within(Mag size) const {
    const Mag most = at(size);
    return floor < most && relative.bounded() ? Drift{most, floor, relative} : of(most);
  }
};

inline Drift hull(const Drift& a, const Drift& b) {
  return {max(a.absolute, b.absolute), max(a.floor, b.floor), max(a.relative, b.relative)};
}

// If r drifts from v by `first` and s from r by `second`, then s drifts from v by this: |r| <= (1 + rel) |v| + floor.
inline Drift then(const Drift& first, const Drift& second) {
  return {first.absolute + second.absolute, first.floor + second.floor + second.relative * first.floor,
          first.relative + second.relative + second.relative * first.relative};
}

// What one operation may return, and how far that is from its exact result on the operands that it received.
struct Outcome {
  Enclosure allowed;
  Drift drift;
};

inline Outcome unrestricted() { return {anything(), Drift::of(kUnbounded)}; }

inline Outcome exact_unless_undefined(const Enclosure& x) {
  return may_be(x, kNotANumber) ? unrestricted() : Outcome{x, {}};
}

inline Outcome hull(const Outcome& a, const Outcome& b) { return {hull(a.allowed, b.allowed), hull(a.drift, b.drift)}; }

// For an operation whose real results are known to lie in [lo, hi].
inline Outcome limited(const Outcome& outcome, double lo, double hi) {
  return {restricted(outcome.allowed, lo, hi), outcome.drift};
}

// For an operation whose result never has the opposite sign to `x`.
inline Outcome with_sign_of(const Enclosure& x, const Outcome& outcome) {
  return limited(outcome, x.lo >= 0 ? 0 : -kInfinity, x.hi <= 0 ? 0 : kInfinity);
}

// Bounds on the 1-norm and 2-norm of every row along one axis.
struct RowNorms {
  int axis = 0;
  Mag one = kUnbounded;
  Mag two = kUnbounded;

  bool known() const { return one.bounded() || two.bounded(); }
  RowNorms along(int wanted) const { return wanted == axis ? *this : RowNorms{wanted}; }
  RowNorms operator*(Mag factor) const { return known() ? RowNorms{axis, one * factor, two * factor} : *this; }
};

// These two take norms along one axis.
inline RowNorms operator+(const RowNorms& a, const RowNorms& b) { return {a.axis, a.one + b.one, a.two + b.two}; }
inline RowNorms tighter(const RowNorms& a, const RowNorms& b) { return {a.axis, min(a.one, b.one), min(a.two, b.two)}; }

// What holds for all the elements of a tensor that are products of codes and scales, or sums of a few such parts.
struct Factors {
  Mag largest;              // Of the values.
  Mag reach = 1;            // No product of some of a part's factors is larger.
  Mag hidden;               // The size that a tensor core may take a value to have, where its code is subnormal.
  int quantum = 0;          // Every such product is a multiple of 2^quantum.
  int roundings = 0;        // To f32, in forming a value or a part.
  int parts = 1;            // In one value.
  bool is_encoded = false;  // Some factors come from a block format or a Quantize.
  bool takes_sums = false;  // An offset may multiply the stored sum of a Q8_1 block.
};

// A kernel may sum the parts of encoded values apart, and apply their scales to the sums. See parts.h.
struct Parts {
  Factors factors;
  Grid<Mag> offsets;  // The magnitudes of an element's parts add up to at most its own and twice this.
  Grid<Mag> gaps;     // An element's share of the distance from its block's stored sum to the sum of the values.
  Grid<Mag> slack;    // For a product, what using such a stored sum may change.
};

// Each element is either a value of `type` with at most `error`, or any other. See held.h.
struct Held {
  Scalar type = Scalar::F32;
  Mag error;
  Mag of_others;
};

// What the rules know of a tensor. In a case that is `computed` alone; a proof tracks the rest too.
struct Bound {
  Grid<Enclosure> computed;  // Every value that the plan permits.
  Grid<Enclosure> ideal;
  Grid<Drift> drift;  // Of the computed value from the ideal.
  RowNorms norms;     // Of the ideal.
  std::optional<Parts> parts;
  RowNorms errors;  // The norms of the errors, where more is known of them than `drift` says.
  std::optional<Held> held;

  bool tracks_error() const { return ideal.size() > 0; }
};

// The greatest distance between members of two enclosures; none is known across infinities or NaN.
inline Mag farthest(const Enclosure& a, const Enclosure& b) {
  if ((a.specials | b.specials) == kNoSpecial) return magnitude(a - b);
  const bool is_one_infinity = !has_reals(a) && (a.specials == kPlusInfinity || a.specials == kMinusInfinity);
  return is_one_infinity && !has_reals(b) && a.specials == b.specials ? 0 : kUnbounded;
}

// `x` and everything within `drift` of it. v - (floor + relative |v|) rises with v only while relative <= 1.
inline Enclosure widened(const Enclosure& x, const Drift& drift) {
  if (drift.is_zero() || !has_reals(x)) return x;
  const auto reach = [&](double end) { return drift.at(drift.relative <= 1 ? std::abs(end) : magnitude(x)).value; };
  return between(sum_ends(x.lo, -reach(x.lo)).down, sum_ends(x.hi, reach(x.hi)).up, kNoQuantum, x.specials);
}

}  // namespace tpcheck
