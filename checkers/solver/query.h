#pragma once

#include <z3++.h>

#include <cstdint>
#include <optional>

#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

using Term = z3::expr;

enum class Theory : uint8_t {
  Reals,  // Linear arithmetic on real numbers.
  Bits,   // Bit-vectors and IEEE 754 floats.
};

// Some assumptions, and a budget of work for the questions asked under them. Its terms must not outlive it.
class Query {
 public:
  // `effort` is in units that take about a second, but it is counted in steps of Z3 and not by the clock.
  Query(Theory theory, double effort);

  z3::context& context() { return context_; }
  Term variable(const z3::sort& sort);
  Term choice() { return variable(context_.bool_sort()); }
  Term truth(bool value) { return context_.bool_val(value); }
  // Exactly, for a finite value.
  Term real(double value);

  void assume(const Term& fact) { solver_.add(fact); }
  // Whether the assumptions so far can hold together.
  Outcome check();

  // The rest read the model of the last check that was Possible.
  bool has_model() const { return model_.has_value(); }
  // Assumes `lemma` if the model contradicts it, and returns whether it does.
  bool rule_out_by(const Term& lemma);
  // Of a real, a signed bit-vector or an f32, to the nearest double.
  double value(const Term& term) const;

 private:
  bool holds(const Term& condition) const;

  z3::context context_;
  z3::solver solver_;
  int64_t steps_left_;
  int variables_ = 0;
  std::optional<z3::model> model_;
};

}  // namespace tpcheck::solver
