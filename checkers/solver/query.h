#pragma once

#include <z3++.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkers/solver/inquiry.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

using Term = z3::expr;

enum class Theory : uint8_t {
  Reals,  // Linear arithmetic on real numbers and integers.
  Bits,   // Bit-vectors and IEEE 754 floats.
};

// Some assumptions, and a budget of work for the questions asked under them. Its terms must not outlive it.
class Query {
 public:
  // It takes at most `effort` from the inquiry.
  Query(Theory theory, Inquiry& inquiry, double effort);

  z3::context& context() { return context_; }
  // In a script, the variables made from now on are numbered after this name.
  void name_variables(std::string name) { name_ = std::move(name); }
  Term variable(const z3::sort& sort);
  Term choice() { return variable(context_.bool_sort()); }
  Term truth(bool value) { return context_.bool_val(value); }
  // Exactly, for a finite value.
  Term real(double value);

  void assume(const Term& fact);
  // Whether the assumptions so far can hold together, and with a `choice` taken.
  Outcome check(const std::optional<Term>& choice = std::nullopt);
  // Gives the inquiry's sink the assumptions, with the outcome of the last check and the question that it answers.
  void publish(const std::string& label, const std::string& question);

  // The rest read the model of the last check that was Possible.
  bool has_model() const { return model_.has_value(); }
  // Assumes `lemma` if the model contradicts it, and returns whether it does.
  bool rule_out_by(const Term& lemma);
  // Of a real, an integer, a signed bit-vector or an f32, to the nearest double.
  double value(const Term& term) const;
  bool holds(const Term& condition) const;

 private:
  void spend(int64_t steps);

  Theory theory_;
  Inquiry& inquiry_;
  z3::context context_;
  z3::solver solver_;
  std::vector<Term> facts_;
  int64_t step_limit_;
  int64_t steps_spent_ = 0;
  Outcome outcome_ = Outcome::Unknown;
  std::string name_ = "v";
  int variables_ = 0;
  std::optional<z3::model> model_;
};

}  // namespace tpcheck::solver
