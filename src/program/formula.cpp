#include "program/formula.h"

#include <fmt/format.h>
#include <mpfr.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/error.h"
#include "program/term.h"

// One interval evaluator serves two kinds of value. Doubles are exact and quick for integers below 2^53, and give up
// on anything else. Rationals do the rest, with MPFR for the real functions.
namespace tpcheck {
namespace {

using op::Function;
using Term = Formula::Term;

template <class Value>
struct Span {
  Value lo;
  Value hi;

  bool single() const { return lo == hi; }
};

using Rationals = Span<mpq_class>;

constexpr int kRealPrecision = 256;
constexpr long kMaxBits = 16384;  // Of a numerator or denominator. Past it, a formula has no value.

class Real {
 public:
  Real(const mpq_class& value, mpfr_rnd_t direction, int precision = kRealPrecision) {
    mpfr_init2(value_, precision);
    inexact = mpfr_set_q(value_, value.get_mpq_t(), direction) != 0;
  }
  ~Real() { mpfr_clear(value_); }
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;

  mpfr_ptr get() { return value_; }

  std::optional<mpq_class> rational() const {
    if (!mpfr_number_p(value_) || (!mpfr_zero_p(value_) && std::abs(mpfr_get_exp(value_)) > kMaxBits))
      return std::nullopt;
    mpq_class result;
    mpfr_get_q(result.get_mpq_t(), value_);
    return result;
  }

  bool inexact;

 private:
  mpfr_t value_;
};

double to_double(const mpq_class& value, mpfr_rnd_t direction) {
  // A sticky last bit keeps the second rounding right, among subnormals too.
  Real wide(value, MPFR_RNDD, 64);
  mpfr_prec_round(wide.get(), 65, MPFR_RNDN);
  if (wide.inexact) mpfr_nextabove(wide.get());
  return mpfr_get_d(wide.get(), direction);
}

double floor_of(double x) { return std::floor(x); }
mpq_class floor_of(const mpq_class& x) {
  mpz_class result;
  mpz_fdiv_q(result.get_mpz_t(), x.get_num_mpz_t(), x.get_den_mpz_t());
  return result;
}
mpq_class ceil_of(const mpq_class& x) { return -floor_of(mpq_class(-x)); }
mpq_class round_of(const mpq_class& x) {
  const mpq_class shifted = x + mpq_class(1, 2);
  const mpq_class up = floor_of(shifted);
  return up == shifted && up.get_num() % 2 != 0 ? mpq_class(up - 1) : up;
}

long bits_of(const mpq_class& x) {
  return static_cast<long>(std::max(mpz_sizeinbase(x.get_num_mpz_t(), 2), mpz_sizeinbase(x.get_den_mpz_t(), 2)));
}
bool in_reach(double x) { return std::abs(x) < 0x1p53; }
bool in_reach(const mpq_class& x) { return bits_of(x) <= kMaxBits; }

template <class Value>
Span<Value> hull(const Span<Value>& a, const Span<Value>& b) {
  return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)};
}

template <class Value>
bool holds_zero(const Span<Value>& x) {
  return x.lo <= 0 && x.hi >= 0;
}

template <class Value>
bool is_zero(const Span<Value>& x) {
  return x.lo == 0 && x.hi == 0;
}

template <class Value>
Span<Value> truth(bool always, bool never) {
  return {always ? 1.0 : 0.0, never ? 0.0 : 1.0};
}

// For a function that is monotonic in each operand.
template <class Value, class Callable>
Span<Value> corners(const Span<Value>& a, const Span<Value>& b, Callable function) {
  const Value first = function(a.lo, b.lo);
  if (a.single() && b.single()) return {first, first};
  const auto ends = std::minmax<Value>({first, function(a.lo, b.hi), function(a.hi, b.lo), function(a.hi, b.hi)});
  return {ends.first, ends.second};
}

template <class Value>
Span<Value> magnitude(const Span<Value>& x) {
  if (x.lo >= 0) return x;
  return {std::max<Value>(-x.hi, 0), std::max<Value>(-x.lo, x.hi)};
}

template <class Value>
std::optional<Span<Value>> floor_quotient(const Span<Value>& a, const Span<Value>& b) {
  if (holds_zero(b)) return std::nullopt;
  return corners(a, b, [](const Value& x, const Value& y) -> Value { return floor_of(Value(x / y)); });
}

template <class Value>
std::optional<Span<Value>> modulo(const Span<Value>& a, const Span<Value>& b, bool whole) {
  const auto quotient = floor_quotient(a, b);
  if (!quotient) return std::nullopt;
  if (quotient->single()) {
    const Span<Value> multiple = corners(*quotient, b, std::multiplies<Value>());
    if (!in_reach(multiple.lo) || !in_reach(multiple.hi)) return std::nullopt;
    return Span<Value>{a.lo - multiple.hi, a.hi - multiple.lo};
  }
  const int gap = whole ? 1 : 0;
  return b.lo > 0 ? Span<Value>{0, b.hi - gap} : Span<Value>{b.lo + gap, 0};
}

template <class Value>
Span<Value> natural_power(const Span<Value>& base, unsigned exponent) {
  const auto raise = [&](Value square) {
    Value result = 1;
    for (unsigned rest = exponent; rest > 0; rest /= 2, square *= square) {
      if (rest % 2 != 0) result *= square;
    }
    return result;
  };
  const Span<Value> x = exponent % 2 == 0 ? magnitude(base) : base;
  return {raise(x.lo), raise(x.hi)};
}

std::optional<Rationals> quotient(const Rationals& a, const Rationals& b) {
  if (holds_zero(b)) return std::nullopt;
  return corners(a, b, std::divides<mpq_class>());
}

std::optional<Rationals> increasing(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Rationals& x) {
  const auto end = [&](const mpq_class& value, mpfr_rnd_t direction) {
    Real real(value, direction);
    function(real.get(), real.get(), direction);
    return real.rational();
  };
  const auto lo = end(x.lo, MPFR_RNDD);
  const auto hi = end(x.hi, MPFR_RNDU);
  return lo && hi ? std::optional(Rationals{*lo, *hi}) : std::nullopt;
}

// Sine and cosine move no faster than their operand.
Rationals wave(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Rationals& x) {
  Real real(x.lo, MPFR_RNDD);
  const mpq_class start = real.rational().value_or(0);
  mpfr_set_q(real.get(), start.get_mpq_t(), MPFR_RNDN);
  const bool inexact = function(real.get(), real.get(), MPFR_RNDN) != 0;
  const mpq_class value = real.rational().value_or(0);
  const mpq_class slack = abs(x.hi - start) + abs(x.lo - start) + (inexact ? power_of_two(1 - kRealPrecision) : 0);
  return {std::max<mpq_class>(value - slack, -1), std::min<mpq_class>(value + slack, 1)};
}

// The root of a rational that is a perfect power.
std::optional<Rationals> exact_root(const Rationals& x, const mpz_class& degree) {
  if (!x.single() || x.lo < 0 || degree > kMaxBits) return std::nullopt;
  mpq_class root;
  if (mpz_root(root.get_num_mpz_t(), x.lo.get_num_mpz_t(), degree.get_ui()) == 0 ||
      mpz_root(root.get_den_mpz_t(), x.lo.get_den_mpz_t(), degree.get_ui()) == 0)
    return std::nullopt;
  return Rationals{root, root};
}

std::optional<Rationals> power(const Rationals& base, const Rationals& exponent) {
  if (exponent.single()) {
    const auto root = exponent.lo.get_den() == 1 ? base : exact_root(base, exponent.lo.get_den());
    const mpz_class count = abs(exponent.lo.get_num());
    if (root && count * std::max(bits_of(root->lo), bits_of(root->hi)) <= kMaxBits) {
      const Rationals result = natural_power(*root, count.get_ui());
      return exponent.lo >= 0 ? result : quotient({1, 1}, result);
    }
  }
  const auto logarithm = increasing(mpfr_log2, base);
  if (!logarithm) return std::nullopt;
  return increasing(mpfr_exp2, corners(*logarithm, exponent, std::multiplies<mpq_class>()));
}

std::optional<Span<double>> beyond_integers(Function function, const Span<double>& a, const Span<double>& b) {
  if (function != Function::Power || !b.single() || b.lo < 0 || b.lo > 53) return std::nullopt;
  return natural_power(a, static_cast<unsigned>(b.lo));
}

std::optional<Rationals> beyond_integers(Function function, const Rationals& a, const Rationals& b) {
  switch (function) {
    case Function::Floor: return Rationals{floor_of(a.lo), floor_of(a.hi)};
    case Function::Ceil: return Rationals{ceil_of(a.lo), ceil_of(a.hi)};
    case Function::Round: return Rationals{round_of(a.lo), round_of(a.hi)};
    case Function::Divide: return quotient(a, b);
    case Function::Power: return power(a, b);
    case Function::Sqrt: {
      const auto root = exact_root(a, 2);
      return root ? root : increasing(mpfr_sqrt, a);
    }
    case Function::Rsqrt: {
      const auto root = beyond_integers(Function::Sqrt, a, b);
      return root ? quotient({1, 1}, *root) : std::nullopt;
    }
    case Function::Exp: return increasing(mpfr_exp, a);
    case Function::Log: return increasing(mpfr_log, a);
    case Function::Log2: return increasing(mpfr_log2, a);
    case Function::Tanh: return increasing(mpfr_tanh, a);
    case Function::Erf: return increasing(mpfr_erf, a);
    case Function::Sin: return wave(mpfr_sin, a);
    case Function::Cos: return wave(mpfr_cos, a);
    default: TPCHECK_UNREACHABLE();
  }
}

// A function of one operand ignores `b`.
template <class Value>
std::optional<Span<Value>> combine(const Term& term, const Span<Value>& a, const Span<Value>& b) {
  using Result = Span<Value>;
  const auto same = [&] { return a.single() && b.single() && a.lo == b.lo; };
  const auto apart = [&] { return a.hi < b.lo || b.hi < a.lo; };
  switch (term.function) {
    case Function::Negate: return Result{-a.hi, -a.lo};
    case Function::Abs: return magnitude(a);
    case Function::Add: return Result{a.lo + b.lo, a.hi + b.hi};
    case Function::Subtract: return Result{a.lo - b.hi, a.hi - b.lo};
    case Function::Multiply: return corners(a, b, std::multiplies<Value>());
    case Function::FloorDivide: return floor_quotient(a, b);
    case Function::Modulo: return modulo(a, b, term.whole);
    case Function::Min: return Result{std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Function::Max: return Result{std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Function::Less: return truth<Value>(a.hi < b.lo, a.lo >= b.hi);
    case Function::LessEqual: return truth<Value>(a.hi <= b.lo, a.lo > b.hi);
    case Function::Equal: return truth<Value>(same(), apart());
    case Function::NotEqual: return truth<Value>(apart(), same());
    case Function::Not: return truth<Value>(is_zero(a), !holds_zero(a));
    case Function::And: return truth<Value>(!holds_zero(a) && !holds_zero(b), is_zero(a) || is_zero(b));
    case Function::Or: return truth<Value>(!holds_zero(a) || !holds_zero(b), is_zero(a) && is_zero(b));
    default: return beyond_integers(term.function, a, b);
  }
}

Extent extent_of(const Sizes& sizes, int dim) { return {sizes[dim], sizes[dim]}; }
Extent extent_of(const SizeBox& box, int dim) { return box[dim]; }

// Holds the value at every size. Nothing if some size may give no finite value.
template <class Value, class Dims>
std::optional<Span<Value>> evaluate(const Term& term, const Dims& dims) {
  switch (term.kind) {
    case Term::Kind::Infinity: return std::nullopt;
    case Term::Kind::Dim: {
      const Extent extent = extent_of(dims, term.dim);
      return Span<Value>{static_cast<Value>(extent.lo), static_cast<Value>(extent.hi)};
    }
    case Term::Kind::Constant:
      if constexpr (std::is_same_v<Value, double>) {
        if (std::isnan(term.small_integer)) return std::nullopt;
        return Span<Value>{term.small_integer, term.small_integer};
      } else {
        return Span<Value>{term.constant, term.constant};
      }
    case Term::Kind::Apply: break;
  }
  const auto operand = [&](int index) { return evaluate<Value>(term.operands[index].term(), dims); };
  const auto a = operand(0);
  if (!a) return std::nullopt;
  if (term.function == Function::Where) {
    if (is_zero(*a) || !holds_zero(*a)) return operand(is_zero(*a) ? 2 : 1);
    const auto chosen = operand(1);
    const auto other = operand(2);
    return chosen && other ? std::optional(hull(*chosen, *other)) : std::nullopt;
  }
  // `N > 0 and D % N == 0` has a value at N = 0.
  const bool settled = term.function == Function::And ? is_zero(*a) : term.function == Function::Or && !holds_zero(*a);
  const auto b = settled || term.operands.size() == 1 ? a : operand(1);
  if (!b) return std::nullopt;
  auto result = combine(term, *a, *b);
  if (result && !(in_reach(result->lo) && in_reach(result->hi))) return std::nullopt;
  return result;
}

Range rounded_range(const Term& term, const SizeBox& box, mpfr_rnd_t lower, mpfr_rnd_t upper) {
  if (term.kind == Term::Kind::Infinity) return {sgn(term.constant) * kInfinity, sgn(term.constant) * kInfinity};
  if (const auto quick = evaluate<double>(term, box)) return {quick->lo + 0.0, quick->hi + 0.0};
  const auto span = evaluate<mpq_class>(term, box);
  if (!span) return {-kInfinity, kInfinity};
  return {to_double(span->lo, lower), to_double(span->hi, upper)};
}

template <class Dims>
Extent integer_range(const Term& term, const Dims& dims) {
  using Limits = std::numeric_limits<int64_t>;
  if (const auto quick = evaluate<double>(term, dims))
    return {static_cast<int64_t>(quick->lo), static_cast<int64_t>(quick->hi)};
  const auto span = evaluate<mpq_class>(term, dims);
  if (!span) return {Limits::min(), Limits::max()};
  const auto clamped = [](const mpq_class& x) {
    return std::clamp<mpz_class>(x.get_num(), Limits::min(), Limits::max()).get_si();
  };
  return {clamped(ceil_of(span->lo)), clamped(floor_of(span->hi))};
}

}  // namespace

Number Formula::value(const Sizes& sizes) const {
  if (term_->kind == Term::Kind::Infinity) {
    const double end = range({}).lo;
    return {end, end, end, ""};
  }
  const auto span = evaluate<mpq_class>(*term_, sizes);
  if (!span) return {kNaN, kNaN, kNaN, ""};
  return {to_double(span->lo, MPFR_RNDD), to_double(span->hi, MPFR_RNDU),
          to_double((span->lo + span->hi) / 2, MPFR_RNDN), span->single() ? span->lo.get_str() : ""};
}

Range Formula::range(const SizeBox& box) const { return rounded_range(*term_, box, MPFR_RNDD, MPFR_RNDU); }
Range Formula::inner_range(const SizeBox& box) const { return rounded_range(*term_, box, MPFR_RNDU, MPFR_RNDD); }

int64_t Formula::integer(const Sizes& sizes) const {
  const Extent extent = integer_range(*term_, sizes);
  TPCHECK_ASSERT(extent.fixed());
  return extent.lo;
}

Extent Formula::extent(const SizeBox& box) const { return integer_range(*term_, box); }

std::string Formula::text() const { return term_->text; }

std::optional<mpq_class> exact_constant(const Formula& formula) {
  const auto span = evaluate<mpq_class>(formula.term(), SizeBox());
  return span && span->single() ? std::optional(span->lo) : std::nullopt;
}

bool certainly(const Formula& condition, const SizeBox& box) {
  const Range range = condition.range(box);
  return range.lo > 0 || range.hi < 0;
}

Shape shape_at(const SymbolicShape& shape, const Sizes& sizes) {
  Shape result(shape.size());
  std::transform(shape.begin(), shape.end(), result.begin(), [&](const Formula& axis) { return axis.integer(sizes); });
  return result;
}

std::string to_string(const SymbolicShape& shape) {
  std::vector<std::string> axes(shape.size());
  std::transform(shape.begin(), shape.end(), axes.begin(), [](const Formula& axis) { return axis.text(); });
  return fmt::format("[{}]", fmt::join(axes, ", "));
}

}  // namespace tpcheck
