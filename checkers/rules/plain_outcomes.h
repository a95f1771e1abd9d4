#pragma once

#include "checkers/rules/bound.h"
#include "numeric/enclosure_rows.h"

// The allowed values of many elements of a case at once, in vectors. Each loop follows a scalar rule where values are
// finite and of ordinary size, and leaves the other elements to it.
namespace tpcheck::rules {

// As `rounded` to the nearest of a float type, and then perhaps `or_skipped` and `or_flushed`.
struct PlainRounding {
  Scalar type = Scalar::F32;
  bool may_skip = false;
  bool flushes = false;
  bool keeps_masks = may_skip;  // A cell that is only -inf stays so, and is not left over.
};

// Whether a rounding is one of those, short of overflow.
bool is_plain(const Rounding& rounding);
Leftovers round_each(Enclosures x, const PlainRounding& how, Enclosure* results);

// As `or_flushed`, and whether that may change any cell.
Leftovers flush_each(Enclosures x, Enclosure* results);
bool may_flush(Enclosures x);

// As `approximately` and `limited`, for errors that grow with an operand x, and |x| <= kLargestPlain.
struct PlainError {
  // How far a result lies from the ordinary ones: |x|, -x, or |log| of the result.
  enum class Depth { OfSize, OfNegative, OfResult };

  Drift drift = Drift::of(0, 0);
  Mag if_negative;  // More of the relative error, where x may be.
  Mag slope;        // More of it for each unit of the depth beyond `shallow`.
  Depth depth = Depth::OfSize;
  double shallow = 0;
  Mag per_operand;  // More of the floor for each unit of |x|,
  Mag near_one;     // and where x may be in [0.5, 2].
  Range limits = {-kInfinity, kInfinity};
  double signed_from = kInfinity;  // From this x on, the result has the sign of the exact one.
};

inline constexpr double kLargestPlain = 0x1p100;

Leftovers approximate_each(Enclosures exact, Enclosures x, const PlainError& error, Enclosure* results);

// What the results of a norm's row have in common. For a LayerNorm they also lie within (x - centre) factor, widened.
struct NormError {
  Drift drift;
  double limit = 0;

  struct Quotient {
    Enclosure centre;
    Enclosure factor;
    Drift drift;
  };
  std::optional<Quotient> quotient;
};

// For a row whose cells and exact results are regular.
void allow_norm(Enclosures row, Enclosures exact, const NormError& error, Enclosure* results);

}  // namespace tpcheck::rules
