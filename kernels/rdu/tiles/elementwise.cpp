// Elementwise functions, on the vector unit. + - * / and sqrt are correctly rounded, and keep subnormals. Every other
// real function is computed in f64 and rounded once.
#include <numbers>

#include "device/arithmetic.h"
#include "kernels/rdu/machine/vector_unit.h"
#include "kernels/rdu/tiles/kernels.h"

namespace tpcheck::rdu {
namespace {

using F = op::Function;

// One row of each operand. The result replaces the first.
template <class T>
struct Row {
  T* a;
  const T* b;
  int count;

  template <class Apply>
  void each(const Apply& function) const {
    for (int i = 0; i < count; ++i) a[i] = static_cast<T>(function(a[i], b[i]));
  }

  // `finish(x, f(argument(x)))`, in f64.
  template <class Argument, class Finish>
  void through(std::initializer_list<Library> functions, const Argument& argument, const Finish& finish) const {
    Lanes lanes;
    for (int i = 0; i < count; ++i) lanes[i] = argument(a[i]);
    for (const Library function : functions) apply(function, lanes.data(), count);
    for (int i = 0; i < count; ++i) a[i] = static_cast<T>(finish(a[i], lanes[i]));
  }
};

// The exponential of this is at most 1, so nothing overflows.
double falling(double x) { return -std::abs(x); }
double sigmoid(double x, double small) { return (x < 0 ? small : 1) / (1 + small); }
// x * gate, for a gate that vanishes faster than x grows: the limit at -inf is zero.
double gated(double x, double gate) { return gate == 0 ? std::copysign(0.0, x) : x * gate; }

// (1 + tanh z) / 2 is the sigmoid of 2z.
double twice_gelu_argument(double x) {
  return 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x);
}

template <std::floating_point T>
void apply_particular(F function, const Row<T>& x) {
  switch (function) {
    case F::Abs: return x.each([](T a, T) { return std::abs(a); });
    case F::Round: return x.each([](T a, T) { return std::rint(a); });
    case F::Floor: return x.each([](T a, T) { return std::floor(a); });
    case F::Ceil: return x.each([](T a, T) { return std::ceil(a); });
    case F::Sqrt: return x.each([](T a, T) { return std::sqrt(a); });
    case F::Rsqrt: return x.each([](double a, T) { return 1 / std::sqrt(a); });
    case F::Divide: return x.each([](T a, T b) { return a / b; });
    case F::Power: return x.each([](double a, double b) { return b == 2 ? a * a : std::pow(a, b); });
    case F::Exp: return apply(Library::Exp, x.a, x.count);
    case F::Log: return apply(Library::Log, x.a, x.count);
    case F::Log2: return apply(Library::Log2, x.a, x.count);
    case F::Tanh: return apply(Library::Tanh, x.a, x.count);
    case F::Erf: return apply(Library::Erf, x.a, x.count);
    case F::Sin: return apply(Library::Sin, x.a, x.count);
    case F::Cos: return apply(Library::Cos, x.a, x.count);
    case F::Sigmoid: return x.through({Library::Exp}, falling, sigmoid);
    case F::Silu:
      return x.through({Library::Exp}, falling, [](double a, double small) { return gated(a, sigmoid(a, small)); });
    case F::Softplus:
      return x.through({Library::Exp, Library::Log1p}, falling,
                       [](double a, double rest) { return maximum(a, 0.0) + rest; });
    case F::Gelu:
      return x.through(
          {Library::Erfc}, [](double a) { return -a / std::numbers::sqrt2; },
          [](double a, double twice) { return gated(a, twice / 2); });
    case F::GeluTanh:
      return x.through(
          {Library::Exp}, [](double a) { return falling(twice_gelu_argument(a)); },
          [](double a, double small) { return gated(a, sigmoid(a, small)); });
    default: TPCHECK_UNREACHABLE();
  }
}

// As in NumPy, the quotient is floored, and a zero divisor gives zeros.
std::pair<int64_t, int64_t> quotient_and_remainder(int64_t a, int64_t b) {
  if (b == 0) return {0, 0};
  if (b == -1) return {static_cast<int64_t>(0 - static_cast<uint64_t>(a)), 0};
  const bool is_past = a % b != 0 && (a % b < 0) != (b < 0);
  return {a / b - (is_past ? 1 : 0), a % b + (is_past ? b : 0)};
}

uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 != 0 ? base : 1;
  return result;
}

void apply_particular(F function, const Row<int64_t>& x) {
  using T = int64_t;
  switch (function) {
    case F::Abs: return x.each([](T a, T) { return a < 0 ? 0 - static_cast<uint64_t>(a) : a; });
    case F::Round:
    case F::Floor:
    case F::Ceil: return;
    case F::FloorDivide: return x.each([](T a, T b) { return quotient_and_remainder(a, b).first; });
    case F::Modulo: return x.each([](T a, T b) { return quotient_and_remainder(a, b).second; });
    case F::Power: return x.each(power);
    default: TPCHECK_UNREACHABLE();
  }
}

template <class T>
void apply_function(F function, const Row<T>& x) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (function) {
    case F::Negate: return x.each([](Wrapping a, T) { return -a; });
    case F::Add: return x.each(std::plus<Wrapping>());
    case F::Subtract: return x.each(std::minus<Wrapping>());
    case F::Multiply: return x.each(std::multiplies<Wrapping>());
    case F::Min: return x.each(minimum<T>);
    case F::Max: return x.each(maximum<T>);
    case F::Less: return x.each(std::less<>());
    case F::LessEqual: return x.each(std::less_equal<>());
    case F::Equal: return x.each(std::equal_to<>());
    case F::NotEqual: return x.each(std::not_equal_to<>());
    case F::Not: return x.each([](T a, T) { return a == 0; });
    case F::And: return x.each([](T a, T b) { return a != 0 && b != 0; });
    case F::Or: return x.each([](T a, T b) { return a != 0 || b != 0; });
    default: return apply_particular(function, x);
  }
}

}  // namespace

void run(Stage& stage, const op::Elementwise& operation) {
  std::vector<Scalar> types;
  for (View& operand : stage.operands) {
    types.push_back(operand.type);
    operand.layout = operand.layout.broadcast(stage.shape);
  }
  const bool selects = operation.function == F::Where;
  const std::span<const View> values = std::span(stage.operands).subspan(selects ? 1 : 0);
  const Sink result = stage.result();
  with_values(arithmetic_for(operation, types, stage.type), [&]<class T>() {
    stage.for_each_tile(result.layout.area(), [&](Unit& unit) {
      return [&, a = unit.tile<T>(), b = values.size() > 1 ? unit.tile<T>() : Tile<T>(),
              condition = selects ? unit.tile<double>() : Tile<double>()](const Window& window) mutable {
        load(values[0], window, a);
        if (values.size() > 1) load(values[1], window, b);
        if (selects) {
          load(stage.operands[0], window, condition);
          a.each([&](int row, int column) { a[row][column] = (condition[row][column] != 0 ? a : b)[row][column]; });
        } else {
          for (int row = 0; row < window.rows; ++row)
            apply_function<T>(operation.function, {a[row], (values.size() > 1 ? b : a)[row], window.columns});
        }
        store(a, window, result);
      };
    });
  });
}

}  // namespace tpcheck::rdu
