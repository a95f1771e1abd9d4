#include "checkers/rules/team_sum.h"

#include <fmt/core.h>

#include <numeric>

#include "program/parser.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

// A sum as normalize.cu forms it, beside the exact one.
struct AddedRow {
  explicit AddedRow(const Values& terms) {
    std::vector<float> lanes(terms.size() < 4096 ? 32 : 256);
    for (size_t i = 0; i < terms.size(); ++i)
      lanes[i % lanes.size()] = static_cast<float>(lanes[i % lanes.size()] + terms[i]);
    for (size_t count = lanes.size() / 2; count > 0; count /= 2) {
      for (size_t i = 0; i < count; ++i) lanes[i] = lanes[2 * i] + lanes[2 * i + 1];
    }
    const long double total = std::accumulate(terms.begin(), terms.end(), 0.0L);
    exact = static_cast<double>(total);
    error = static_cast<double>(std::abs(lanes[0] - total));
  }

  double exact;
  double error;
};

// For these lengths and some shorter ones.
rules::TeamSum team_sum(int64_t length, int64_t shorter_by = 0) {
  const Program program = parse_program("input x : f32\noutput y : f32 = x", "test.tp");
  return rules::TeamSum::of({}, {length - shorter_by, length}, Plan(program, Kernels::BuiltIn)).value();
}

// Mostly one value, with some others, which may all be in one lane.
Values two_levels(int64_t length, double usual, Random& random, const std::function<double()>& other) {
  Values row(length, usual);
  const int64_t stride = random.below(2) == 0 ? 1 : 32;
  const auto count = static_cast<int64_t>(std::pow(static_cast<double>(length), random.uniform()));
  for (int64_t i = 0; i < count; ++i) row[i * stride % length] = other();
  return row;
}

TEST_CASE("the error of a sum of squares is within its bound, and near it") {
  const int64_t length = GENERATE(3, 100, 1000, 4100);
  const Scalar type = GENERATE(Scalar::BF16, Scalar::F16, Scalar::F32);
  Random random(1, "squares");
  const rules::TeamSum sum = team_sum(length);
  double nearest = 0;
  for (int round = 0; round < 600; ++round) {
    const auto square = [&](double x) { return round_to(x, type) * round_to(x, type); };
    const double height = std::exp2(12 * random.uniform() * random.uniform());
    const Values terms = two_levels(length, square(1 + random.uniform()), random,
                                    [&] { return square(height * (1 + random.uniform() / 8)); });
    const AddedRow result(terms);
    const rules::PositiveTerms facts = {.least = std::ranges::min(terms),
                                        .largest = std::ranges::max(terms),
                                        .mean = Mag(result.exact) / static_cast<double>(length),
                                        .capacity = std::ldexp(1.0, 26 - 2 * format_of(type).precision)};
    const double bound = sum.relative_error(facts).value * result.exact;
    REQUIRE(result.error <= bound);
    REQUIRE(result.error <= team_sum(length + 70, 70).relative_error(facts).value * result.exact);
    if (bound > 0) nearest = std::max(nearest, result.error / bound);
  }
  CHECK(nearest > 0.25);
}

TEST_CASE("the error of a mean of few bits is within its bound by the deviation") {
  const int64_t length = GENERATE(4, 100, 1000, 4000, 8192);
  const Scalar type = GENERATE(Scalar::BF16, Scalar::F16);
  Random random(2, "means");
  const rules::TeamSum sum = team_sum(length);
  const auto count = static_cast<double>(length);
  double nearest = 0;
  for (int round = 0; round < 400; ++round) {
    const double usual = round_to(1 + random.uniform() * random.uniform(), type);
    const double small = std::exp2(-24 * random.uniform());
    const Values row =
        two_levels(length, usual, random, [&] { return round_to(small * (1 - random.uniform() / 8), type); });
    const AddedRow result(row);
    double squares = 0;
    for (const double x : row) squares += std::pow(x - result.exact / count, 2);
    const double bound = sum.error_per_term(usual, format_of(type).precision, std::sqrt(squares / count)).value;
    REQUIRE(result.error / count <= bound);
    REQUIRE(result.error / count <= sum.error_per_term(usual).value);
    nearest = std::max(nearest, result.error / count / bound);
  }
  // It charges each small element an ulp of the whole sum, though most lose only one of their lane's.
  CHECK(nearest > 0.02);
  if (length <= 4096) CHECK(sum.error_per_term(2, format_of(type).precision, 0) == 0);
}

struct Reach {
  std::string value;
  std::string range;
  double lo;
  double hi;
};

TEST_CASE("the proved range of a normalised row is the range that it can take") {
  const double e = std::exp(2.0);
  const double layer = 0.99 / std::sqrt(0.0099 + 0.01);
  const Reach reach = GENERATE_COPY(values<Reach>({
      {"softmax(x)", "-1, 1", 1 / (1 + 99 * e), e / (e + 99)},
      {"log_softmax(x)", "-1, 1", -std::log(1 + 99 * e), 2 - std::log(e + 99)},
      {"rmsnorm(x, eps = 0)", "1, 2", 1 / std::sqrt(3.97), 2 / std::sqrt(1.03)},
      {"rmsnorm(x, eps = 1)", "-7, 2", -7 / std::sqrt(1.49), 2 / std::sqrt(1.04)},
      {"l2norm(x, eps = 0)", "-3, -0.5", -3 / std::sqrt(33.75), -0.5 / std::sqrt(891.25)},
      {"layernorm(x, eps = 0.01)", "1, 2", -layer, layer},
  }));
  const Subject subject(fmt::format("input x : f32[100] in [{}]\noutput y : f32 = {}\n", reach.range, reach.value),
                        Kernels::BuiltIn);
  INFO(reach.value);
  const Enclosure range = subject.proved_range();
  CHECK(range.lo <= reach.lo);
  CHECK(range.lo >= reach.lo - 1e-4 * std::abs(reach.lo));
  CHECK(range.hi >= reach.hi);
  CHECK(range.hi <= reach.hi + 1e-4 * std::abs(reach.hi));
}

TEST_CASE("an RMSNorm of four values errs by seven half ulps") {
  const Subject subject("math ieee\ninput x : f32[4] in [-30, 30]\noutput y : f32 = rmsnorm(x, eps = 1e-5)\n",
                        Kernels::BuiltIn);
  CHECK(subject.proved_error() <= 7.01 * kHalfUlp);
  CHECK(subject.proved_error() >= 6.99 * kHalfUlp);
}

TEST_CASE("a user's LayerNorm is not charged a large result and a small deviation at once") {
  const Subject subject("input x : f32[768] in [-4, 4]\noutput y : f32 = layernorm(x, eps = 1e-5)\n");
  CHECK(subject.proved_error() <= 0.6);
  const Subject few_bits("input x : bf16[768] in [-50, 50]\noutput y : f32 = layernorm(x, eps = 1e-5)\n");
  CHECK(few_bits.proved_error() <= 2);
}

}  // namespace
}  // namespace tpcheck::test
