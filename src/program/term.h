#pragma once

#include <gmpxx.h>

#include <optional>
#include <string>
#include <vector>

#include "program/algebra.h"

// The inside of a Formula, for the files that build and evaluate one.
namespace tpcheck {

struct Formula::Term {
  enum class Kind : uint8_t { Constant, Infinity, Dim, Apply };
  Kind kind = Kind::Constant;
  mpq_class constant;        // For Infinity, its sign.
  double small_integer = 0;  // The constant if it is an integer below 2^53, else NaN.
  int dim = 0;
  op::Function function = op::Function::Add;
  std::vector<Formula> operands;

  std::string text;
  int precedence = 0;  // Of the text's outermost operator.
  bool whole = false;  // Its form shows that it is an integer.
  bool exact = true;   // It has no function that may be irrational.
  int size = 1;        // Terms in the tree.
  int reads = 0;       // Those of them that are dims.
};

// The value of a formula that reads no dim, if it is rational.
std::optional<mpq_class> exact_constant(const Formula& formula);

Formula constant_formula(const mpq_class& value);
// As `formula_of`, just as written.
Formula unsimplified(op::Function function, std::vector<Formula> operands);

// Other ways to write the same formula, from its normal form as a polynomial.
std::vector<Formula> normal_forms(const Formula& formula);

}  // namespace tpcheck
