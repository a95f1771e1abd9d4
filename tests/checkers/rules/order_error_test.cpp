#include "checkers/rules/order_error.h"

#include <fmt/core.h>

#include "checkers/rules/kernel_order.h"
#include "numeric/random.h"
#include "program/parser.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

// After Catch2, which it needs.
#include <rapidcheck/catch.h>

namespace tpcheck::test {
namespace {

using Join = SumOrder::Join;
using Lane = SumOrder::Lane;
using Mode = Rounding::Mode;

// Every value that a sum can have, with the least and greatest that it can lose on the way.
class ExhaustiveAdder {
 public:
  using Sum = std::map<double, Range>;

  ExhaustiveAdder(const SumOrder& order, const Rounding& acc, std::vector<Sum> terms)
      : order_(order), acc_(acc), terms_(std::move(terms)) {}

  Sum term(int64_t k) const { return terms_[k % terms_.size()]; }
  Sum lane(int64_t lane) const {
    return in_turn(order_.terms_in(lane), [&](int64_t i) { return term(order_.term(lane, i)); });
  }
  Sum in_turn(int64_t count, const auto& sum_of) const {
    Sum sum = {{0, {}}};
    for (int64_t i = 0; i < count; ++i) sum = join(sum, sum_of(i));
    return sum;
  }
  Sum join(const Sum& left, const Sum& right) const {
    const std::vector<Direction> ways = acc_.mode == Mode::Nearest      ? std::vector{Direction::Nearest}
                                        : acc_.mode == Mode::TowardZero ? std::vector{Direction::TowardZero}
                                                                        : std::vector{Direction::Down, Direction::Up};
    Sum all;
    for (const auto& [a, of_a] : left) {
      for (const auto& [b, of_b] : right) {
        for (const Direction way : ways) {
          const double sum = round_unbounded(a + b, acc_.type, way);
          const Range lost = {of_a.lo + of_b.lo + (a + b - sum), of_a.hi + of_b.hi + (a + b - sum)};
          Range& known = all.try_emplace(sum, lost).first->second;
          known = {std::min(known.lo, lost.lo), std::max(known.hi, lost.hi)};
        }
      }
    }
    return all;
  }

  double worst() {
    double most = 0;
    for (const auto& entry : join(OrderWalk(order_, *this, terms_.size() == 1).total(), {{0, {}}}))
      most = std::max({most, -entry.second.lo, entry.second.hi});
    return most;
  }

 private:
  SumOrder order_;
  Rounding acc_;
  std::vector<Sum> terms_;
};

// The multiples of 2^quantum in a range that have at most this many bits.
ExhaustiveAdder::Sum values_in(const Enclosure& range, int bits) {
  ExhaustiveAdder::Sum values;
  const double step = power_of_two(range.quantum);
  for (auto steps = static_cast<int64_t>(range.lo / step); static_cast<double>(steps) * step <= range.hi; ++steps) {
    const double x = static_cast<double>(steps) * step;
    if (x == 0 || exponent_of(x) - quantum_of(x) < bits) values[x] = {};
  }
  return values;
}

SumOrder some_order(int64_t length) {
  const int64_t run = *rc::gen::element(2, 4);
  const int64_t runs = (length + run - 1) / run;
  return *rc::gen::element(
      SumOrder{length}, SumOrder{length, length}, SumOrder{length, run},
      SumOrder{length, 8, 2, Lane::InTurn, Join::Sheet}, SumOrder{length, 3, run, Lane::InTurn, Join::InTurn},
      SumOrder{length, runs, run, Lane::InTurn, Join::InTurn}, SumOrder{length, runs, run, Lane::Scan, Join::InTurn},
      SumOrder{length, runs, run, Lane::Scan, Join::Neighbours});
}

Rounding some_accumulator() {
  return {*rc::gen::element(Scalar::E5M2, Scalar::E4M3),
          *rc::gen::element(Mode::Nearest, Mode::Nearest, Mode::Nearest, Mode::TowardZero, Mode::Stochastic)};
}

int64_t some_count(int64_t least, int64_t most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

TEST_CASE("the bound for alike terms holds the true worst case of a narrow accumulator", "[order]") {
  double ratios = 0;
  int count = 0;
  rc::prop("in every order", [&] {
    const rules::OrderedSum sum = {some_order(some_count(1, 24)), some_accumulator()};
    const auto bits = static_cast<int>(some_count(1, 6));
    const auto quantum = static_cast<int>(some_count(-11, -3));
    const double largest = std::ldexp(static_cast<double>(some_count(1, 100)), quantum);
    const auto values = values_in({-largest, largest, static_cast<int16_t>(quantum)}, bits);
    const double worst = ExhaustiveAdder(sum.order, sum.acc, {values}).worst();
    const rules::AlikeTerms terms = {values.rbegin()->first, quantum, bits};
    const double bound = rules::error_in_order(sum, terms, true).value;
    RC_ASSERT(worst <= bound);
    RC_ASSERT(bound <= rules::error_in_order(sum, terms, false).value);
    if (worst == 0) return;
    ratios += bound / worst;
    ++count;
  });
  REQUIRE(count > 50);
  CHECK(ratios / count < 1.5);
}

TEST_CASE("the bound for terms with their own ranges holds the true worst case", "[order]") {
  double ratios = 0;
  int count = 0;
  rc::prop("in every order", [&] {
    const rules::OrderedSum sum = {some_order(some_count(2, 16)), some_accumulator()};
    std::vector<rules::OrderedTerm> terms;
    std::vector<ExhaustiveAdder::Sum> values;
    for (int64_t k = 0; k < sum.order.length; ++k) {
      const auto quantum = static_cast<int>(some_count(-8, -5));
      const auto [lo, hi] = std::minmax({some_count(-20, 40), some_count(-20, 40)});
      terms.push_back({between(std::ldexp(lo, quantum), std::ldexp(hi, quantum), quantum)});
      values.push_back(values_in(terms.back().value, 64));
    }
    const double worst = ExhaustiveAdder(sum.order, sum.acc, values).worst();
    const double bound = rules::error_in_order(sum, terms).value;
    RC_ASSERT(worst <= bound);
    if (worst == 0) return;
    ratios += bound / worst;
    ++count;
  });
  REQUIRE(count > 50);
  CHECK(ratios / count < 1.6);
}

TEST_CASE("the bounds for tensor cores hold their error, with subnormal factors too", "[order]") {
  double nearest = 0;
  rc::prop("on every generation", [&] {
    const Scalar type = *rc::gen::element(Scalar::F16, Scalar::BF16, Scalar::TF32);
    const rules::OrderedSum sum = {{.length = some_count(1, 40), .lane = Lane::TensorCores, .factors = type},
                                   {},
                                   *rc::gen::element(Generation::Ampere, Generation::Hopper)};
    const int least = format_of(type).min_exponent;
    const double top = round_to(
        std::ldexp(static_cast<double>(some_count(16, 31)), *rc::gen::element(-4, least / 2 - 6, least - 7)), type);
    const auto exponent = [&](double x) { return std::max(exponent_of(x), least); };
    const rules::AlikeTerms alike = {top * top, 2 * spacing_exponent(type, 0), 2 * format_of(type).precision,
                                     2 * exponent(top)};
    const double for_all = rules::error_in_order(sum, alike, true).value;
    Random random(some_count(0, 1 << 30));
    for (int trial = 0; trial < 200; ++trial) {
      std::vector<double> a;
      std::vector<double> b;
      std::vector<rules::OrderedTerm> terms;
      Enclosure exact = point(0);
      for (int64_t k = 0; k < sum.order.length; ++k) {
        const double sign = trial % 4 == 0 && random.below(2) == 0 ? -1 : 1;
        const int halvings = random.below(2) == 0 ? 0 : static_cast<int>(random.below(14));
        for (auto* factors : {&a, &b})
          factors->push_back(round_to(std::ldexp(top * (1 - random.uniform() / 4), -halvings), type));
        a.back() *= sign;
        terms.push_back({point(a[k] * b[k]), exponent(a[k]) + exponent(b[k])});
        exact = exact + terms.back().value;
      }
      const double error = mignitude(exact - point(add_in_order(sum.order, a, b, {}, sum.generation)));
      RC_ASSERT(error <= for_all);
      RC_ASSERT(error <= rules::error_in_order(sum, terms).value);
      if (error > 0) nearest = std::max(nearest, error / for_all);
    }
  });
  CHECK(nearest > 0.7);
}

TEST_CASE("a proof covers each kernel that its sizes may select", "[order]") {
  const auto error_of = [](const std::string& sizes) {
    return Subject("dim N " + sizes + "\ninput x : f32[N] in [0, 1]\noutput y : f32 = sum(x)\n", Kernels::BuiltIn)
        .proved_error();
  };
  // A warp takes 4095 terms, and a block 4096.
  CHECK(error_of("= 4095") > 3 * error_of("= 4096"));
  CHECK(error_of("in 4000..4100") >= error_of("= 4095"));
}

TEST_CASE("a sum in f64 counts rounding integers that f64 does not hold", "[order]") {
  const auto error_of = [](const std::string& end, const std::string& result) {
    return Subject(fmt::format("input a : i64[1, 1] in [0, {0}]\ninput b : i64[1, 1] in [0, {0}]\n"
                               "input x : i64[2] in [0, {0}]\noutput y : f64 = {1}\n",
                               end, result),
                   Kernels::BuiltIn)
        .proved_error();
  };
  // Each operand may lose 256, and the addition 512.
  CHECK(error_of("4e18", "sum(x, acc = f64, order = sequential)") >= 1024);
  CHECK(error_of("4e18", "matmul(a, b, acc = f64)") >= 2 * 256 * 4e18);
  CHECK(error_of("1e7", "matmul(a, b, acc = f64)") == 0);
}

TEST_CASE("sequential dots are bounded as well as by Gappa and FPTaylor", "[order]") {
  const auto [length, peer] = GENERATE(table<int, double>({{16, 5.54e-6}, {64, 8.33e-5}, {256, 1.310e-3}}));
  const Subject subject(fmt::format("math ieee\ninput a : f32[1, {0}] in [-1, 1]\ninput b : f32[{0}, 1] in [-1, 1]\n"
                                    "output y : f32 = matmul(a, b, order = sequential)\n",
                                    length),
                        Kernels::BuiltIn);
  CHECK(subject.proved_error() <= peer);
  CHECK(subject.proved_error() > 0.9 * peer);
}

TEST_CASE("the order that a proof takes is put in words", "[order]") {
  const auto words = [](const std::string& result, Kernels kernels = Kernels::BuiltIn) {
    const Program program = parse_program(
        "dim N in 64..5000\ninput x : f32[N]\ninput a : bf16[4, 512]\noutput y : f32 = " + result, "words.tp");
    const Plan plan(program, kernels);
    std::string all;
    for (NodeId id = 0; id < std::ssize(program.nodes); ++id) all += rules::describe_order(plan, id);
    return all;
  };
  CHECK(words("sum(x)") == "32 strided lanes, joined in a tree; or 256 strided lanes, joined in a tree");
  CHECK(words("matmul(a, transpose(a))") == "one chain of bf16 tensor-core instructions");
  CHECK(words("cumsum(a)") == "trees of 32 terms, added in turn");
  CHECK(words("softmax(a, order = pairwise)") == "a pairwise tree");
  CHECK(words("amax(x) + sum(x, order = sequential)").empty());
  CHECK(words("sum(x)", Kernels::Any).empty());
}

}  // namespace
}  // namespace tpcheck::test
