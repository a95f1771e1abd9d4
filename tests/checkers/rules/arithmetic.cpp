#include "tests/checkers/rules/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "numeric/tensor_core.h"
#include "program/approximation.h"

namespace tpcheck::test {
namespace {

using F = op::Function;

}  // namespace

Arithmetic::Arithmetic(const Program& program, bool built_in, uint64_t seed)
    : random_(seed, "kernel"),
      built_in_(built_in),
      fast_(program.math == Math::Fast),
      tanh_approx_(program.allows(Approximation::Tanh)),
      flushes_(chooses_fast()),
      keeping_(coin()   ? Keeping::Never
               : coin() ? Keeping::Always
                        : Keeping::Sometimes),
      leaning_(static_cast<int>(random_.below(3)) - 1) {
  for (const HalfApproximation& form : kHalfApproximations) {
    if (program.allows(form.approximation) && (chooses() || chooses()))
      (form.function == HalfApproximation::Of::Exp2 ? half_exp_ : half_tanh_) = form.type;
  }
}

int Arithmetic::lean() { return leaning_ != 0 ? leaning_ : static_cast<int>(random_.below(3)) - 1; }

double Arithmetic::round(double x, const Rounding& rounding) {
  Direction direction = rounding.mode == Rounding::Mode::Nearest ? Direction::Nearest : Direction::TowardZero;
  if (rounding.mode == Rounding::Mode::Stochastic) direction = lean() > 0 ? Direction::Up : Direction::Down;
  const bool ties_away = rounding.type == Scalar::TF32 && direction == Direction::Nearest && chooses();
  return round_to(ties_away ? std::nextafter(x, 2 * x) : x, rounding.type, direction, rounding.saturate);
}

double Arithmetic::flush(double x) const { return flushes_ && std::abs(x) < 0x1p-126 ? std::copysign(0.0, x) : x; }

double Arithmetic::f32(double exact) { return skips_rounding() ? exact : flush(single(exact)); }

double Arithmetic::library(double exact, int ulps) {
  auto result = static_cast<float>(single(exact));
  const int side = lean();
  for (int i = 0; i < ulps && side != 0 && result != 0 && std::isfinite(result); ++i) {
    result = std::nextafter(result, side > 0 ? HUGE_VALF : -HUGE_VALF);
  }
  return flush(result);
}

double Arithmetic::off_by(double exact, double error) {
  const int side = lean();
  const double result = round_to(exact + side * error, Scalar::F32, side > 0 ? Direction::Down : Direction::Up);
  return flush(side == 0 || std::abs(result - exact) > error ? single(exact) : result);
}

double Arithmetic::divide(double a, double b) {
  if (b == 1 || !chooses_fast()) return f32(a / b);
  if (std::abs(b) > 0x1p126) return a * std::copysign(0.0, b);
  return library(a / flush(b), 2);
}

double Arithmetic::sqrt(double x) { return chooses_fast() ? library(std::sqrt(x), 1) : f32(std::sqrt(x)); }

// No kernel keeps an operand that is far below f32, and then takes its root as an f32 subnormal.
double Arithmetic::rsqrt(double x) {
  return (x > 0 && x < 0x1p-250) || chooses() ? library(1 / std::sqrt(x), 2) : divide(1, sqrt(x));
}

double Arithmetic::exp(double x) {
  const int more = chooses_fast() && std::abs(x) < 110 ? static_cast<int>(1.173 * std::abs(x)) : 0;
  // In the subnormal range, only the hardware's own two steps remain.
  return x == 0 ? 1 : library(std::exp(x), x < -87 ? 2 : 2 + more);
}

double Arithmetic::exp2(double x) { return x == 0 ? 1 : library(std::exp2(x), 2); }

double Arithmetic::half_off_by(double exact, double error, Scalar type) {
  const int side = lean();
  const double result = round_to(exact + side * error, type, side > 0 ? Direction::Down : Direction::Up);
  return side == 0 || !(std::abs(result - exact) <= error) ? round_to(exact, type) : result;
}

double Arithmetic::coarse_exp2(double x) {
  if (!half_exp_) return exp2(x);
  const bool is_f16 = half_exp_ == Scalar::F16;
  const double exact = std::exp2(round_to(x, *half_exp_));
  if (!is_f16 && exact < 0x1p-126) return 0;
  return half_off_by(exact, exact * std::exp2(is_f16 ? -9.9 : -7), *half_exp_);
}

double Arithmetic::coarse_exp(double x) {
  if (!half_exp_) return exp(x);
  const Scalar type = coin() ? *half_exp_ : Scalar::F32;
  return coarse_exp2(round_to(x, type) * round_to(std::numbers::log2e, type));
}

double Arithmetic::log(double x) {
  if (!chooses_fast()) return library(std::log(x), 1);
  return x >= 0.5 && x <= 2 ? off_by(std::log(x), std::exp2(-21.41)) : library(std::log(x), 3);
}

double Arithmetic::tanh(double x) {
  if (half_tanh_) {
    const double error = std::exp2(half_tanh_ == Scalar::F16 ? -10.987 : -8);
    return std::clamp(half_off_by(std::tanh(round_to(x, *half_tanh_)), error, *half_tanh_), -1.0, 1.0);
  }
  const double exact = std::tanh(x);
  return std::clamp(tanh_approx_ && chooses() ? off_by(exact, std::abs(exact) * 0x1p-11) : library(exact, 2), -1.0,
                    1.0);
}

double Arithmetic::sine_or_cosine(double exact, double x) {
  const double turns = std::abs(x) / std::numbers::pi;
  const bool approximates = turns <= 100 && chooses_fast();
  return std::clamp(approximates ? off_by(exact, std::exp2(turns < 2 ? -20.5 : -14.7)) : library(exact, 2), -1.0, 1.0);
}

double Arithmetic::sigmoid(double x) {
  if ((tanh_approx_ || half_tanh_) && chooses()) return f32(0.5 + f32(0.5 * tanh(f32(0.5 * x))));
  if (chooses()) return divide(1, f32(1 + coarse_exp(-x)));
  const double small = coarse_exp(-std::abs(x));
  return divide(x < 0 ? small : 1, f32(1 + small));
}

double Arithmetic::softplus(double x) {
  if (!chooses()) return f32(std::max(x, 0.0) + library(std::log1p(coarse_exp(-std::abs(x))), 1));
  return x > 20 ? x : std::max(log(f32(1 + exp(x))), 0.0);
}

double Arithmetic::gelu_tanh(double x) {
  const double cubic = f32(single(0.044715) * f32(f32(x * x) * x));
  const double z = f32(single(std::sqrt(2 / std::numbers::pi)) * f32(x + cubic));
  if (chooses()) return f32(x * sigmoid(2 * z));
  const double t = chooses() ? f32(1 - divide(2, f32(1 + coarse_exp(2 * z)))) : tanh(z);
  return f32(x * f32(0.5 * f32(1 + t)));
}

double Arithmetic::power(double x, double y) {
  if (y == 2 && !chooses()) return f32(x * x);
  if (x > 0 && std::isfinite(x) && std::isfinite(y) && chooses_fast()) {
    const double logarithm = std::log2(x);
    return exp2(f32(y * off_by(logarithm, 0x1p-22 * (x > 0.5 && x < 2 ? 1 : std::abs(logarithm)))));
  }
  if (y != std::floor(y) || std::abs(y) > 8 || !chooses()) return library(std::pow(x, y), 4);
  double product = 1;
  for (int i = 0; i < std::abs(y); ++i) product = f32(product * x);
  return y < 0 ? divide(1, product) : product;
}

double Arithmetic::apply(F function, double x, double y) {
  const bool undefined = std::isnan(x) || std::isnan(y);
  switch (function) {
    case F::Negate: return -x;
    case F::Abs: return std::abs(x);
    case F::Not: return x == 0;
    case F::Round: return std::nearbyint(x);
    case F::Floor: return std::floor(x);
    case F::Ceil: return std::ceil(x);
    case F::Sqrt: return sqrt(x);
    case F::Rsqrt: return rsqrt(x);
    case F::Exp: return coarse_exp(x);
    case F::Log: return log(x);
    case F::Log2: return chooses() ? f32(log(x) * single(std::numbers::log2e)) : library(std::log2(x), 1);
    case F::Tanh: return tanh(x);
    case F::Sigmoid: return sigmoid(x);
    case F::Erf: return std::clamp(library(std::erf(x), 2), -1.0, 1.0);
    case F::Sin: return sine_or_cosine(std::sin(x), x);
    case F::Cos: return sine_or_cosine(std::cos(x), x);
    case F::Silu: return chooses() ? divide(x, f32(1 + coarse_exp(-x))) : f32(x * sigmoid(x));
    case F::Softplus: return softplus(x);
    case F::Gelu:
      if (chooses_fast()) return f32(x * std::clamp(off_by(std::erfc(-x * std::sqrt(0.5)) / 2, 0x2.ep-23), 0.0, 1.0));
      return f32(x * f32(0.5 * f32(1 + apply(F::Erf, f32(x * single(std::sqrt(0.5))), 0))));
    case F::GeluTanh: return gelu_tanh(x);
    case F::Add: return f32(x + y);
    case F::Subtract: return f32(x - y);
    case F::Multiply: return f32(x * y);
    case F::Divide: return divide(x, y);
    case F::Power: return power(x, y);
    case F::Min: return undefined && coin() ? kNaN : std::fmin(x, y);
    case F::Max: return undefined && coin() ? kNaN : std::fmax(x, y);
    case F::Less: return x < y;
    case F::LessEqual: return x <= y;
    case F::Equal: return x == y;
    case F::NotEqual: return x != y;
    case F::And: return x != 0 && y != 0;
    case F::Or: return x != 0 || y != 0;
    case F::FloorDivide:
    case F::Modulo:
    case F::Where: break;
  }
  TPCHECK_UNREACHABLE();
}

double Arithmetic::accumulate(double a, double b, const Rounding& acc) {
  if (acc.type == Scalar::F64 || skips_rounding()) return a + b;
  return flush(round(chooses() ? single(a + b) : a + b, acc));
}

double Arithmetic::tree_sum(Values terms, const Rounding& acc, bool random_tree,
                            const std::optional<Rounding>& partials) {
  for (size_t next = 0; terms.size() > 1; ++next) {
    if (random_tree) next = random_.below(std::ssize(terms) - 1);
    if (next + 1 >= terms.size()) next = 0;
    terms[next] = accumulate(terms[next], terms[next + 1], acc);
    if (partials) terms[next] = round(terms[next], *partials);
    terms.erase(terms.begin() + static_cast<int64_t>(next) + 1);
  }
  return terms[0];
}

double Arithmetic::sum_in_turn(const Values& terms, const Rounding& acc) {
  double sum = 0;
  for (const double term : terms) sum = accumulate(sum, term, acc);
  return sum;
}

double Arithmetic::product(double term, const op::Accumulation& accumulation) {
  return accumulation.products && !built_in_ && !skips_rounding() ? round(term, *accumulation.products) : term;
}

double Arithmetic::sum(Values terms, const op::Accumulation& accumulation, bool in_row) {
  const Rounding& acc = accumulation.acc;
  if (built_in_ && in_row) {
    const Extent length = {std::ssize(terms), std::ssize(terms)};
    return sum_in_order(cuda::row_orders(accumulation, length).front(), terms, Values(terms.size(), 1), acc);
  }
  for (double& term : terms) term = product(term, accumulation);
  if (accumulation.partials && !built_in_) return sum_in_parts(terms, accumulation);
  if (accumulation.order == op::Order::Pairwise || coin()) {
    for (double& term : terms) term = accumulate(term, 0, acc);
  }
  if (accumulation.order == op::Order::Pairwise) return tree_sum(terms, acc, false);
  if (accumulation.order == op::Order::Sequential) return sum_in_turn(terms, acc);
  if (!chooses()) return sum_in_turn(terms, acc);
  if (coin()) return tree_sum(terms, acc, true);
  // The largest terms first lose the most.
  std::stable_partition(terms.begin(), terms.end(), [](double term) { return term > 0; });
  return sum_in_turn(terms, acc);
}

// Each part starts from the rounded sum so far, or from zero. In a pairwise tree, the parts are its largest branches.
double Arithmetic::sum_in_parts(const Values& terms, const op::Accumulation& accumulation) {
  const Rounding& partials = accumulation.partials.value();
  const size_t shortest = std::min<size_t>(op::kShortestPart, (terms.size() + 15) / 16);
  if (accumulation.order == op::Order::Pairwise) {
    Values sums;
    for (auto first = terms.begin(), last = first; first != terms.end(); first = last) {
      last = first + std::min<ptrdiff_t>(std::bit_ceil(shortest), terms.end() - first);
      sums.push_back(round(tree_sum({first, last}, accumulation.acc, false), partials));
    }
    return tree_sum(sums, accumulation.acc, false, partials);
  }
  const bool reloads = accumulation.order == op::Order::Sequential || coin();
  const size_t length = shortest * (coin() ? 1 : 3);
  double total = 0;
  for (size_t first = 0; first < terms.size(); first += length) {
    Values part(terms.begin() + first, terms.begin() + std::min(first + length, terms.size()));
    if (reloads) part.insert(part.begin(), total);
    const double sum = round(sum_in_turn(part, accumulation.acc), partials);
    total = reloads ? sum : round(accumulate(total, sum, accumulation.acc), partials);
  }
  return total;
}

double Arithmetic::sum_in_order(const SumOrder& order, const Values& a, const Values& b, const Rounding& acc) {
  const auto drawing = [&](double x, double y, double sum) { return round(std::fma(x, y, sum), acc); };
  return add_in_order(order, a, b, acc.mode == Rounding::Mode::Stochastic ? drawing : fused_add(acc),
                      coin() ? Generation::Ampere : Generation::Hopper);
}

double Arithmetic::tensor_core_sum(Values a, Values b, double start, Scalar type, Scalar acc) {
  const Generation generation = coin() ? Generation::Ampere : Generation::Hopper;
  const TensorCore unit = tensor_core(generation, MatrixInstruction::Mma, type, type, acc);
  const size_t depth = (type == Scalar::TF32 ? 4 : 8) * (coin() ? 1 : 2);
  a.resize((a.size() + depth - 1) / depth * depth);
  b.resize(a.size());
  double sum = round_to(start, acc);
  for (size_t k = 0; k < a.size(); k += depth) {
    sum = tensor_core_dot(unit, std::span(a).subspan(k, depth), std::span(b).subspan(k, depth), sum);
  }
  return sum;
}

double Arithmetic::fp8_unit_sum(Values a, Values b, double start, Scalar a_type, Scalar b_type,
                                std::optional<int64_t> chunk, double scale) {
  const TensorCore unit = coin()
                              ? tensor_core(Generation::Ada, MatrixInstruction::Mma, a_type, b_type, Scalar::F32)
                              : tensor_core(Generation::Hopper, MatrixInstruction::Wgmma, a_type, b_type, Scalar::F32);
  const size_t length = chunk.value_or(std::ssize(a));
  double inside = scale == 1 && coin() ? single(std::exchange(start, 0)) : 0;
  for (size_t k = 0; k < a.size(); k += length) {
    const size_t count = std::min(length, a.size() - k);
    const double sum =
        tensor_core_dot(unit, std::span(a).subspan(k, count), std::span(b).subspan(k, count), std::exchange(inside, 0));
    start = f32(start + sum * scale);
  }
  return start;
}

}  // namespace tpcheck::test
