#include "reference/strips/operations.h"

#include <numbers>

#include "reference/row.h"

namespace tpcheck::reference::strips {
namespace {

Strip number(Arithmetic& on, double value) { return on.constant(point(value)); }

// For the double that is nearest to a constant.
Enclosure around(double nearest) { return between(next_down(nearest), next_up(nearest)); }

Strip reciprocal(Arithmetic& on, const Strip& x) { return on.quotient(number(on, 1), x); }

// x / (1 + e^t).
Strip damped(Arithmetic& on, const Strip& x, const Strip& t) {
  return on.quotient(x, on.sum(number(on, 1), on.exponential(t)));
}

// x sigmoid(sqrt(8 / pi) (x + 0.044715 x^3)).
Strip gelu_by_tanh(Arithmetic& on, const Strip& x) {
  const Enclosure linear = sqrt(point(8.0) / around(std::numbers::pi));
  const Strip slope = on.sum(on.constant(linear), on.product(on.constant(linear * around(0.044715)), on.product(x, x)));
  return damped(on, x, on.product(on.negated(x), slope));
}

// x erfc(-x / sqrt 2) / 2.
Strip gelu(Arithmetic& on, const Strip& x) {
  const Strip tail = on.erfc(on.product(x, on.constant(-sqrt(point(0.5)))));
  return on.product(on.product(x, number(on, 0.5)), tail);
}

// Any shift of a row leaves its softmax as it is, so the computed maximum counts as exact. Small rows need none.
Strip shifted(Arithmetic& on, const Strip& x) {
  return x.sizes.largest <= 32 ? x : on.difference(x, on.stored(on.folded(Fold::Max, x), Scalar::F64));
}

// d / sqrt(sum(d^2) / share + eps), for d = x - centre.
Strip scaled(Arithmetic& on, const Strip& x, const Strip& centre, double share, const Enclosure& eps) {
  const Strip energy = on.quotient(on.squares_about(x, centre), number(on, share));
  return on.scaled_about(x, centre, reciprocal(on, on.root(on.sum(energy, on.constant(eps)))));
}

}  // namespace

Strip elementwise(Arithmetic& on, op::Function function, const Strip& x, const Strip& y) {
  using F = op::Function;
  switch (function) {
    case F::Negate: return on.negated(x);
    case F::Abs: return on.absolute(x);
    case F::Sqrt: return on.root(x);
    case F::Rsqrt: return reciprocal(on, on.root(x));
    case F::Exp: return on.exponential(x);
    case F::Log: return on.library(Library::Log, x);
    case F::Log2: return on.library(Library::Log2, x);
    case F::Tanh: return on.library(Library::Tanh, x);
    case F::Erf: return on.library(Library::Erf, x);
    case F::Sin: return on.library(Library::Sin, x);
    case F::Cos: return on.library(Library::Cos, x);
    case F::Sigmoid: return damped(on, number(on, 1), on.negated(x));
    case F::Silu: return damped(on, x, on.negated(x));
    case F::Gelu: return gelu(on, x);
    case F::GeluTanh: return gelu_by_tanh(on, x);
    case F::Add: return on.sum(x, y);
    case F::Subtract: return on.difference(x, y);
    case F::Multiply: return on.product(x, y);
    case F::Divide: return on.quotient(x, y);
    case F::Min: return on.extreme(Loop::Min, x, y);
    case F::Max: return on.extreme(Loop::Max, x, y);
    case F::Power:
      if (y.count == 1 && y.is_exact() && y.buffer[0] == 2) return on.product(x, x);
      [[fallthrough]];
    default: throw Declined();
  }
}

Strip reduce(Arithmetic& on, op::Reduce::Kind kind, const Strip& x, int64_t width) {
  using Kind = op::Reduce::Kind;
  switch (kind) {
    case Kind::Sum: return on.folded(Fold::Sum, x);
    case Kind::Mean: return on.quotient(on.folded(Fold::Sum, x), number(on, static_cast<double>(width)));
    case Kind::Min: return on.folded(Fold::Min, x);
    case Kind::Max: return on.folded(Fold::Max, x);
    default: throw Declined();
  }
}

Strip normalize(Arithmetic& on, const op::Normalize& operation, const Strip& x, int64_t width) {
  using Kind = op::Normalize::Kind;
  const auto n = static_cast<double>(width);
  const Enclosure eps = enclose<double>(operation.eps);
  if (operation.kind == Kind::RmsNorm) return scaled(on, x, number(on, 0), n, eps);
  if (operation.kind == Kind::L2Norm) return scaled(on, x, number(on, 0), 1, eps);
  if (operation.kind == Kind::LayerNorm && width >= 256)
    return scaled(on, x, reduce(on, op::Reduce::Kind::Mean, x, width), n, eps);
  // An element of a short row is often its mean. n times the deviation is then exactly zero.
  if (operation.kind == Kind::LayerNorm)
    return scaled(on, on.product(x, number(on, n)), on.folded(Fold::Sum, x), n, eps * square(point(n)));
  const Strip exponents = shifted(on, x);
  const Strip terms = on.exponential(exponents);
  const Strip total = on.folded(Fold::Sum, terms);
  return operation.kind == Kind::Softmax ? on.product(terms, reciprocal(on, total))
                                         : on.difference(exponents, on.library(Library::Log, total));
}

}  // namespace tpcheck::reference::strips
