#include "program/formula.h"

#include <fmt/core.h>
#include <rapidcheck.h>

#include <cmath>
#include <numbers>

#include "program/case.h"
#include "tests/program/parsing.h"

namespace tpcheck {
namespace {

// Over the dims N and M.
Formula formula(const std::string& text) {
  const Program program =
      test::parse("dim N in 1..4096\ndim M in 1..64\noutput y = 0\nprove y in [-inf, " + text + "]");
  return program.claims[0].second;
}

Number number(const std::string& text) { return formula(text).value({6, 4}); }

// A random integer formula, with its value at N and M worked out here.
struct Sample {
  std::string text;
  int64_t value;
};

Sample sample(int depth, const Sizes& sizes) {
  if (depth == 0) {
    const int leaf = *rc::gen::resize(100, rc::gen::inRange(-4, 12));
    if (leaf < 6) return {fmt::format("({})", leaf), leaf};
    return {leaf % 2 == 0 ? "N" : "M", sizes[leaf % 2]};
  }
  const Sample a = sample(depth - 1, sizes);
  const Sample b = sample(*rc::gen::resize(100, rc::gen::inRange(0, depth)), sizes);
  const Sample divisor = *rc::gen::element(Sample{"2", 2}, Sample{"6", 6}, Sample{"(-3)", -3}, Sample{"M", sizes[1]});
  const int64_t remainder = (a.value % divisor.value + divisor.value) % divisor.value;
  const int64_t quotient = (a.value - remainder) / divisor.value;
  const auto written = [&](const char* form) { return fmt::format(fmt::runtime(form), a.text, b.text, divisor.text); };
  return *rc::gen::element(
      Sample{written("({0} + {1})"), a.value + b.value}, Sample{written("({0} - {1})"), a.value - b.value},
      Sample{written("({0} * {2})"), a.value * divisor.value}, Sample{written("({0} // {2})"), quotient},
      Sample{written("({0} % {2})"), remainder},
      Sample{written("ceil({0} / {2})"), quotient + (remainder != 0 ? 1 : 0)},
      Sample{written("min({0}, {1})"), std::min(a.value, b.value)},
      Sample{written("({0} >= {1})"), a.value >= b.value ? 1 : 0}, Sample{written("(-abs({0}))"), -std::abs(a.value)},
      Sample{written("({0} / {2} * {2})"), a.value},
      Sample{written("where({0}, {1}, {2})"), a.value != 0 ? b.value : divisor.value});
}

TEST_CASE("a simplified formula keeps its value, reads back from its text, and lies in its ranges", "[formula]") {
  REQUIRE(rc::check([] {
    for (int round = 0; round < 10; ++round) {
      const Sizes sizes = {*rc::gen::inRange<int64_t>(1, 4097), *rc::gen::inRange<int64_t>(1, 65)};
      const Sample drawn = sample(round % 4 + 1, sizes);
      const Formula parsed = formula(drawn.text);
      RC_LOG() << drawn.text << " became " << parsed.text() << "\n";
      RC_ASSERT(parsed.integer(sizes) == drawn.value);
      RC_ASSERT(parsed.value(sizes).ratio == std::to_string(drawn.value));
      RC_ASSERT(formula(parsed.text()).integer(sizes) == drawn.value);
      RC_ASSERT(parsed.extent(box_of(sizes)).fixed());
      const SizeBox box = {{1 + sizes[0] / 2, sizes[0] + round}, {sizes[1], sizes[1] + round % 3}};
      RC_ASSERT(parsed.extent(box).lo <= drawn.value && drawn.value <= parsed.extent(box).hi);
      RC_ASSERT(parsed.range(box).lo <= drawn.value && drawn.value <= parsed.range(box).hi);
    }
  }));
}

TEST_CASE("extents are tight where a dim is read twice", "[formula]") {
  const SizeBox box = {{1, 4096}, {1, 64}};
  const std::vector<std::pair<std::string, Extent>> rows = {
      {"N - N + 1", {1, 1}},        {"(N + N) // 2", {1, 4096}},         {"N - N // 2", {1, 2048}},
      {"N * M // M", {1, 4096}},    {"(N + 1) * M - N * M", {1, 64}},    {"(N - 1)^2", {0, 4095 * 4095}},
      {"ceil(N / 32)", {1, 128}},   {"(4 * N + 2) % 4", {2, 2}},         {"N % 8", {0, 7}},
      {"2^ceil(log2(M))", {1, 64}}, {"N * 2^50", {1LL << 50, 1LL << 62}}};
  for (const auto& [text, extent] : rows) {
    INFO(text);
    CHECK(formula(text).extent(box) == extent);
  }
}

TEST_CASE("arithmetic is exact, with Python's precedence", "[formula]") {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"0.1 + 0.2", "3/10"},  {"0.1 + 0.2 == 0.3", "1"},
      {"1.5e-3", "3/2000"},   {".5 + 2.", "5/2"},
      {"1E+2", "100"},        {"-2^2", "-4"},
      {"2^3^2", "512"},       {"2^-N", "1/64"},
      {"N / M", "3/2"},       {"7 - 2 - 1", "4"},
      {"-7 // 2", "-4"},      {"7 % -2", "-1"},
      {"round(2.5)", "2"},    {"round(-3.5)", "-4"},
      {"sqrt(0.01)", "1/10"}, {"M^-0.5", "1/2"},
      {"log2(M)", "2"},       {"not N < M and M", "1"},
      {"1 or 0 and 0", "1"},  {"2^53 + 1", "9007199254740993"},
      {"0 and 1 / 0", "0"},   {"rsqrt(M) + cos(0)", "3/2"}};
  for (const auto& [text, ratio] : rows) {
    INFO(text);
    CHECK(number(text).ratio == ratio);
  }
}

TEST_CASE("a number's doubles are those beside it, and the nearest is the compiler's", "[formula]") {
  const std::vector<std::pair<std::string, double>> rows = {{"0.1", 0.1},
                                                            {"-1e-5", -1e-5},
                                                            {"1 / 3", 1.0 / 3},
                                                            {"9007199254740993", 0x1p53},
                                                            {"9007199254740993.0000000000000000000001", 0x1p53 + 2},
                                                            {"2.4703282292062328e-324", 0x1p-1074},
                                                            {"1.7976931348623157e308", 1.7976931348623157e308},
                                                            {"sqrt(2)", std::numbers::sqrt2},
                                                            {"2^0.5", std::numbers::sqrt2},
                                                            {"exp(1)", std::numbers::e},
                                                            {"log(M) / 2", std::numbers::ln2},
                                                            {"sin(1)", 0.8414709848078965066525}};
  for (const auto& [text, nearest] : rows) {
    INFO(text);
    const Number value = number(text);
    CHECK(value.nearest == nearest);
    CHECK(value.hi == std::nextafter(value.lo, kInfinity));
    CHECK((value.lo == nearest || value.hi == nearest));
  }
  CHECK(number("0.1").hi == 0.1);
  CHECK(number("sqrt(2)").ratio.empty());
  CHECK(number("inf").lo == kInfinity);
  CHECK(formula("0.1 * N").inner_range({{1, 10}, {1, 1}}).lo == 0.1);
}

TEST_CASE("a formula must have a value at every size", "[formula]") {
  const auto refused = [](const std::string& text) { return test::error_from<LocatedError>([&] { formula(text); }); };
  CHECK(test::contains(refused("1 / (N - 100)"), "is undefined or too large when N = 100"));
  CHECK(test::contains(refused("sqrt(10 - M)"), "when M = 11"));
  CHECK(test::contains(refused("10^10^10"), "too large"));
  CHECK(test::contains(refused("inf - inf"), "undefined"));
  CHECK(test::contains(refused("floor(log(M) / log(2))"), "too near a jump to evaluate when M = 2"));
}

}  // namespace
}  // namespace tpcheck
