#include <fmt/format.h>
#include <rapidcheck.h>

#include <boost/multiprecision/mpfr.hpp>
#include <numbers>

#include "numeric/random.h"
#include "numeric/vectorized.h"
#include "program/parser.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"
#include "reference/strips/evaluate.h"
#include "tests/support/test.h"

namespace tpcheck::reference {
namespace {

struct Bounded {
  double value;
  double reach;

  bool operator==(const Bounded&) const = default;
};

// y = expression, of x and z in full, a row w, a column c, and integers k.
struct Subject {
  Subject(const std::string& expression, const std::string& type, int rows, int width, const std::string& range,
          uint64_t seed)
      : program(parse_program(fmt::format("input x : {0}[{1}, {2}] in {3}\ninput z : {0}[{1}, {2}] in {3}\n"
                                          "input w : {0}[{2}] in {3}\ninput c : {0}[{1}, 1] in [0.5, 2]\n"
                                          "input k : i8[{1}, {2}] in [-100, 100]\noutput y : f64 = {4}",
                                          type, rows, width, range, expression),
                              "test.tp")),
        input(data_case(program, program.largest_sizes(), seed)),
        node(program.tensors.back().node) {}

  // Empty if they decline.
  std::vector<Bounded> in_strips() const {
    std::vector<Bounded> all(element_count(shape_at(program.nodes[node].shape, input.sizes)), {kNaN, 0});
    const bool is_done = strips::evaluate(program, input, node, [&](int64_t first, const strips::Strip& strip) {
      for (const double value : strip.values())
        all.at(first++) = {value, strip.relative * std::abs(value) + strip.absolute};
    });
    return is_done ? all : std::vector<Bounded>();
  }

  Program program;
  Case input;
  NodeId node;
};

// Each rule, on exact operands and on ones that carry a relative or an absolute error.
const std::vector<std::string> kOperands = {"x", "x * 0.1", "x / 3 - z / 7", "x * z", "x + w", "k / 50", "x * c"};
const std::vector<std::string> kForms = {
    "-({0})",
    "abs({0})",
    "({0}) + z",
    "({0}) - z * 0.3",
    "({0}) * (z - 0.1)",
    "({0}) ^ 2 + z * z",
    "z / (abs({0}) + 0.1)",
    "({0}) / c",
    "min({0}, z)",
    "max({0}, z / 3)",
    "sqrt(abs({0}) + 0.1)",
    "rsqrt(abs({0}) + 0.1)",
    "exp({0})",
    "log(abs({0}) + 0.1)",
    "log2(abs({0}) + 0.1)",
    "tanh({0})",
    "erf({0})",
    "sin({0})",
    "cos({0})",
    "sigmoid({0})",
    "silu({0})",
    "gelu({0})",
    "gelu({0}, approximate = tanh)",
    "bf16({0}) * 3",
    "z + sum({0}, keepdims = true)",
    "z * mean(abs({0}), keepdims = true)",
    "z - amax({0}, keepdims = true)",
    "z - amin({0}, keepdims = true)",
    "softmax({0})",
    "softmax(({0}) * 10)",
    "log_softmax({0})",
    "rmsnorm({0}, eps = 1e-5) * w",
    "layernorm({0}, eps = 1e-5)",
    "l2norm({0}, eps = 1e-6)",
};

// Requires that the bounds hold, and returns the largest share of one that an error takes.
double share_of_bounds(const Subject& subject) {
  const std::vector<Bounded> results = subject.in_strips();
  REQUIRE_FALSE(results.empty());
  Ideal ideal(subject.program, subject.input, {}, 100'000'000);
  double closest = 0;
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    const auto [value, reach] = results[i];
    const Enclosure exact = ideal.refine(subject.node, i);
    REQUIRE(std::max(exact.lo - value, value - exact.hi) <= reach);
    if (reach > 0) closest = std::max(closest, std::max(value - exact.lo, exact.hi - value) / reach);
  }
  return closest;
}

TEST_CASE("strips hold the ideal of every form, and their bounds are near their errors", "[strips]") {
  for (const std::string& form : kForms) {
    INFO(form);
    double closest = 0;
    uint64_t seed = 0;
    for (const std::string& operand : kOperands) {
      for (const char* type : {"bf16", "f64"}) {
        INFO(operand << " in " << type);
        ++seed;
        const Subject subject(fmt::format(fmt::runtime(form), operand), type, 2, seed % 3 == 0 ? 5 : 19, "[-3, 3]",
                              seed);
        closest = std::max(closest, share_of_bounds(subject));
      }
    }
    CHECK(closest > 0.02);
  }
}

TEST_CASE("strips hold the norms of long rows, also far from zero", "[strips]") {
  for (const char* form : {"layernorm({0}, eps = 1e-5)", "rmsnorm({0}, eps = 1e-5)"}) {
    double closest = 0;
    uint64_t seed = 0;
    for (const std::string& operand : kOperands) {
      for (const auto& [type, range] : {std::pair{"bf16", "[-3, 3]"}, {"f64", "[-3, 3]"}, {"f32", "[100, 101]"}}) {
        INFO(form << " of " << operand << " in " << type);
        const Subject subject(fmt::format(fmt::runtime(form), operand), type, 2, 259, range, ++seed);
        closest = std::max(closest, share_of_bounds(subject));
      }
    }
    CHECK(closest > 0.02);
  }
}

TEST_CASE("strips agree with intervals at any size and scale, or decline", "[strips]") {
  int accepted = 0;
  REQUIRE(rc::check([&] {
    const auto pick = [](const auto& choices) { return *rc::gen::resize(100, rc::gen::elementOf(choices)); };
    const std::string inner = fmt::format(fmt::runtime(pick(kForms)), pick(kOperands));
    const std::string expression = fmt::format(fmt::runtime(pick(kForms)), inner);
    const auto [rows, width] = pick(std::vector<std::pair<int, int>>{{1, 2}, {700, 7}, {9, 501}, {2, 8209}});
    const std::string range = pick(std::vector<std::string>{"[-1, 1]", "[-9, 9]", "[1000, 1001]", "[-1e-30, 1e-30]"});
    const std::string type = pick(std::vector<std::string>{"bf16", "f32", "f64"});
    RC_LOG() << fmt::format("{} of {}[{}, {}] in {}", expression, type, rows, width, range);
    const Subject subject(expression, type, rows, width, range, *rc::gen::arbitrary<uint32_t>());
    const std::vector<Bounded> results = subject.in_strips();
    const Grid<Enclosure> cells = evaluate(subject.program, subject.input, {subject.node}).at(subject.node);
    accepted += results.empty() ? 0 : 1;
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      RC_ASSERT(has_reals(cells[i]));
      RC_ASSERT(std::max(cells[i].lo - results[i].value, results[i].value - cells[i].hi) <= results[i].reach);
    }
    for (const VectorWidth narrow : {VectorWidth::Avx2, VectorWidth::Portable}) {
      limit_vector_width(narrow);
      const bool is_same = subject.in_strips() == results;
      limit_vector_width(VectorWidth::Avx512);
      RC_ASSERT(is_same);
    }
  }));
  CHECK(accepted > 50);
}

TEST_CASE("the series for exp is within its stated error of MPFR's", "[strips]") {
  using Precise = boost::multiprecision::mpfr_float_50;
  constexpr size_t kCount = 500;
  double worst = 0;
  REQUIRE(rc::check([&](uint64_t seed) {
    Random random(seed);
    std::vector<double> arguments(kCount + strips::kSlack), values(arguments.size());
    // The series errs most half way between multiples of log 2.
    for (size_t i = 0; i < kCount; ++i) {
      const double x = std::ldexp((2 * random.uniform() - 1) * (strips::kLargestOfExp - 1), -random.below(12));
      arguments[i] =
          i % 2 == 0 ? x : (std::floor(x / std::numbers::ln2) + 0.5) * std::numbers::ln2 + random.normal() / 1000;
    }
    strips::apply(strips::Loop::Exp, std::span(arguments).first(kCount), {}, std::span(values).first(kCount));
    for (size_t i = 0; i < kCount; ++i) {
      const auto error = static_cast<double>(Precise(abs(exp(Precise(arguments[i])) / values[i] - 1)));
      RC_ASSERT(error <= strips::kErrorOfExp);
      worst = std::max(worst, error);
    }
  }));
  CHECK(worst > strips::kErrorOfExp / 2);
}

TEST_CASE("the series for erfc is within its stated error of long double's", "[strips]") {
  std::vector<double> arguments;
  for (int i = -16 * 1021; i <= 16 * 1021; ++i) arguments.push_back(i / 1021.0);
  const size_t count = arguments.size();
  arguments.resize(count + strips::kSlack);
  std::vector<double> values(arguments.size());
  strips::apply(strips::Loop::Erfc, std::span(arguments).first(count), {}, std::span(values).first(count));
  long double worst = 0;
  for (size_t i = 0; i < count; ++i) worst = std::max(worst, std::abs(values[i] / erfcl(arguments[i]) - 1));
  CHECK(worst <= strips::kErrorOfErfc);
  CHECK(worst > strips::kErrorOfErfc / 8);
}

TEST_CASE("strips decline what is not finite, overflows, underflows or divides by a doubtful zero", "[strips]") {
  for (const char* expression :
       {"sqrt(x)", "log(x - x)", "z / (x - x)", "exp(x * 1000)", "exp(-abs(x) - 800)", "x * 1e-100 * 1e-100 * 1e-200",
        "x * 1e100 * 1e100", "x + inf", "gelu(x - 30)", "sqrt(x * 0.1 - x * 0.1)", "z / (x * 0.1 * 10 - x + 1e-17)",
        "cumsum(x)", "z + sum(x, axis = 0, keepdims = true)", "z + softmax(c)"}) {
    INFO(expression);
    CHECK(Subject(expression, "f32", 3, 20, "[-1, 1]", 1).in_strips().empty());
  }
}

TEST_CASE("a large tensor's values keep eight digits where its strips cancel", "[strips]") {
  for (const char* expression : {"(x + 1e9) - 1e9", "x * 0.1 - z * 0.1", "layernorm(x + 1e7, eps = 0)"}) {
    INFO(expression);
    const Subject subject(expression, "bf16", 100, 50, "[-1, 1]", 1);
    const Ideal::Values values = Ideal(subject.program, subject.input, {}, 0).values(subject.node);
    REQUIRE_FALSE(values.uncertain);
    Ideal ideal(subject.program, subject.input, {}, 100'000'000);
    for (int64_t i = 0; i < values.tensor.size(); i += 7)
      REQUIRE(values.tensor.value(i) == Approx(representative(ideal.refine(subject.node, i))).margin(1e-8).epsilon(0));
  }
}

}  // namespace
}  // namespace tpcheck::reference
