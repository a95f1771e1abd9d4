#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "numeric/random.h"
#include "tests/checkers/solver/evaluate.h"
#include "tests/checkers/solver/support.h"
#include "tests/support/test.h"

namespace tpcheck::test {
namespace {

using Words = std::vector<const char*>;

// In a form, {0} and {1} are earlier tensors and {2} is a constant. Many are on the edge of being finite or exact.
const Words kForms = {
    "{0} + {1}",
    "{0} - {1}",
    "{0} * {1}",
    "{0} / {1}",
    "{0} * {2}",
    "{0} + {2}",
    "{0} / {2}",
    "{2} / {0}",
    "-{0}",
    "abs({0})",
    "min({0}, {1})",
    "max({0}, {2})",
    "floor({0})",
    "round({0})",
    "ceil({0})",
    "{0} - floor({0})",
    "sqrt({0})",
    "sqrt(abs({0}))",
    "sqrt({0} - {0})",
    "rsqrt({0} * {0} + {2})",
    "exp({0})",
    "tanh({0})",
    "sin({0})",
    "{0} < {1}",
    "{0} == {2}",
    "{0} > 0 and not {1} <= {2}",
    "{0} // {1}",
    "{0} % {1}",
    "{0} % 7",
    "{0} ^ 2",
    "{0} * {0} * {1}",
    "{1} / ({0} - {2})",
    "{0} / (abs({0}) + {2})",
    "where({0} != 0, {1} / {0}, 0)",
    "where({0} > {2}, log({0}), {1})",
    "where({0} >= {1}, sqrt({0} - {1}), 0)",
    "where({0} < {2}, exp({0}), 1)",
    "where({0} < {1}, {0}, {2})",
};
const Words kConstants = {"1", "2", "3", "0.5", "0.1", "0.375", "11", "448", "65537", "1e-38", "1e35", "(2 ^ -120)"};
const Words kTypes = {"f32", "f32",       "f16",      "bf16",     "e4m3",    "e5m2", "i8",
                      "i32", "e4m3(sat)", "bf16(rz)", "e5m2(sr)", "u8(sat)", "tf32", "i16"};
const Words kInputTypes = {"e4m3", "e5m2", "i8"};
const Words kRanges = {"", " in [-4, 4]", " in [1, 16]", " in [0, 100]", " in [-100, -1]"};
const Words kShortRanges = {" in [1, 2]", " in [-8, -3]", " in [96, 112]"};

std::string random_program(Random& random) {
  const auto any = [&](const Words& words) { return words[random.below(std::ssize(words))]; };
  std::string text = random.below(2) == 0 ? "math ieee\n" : "math fast\n";
  for (const int input : {0, 1}) {
    const char* type = any(kInputTypes);
    text += fmt::format("input t{} : {}[1]{}\n", input, type, any(input == 0 ? kRanges : kShortRanges));
  }
  const int64_t last = 2 + random.below(3);
  for (int64_t i = 2; i <= last; ++i) {
    const std::string first = fmt::format("t{}", i == 2 ? 0 : i - 1);
    const std::string second = fmt::format("t{}", random.below(i));
    const char* constant = any(kConstants);
    const std::string value = fmt::format(fmt::runtime(any(kForms)), first, second, constant);
    const std::string type = i == last || random.below(3) == 0 ? fmt::format(" : {}", any(kTypes)) : "";
    text += fmt::format("{}t{}{} = {}\n", i == last ? "output " : "", i, type, value);
  }
  return text;
}

std::vector<double> values_of(const Problem& problem, int tensor) {
  const TensorDecl& decl = problem.program.tensors[tensor];
  const Enclosure range = problem.facts(decl.node).computed;
  std::vector<double> values;
  for (uint64_t bits = 0; bits < 256; ++bits) {
    const double value = decode(bits, decl.type.type);
    if (range.lo <= value && value <= range.hi) values.push_back(value);
  }
  return values;
}

constexpr uint64_t kEvaluations = 12;

// Calls `take(computed, ideal)` for every input, under the first `count` evaluations.
void for_each_result(const Problem& problem, uint64_t count, const std::function<void(double, long double)>& take) {
  std::vector<Evaluation> evaluations;
  evaluations.reserve(count);
  for (uint64_t seed = 0; seed < count; ++seed) evaluations.emplace_back(problem.program, seed);
  const std::vector<double> seconds = values_of(problem, 1);
  for (const double first : values_of(problem, 0)) {
    for (const double second : seconds) {
      const Inputs inputs{{0, first}, {1, second}};
      const long double wanted = ideal(problem.program, inputs);
      for (Evaluation& evaluate : evaluations) take(evaluate(inputs), wanted);
    }
  }
}

struct Truth {
  bool finite = true;
  bool exact = true;

  bool operator==(const Truth&) const = default;
};

Truth brute_force(const Problem& problem, uint64_t count) {
  Truth truth;
  for_each_result(problem, count, [&](double computed, long double wanted) {
    truth.finite &= std::isfinite(computed) && !std::isnan(wanted);
    truth.exact &= computed == wanted;
  });
  return truth;
}

struct Sample {
  std::string text;
  Truth truth;
};

// Most random programs are plainly finite, so two seeds in three look for one that could catch a wrong proof: one that
// is not finite, and one that goes wrong only in evaluations other than the built-in kernels'.
Sample random_sample(uint64_t seed) {
  for (Random random(seed);;) {
    const std::string text = random_program(random);
    std::optional<Problem> problem;
    try {
      problem.emplace(text);
    } catch (const InputError&) {
      continue;  // Such as `%` of floats.
    }
    const Truth truth = brute_force(*problem, kEvaluations);
    if (seed % 3 == 0 || (seed % 3 == 1 ? !truth.finite : truth != brute_force(*problem, 1))) return {text, truth};
  }
}

TEST_CASE("whatever is proved holds for every input under many permitted evaluations", "[solver]") {
  constexpr uint64_t kPrograms = 45;
  int finite = 0;
  int proved_finite = 0;
  int proved_exact = 0;
  for (uint64_t seed = 0; seed < kPrograms; ++seed) {
    const Sample sample = random_sample(seed);
    CAPTURE(seed, sample.text);
    const Problem problem(sample.text);
    const Truth proved{problem.finite().proved, problem.exact().proved};
    CHECK((sample.truth.finite || !proved.finite));
    CHECK((sample.truth.exact || !proved.exact));
    finite += sample.truth.finite;
    proved_finite += proved.finite;
    proved_exact += proved.exact;
  }
  // A solver that proved nothing would be sound too.
  CHECK(proved_finite > finite * 3 / 4);
  CHECK(proved_exact > 2);
}

// What some permitted evaluations reach, over every input.
struct Reach {
  double lo = kInfinity;
  double hi = -kInfinity;
  double error = 0;
  double relative_error = 0;  // Beyond kFloor.
  bool is_finite = true;
};

constexpr double kFloor = 1e-30;

Reach reach_of(const Problem& problem) {
  Reach reach;
  for_each_result(problem, kEvaluations, [&](double computed, long double wanted) {
    const auto error = static_cast<double>(std::abs(computed - wanted));
    const double relative = error > kFloor ? (error - kFloor) / std::abs(static_cast<double>(wanted)) : 0;
    reach = {std::min(reach.lo, computed), std::max(reach.hi, computed), std::max(reach.error, error),
             std::max(reach.relative_error, relative), reach.is_finite && std::isfinite(error)};
  });
  return reach;
}

TEST_CASE("no range or error is proved that some input and evaluation exceeds", "[solver][ranges]") {
  const char* wanted = std::getenv("TPCHECK_RANDOM_PROGRAMS");
  const int programs = wanted != nullptr ? std::atoi(wanted) : 15;
  int ranges = 0;
  int errors = 0;
  Random random(7);
  for (int count = 0; count < programs;) {
    const std::string text = random_program(random);
    std::optional<Problem> problem;
    try {
      problem.emplace(text);
    } catch (const InputError&) {
      continue;
    }
    const Reach reach = reach_of(*problem);
    const double size = std::max(-reach.lo, reach.hi);
    // A smaller error may be that of the reference's own arithmetic.
    if (!reach.is_finite || reach.error < 1e-10 * size || size == 0) continue;
    ++count;
    CAPTURE(text, reach.lo, reach.hi, reach.error, reach.relative_error);
    const auto proves = [&](const Demand& demand) {
      Inquiry inquiry = {.effort = 0.05};
      return solve(problem->knowledge(), problem->root(), demand, inquiry).proved;
    };
    CHECK_FALSE(proves({Claim::Kind::InRange, std::nextafter(reach.lo, kInfinity), kInfinity}));
    CHECK_FALSE(proves({Claim::Kind::InRange, -kInfinity, std::nextafter(reach.hi, -kInfinity)}));
    CHECK_FALSE(proves({Claim::Kind::Error, reach.error * 0.999, 0}));
    if (reach.relative_error > 1e-10) CHECK_FALSE(proves({Claim::Kind::Error, kFloor, reach.relative_error * 0.999}));
    ranges += proves({Claim::Kind::InRange, reach.lo - size, reach.hi + size}) ? 1 : 0;
    errors += proves({Claim::Kind::Error, reach.error * 4, 0}) ? 1 : 0;
  }
  CHECK(ranges > programs * 2 / 3);
  CHECK(errors > programs / 3);
}

}  // namespace
}  // namespace tpcheck::test
