// A function that is monotone across a cell is found at the cell's ends, in plain arithmetic. SLEEF errs by an ulp, and
// by 1.5 in erfc, so a relative kError covers it and five more roundings.
#include "reference/plain_functions.h"

#include "core/arithmetic.h"
#include "numeric/lane_targets.h"
#include "reference/elementwise.h"
#include "reference/grid.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/plain_functions.cpp"
#include <hwy/foreach_target.h>

#include "numeric/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tpcheck::reference::HWY_NAMESPACE {
namespace {

using namespace tpcheck::HWY_NAMESPACE;

using F = op::Function;

constexpr double kError = 0x1p-50;
// No exponential within this overflows, or comes near underflow.
constexpr double kLargestExponent = 600;

// `argument` gives SLEEF's argument for an end, and `value` the function's bracket from the end and SLEEF's result.
template <class Argument, class Value, class Covers>
HWY_INLINE Leftovers at_ends(Library function, Enclosures row, Enclosure* results, const Argument& argument,
                             const Value& value, const Covers& covers) {
  std::array<double, kChunk> of_lo, of_hi;
  const size_t padded = count_parts(std::ssize(row), Total::kStrands) * Total::kStrands;
  std::fill(&of_lo[0] + row.size(), &of_lo[0] + padded, 1);
  std::fill(&of_hi[0] + row.size(), &of_hi[0] + padded, 1);
  Truths is_wide = all_lanes(false);
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    is_wide = is_wide | (x.lo < x.hi);
    at.put(argument(x.lo), of_lo.data());
    at.put(argument(x.hi), of_hi.data());
  });
  const bool has_two_ends = any(is_wide);
  library_values(function, of_lo.data(), of_lo.data(), padded);
  if (has_two_ends) library_values(function, of_hi.data(), of_hi.data(), padded);
  Leftovers left;
  for_each_place(std::ssize(row), [&](Place at) {
    const Cells x = at(row);
    const Cells first = value(x.lo, at(of_lo.data()));
    const Cells last = has_two_ends ? value(x.hi, at(of_hi.data())) : first;
    at.put(between(min(first.lo, last.lo), max(first.hi, last.hi)), results);
    at.leave(is_ordinary(x) & covers(x), left);
  });
  return left;
}

HWY_INLINE Cells around(Reals y, Reals error, Reals least = -kInfinity, Reals greatest = kInfinity) {
  return {max(y - abs(y) * error, least), min(y + abs(y) * error, greatest)};
}

// The tanh form of GELU is x sigmoid(t) for this t, which errs by less than 2^-49 of itself.
HWY_INLINE Reals cubic(Reals x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * (kLinear + kLinear * 0.044715 * (x * x));
}

std::optional<Leftovers> function_in_lanes(F function, Enclosures row, Enclosure* results) {
  const auto same = [](Reals x) { return x; };
  const auto negated = [](Reals x) { return -x; };
  const auto is_moderate = [](const Cells& x) { return magnitude(x) <= kLargestExponent; };
  const Valley valley = valley_of(function);
  const auto misses_valley = [&](const Cells& x) { return (x.lo == x.hi) | (x.hi < valley.from) | (x.lo > valley.to); };
  const auto gated = [](Reals x, Reals gate, Reals error) { return around(x * gate, error, min(x, 0), max(x, 0)); };
  switch (function) {
    case F::Exp:
      return at_ends(
          Library::Exp, row, results, same, [](Reals x, Reals y) { return around(y, only(x != 0, kError)); },
          is_moderate);
    case F::Log:
    case F::Log2:
      return at_ends(
          function == F::Log ? Library::Log : Library::Log2, row, results, same,
          [](Reals, Reals y) { return around(y, kError); }, [](const Cells& x) { return x.lo > 0; });
    case F::Tanh:
    case F::Erf:
      return at_ends(
          function == F::Tanh ? Library::Tanh : Library::Erf, row, results, same,
          [](Reals, Reals y) { return around(y, kError, -1, 1); }, is_moderate);
    case F::Sigmoid:
      return at_ends(
          Library::Exp, row, results, negated,
          [](Reals x, Reals e) { return around(1 / (1 + e), only(x != 0, kError), 0, 1); }, is_moderate);
    case F::Silu:
      return at_ends(
          Library::Exp, row, results, negated, [&](Reals x, Reals e) { return gated(x, 1 / (1 + e), kError); },
          [&](const Cells& x) { return is_moderate(x) & misses_valley(x); });
    // An error of t reaches the sigmoid s times 1 - s, and t (1 - s) is below 0.28.
    case F::GeluTanh:
      return at_ends(
          Library::Exp, row, results, [](Reals x) { return -cubic(x); },
          [&](Reals x, Reals e) { return gated(x, 1 / (1 + e), 2 * kError * (1 + max(-cubic(x), 0))); },
          [&](const Cells& x) { return (cubic(magnitude(x)) <= kLargestExponent) & misses_valley(x); });
    // z errs by 2^-52 of itself, and erfc z by at most 2 z^2 + 1 times that, or half of it for negative z.
    case F::Gelu:
      return at_ends(
          Library::Erfc, row, results, [](Reals x) { return x * (-std::numbers::sqrt2 / 2); },
          [&](Reals x, Reals tail) { return gated(x, tail * 0.5, kError * (1.5 + only(x < 0, x * x * 0.26))); },
          [&](const Cells& x) { return (x.lo * x.lo <= 2 * kLargestExponent) & is_moderate(x) & misses_valley(x); });
    default: return std::nullopt;
  }
}

}  // namespace
}  // namespace tpcheck::reference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpcheck::reference {

namespace {

HWY_EXPORT(function_in_lanes);

bool is_two(const Enclosure& x) { return is_point(x) && x.lo == 2; }

}  // namespace

void elementwise_each(const Node& node, const std::array<Enclosures, 3>& operands, Enclosure* results) {
  using F = op::Function;
  const F function = std::get<op::Elementwise>(node.operation).function;
  const auto& [x, y, z] = operands;
  if (function == F::Add) return add_each(x, y, results);
  if (function == F::Subtract) return subtract_each(x, y, results);
  if (function == F::Multiply) return is_square(node) ? square_each(x, results) : multiply_each(x, y, results);
  if (function == F::Power && std::ranges::all_of(y, is_two)) return square_each(x, results);
  if (function == F::Divide) return divide_each(x, y, results);
  if (function == F::Max) return maximum_each(x, y, results);
  if (function == F::Min) return minimum_each(x, y, results);
  if (function == F::Sqrt) return root_each(x, results);
  if (function == F::Rsqrt) {
    std::array<Enclosure, kChunk> roots;
    root_each(x, roots.data());
    return divide_each(Row<double>(x.size(), point(1)), std::span(roots).first(x.size()), results);
  }
  if (function == F::Where) {
    for (size_t i = 0; i < x.size(); ++i)
      results[i] = is_point(x[i]) ? operands[x[i].lo != 0 ? 1 : 2][i] : choice(x[i], y[i], z[i]);
    return;
  }
  const std::optional<Leftovers> left = HWY_DYNAMIC_DISPATCH(function_in_lanes)(function, x, results);
  if (!left) return void(std::ranges::copy(elementwise<double>(node, operands), results));
  if (left->empty()) return;
  const Row<double> values = elementwise<double>(node, {each([&](int64_t i) { return operands[0][i]; }, *left)});
  for (size_t i = 0; i < values.size(); ++i) results[(*left)[i]] = values[i];
}

}  // namespace tpcheck::reference
#endif
