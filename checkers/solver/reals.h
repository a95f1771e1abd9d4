#pragma once

#include <functional>
#include <vector>

#include "checkers/solver/extended.h"
#include "checkers/solver/products.h"
#include "numeric/enclosure.h"
#include "numeric/format.h"

namespace tpcheck::solver {

// Products, roundings and grids, relaxed to linear constraints: whatever can really happen satisfies them.
// What is too much to say at once, such as every gap of a grid, is said only where a model contradicts it.
class Reals {
 public:
  Reals(Inquiry& inquiry, double effort) : query_(Theory::Reals, inquiry, effort), products_(query_) {}

  Query& query() { return query_; }
  Products& products() { return products_; }
  Term variable() { return query_.variable(query_.context().real_sort()); }
  // Any value at all.
  Extended unknown();

  Extended multiply(const Extended& a, const Extended& b);
  // Zeros have no sign here, so division by zero gives either infinity.
  Extended divide(const Extended& a, const Extended& b);
  Extended square_root(const Extended& a);

  // `a`, known to be within `range`.
  Extended within(const Extended& a, const Enclosure& range);
  // Where `a` is finite, it is a value of `type`.
  void assume_on_grid(const Extended& a, Scalar type);
  // Of two values of f32: their sum is one too if it is no larger than either (Sterbenz).
  void assume_exact_cancellation(const Extended& a, const Extended& b);

  // `a` with a relative error of at most `error`, and then rounded to f32 or to anything better.
  Extended in_f32_or_better(const Extended& a, double error, bool may_flush);
  // `a`, or zero if it is a subnormal f32.
  Extended perhaps_flushed(const Extended& a);
  // The integer `a`, or what it wraps to in `type` or in anything wider.
  Extended perhaps_wrapped(const Extended& a, Scalar type);
  Extended to_integer(const Extended& a, Direction direction);
  // Of a value as a reader sees it, which may already be rounded to f32.
  Extended converted(const Extended& a, const Rounding& rounding);

  // Whether `goal` can hold. Possible may be an artefact of the relaxation.
  Outcome check(const Term& goal);
  // Assumes `fact` if a few rounds of refinement do not rule it out, and returns whether it did.
  bool try_assuming(const Term& fact);

 private:
  // A true statement about the neighbourhood of the value that a model gives to `subject`.
  struct Refinement {
    Term subject;
    std::function<Term(double)> lemma_near;
  };

  // Where `condition` holds, `value` is one of `type`.
  struct GridPoint {
    Term condition;
    Term value;
    Scalar type;
  };

  // See `assume_rounding`.
  struct RoundingStep {
    Term exact;
    Term rounded;
    Scalar type;
    double least;
  };

  struct Whole {
    Term operand;
    Term value;
    Direction direction;
  };

  // Rules out the last model if it contradicts a refinement, and returns whether it did.
  bool refine();
  bool refine_by_grid_points();
  // Where `a` is finite, it is in no gap between multiples of 2^spacing_at(|a|).
  void assume_spacing(const Extended& a, const std::function<int(double)>& spacing_at);
  // Of the sign of `exact`: within `relative` of it if it is at least `tiny` in magnitude, else within `absolute`.
  Term near(const Term& exact, double relative, double tiny, double absolute);
  // From a magnitude of `least` up, the step passes no value of its type, and errs by at most `ulps`.
  void assume_rounding(const RoundingStep& step, double ulps);
  // That the step does not pass `point`.
  static Term stops_at(const RoundingStep& step, const Term& point);
  // `rounded` in place of the real part of `a`, or an infinity if that reaches `limit`.
  Extended perhaps_overflowed(const Extended& a, const Term& rounded, double limit);
  Extended converted_to_float(const Extended& a, const Rounding& rounding);
  Extended converted_to_integer(const Extended& a, const Rounding& rounding);
  Term clamped(const Extended& a, Scalar type);

  Query query_;
  Products products_;
  std::vector<Refinement> refinements_;
  std::vector<GridPoint> grid_points_;
  std::vector<RoundingStep> roundings_;
  std::vector<Whole> wholes_;
};

}  // namespace tpcheck::solver
