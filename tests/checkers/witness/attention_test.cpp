// Constructed inputs come near the proved error of the built-in attention, and never beyond it.
#include <fmt/core.h>

#include "numeric/random.h"
#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

struct Attention {
  std::string type = "bf16";
  int queries = 4;
  int keys = 40;
  int depth = 64;
  std::string range = "[-8, 8]";
  std::string y = "f32 = attention(q, k, v)";
  std::string target = "sm_90";

  std::string text() const {
    return fmt::format(
        "input q : {0}[{1}, {3}] in {4}\ninput k : {0}[{2}, {3}] in {4}\ninput v : {0}[{2}, 1] in {4}\n"
        "output y : {5}\ntarget {6}\n",
        type, queries, keys, depth, range, y, target);
  }
};

// A bound for one kernel is far from the witness for another, so this also holds the rule to the choice of kernels.
TEST_CASE("the logits of each attention kernel err nearly as much as is proved", "[attention]") {
  const std::string target = GENERATE("sm_80", "sm_90");
  for (const int queries : {3, 4}) require_tight(Attention{.queries = queries, .target = target}.text(), 1.8);
  require_tight(Attention{.type = "f16", .depth = 32, .target = target}.text(), 1.8);
  require_tight(
      Attention{.keys = 2, .depth = 16, .y = "f32 = attention(q, k, v, scale = 0.25)", .target = target}.text(), 2);
}

TEST_CASE("attention without tensor cores is tight", "[attention]") {
  require_tight(Attention{.type = "f32", .depth = 128}.text(), 1.2);
  require_tight(Attention{.keys = 4, .depth = 272}.text(), 1.8);
  require_tight(Attention{.type = "f16", .y = "f32 = attention(q, k, v, probs = bf16)"}.text(), 1.3);
}

TEST_CASE("rounded probabilities and a rounded output are tight", "[attention]") {
  const int keys = GENERATE(2, 3, 70);
  require_tight(Attention{.keys = keys, .y = "f32 = attention(q, k, v, probs = bf16)"}.text(), 1.5);
  require_tight(Attention{.keys = keys, .y = "bf16 = attention(q, k, v, probs = bf16)"}.text(), 2);
  require_tight(Attention{.keys = keys, .y = "bf16 = attention(q, k, v)"}.text(), 1.3);
}

TEST_CASE("many keys of a small head are tight through their sums", "[attention]") {
  require_tight(Attention{.keys = 2048, .depth = 16, .y = "f32 = attention(q, k, v, scale = 0.25)"}.text(), 3.2);
}

TEST_CASE("attention is tight with heads, masks, packed operands and other ranges", "[attention]") {
  require_tight(
      "dim T in 1..40\ninput q : bf16[4, T, 32] in [-8, 8]\ninput k : bf16[2, T, 32] in [-8, 8]\n"
      "input v : bf16[2, T, 2] in [-8, 8]\noutput y : f32 = attention(q, k, v, causal = true)\n",
      3);
  require_tight("input x : bf16[8, 96] in [-8, 8]\noutput y : f32 = attention(x[:, :32], x[:, 32:64], x[:, 64:])\n", 2);
  require_tight(Attention{.y = "f32 = attention(q, k, v, mask = iota(40) % 2 == 1, scale = -0.3)"}.text(), 2);
  for (const char* range : {"[-3, 5]", "[0, 6]", "[-30, 30]"}) require_tight(Attention{.range = range}.text(), 3);
}

TEST_CASE("attention of rounded or quantized operands is tight", "[attention]") {
  require_tight(Attention{.type = "f32", .y = "f32 = attention(bf16(q), bf16(k), bf16(v))"}.text(), 1.3);
  require_tight(Attention{.y = "f32 = attention(q, quant(k), v)"}.text(), 1.3);
  require_tight(Attention{.range = "[-1, 1]", .y = "bf16 = attention(q, e4m3(k), e4m3(v))"}.text(), 1.3);
}

TEST_CASE("the built-in attention of one key is exact", "[attention]") {
  const int queries = GENERATE(1, 4);
  const Attention attention = {
      .type = "f16", .queries = queries, .keys = 1, .y = "f32 = attention(q, k, v, scale = 1)"};
  require_verdict(Workspace().check(attention.text() + "prove exact(y)\n"), Verdict::Pass);
}

// Each case is judged by the same rules, so a bound that is too small fails as `outside-plan`.
TEST_CASE("no constructed input takes the built-in attention beyond its bound", "[attention]") {
  Random random(1);
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random.below(choices.size())];
  };
  for (int program = 0; program < 12; ++program) {
    const Attention attention = {
        pick({"bf16", "f16", "f32"}),
        pick({1, 4, 4}),
        pick({2, 33, 70}),
        pick({1, 9, 16, 40}),
        pick({"[-8, 8]", "[-0.7, 2.3]", "[1, 1.5]", "[-1e-5, 1e-5]", "[-200, 0]"}),
        fmt::format("f32 = attention(q, k, v, scale = {}, probs = {}, causal = {})", pick({"None", "1", "-0.01"}),
                    pick({"f32", "f32", "bf16", "f16"}), pick({"true", "false"})),
        pick({"sm_80", "sm_90"})};
    const ProgramReport report = Workspace().prove(attention.text());
    INFO(attention.text());
    require_verdict(report, Verdict::Pass);
    CHECK(report.bounds.at(0).found_error.value() <= report.bounds.at(0).proved_error.value());
  }
}

}  // namespace
}  // namespace tpcheck::test
