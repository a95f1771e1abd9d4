#include <fmt/format.h>

#include <functional>
#include <set>

#include "numeric/random.h"
#include "tests/checkers/solver/support.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

// The solver is told that integers are whole, as the rules would tell it, and not that anything is exact.
SolverAnswer exact(const Problem& p) {
  return p.ask({Claim::Kind::Exact}, [&](NodeId id) {
    const Node& node = p.program.nodes[id];
    if (node.operands.empty()) return NodeFacts{hull_of(p.ideal(id).cells()), 0};
    return NodeFacts{{-0x1p100, 0x1p100, 0, kNoSpecial}, kInfinity};
  });
}

TEST_CASE("a sum of whole numbers is exact up to the last length that fits", "[solver][sums]") {
  const auto [body, longest] = GENERATE(table<std::string, int64_t>({
      {"input a : i8[2, K] in [-127, 127]; input b : i8[K, 2] in [-127, 127]; output y : i32 = matmul(a, b, acc = i32)",
       133144},
      {"input a : u8[2, K]; input b : i8[K, 2]; output y : i32 = matmul(a - 128, b, acc = i32)", 131071},
      {"input a : i16[2, K]; input b : i16[K, 2]; output y : i64 = matmul(a, b, acc = i64)", -1},
      {"input a : i8[K]; output y : i16 = sum(a, acc = i16(sat))", 256},
      {"input a : u8[K]; output y : i16 = cumsum(a, acc = i16)", 128},
      {"input a : i8[2, K]; input b : i8[K, 2]; p : bf16 = a; q : bf16 = b; output y : f32 = matmul(p, q)", 1024},
      {"input a : bool[K]; output y : f32 = sum(a, acc = bf16)", 256},
      {"input a : i8[K] in [-2, 2]; output y : f32 = sum(a * 4, acc = f16)", 1024},
      {"input a : i8[K, 4]; output y : i32 = sum(sum(a, acc = i32), acc = i16(sat))", 64},
      // Intervals would stop at 1 and at 47 terms.
      {"input a : i16[K] in [-9999, 9999]; input b : i8[K]; output y : i16 = sum((a + b) - a, acc = i16)", 256},
      {"input a : i8[K]; input b : i8[K]; output y : i16 = sum(max(a, b) - min(a, b) - abs(a - b) + 30, acc = i16)",
       1092},
  }));
  CAPTURE(body);
  const auto with = [&, &body = body](int64_t last) { return Problem(fmt::format("dim K in 1..{}; {}", last, body)); };
  if (longest < 0) {
    CHECK(exact(with(1 << 24)).proved);
    return;
  }
  CHECK(exact(with(longest)).proved);
  const SolverAnswer answer = exact(with(3 * longest));
  CHECK_FALSE(answer.proved);
  CHECK(answer.sizes == Sizes{longest + 1});
}

TEST_CASE("only an accumulator that wraps may pass its end on the way", "[solver][sums]") {
  const auto with = [](const std::string& acc) {
    return exact(Problem(
        "input x : i8[4] in [100, 101]; param w : i8[4] = [1, 1, -1, -1]; output y : i32 = sum(x * w, acc = " + acc +
        ")"));
  };
  CHECK(with("i8").proved);
  CHECK_FALSE(with("i8(sat)").proved);
  CHECK(with("bf16").proved);
  CHECK_FALSE(with("e4m3").proved);
}

TEST_CASE("a sum that may start from its bias must hold that too", "[solver][sums]") {
  const auto with = [](const std::string& order) {
    return exact(Problem("input x : bool[200]; input c : i8 in [0, 100]; output y : f32 = sum(x, acc = bf16, order = " +
                         order + ") + c"));
  };
  CHECK_FALSE(with("any").proved);
  CHECK(with("sequential").proved);
}

TEST_CASE("a float accumulator may get its operands through f32", "[solver][sums]") {
  CHECK_FALSE(
      exact(Problem("input a : i16[1, 2]; input b : i16[2, 1]; output y : f64 = matmul(a, b, acc = f64)")).proved);
}

// Every result of every tree over terms that each take any value of their set.
std::set<double> all_results(const std::vector<std::set<double>>& terms, const std::function<double(double)>& round,
                             bool& is_exact_on_the_way) {
  std::vector<std::set<double>> of_subset(size_t{1} << terms.size());
  const auto add = [&](size_t subset, double value) {
    is_exact_on_the_way &= round(value) == value;
    of_subset[subset].insert(value);
  };
  for (size_t subset = 1; subset < of_subset.size(); ++subset) {
    const int first = std::countr_zero(subset);
    const size_t rest = subset & (subset - 1);
    for (const double term : terms[first]) {
      for (const double sum : rest == 0 ? std::set{0.0} : of_subset[rest]) add(subset, sum + term);
    }
  }
  return of_subset.back();
}

TEST_CASE("a product with real weights is proved exact only if it is, for every input and order", "[solver][sums]") {
  const std::vector<std::pair<std::string, Scalar>> accumulators = {
      {"i8", Scalar::I8},     {"i8(sat)", Scalar::I8}, {"u8", Scalar::U8},    {"u8(sat)", Scalar::U8},
      {"e4m3", Scalar::E4M3}, {"e5m2", Scalar::E5M2},  {"bf16", Scalar::BF16}};
  int exact_programs = 0;
  int proved = 0;
  constexpr int kPrograms = 280;
  for (int seed = 0; seed < kPrograms; ++seed) {
    Random random(seed);
    const auto& [acc, type] = accumulators[seed % accumulators.size()];
    const int64_t size = type == Scalar::E4M3 || type == Scalar::E5M2 ? 2 : 9;
    const int64_t length = 2 + random.below(4);
    const int64_t lo = random.below(2 * size) - size;
    const int64_t hi = lo + random.below(size);
    std::vector<std::string> rows;
    std::array<std::vector<std::set<double>>, 2> columns;
    for (int64_t k = 0; k < length; ++k) {
      const std::array weights = {random.below(2 * size + 1) - size, random.below(size + 1)};
      rows.push_back(fmt::format("[{}, {}]", weights[0], weights[1]));
      for (const int column : {0, 1}) {
        std::set<double>& term = columns[column].emplace_back();
        for (int64_t x = lo; x <= hi; ++x) term.insert(static_cast<double>(x * weights[column]));
      }
    }
    const bool wraps = acc == "i8" || acc == "u8";
    const auto round = [type = type](double x) { return round_to(x, type); };
    bool is_exact = true;
    for (const auto& terms : columns) {
      bool on_the_way = true;
      for (const double total : all_results(terms, round, on_the_way)) is_exact &= round(total) == total;
      is_exact &= wraps || on_the_way;
    }
    const std::string text = fmt::format(
        "input x : i8[1, {0}] in [{1}, {2}]; param w : i8[{0}, 2] = [{3}]; output y : i32 = matmul(x, w, acc = {4})",
        length, lo, hi, fmt::join(rows, ", "), acc);
    CAPTURE(text);
    const bool is_proved = exact(Problem(text)).proved;
    // Beyond its run of whole numbers, a float still holds some.
    CHECK((is_float(type) ? is_exact || !is_proved : is_exact == is_proved));
    exact_programs += is_exact ? 1 : 0;
    proved += is_proved ? 1 : 0;
  }
  CHECK(exact_programs < kPrograms * 3 / 4);
  CHECK(proved > exact_programs * 3 / 4);
}

}  // namespace
}  // namespace tpcheck::test
