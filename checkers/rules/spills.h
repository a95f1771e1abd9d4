#pragma once

#include <boost/container/static_vector.hpp>

#include "checkers/rules/bound.h"
#include "program/operation.h"

// The roundings of partial sums, and of single products, to a type that is coarser than their accumulator.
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
  int64_t depth = 0;         // The most of them that a term is in.
  int64_t copies = 1;        // Of the whole series, with terms of their own.
  bool of_products = false;  // Each is one term.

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
  // Whether they leave every multiple of 2^quantum as it is, short of overflow, where no partial sum is above `size`
  // and no term above `largest`.
  bool hold(int quantum, Mag size, Mag largest = kUnbounded) const;
  // Whether one of those may overflow. If a type stops at its largest value, that counts even where
  // `plan_overflows` is false.
  bool overflow(Mag size, Mag largest, bool plan_overflows) const;
  bool keep_infinities() const;
  bool may_be_stochastic() const;
  // What one rounding of each series adds up to: to the logarithm of a value, and by underflow.
  Drift once_each() const;

 private:
  boost::container::static_vector<SpillSeries, 3> all_;
};

// Into how many parts `partials = TYPE` lets a kernel cut a sum of this length.
int64_t most_parts(int64_t length);

// What `products` and `partials` permit in a sum of this length. A starting value may be a part of its own.
Spills declared_spills(const op::Accumulation& accumulation, int64_t length, bool has_start = false);

// Bounds a sum of stochastic errors, but for a probability of 2 e^-surprise. `squares` bounds the sum of the squares of
// the spacings at which they round, and `worst` the sum of those spacings.
Mag likely_sum(Mag squares, Mag worst, double surprise);

}  // namespace tpcheck::rules
