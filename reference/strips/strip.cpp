// In the derivations, v is a value, t its ideal, and |t - v| <= r |v| + s.
#include "reference/strips/strip.h"

#include <algorithm>
#include <numbers>

#include "core/arithmetic.h"
#include "reference/cell_store.h"

namespace tpcheck::reference::strips {
namespace {

constexpr double kRounding = 0x1p-53;
constexpr double kOfLibrary = 2 * kRounding;  // SLEEF errs by an ulp.
constexpr double kLargestOrdinary = 0x1p450;
constexpr int kLargestQuantum = 450;
// A shorter row is not worth a pass of its own.
constexpr int64_t kLongRow = 256;

void require(bool holds) {
  if (!holds) throw Declined();
}

// Whether a double holds each multiple of 2^quantum up to `size`. Rounding is monotone, so a rounded size will do.
bool holds_multiples(int quantum, double size) { return size == 0 || exponent_of(size) < quantum + 53; }

Strip with_errors(Strip x, double relative, double absolute) {
  require(x.sizes.largest <= kLargestOrdinary && x.sizes.least >= 1 / kLargestOrdinary);
  x.relative = relative * kMargin;
  // No later product of this bound with a value underflows.
  x.absolute = absolute > 0 ? std::max(absolute * kMargin, 0x1p-520) : 0;
  x.quantum = x.sizes.largest == 0 ? kLargestQuantum : x.quantum;
  require(x.relative <= kLargestRelative && x.absolute <= kLargestOrdinary);
  return x;
}

// All of the error as a share of |v|.
double share_of_error(const Strip& x) {
  require(x.absolute == 0 || std::ranges::count(x.values(), 0.0) == 0);
  const double share = x.relative + x.absolute / x.sizes.least;
  require(share <= kLargestRelative);
  return share;
}

struct Errors {
  double relative;
  double absolute;
};

// As for any difference, but taking away zero changes nothing. One that is not zero is at least 2^-502, so neither its
// square nor its product with a value underflows.
Errors errors_of_deviations(const Strip& x, const Strip& centre) {
  if (centre.is_exact() && centre.sizes.largest == 0) return {x.relative, x.absolute};
  return {kRounding, x.worst_error() + centre.worst_error()};
}

}  // namespace

void Arithmetic::set_shape(int64_t rows, int64_t width) {
  rows_ = rows;
  width_ = width;
}

Strip Arithmetic::blank(int64_t count) {
  const auto free = std::ranges::find_if(buffers_, [](const auto& buffer) { return buffer.use_count() == 1; });
  return {free != buffers_.end() ? *free : buffers_.emplace_back(new_cells<double>(capacity_)), count};
}

Strip Arithmetic::stored(Strip filled, Scalar type) {
  filled.sizes = magnitudes_of(filled.values());
  filled.quantum = spacing_exponent(type, filled.sizes.least);
  return with_errors(std::move(filled), 0, 0);
}

Strip Arithmetic::constant(const Enclosure& value) {
  require(value.specials == kNoSpecial && value.lo <= value.hi);
  Strip result = blank(1);
  const double middle = result.buffer[0] = (value.lo + value.hi) / 2;
  result.sizes = {middle == 0 ? kInfinity : std::abs(middle), std::abs(middle)};
  result.quantum = std::max<int>(value.quantum, spacing_exponent(Scalar::F64, middle));
  result.is_nonnegative = middle >= 0;
  return with_errors(std::move(result), value.lo == value.hi ? 0 : (value.hi - value.lo) / std::abs(middle), 0);
}

Strip Arithmetic::in_full(const Strip& x) {
  if (x.count == rows_ * width_) return x;
  Strip result = x;
  result.count = rows_ * width_;
  result.buffer = blank(result.count).buffer;
  spread(x.values(), result.values());
  return result;
}

Strip Arithmetic::applied(Loop loop, const Strip& a, const Strip& b) {
  const bool goes_by_rows = a.count != b.count && std::min(a.count, b.count) > 1;
  if (goes_by_rows && width_ < kLongRow) return applied(loop, in_full(a), in_full(b));
  Strip result = blank(std::max(a.count, b.count));
  result.sizes = {kInfinity, 0};
  const int64_t parts = goes_by_rows ? rows_ : 1;
  for (int64_t i = 0; i < parts; ++i) {
    const auto part = [&](const Strip& x) { return x.values().subspan(i * (x.count / parts), x.count / parts); };
    const Magnitudes own = apply(loop, part(a), part(b), part(result));
    require(own.largest <= kLargestOrdinary);
    result.sizes = {std::min(result.sizes.least, own.least), std::max(result.sizes.largest, own.largest)};
  }
  return result;
}

Strip Arithmetic::negated(const Strip& x) {
  Strip result = applied(Loop::Negate, x, x);
  result.quantum = x.quantum;
  return with_errors(std::move(result), x.relative, x.absolute);
}

// ||t| - |v|| <= |t - v|.
Strip Arithmetic::absolute(const Strip& x) {
  Strip result = applied(Loop::Abs, x, x);
  result.quantum = x.quantum;
  result.is_nonnegative = true;
  return with_errors(std::move(result), x.relative, x.absolute);
}

// A root halves a relative error.
Strip Arithmetic::root(const Strip& x) {
  Strip result = applied(Loop::Sqrt, x, x);
  result.is_nonnegative = true;
  return with_errors(std::move(result), share_of_error(x) / 2 + kRounding, 0);
}

// e^(v + d) is about e^v (1 + d).
Strip Arithmetic::exponential(const Strip& x) {
  require(x.sizes.largest <= kLargestOfExp);
  Strip result = applied(Loop::Exp, x, x);
  result.is_nonnegative = true;
  return with_errors(std::move(result), x.worst_error() + kErrorOfExp, 0);
}

// The slope of log erfc z is below 2 |z| + 2, by Abramowitz and Stegun's 7.1.13.
Strip Arithmetic::erfc(const Strip& z) {
  require(z.sizes.largest <= kLargestOfErfc);
  Strip result = applied(Loop::Erfc, z, z);
  result.is_nonnegative = true;
  return with_errors(std::move(result), z.worst_error() * (2 * z.sizes.largest + 2) + kErrorOfErfc, 0);
}

// The operands' errors add. Without cancellation |a| + |b| is the result, so the larger r serves for both.
Strip Arithmetic::sum_or_difference(Loop loop, const Strip& a, const Strip& b) {
  Strip result = applied(loop, a, b);
  result.quantum = std::min(a.quantum, b.quantum);
  result.is_nonnegative = loop == Loop::Add && a.is_nonnegative && b.is_nonnegative;
  const bool is_exact = a.is_exact() && b.is_exact() && holds_multiples(result.quantum, result.sizes.largest);
  const double own = is_exact ? 0 : kRounding;
  if (!result.is_nonnegative) return with_errors(std::move(result), own, a.worst_error() + b.worst_error());
  return with_errors(std::move(result), std::max(a.relative, b.relative) + own, a.absolute + b.absolute);
}

// |ta tb - a b| <= (ra + rb) |a b| + sa |b| + sb |a| + sa sb.
Strip Arithmetic::product(const Strip& a, const Strip& b) {
  Strip result = applied(Loop::Multiply, a, b);
  const bool are_exact = a.is_exact() && b.is_exact();
  result.quantum = are_exact ? a.quantum + b.quantum : 0;
  result.is_nonnegative = a.buffer == b.buffer || (a.is_nonnegative && b.is_nonnegative);
  const bool is_exact = are_exact && holds_multiples(result.quantum, result.sizes.largest);
  return with_errors(std::move(result), a.relative + b.relative + (is_exact ? 0 : kRounding),
                     a.absolute * (b.sizes.largest + b.absolute) + b.absolute * a.sizes.largest);
}

// As a product with 1 / b, whose error is as large a share of it as that of b is of b.
Strip Arithmetic::quotient(const Strip& a, const Strip& b) {
  Strip result = applied(Loop::Divide, a, b);
  result.is_nonnegative = a.is_nonnegative && b.is_nonnegative;
  return with_errors(std::move(result), a.relative + share_of_error(b) + kRounding, a.absolute / b.sizes.least);
}

// v + r |v| + s rises with v, and so does v - r |v| - s. So both commute with a minimum or a maximum.
Strip Arithmetic::extreme(Loop loop, const Strip& a, const Strip& b) {
  Strip result = applied(loop, a, b);
  result.quantum = std::min(a.quantum, b.quantum);
  result.is_nonnegative =
      loop == Loop::Max ? a.is_nonnegative || b.is_nonnegative : a.is_nonnegative && b.is_nonnegative;
  return with_errors(std::move(result), std::max(a.relative, b.relative), std::max(a.absolute, b.absolute));
}

// As for two terms. No partial sum exceeds the width times the largest term.
Strip Arithmetic::folded(Fold fold, const Strip& x) {
  Strip result = blank(rows_);
  result.sizes = fold_rows(fold, x.values(), result.values());
  result.quantum = x.quantum;
  result.is_nonnegative = x.is_nonnegative;
  const auto terms = static_cast<double>(width_);
  if (fold != Fold::Sum) return with_errors(std::move(result), x.relative, x.absolute);
  const double own = x.is_exact() && holds_multiples(x.quantum, terms * x.sizes.largest) ? 0 : sum_error(width_);
  if (x.is_nonnegative) return with_errors(std::move(result), x.relative + own, terms * x.absolute);
  return with_errors(std::move(result), 0, terms * (x.worst_error() + own * x.sizes.largest));
}

// As for products and their sum. By Cauchy-Schwarz, n magnitudes add up to at most the root of n times their squares.
Strip Arithmetic::squares_about(const Strip& x, const Strip& centre) {
  Strip result = blank(rows_);
  result.sizes = sum_squares({x.buffer.get(), width_, centre.values()}, result.values());
  result.is_nonnegative = true;
  const auto [r, s] = errors_of_deviations(x, centre);
  const auto terms = static_cast<double>(width_);
  const double magnitudes = std::sqrt(terms * result.sizes.largest);
  return with_errors(std::move(result), 2 * r + sum_error(width_), s * (2 * magnitudes + terms * s));
}

// As for a product.
Strip Arithmetic::scaled_about(const Strip& x, const Strip& centre, const Strip& factors) {
  Strip result = blank(x.count);
  result.sizes = scale_rows({x.buffer.get(), width_, centre.values()}, factors.values(), result.values());
  const auto [r, s] = errors_of_deviations(x, centre);
  return with_errors(std::move(result), r + share_of_error(factors) + kRounding, s * factors.sizes.largest);
}

Strip Arithmetic::library(Library function, const Strip& x) {
  Strip result = blank(x.count);
  const int64_t padded = count_parts(x.count, kSlack) * kSlack;
  std::fill(x.buffer.get() + x.count, x.buffer.get() + padded, 1);
  library_values(function, x.buffer.get(), result.buffer.get(), padded);
  result.sizes = magnitudes_of(result.values());
  switch (function) {
    // |log (1 + e)| is about |e|.
    case Library::Log: return with_errors(std::move(result), kOfLibrary, share_of_error(x));
    case Library::Log2: return with_errors(std::move(result), kOfLibrary, share_of_error(x) * std::numbers::log2e);
    // These are odd, and concave above zero, so they pass on no more than a relative error. Their slopes are
    // below 1.13.
    case Library::Tanh:
    case Library::Erf: return with_errors(std::move(result), x.relative + kOfLibrary, 1.13 * x.absolute);
    case Library::Sin:
    case Library::Cos: return with_errors(std::move(result), kOfLibrary, x.worst_error());
    case Library::Exp:
    case Library::Erfc:
    case Library::Log1p: break;
  }
  throw Declined();
}

}  // namespace tpcheck::reference::strips
