#include <fmt/core.h>

#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

struct RowProgram {
  std::string type;  // Of x, which has two rows.
  int length;
  std::string range;
  std::string output;  // Its type and value.
  double ratio;
  std::string between;

  std::string text() const {
    return fmt::format("dim N = {}\ninput x : {}[2, N] in [{}]\n{}\noutput y : {}\n", length, type, range, between,
                       output);
  }
};

const std::string kRms = "rmsnorm(x, eps = 1e-5)";
const std::string kLayer = "layernorm(x, eps = 1e-5)";

TEST_CASE("a row's result is put beside a tie of its top binade", "[rows]") {
  const RowProgram program = GENERATE(values<RowProgram>({
      {"bf16", 1000, "-30, 30", "bf16 = softmax(x)", 1.02},
      {"f16", 300, "-1, 1", "f16 = softmax(x)", 1.02},
      {"bf16", 300, "-30, 30", "bf16 = softmax(where(iota(N) <= iota(2)[:, None] + N - 2, x, -inf))", 1.02},
      {"bf16", 300, "-7, 2", "bf16 = log_softmax(x)", 1.02},
      {"bf16", 300, "-7, 2", "bf16 = logsumexp(x)", 1.02},
      {"bf16", 260, "-1, 1", "bf16 = " + kRms, 1.02},
      {"f32", 300, "1, 2", "bf16 = " + kRms, 1.02},
      {"bf16", 300, "0.5, 3", "f16 = l2norm(x, eps = 1e-6)", 1.02},
      {"bf16", 17, "-1, 1", "f16 = " + kLayer, 1.02},
  }));
  require_tight(program.text(), program.ratio);
}

TEST_CASE("the weights of a norm are chosen with its row", "[rows]") {
  const std::string rounded = "n : bf16 = " + kRms;
  const RowProgram program = GENERATE_COPY(values<RowProgram>({
      {"bf16", 576, "-30, 30", "bf16 = n * g", 1.05, "param g : f32[N] in [0, 4]\n" + rounded},
      {"bf16", 576, "-30, 30", "bf16 = n * g", 1.1, "param g : bf16[N] = normal(1, 0.3)\n" + rounded},
      {"bf16", 300, "-7, 2", "f16 = n * (1 + g)", 1.05, "param g : bf16[N] in [-0.5, 0.7]\n" + rounded},
      {"bf16", 300, "-30, 30", "bf16 = n * g + b", 1.1,
       "param g : bf16[N] in [-2, 2]\nparam b : f32[N] in [-1, 1]\nn : bf16 = " + kLayer},
  }));
  require_tight(program.text(), program.ratio);
}

TEST_CASE("the sums of a row are made to round one way", "[rows]") {
  const RowProgram program = GENERATE(values<RowProgram>({
      {"f32", 1000, "-30, 30", "f32 = " + kRms, 1.15},
      {"f32", 4, "-30, 30", "f32 = " + kRms, 1.4},
      {"f32", 768, "1, 2", "f32 = " + kRms, 2},
      {"bf16", 768, "1, 2", "f32 = " + kRms, 2},
      {"bf16", 256, "-3, 3", "f32 = rmsnorm(x, eps = 1e-5, acc = bf16)", 1.3},
      {"bf16", 128, "-30, 30", "f32 = softmax(x)", 1.15},
      {"f32", 4, "-1, 1", "f32 = softmax(x)", 2},
      {"f32", 768, "-30, 30", "f32 = " + kLayer, 1.3},
      {"bf16", 768, "-30, 30", "f32 = " + kLayer, 2.2},
      {"f16", 1024, "0.5, 3", "f32 = " + kLayer, 2.5},
      {"f32", 500, "-1000, 1000", "bf16 = " + kLayer, 2.5},
  }));
  require_tight(program.text(), program.ratio);
}

TEST_CASE("a row's elements are made to round apart before it is normalised", "[rows]") {
  const RowProgram program = GENERATE(values<RowProgram>({
      {"f32", 300, "-30, 30", "bf16 = softmax(s)", 1.1, "s : bf16 = x * 0.3"},
      {"f32", 300, "-1, 1", "f32 = softmax(s)", 1.1, "s : bf16 = x"},
      {"f32", 300, "1, 2", "f32 = rmsnorm(h, eps = 1e-5)", 1.1, "h : bf16 = x"},
      {"bf16", 300, "-30, 30", "bf16 = rmsnorm(h, eps = 1e-5)", 1.5,
       "input r : bf16[2, N] in [-30, 30]\nh : bf16 = x + r"},
  }));
  require_tight(program.text(), program.ratio);
}

TEST_CASE("rows with nothing to choose are still proved", "[rows]") {
  const RowProgram program = GENERATE(values<RowProgram>({
      {"f32", 1, "-1, 1", "f32 = " + kLayer},
      {"f32", 1, "-1, 1", "f32 = softmax(x)"},
      {"bf16", 8, "2, 2", "f32 = " + kRms},
      {"i8", 8, "-5, 5", "f32 = " + kLayer},
      {"q8_0", 32, "-1, 1", "f32 = " + kRms},
      {"f32", 8, "-inf, 3", "f32 = softmax(x)"},
      {"f32", 8, "-1, 1", "f32 = rmsnorm(x * 0, eps = 1e-5)"},
      {"f32", 40, "-1, 1", "f32 = logsumexp(x, axis = 0)"},
  }));
  require_verdict(Workspace().prove(program.text()), Verdict::Pass);
}

}  // namespace
}  // namespace tpcheck::test
