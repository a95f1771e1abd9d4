#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "data/for_each_value.h"
#include "kernels/cuda/builtin/sum_order.h"
#include "numeric/random.h"
#include "program/program.h"

namespace tpcheck::test {

using Values = std::vector<double>;

inline double single(double x) { return round_to(x, Scalar::F32); }

inline double wrap(int64_t x, Scalar type) { return decode(static_cast<uint64_t>(x), type); }

template <class Function>
Values mapped(Values values, const Function& function) {
  std::transform(values.begin(), values.end(), values.begin(), function);
  return values;
}

// A kernel may scale an exponent and its maximum apart up to this magnitude.
inline constexpr double kLargestStableShift = 11000;

// The scalar arithmetic of one kernel that the contract permits, with its habits drawn from a seed. It follows the
// contract and NVIDIA's tables of accuracy, and shares nothing with the rules.
class Arithmetic {
 public:
  // A `built_in` kernel keeps to accurate functions and to its own algorithms.
  Arithmetic(const Program& program, bool built_in, uint64_t seed);

  // A free choice, and one that only a user's kernel has.
  bool coin() { return random_.below(2) == 0; }
  bool chooses() { return !built_in_ && coin(); }
  bool chooses_fast() { return fast_ && chooses(); }
  bool approximates_in_half() const { return half_exp_.has_value(); }
  bool skips_rounding() { return keeping_ == Keeping::Always || (keeping_ == Keeping::Sometimes && coin()); }

  double round(double x, const Rounding& rounding);
  double flush(double x) const;
  // A correctly rounded result in f32, or one in f64.
  double f32(double exact);

  double divide(double a, double b);
  double sqrt(double x);
  double rsqrt(double x);
  double exp(double x);
  double exp2(double x);
  // Either of those, or ex2.approx of 16 bits where that is allowed: e^x, and 2^x.
  double coarse_exp(double x);
  double coarse_exp2(double x);
  double log(double x);
  // A function of floats, by one of its usual formulas.
  double apply(op::Function function, double x, double y);

  // One addition, and a whole sum in an order that `accumulation` permits. `in_row` sums are those of a normalising
  // operation.
  double accumulate(double a, double b, const Rounding& acc);
  double sum(Values terms, const op::Accumulation& accumulation, bool in_row = true);
  // a . b as a built-in kernel adds it, on some target.
  double sum_in_order(const SumOrder& order, const Values& a, const Values& b, const Rounding& acc);
  // start + a . b on the tensor cores of some target, for operands of a type that they take.
  double tensor_core_sum(Values a, Values b, double start, Scalar type, Scalar acc);

  // The same on the fp8 unit, which is emptied into f32 after at most `chunk` terms. `scale` multiplies each such sum.
  double fp8_unit_sum(Values a, Values b, double start, Scalar a_type, Scalar b_type, std::optional<int64_t> chunk,
                      double scale = 1);
  // A term, as `products` lets a kernel add it.
  double product(double term, const op::Accumulation& accumulation);

 private:
  enum class Keeping { Never, Always, Sometimes };

  // -1, 0 or 1: the side to which an approximation errs.
  int lean();
  // Up to `ulps` from the correctly rounded result.
  double library(double exact, int ulps);
  double off_by(double exact, double error);

  // A value of the type that is as far from `exact` as `error` allows.
  double half_off_by(double exact, double error, Scalar type);
  double tanh(double x);
  double sine_or_cosine(double exact, double x);
  double sigmoid(double x);
  double softplus(double x);
  double gelu_tanh(double x);
  double power(double x, double y);

  double tree_sum(Values terms, const Rounding& acc, bool random_tree, const std::optional<Rounding>& partials = {});
  double sum_in_parts(const Values& terms, const op::Accumulation& accumulation);
  double sum_in_turn(const Values& terms, const Rounding& acc);

  Random random_;
  bool built_in_;
  bool fast_;
  bool tanh_approx_;
  std::optional<Scalar> half_exp_;
  std::optional<Scalar> half_tanh_;
  bool flushes_;
  Keeping keeping_;  // Of more precision than is declared.
  int leaning_;      // 0 where each approximation leans its own way.
};

}  // namespace tpcheck::test
