// The rules are near the true errors: permitted kernels come close to each bound, ordinary claims follow from them,
// and ordinary faults fall outside.
#include <fmt/core.h>
#include <rapidcheck.h>

#include <numeric>

#include "tests/checkers/rules/draws.h"
#include "tests/checkers/rules/subject.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

struct Tightness {
  std::string program;
  double factor;  // The proved error is at most this times the greatest that is found.
  Kernels kernels = Kernels::Any;
};

std::string unary(const std::string& value, const std::string& range, const std::string& type = "f32") {
  return fmt::format("input x : f32[64] in {}\noutput y : {} = {}\n", range, type, value);
}

std::string binary(const std::string& value) {
  return "input a : f32[64] in [1, 2]\ninput b : f32[64] in [1, 2]\noutput y : f32 = " + value + "\n";
}

TEST_CASE("a search comes near each proved error") {
  const Tightness tightness = GENERATE(values<Tightness>({
      {unary("x", "[-3, 3]", "bf16"), 1.01},
      {unary("x", "[-3, 3]", "f16(rz)"), 1.01},
      {unary("x", "[-3, 3]", "e4m3(sr)"), 1.01},
      {unary("x", "[-500, 500]", "e4m3(sat)"), 1.01},
      {unary("x", "[-100, 100]", "i8"), 1.01},
      {binary("a + b"), 1.01},
      {binary("a * b"), 1.01},
      {binary("a / b"), 2.1},
      {binary("a / b\nmath ieee"), 1.01},
      {binary("a ^ b"), 3},
      {binary("bf16(a) * bf16(b)"), 1.3},
      {binary("bf16(a) / bf16(b)"), 1.3},
      {binary("max(bf16(a), f16(b))"), 1.01},
      {unary("sqrt(x)", "[0, 2]"), 3},
      {unary("rsqrt(x)", "[0.9, 2]"), 1.5},
      {unary("exp(x)", "[-5, 4.2]"), 1.5},
      {unary("exp(x)\nmath ieee", "[-5, 4.2]"), 1.1},
      {unary("log(x)", "[0.1, 3]"), 2.1},
      {unary("log2(x)", "[0.1, 3]"), 2},
      {unary("sin(x)", "[-6, 6]"), 1.01},
      {unary("cos(x)", "[-100, 100]"), 1.01},
      {unary("tanh(x)", "[-5, 5]"), 2.1},
      {unary("tanh(x)\nallow tanh.approx", "[-5, 5]"), 1.01},
      {unary("erf(x)", "[-5, 5]"), 2.1},
      {unary("sigmoid(x)", "[-9, 9]"), 4},
      {unary("silu(x)", "[-9, 9]"), 3.5},
      {unary("softplus(x)", "[-9, 9]"), 1.6},
      {unary("gelu(x)", "[-9, 9]"), 4.5},
      {unary("gelu(x, approximate = tanh)", "[-9, 9]"), 6},
      {unary("sqrt(bf16(x))", "[1, 4]"), 1.6},
      {unary("exp(bf16(x))", "[-4, 4]"), 1.2},
      {unary("log(bf16(x))", "[1, 100]"), 1.1},
      {unary("tanh(bf16(x + 2) - 2)", "[-1, 1]"), 1.05},
      {unary("sigmoid(bf16(x + 2) - 2)", "[-1, 1]"), 1.05},
      {unary("gelu(bf16(x))", "[-2, 2]"), 1.05},
      {unary("bf16(x)^3", "[-2, 2]"), 1.1},
      {unary("round(bf16(x))", "[-9, 9]"), 1.01},
      {unary("sum(x)", "[0, 1]"), 2.5},
      {unary("sum(x, order = pairwise)", "[0, 1]"), 4.5},
      {unary("sum(x, acc = f16(rz))", "[0, 1]"), 2.2},
      {unary("sum(x, acc = bf16(sr))", "[0, 1]"), 1.5},
      {unary("sum(x)", "[0, 1]"), 13, Kernels::BuiltIn},
      {unary("sum(bf16(x))", "[0, 1]"), 1.4},
      {unary("cumsum(x, order = sequential)", "[0, 1]"), 2.5},
      {unary("mean(x)", "[0, 1]"), 5.5},
      {unary("logsumexp(x)", "[-9, 9]"), 3},
      {unary("softmax(x)", "[-9, 9]"), 8},
      {unary("softmax(x)", "[-9, 9]"), 15, Kernels::BuiltIn},
      {unary("softmax(x)", "[-9, 9]", "bf16"), 1.1},
      {unary("softmax(bf16(x))", "[-9, 9]"), 2.2},
      {unary("log_softmax(x)", "[-9, 9]"), 3.5},
      {unary("rmsnorm(x, eps = 1e-5)", "[-9, 9]"), 4},
      {unary("l2norm(x, eps = 1e-5)", "[-9, 9]"), 3.5},
      {unary("rmsnorm(bf16(x), eps = 1e-5)", "[-9, 9]"), 5.5},
      {unary("layernorm(x, eps = 1e-5)", "[-9, 9]"), 180},
      {unary("layernorm(x, eps = 1e-5)", "[-9, 9]"), 18, Kernels::BuiltIn},
  }));
  const Subject subject(tightness.program, tightness.kernels);
  double found = 0;
  for (int seed = 0; seed < 300; ++seed) found = std::max(found, subject.greatest_error(subject.random_case(seed), 12));
  INFO(tightness.program);
  CHECK(found <= subject.proved_error());
  CHECK(found * tightness.factor >= subject.proved_error());
}

std::string dot(const std::string& type, int length, const std::string& options = "", const std::string& more = "") {
  return fmt::format(
      "input a : {0}[1, {1}] in [-1, 1]\ninput b : {0}[{1}, 1] in [-1, 1]\n{3}\noutput y : f32 = matmul(a, b{2})\n",
      type, length, options, more);
}

// Factors a few steps below 1, each pair chosen so that `add(sum, product, k)` loses the most.
template <class Add>
std::vector<Values> lossy_factors(double step, int length, const Add& add) {
  std::vector<Values> factors(2);
  double sum = 0;
  for (int k = 0; k < length; ++k) {
    std::tuple<double, double, double> best = {-kInfinity, 1, 1};
    for (int i = 0; i < 32; ++i) {
      for (int j = i; j < 32; ++j) {
        const double a = 1 - i * step;
        const double b = 1 - j * step;
        // Smaller products would keep the sum in its lower binades for longer.
        best = std::max(best, {sum + a * b - add(sum, a * b, k) - 1e-9 * step * (i + j), a, b});
      }
    }
    factors[0].push_back(std::get<1>(best));
    factors[1].push_back(std::get<2>(best));
    sum = add(sum, factors[0].back() * factors[1].back(), k);
  }
  return factors;
}

double add_in_f32(double sum, double term, int) { return static_cast<float>(sum + term); }

TEST_CASE("sequential dot products are bounded by half an ulp of each partial sum") {
  const Subject bf16(dot("bf16", 4096, ", order = sequential"));
  CHECK(bf16.proved_error() <= 0.34);
  CHECK(bf16.greatest_error(bf16.case_of(lossy_factors(0x1p-8, 4096, add_in_f32)), 8) > 0.3);

  const auto [length, bound] = GENERATE(table<int, double>({{16, 5.55e-6}, {64, 8.34e-5}, {256, 1.311e-3}}));
  const Subject f32(dot("f32", length, ", order = sequential", "math ieee"));
  CHECK(f32.proved_error() <= bound);
  CHECK(f32.greatest_error(f32.case_of(lossy_factors(0x1p-12, length, add_in_f32)), 8) > bound * 0.7);
}

TEST_CASE("tensor cores err more than any tree that rounds to nearest") {
  // sm_80 cuts each product to a multiple of half an ulp of the sum, and truncates the sum after every 8.
  const auto add_aligned = [](double sum, double term, int k) {
    const double unit = std::exp2(std::floor(std::log2(std::max(sum, 1.0))) - 24);
    const double aligned = sum + std::floor(term / unit) * unit;
    return k % 8 == 7 ? round_to(aligned, Scalar::F32, Direction::TowardZero) : aligned;
  };
  const Subject subject(dot("f16", 4096));
  const double found = subject.greatest_error(subject.case_of(lossy_factors(0x1p-11, 4096, add_aligned)), 24);
  CHECK(found > Subject(dot("f16", 4096, ", order = sequential")).proved_error());
  CHECK(found <= subject.proved_error());
  CHECK(subject.proved_error() <= 0.42);
}

TEST_CASE("a softmax into bf16 is proved for any kernel") {
  const Subject subject("dim N in 1..4096\ninput x : bf16[8, N] in [-100, 100]\noutput y : bf16 = softmax(x)\n");
  CHECK(subject.proved_error() <= 0.005);
  CHECK(subject.proved_range().lo == 0);
  CHECK(subject.proved_range().hi == 1);
  CHECK(subject.proved_range().specials == kNoSpecial);
}

struct Provable {
  std::string value;  // Of x, with 256 columns in [-30, 30], and w in [-1, 1].
  double error;
  double size;
};

TEST_CASE("ordinary claims follow from the rules") {
  const Provable claim = GENERATE(values<Provable>({
      {"sum(w, order = sequential)", 0.0014, 256},
      {"sum(x * 100, acc = f16(sat))", 3e6, 2e6},
      {"sum(x > 0.5)", 0, 256},
      {"sum(round(x))", 0, 7680},
      {"matmul(softmax(x), transpose(w))", 2e-4, 1.001},
      {"matmul(w, reshape(softmax(amax(x, axis = 0)), [256, 1]))", 2e-4, 1.001},
      {"matmul(l2norm(x, eps = 1e-6), transpose(l2norm(w, eps = 1e-6)))", 5e-5, 1.001},
      {"matmul(rmsnorm(x, eps = 1e-5), transpose(w))", 0.01, 256.01},
      {"softmax(x * 0.1 + mask)", 1e-4, 1.001},
      {"e / sum(e, keepdims = true)", 1e-4, 1.001},
      {"x * rsqrt(mean(x * x, keepdims = true) + 1e-5)", 2e-4, 16.001},
      {"x / (max(amax(abs(x), keepdims = true), 1e-6) / 127)", 2e-4, 127.001},
      {"where(h > 0, h, 0.01 * h)", 0.2, 7681},
  }));
  std::string mask = "0";
  for (int i = 1; i < 256; ++i) mask += i < 100 ? ", 0" : ", -1e9";
  const Subject subject(fmt::format(
      "input x : bf16[4, 256] in [-30, 30]\ninput w : bf16[4, 256] in [-1, 1]\nparam mask : f32[256] = [{}]\n"
      "e = exp(x - amax(x, keepdims = true))\nh = matmul(x, transpose(w))\noutput y : f32 = {}\n",
      mask, claim.value));
  INFO(claim.value);
  CHECK(subject.proved_error() <= claim.error);
  CHECK(magnitude(subject.proved_range()) <= claim.size);
  CHECK(subject.proved_range().specials == kNoSpecial);
}

TEST_CASE("a softmax whose accumulator may overflow is not proved finite") {
  const Subject subject("input x : bf16[512] in [-1, 1]\noutput y : f32 = softmax(x, acc = e4m3)\n", Kernels::BuiltIn);
  CHECK(may_be(subject.proved_range(), kNotANumber));
}

TEST_CASE("a short computation allows one value, so truncation shows") {
  const Subject subject("input a : bf16[64]\ninput b : bf16[64]\noutput y : bf16 = a * b + a\n");
  REQUIRE(rc::check([&] {
    Random random(any_seed());
    const Values a = normal_values(64, Scalar::BF16, random);
    const Values b = normal_values(64, Scalar::BF16, random);
    const auto result = [&](Direction direction) {
      Values y(a.size());
      for (size_t i = 0; i < y.size(); ++i) y[i] = round_to(a[i] * b[i] + a[i], Scalar::BF16, direction);
      return y;
    };
    RC_ASSERT(subject.allows(subject.case_of({a, b}), result(Direction::Nearest)));
    RC_ASSERT(!subject.allows(subject.case_of({a, b}), result(Direction::TowardZero)));
  }));
}

TEST_CASE("a sum of small integers allows one value, in any order") {
  const Subject subject(dot("bf16", 4096));
  REQUIRE(rc::check([&] {
    Random random(any_seed());
    std::vector<Values> factors(2, Values(4096));
    for (Values& line : factors) std::generate(line.begin(), line.end(), [&] { return random.below(3) - 1; });
    const Enclosure allowed = subject.allowed(subject.case_of(factors))[0];
    RC_ASSERT(is_point(allowed));
    RC_ASSERT(allowed.lo == std::inner_product(factors[0].begin(), factors[0].end(), factors[1].begin(), 0.0));
  }));
}

TEST_CASE("a dropped term and an f16 accumulator fall outside a dot product") {
  constexpr int kLength = 64;
  const Subject subject(dot("f16", kLength));
  REQUIRE(rc::check([&] {
    Random random(any_seed());
    Values a = normal_values(kLength, Scalar::F16, random);
    Values b = normal_values(kLength, Scalar::F16, random);
    a.back() = b.back() = 0.125;
    const auto result = [&](int terms, Scalar acc) {
      double sum = 0;
      for (int k = 0; k < terms; ++k) sum = round_to(sum + a[k] * b[k], acc);
      return Values{sum};
    };
    const Case input = subject.case_of({a, b});
    RC_ASSERT(subject.allows(input, result(kLength, Scalar::F32)));
    RC_ASSERT(!subject.allows(input, result(kLength - 1, Scalar::F32)));
    // The errors of an f16 sum cancel now and then.
    RC_PRE(std::abs(result(kLength, Scalar::F16)[0] - result(kLength, Scalar::F64)[0]) > 0x1p-11);
    RC_ASSERT(!subject.allows(input, result(kLength, Scalar::F16)));
  }));
}

TEST_CASE("a large bias loosens only its own element") {
  const Subject subject(
      "input a : f32[1, 2]\ninput b : f32[2, 2]\ninput c : f32[2]\noutput y : f32 = matmul(a, b) + c\n");
  const std::vector<Enclosure> allowed = subject.allowed(subject.case_of({{0.1, 0.2}, {0.3}, {1, -1e9}}));
  CHECK(allowed[0].hi - allowed[0].lo < 1e-6);
}

TEST_CASE("zeros do not shorten a summation tree") {
  // Every term is in one lane of the built-in kernel, and is lost to the first.
  Values row(32 * 120, 0);
  for (size_t i = 0; i < row.size(); i += 32) row[i] = i == 0 ? 1 : 0x1.fp-13;
  const Subject subject("input x : f32[3840]\noutput y : f32 = l2norm(x, eps = 0)\n", Kernels::BuiltIn);
  CHECK(subject.allows(subject.case_of({row}), row));
}

TEST_CASE("a subnormal sum of unrounded terms may round") {
  const Subject subject("math ieee\ninput x : f64[2]\noutput y : f64 = sum(x, order = pairwise)\n");
  CHECK(subject.allows(subject.case_of({{0x1.6p-149}}), {3 * 0x1p-149}));
}

TEST_CASE("a softmax without its maximum falls outside") {
  const Subject subject("input x : f32[2]\noutput y : f32 = softmax(x)\n");
  const auto result = [](const Values& x, float shift) {
    const float first = std::exp(static_cast<float>(x[0]) - shift);
    const float second = std::exp(static_cast<float>(x[1]) - shift);
    return Values{first / (first + second), second / (first + second)};
  };
  const Values x = GENERATE(Values{88, 89}, Values{-104, -105}, Values{-100, -101});
  CHECK(subject.allows(subject.case_of({x}), result(x, static_cast<float>(std::max(x[0], x[1])))));
  CHECK_FALSE(subject.allows(subject.case_of({x}), result(x, 0)));
}

TEST_CASE("a variance in one pass falls outside a LayerNorm") {
  const Subject subject("input x : f32[2]\noutput y : f32 = layernorm(x, eps = 1e-5)\n");
  const auto row = GENERATE(std::pair{4096.F, 4097.F}, std::pair{100.F, 100.015625F});
  const float mean = (row.first + row.second) / 2;
  const auto result = [&](float variance) {
    const float scale = std::sqrt(variance + 1e-5F);
    return Values{(row.first - mean) / scale, (row.second - mean) / scale};
  };
  const Case input = subject.case_of({{row.first, row.second}});
  CHECK(subject.allows(input, result((row.first - mean) * (row.first - mean))));
  CHECK_FALSE(subject.allows(input, result((row.first * row.first + row.second * row.second) / 2 - mean * mean)));
}

// One element of a long row is `other`.
Values nearly_constant(int length, double value, double other) {
  Values row(length, value);
  row[0] = other;
  return row;
}

TEST_CASE("a nearly constant long row allows Welford's variance, but not one lost in the squares") {
  constexpr int kLength = 4096;
  const Subject subject("input x : f32[4096]\noutput y : f32 = layernorm(x, eps = 1e-5)\n");
  const Values row = nearly_constant(kLength, 99.3F, 99.3F - 0.125F);
  float mean = 0;
  float squares = 0;
  for (int k = 0; k < kLength; ++k) {
    const auto x = static_cast<float>(row[k]);
    const float before = x - mean;
    mean += before / static_cast<float>(k + 1);
    squares += before * (x - mean);
  }
  const auto result = [&](float variance) {
    Values y;
    for (const double x : row) y.push_back((static_cast<float>(x) - mean) / std::sqrt(variance + 1e-5F));
    return y;
  };
  CHECK(subject.allows(subject.case_of({row}), result(squares / kLength)));
  // One ulp of the mean square.
  CHECK_FALSE(subject.allows(subject.case_of({row}), result(0x1p-10F)));
}

TEST_CASE("a row that sums exactly leaves a LayerNorm little tolerance") {
  const Subject subject("input x : bf16[4096]\noutput y : f32 = layernorm(x, eps = 1e-5)\n");
  const Enclosure first = subject.allowed(subject.case_of({nearly_constant(4096, 7.5, 7.53125)}))[0];
  const double ideal = 0.03125 * 4095 / 4096 / std::sqrt(0x1p-22 * 4095 / 4096 + 1e-5);
  CHECK(first.lo < ideal);
  CHECK(first.hi > ideal);
  CHECK(first.lo > ideal * 0.96);
}

TEST_CASE("a user's LayerNorm stays near the root of its length") {
  const Subject subject("input x : f32[768] in [-20, 20]\noutput y : f32 = layernorm(x, eps = 1e-5)\n");
  CHECK(magnitude(subject.proved_range()) >= std::sqrt(767));
  CHECK(magnitude(subject.proved_range()) <= 28.5);
}

TEST_CASE("negligible terms do not loosen a long softmax") {
  const Subject subject("input x : f32[50000]\noutput y : f32 = softmax(x)\n");
  const Enclosure first = subject.allowed(subject.case_of({{20, 20, -10}}))[0];
  CHECK(first.lo < 0.5);
  CHECK(first.hi > 0.5);
  CHECK(first.hi - first.lo < 2e-5);
}

TEST_CASE("light terms of a softmax may all be lost") {
  const Subject subject("input x : f32[50000]\noutput y : f32 = softmax(x)\n");
  CHECK(subject.allowed(subject.case_of({{0, -18.1F}}))[0].hi >= 1);
}

TEST_CASE("a softmax in base 2 may be fully masked by -10000") {
  const Subject subject("input x : f32[2] in [-10010, 10]\noutput y : f32 = softmax(x)\n");
  CHECK(subject.proved_range().hi <= 1.001);
  for (int i = 0; i < 100; ++i) {
    const float x = -10000 - 0.013F * static_cast<float>(i);
    const auto scaled = [](float value) { return round_to(static_cast<double>(value) * 1.44269504F, Scalar::F32); };
    const double term = std::exp2(scaled(x) - scaled(-9999.9F));
    const Values y = {round_to(1 / (1 + term), Scalar::F32), round_to(term / (1 + term), Scalar::F32)};
    CHECK(subject.allows(subject.case_of({{-9999.9F, x}}), y));
  }
}

TEST_CASE("only tf32 may round a tie away from zero") {
  const Subject tf32("input x : f32[1]\noutput y : tf32 = x\n");
  const Subject f16("input x : f32[1]\noutput y : f16 = x\n");
  const double sign = GENERATE(1, -1);
  const Values tie = {sign * (1 + 0x1p-11)};
  const Values away = {sign * (1 + 0x1p-10)};
  CHECK(tf32.allows(tf32.case_of({tie}), {sign}));
  CHECK(tf32.allows(tf32.case_of({tie}), away));
  CHECK_FALSE(tf32.allows(tf32.case_of({{tie[0] - sign * 0x1p-23}}), away));
  CHECK_FALSE(tf32.allows(tf32.case_of({{sign * (1 + 3 * 0x1p-11)}}), away));
  CHECK_FALSE(f16.allows(f16.case_of({tie}), away));
}

TEST_CASE("a running mean rounds at every zero") {
  const int length = GENERATE(7, 100, 1024, 4000);
  const Subject subject(fmt::format("math ieee\ninput x : f32[{}]\noutput y : f32 = mean(x)\n", length));
  const Values row = nearly_constant(length, 0, 1.7F);
  float mean = 0;
  for (int k = 0; k < length; ++k) mean += (static_cast<float>(row[k]) - mean) / static_cast<float>(k + 1);
  CHECK(subject.allows(subject.case_of({row}), {mean}));
  CHECK_FALSE(subject.allows(subject.case_of({row}), {round_to(row[0] / (length - 1), Scalar::F32)}));
}

TEST_CASE("expm1f and log1pf may err by their one ulp") {
  const auto [value, x, ideal] =
      GENERATE(table<std::string, double, double>({{"exp(x) - 1", -17, std::expm1(-17)},
                                                   {"-1 + exp(x)", -17, std::expm1(-17)},
                                                   {"1 - exp(x)", -17, -std::expm1(-17)},
                                                   {"log(1 + x)", 0x1p-30, std::log1p(0x1p-30)},
                                                   {"log(1 + x)", 99, std::log1p(99)}}));
  const Subject subject("math ieee\ninput x : f32[1] in [-30, 99]\noutput y : f32 = " + value + "\n");
  const auto nearest = static_cast<float>(ideal);
  INFO(value);
  CHECK(subject.allows(subject.case_of({{x}}), {std::nextafter(nearest, 9.F)}));
  CHECK(subject.allows(subject.case_of({{x}}), {std::nextafter(nearest, -9.F)}));
  CHECK_FALSE(subject.allows(subject.case_of({{x}}), {static_cast<float>(ideal * (1 - 0x1p-19) - 1e-8)}));
}

TEST_CASE("silu is finite for every f32") {
  const Subject subject("input x : f32[1]\noutput y : f32 = silu(x)\n");
  CHECK(subject.proved_range().specials == kNoSpecial);
  CHECK(subject.proved_range().hi == format_of(Scalar::F32).highest);
}

TEST_CASE("tanh.approx falls outside unless it is declared") {
  const std::string program = "input x : f32[1]\noutput y : f32 = tanh(x)\n";
  const Subject strict(program);
  const Subject lenient("allow tanh.approx\n" + program);
  REQUIRE(rc::check([&] {
    Random random(any_seed());
    const Values x = normal_values(1, Scalar::F32, random);
    const Values y = {static_cast<float>(std::tanh(x[0]) * (1 - 0x1p-12))};
    RC_ASSERT(lenient.allows(lenient.case_of({x}), y));
    RC_ASSERT(!strict.allows(strict.case_of({x}), y));
  }));
}

TEST_CASE("math ieee refuses a flush and a fast division") {
  const std::string program = "input a : f32[1]\ninput b : f32[1]\noutput y : f32 = a / b\n";
  const Subject fast(program);
  const Subject ieee("math ieee\n" + program);
  const auto [a, b, y] =
      GENERATE(table<double, double, double>({{0x1p-120, 1024, 0}, {1, 3, std::nextafter(1.F / 3, 1.F)}}));
  CHECK(fast.allows(fast.case_of({{a}, {b}}), {y}));
  CHECK_FALSE(ieee.allows(ieee.case_of({{a}, {b}}), {y}));
}

}  // namespace
}  // namespace tpcheck::test
