#pragma once

#include <boost/container/static_vector.hpp>

#include "numeric/format.h"
#include "numeric/mag.h"

// The roundings of partial sums to a type that is coarser than their accumulator.
namespace tpcheck::rules {

// Bounds on the magnitudes of the computed partial sums.
struct Partials {
  Mag each;  // A partial sum of k terms is at most k * each + offset,
  Mag offset;
  Mag most;  // and never above this.
};

// Some partial sums that are each rounded once. From the smallest, the j-th has at most `first` + j `step` terms.
struct SpillSeries {
  Rounding rounding;
  int64_t count = 0;
  int64_t first = 0;
  int64_t step = 0;
  int64_t most_terms = 0;
  int64_t depth = 0;   // The most of them that a term is in.
  int64_t copies = 1;  // Of the whole series, with terms of their own.

  // For a sum of which this many terms are not zero: the sum of the errors' bounds, and that of their squares.
  std::pair<Mag, Mag> errors(int64_t terms, const Partials& partials) const;
};

class Spills {
 public:
  void add(const SpillSeries& series) { all_.push_back(series); }
  bool empty() const { return all_.empty(); }
  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }

  // For a sum of which this many terms are not zero: their errors to first order, relative to the sum of the terms'
  // magnitudes; the factor by which they let a partial sum grow; and what they lose to underflow.
  Mag relative_error(int64_t terms) const;
  Mag growth(int64_t terms) const { return empty() ? 1 : 1 + expm1(relative_error(terms)); }
  Mag underflow(int64_t terms, int quantum) const;
  // Whether they leave every multiple of 2^quantum of at most this size as it is, short of overflow.
  bool hold(int quantum, Mag size) const;
  // Whether a partial sum of this size may overflow. If a type stops at its largest value, that counts even where
  // `plan_overflows` is false.
  bool overflow(Mag size, bool plan_overflows) const;
  bool keep_infinities() const;

 private:
  boost::container::static_vector<SpillSeries, 3> all_;
};

// What `partials = TYPE` permits in a sum of this length.
Spills declared_spills(const Rounding& partials, int64_t length);

// Bounds a sum of stochastic errors, but for a probability of 2 e^-surprise. `squares` bounds the sum of the squares of
// the spacings at which they round, and `worst` the sum of those spacings.
Mag likely_sum(Mag squares, Mag worst, double surprise);

}  // namespace tpcheck::rules
