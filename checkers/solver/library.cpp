#include "checkers/solver/library.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "checkers/rules/plan.h"
#include "core/error.h"

namespace tpcheck::solver {
namespace {

using op::Function;

// Beyond this, exp is far outside the range of f32.
constexpr double kExpLimit = 128;

// The slack dwarfs the error of the C library.
double evaluate(Function function, double x) {
  switch (function) {
    case Function::Exp: return std::exp(x);
    case Function::Log: return std::log(x);
    case Function::Log2: return std::log2(x);
    case Function::Tanh: return std::tanh(x);
    case Function::Sigmoid: return 1 / (1 + std::exp(-x));
    case Function::Erf: return std::erf(x);
    case Function::Sin: return std::sin(x);
    case Function::Cos: return std::cos(x);
    case Function::Silu: return x / (1 + std::exp(-x));
    case Function::Softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Function::Gelu:
    case Function::GeluTanh: return x * std::erfc(-x / std::numbers::sqrt2) / 2;  // Only a search reads these.
    default: TPCHECK_UNREACHABLE();
  }
}

}  // namespace

bool is_logarithm(Function function) { return function == Function::Log || function == Function::Log2; }

Sample sample(Function function, double at) {
  const double value = evaluate(function, at);
  if (!std::isfinite(value)) return {.at = at, .value = value, .lo = value, .hi = value};
  const double slack = kLibrarySlack * std::abs(value) + (function == Function::Exp ? kLeastNormal : kLibrarySlack);
  // Short numbers keep Z3's arithmetic cheap.
  const double lo = round_unbounded(value - slack, Scalar::TF32, Direction::Down);
  const double hi = round_unbounded(value + slack, Scalar::TF32, Direction::Up);
  return {.at = at, .value = value, .lo = function == Function::Exp ? std::max(lo, 0.0) : lo, .hi = hi};
}

std::vector<Sample> samples(Function function, const Enclosure& operand, std::set<double> landmarks) {
  const auto add = [&](double point) {
    const double at = round_to(point, Scalar::F32, Direction::Nearest, true);
    landmarks.insert({-at, at});
  };
  add(0);
  for (const int exponent : {-3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 16, 64, 128}) add(power_of_two(exponent));
  if (is_logarithm(function)) {
    for (const int exponent : {-149, -126, -24}) add(power_of_two(exponent));
  }
  if (function == Function::Exp) {
    for (const Scalar type : {Scalar::E4M3, Scalar::F16, Scalar::F32}) {
      const double edge = std::log(format_of(type).highest);
      for (const double offset : {-2 * kLibrarySlack, 16 * kLibrarySlack}) {
        add(round_unbounded(edge + offset, Scalar::TF32, offset < 0 ? Direction::Down : Direction::Up));
      }
    }
    std::erase_if(landmarks, [](double at) { return std::abs(at) > kExpLimit; });
  }
  if (is_logarithm(function)) landmarks.erase(landmarks.begin(), landmarks.upper_bound(0));

  std::vector<Sample> result;
  for (const double at : landmarks) {
    if (at <= operand.lo) result.clear();
    result.push_back(sample(function, at));
    if (at >= operand.hi) break;
  }
  return result;
}

}  // namespace tpcheck::solver
