#include "numeric/interval.h"

#include <rapidcheck.h>

#include <functional>

#include "numeric/big_float.h"
#include "numeric/library.h"
#include "numeric/mag.h"
#include "numeric/random.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

// Wide enough to add any two doubles exactly.
using Exact = BigFloat<700>;

// Any finite double, with the ends of the range and short significands as likely as the rest.
double any_double(Random& random) {
  const std::array<int64_t, 4> exponents = {random.below(2047), random.below(70), 2046 - random.below(3),
                                            1023 - 30 + random.below(60)};
  const uint64_t fraction = (random.bits() >> 12) & (~uint64_t{0} << random.below(53));
  const double size = std::bit_cast<double>(static_cast<uint64_t>(exponents[random.below(4)]) << 52 | fraction);
  return random.below(2) == 0 ? size : -size;
}

void require_brackets(Ends<double> ends, const Ends<Exact>& exact) {
  RC_ASSERT((Exact(ends.down) <= exact.down && exact.up <= Exact(ends.up)));
  RC_ASSERT(ends.up <= next_up(next_up(ends.down)));
}

// A few values, and the least interval that holds them.
struct Sample {
  std::vector<double> members;
  Enclosure all = nothing();
};

Sample any_sample(Random& random) {
  constexpr std::array<double, 13> kValues = {0,      1,     -1,     0.5,       3,          -6,  0.1,
                                              -1e300, 1e300, 5e-324, kInfinity, -kInfinity, kNaN};
  Sample sample;
  for (int64_t count = 1 + random.below(3); count > 0; --count) {
    sample.members.push_back(kValues[random.below(kValues.size())]);
    sample.all = hull(sample.all, point(sample.members.back()));
  }
  return sample;
}

// `rounded` is a true value rounded to nearest, so it may have overflowed or underflowed.
bool may_round_to(const Enclosure& x, double rounded) {
  if (std::isinf(rounded) && has_reals(x) && (x.lo == rounded || x.hi == rounded)) return true;
  return overlap(x, point(rounded));
}

TEST_CASE("directed arithmetic brackets the exact result between neighbours", "[interval]") {
  REQUIRE(rc::check([](uint64_t seed) {
    Random random(seed);
    for (int i = 0; i < 300; ++i) {
      const double a = any_double(random);
      const double b = any_double(random);
      require_brackets(sum_ends(a, b), sum_ends(Exact(a), Exact(b)));
      require_brackets(product_ends(a, b), product_ends(Exact(a), Exact(b)));
      if (b != 0) require_brackets(quotient_ends(a, std::abs(b)), quotient_ends(Exact(a), Exact(std::abs(b))));
      require_brackets(root_ends(std::abs(a)), root_ends(Exact(std::abs(a))));
    }
  }));
}

TEST_CASE("exact results stay points, with their quantum", "[interval]") {
  const Enclosure result = (point(1.5) * point(6) + point(3)) / point(0.75) - sqrt(point(16));
  CHECK(is_point(result));
  CHECK(result.lo == 12);
  CHECK(result.quantum == 2);
  CHECK((between(-8.0, 8.0, 1) * between(0.0, 1.0, -4)).quantum == -3);
  CHECK((between(-8.0, 8.0, 1) / point(4)).quantum == -1);
  CHECK_FALSE(is_point(point(1) / point(3)));
}

TEST_CASE("an operation on intervals holds IEEE 754's result for all members", "[interval]") {
  using Value = const Enclosure&;
  struct Operation {
    std::function<Enclosure(Value, Value)> on_intervals;
    std::function<double(double, double)> on_members;
  };
  const auto defined = [](double a, double b, double result) { return std::isnan(a) || std::isnan(b) ? kNaN : result; };
  const std::vector<Operation> operations = {
      {std::plus<>(), std::plus<>()},
      {std::minus<>(), std::minus<>()},
      {std::multiplies<>(), std::multiplies<>()},
      {std::divides<>(), std::divides<>()},
      {[](Value a, Value) { return sqrt(a); }, [](double a, double) { return std::sqrt(a); }},
      {[](Value a, Value) { return square(a); }, [](double a, double) { return a * a; }},
      {[](Value a, Value) { return abs(a); }, [](double a, double) { return std::abs(a); }},
      {maximum<double>, [&](double a, double b) { return defined(a, b, std::max(a, b)); }},
      {minimum<double>, [&](double a, double b) { return defined(a, b, std::min(a, b)); }},
      {less<double>, [&](double a, double b) { return defined(a, b, a < b ? 1 : 0); }},
      {equal<double>, [&](double a, double b) { return defined(a, b, a == b ? 1 : 0); }},
  };
  Random random(1);
  for (int i = 0; i < 20000; ++i) {
    const Sample a = any_sample(random);
    const Sample b = any_sample(random);
    const size_t which = i % operations.size();
    const Enclosure result = operations[which].on_intervals(a.all, b.all);
    bool holds = true;
    for (const double x : a.members) {
      for (const double y : b.members) holds = holds && may_round_to(result, operations[which].on_members(x, y));
    }
    // Of single values, the result is one kind of value.
    const bool single = a.members.size() == 1 && b.members.size() == 1;
    const bool tight = !single || std::popcount(result.specials) + (has_reals(result) ? 1 : 0) == 1;
    if (!holds || !tight) FAIL("operation " << which << " on " << a.members[0] << " and " << b.members[0]);
  }
}

TEST_CASE("SLEEF's brackets hold MPFR's value", "[interval]") {
  using Precise = BigFloat<30>;
  const Library function = GENERATE(Library::Exp, Library::Log, Library::Log2, Library::Log1p, Library::Tanh,
                                    Library::Erf, Library::Erfc, Library::Sin, Library::Cos);
  const bool is_log = function == Library::Log || function == Library::Log2 || function == Library::Log1p;
  std::vector<double> arguments = {std::numeric_limits<double>::max(), 709.78, 709.79, 26.5, 27.2, 745.1, kInfinity};
  if (function == Library::Sin || function == Library::Cos) arguments.pop_back();
  for (uint64_t bits = 0; bits < 0x7f80; bits += 3) arguments.push_back(decode(bits, Scalar::BF16));
  Random random(2);
  for (int i = 0; i < 4000; ++i) arguments.push_back(std::abs(i % 2 == 0 ? any_double(random) : 5 * random.normal()));
  for (size_t i = 0, count = arguments.size(); i < count && !is_log; ++i) arguments.push_back(-arguments[i]);

  std::vector<Ends<double>> fast(arguments.size());
  library_ends(function, arguments, fast);
  const std::vector<Precise> precise_arguments(arguments.begin(), arguments.end());
  std::vector<Ends<Precise>> precise(arguments.size());
  library_ends(function, std::span<const Precise>(precise_arguments), std::span(precise));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const double value = to_double(precise[i].down, Direction::Nearest);
    const bool holds = Precise(fast[i].down) <= precise[i].down && precise[i].up <= Precise(fast[i].up);
    const bool tight = std::abs(value) > 1e300 || arguments[i] > 1e300 ||
                       fast[i].up - fast[i].down <= std::abs(value) * 0x1p-48 + 0x1p-950;
    if (!holds || !tight) FAIL("function " << static_cast<int>(function) << " at " << arguments[i]);
  }
  SUCCEED();
}

TEST_CASE("bounds round up", "[interval]") {
  CHECK((Mag(1) + 0x1p-80).value == next_up(1));
  CHECK((Mag(0x1p-600) * 0x1p-600).value > 0);
  CHECK((Mag(0) * kUnbounded).value == 0);
  CHECK_FALSE((Mag(1) / 0).bounded());
  CHECK(compounded(0.5).value == 1);
  CHECK_FALSE(compounded(1).bounded());
}

}  // namespace
}  // namespace tpcheck
