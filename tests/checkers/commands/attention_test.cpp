// Attention, rope and routing through `check`: the built-in kernels, and users' kernels with their faulty twins.
#include <fmt/core.h>

#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

struct Variant {
  std::string query_type;
  std::string cache_type;
  int queries;
  int keys;
  int depth;
  int width;
  std::string options;
  double error;  // From the ideal, on normal data.
};

// `check` holds each launch to the plan, and the measure to the reference alone.
TEST_CASE("the built-in attention is right at ragged sizes, on every target", "[attention]") {
  const std::vector<Variant> variants = {
      {"bf16", "bf16", 67, 41, 20, 7, "causal = true", 2e-6},
      {"f16", "f16", 5, 70, 256, 136, "mask = visible", 4e-6},
      {"f16", "f16", 17, 33, 16, 24, "causal = true, probs = f16, mask = bias", 1e-3},
      {"bf16", "e4m3", 9, 65, 24, 16, "probs = bf16, mask = visible[:, :1]", 1e-2},
      {"f16", "e5m2", 4, 35, 5, 8, "causal = true, scale = -0.7", 2e-6},
      {"f32", "f16", 1, 300, 6, 130, "mask = visible[0]", 2e-6},
      {"f32", "f32", 3, 70, 260, 4, "causal = true, probs = bf16", 1e-2},
      {"f64", "i8", 2, 9, 4, 3, "mask = bias", 1e-5},
      {"f16", "f16", 3, 70, 8, 33, "causal = true, acc = f16, probs = f16", 1e-2},
      {"f32", "bf16", 3, 40, 3, 2, "mask = visible, order = sequential, probs = e4m3", 0.1},
      {"f32", "f32", 2, 37, 3, 2, "acc = bf16(sr), order = pairwise, probs = f16(rz)", 0.05},
  };
  for (size_t i = 0; i < variants.size(); ++i) {
    const Variant& v = variants[i];
    Workspace space;
    space.options.targets = {std::array{"sm_80", "sm_89", "sm_90"}[i % 3]};
    const std::string program = fmt::format(
        "input q : {0}[2, {2}, {4}] in [-9, 9] = normal(0, 1)\ninput k : {1}[{8}, {3}, {4}] in [-9, 9] = normal(0, 1)\n"
        "input v : {1}[1, {3}, {5}] in [-9, 9] = normal(0, 1)\n"
        "input visible : bool[{2}, {3}]\ninput bias : bf16[2, 1, {3}] in [-inf, 3] = normal(0, 1)\n"
        "output y : f32 = attention(q, k, v, {6})\nmeasure error(y) <= {7}\nprove finite(y)",
        v.query_type, v.cache_type, v.queries, v.keys, v.depth, v.width, v.options, v.error, i % 2 + 1);
    INFO(program);
    require_verdict(space.check(program), Verdict::Pass);
  }
}

TEST_CASE("the built-in attention ignores what a hidden key holds", "[attention]") {
  const std::string type = GENERATE("bf16", "f32");
  const std::string program = fmt::format(
      "input q : {0}[20, 8] in [-2, 2]\ninput x : {0}[20, 8] in [-2, 2]\n"
      "spoiled : {0} = where(iota(20)[:, None] < 11, x, x * 0 * inf)\n"
      "output y : f32 = attention(q, spoiled, spoiled, causal = true)[:11]\n"
      "output z : f32 = attention(q, spoiled, spoiled, mask = where(iota(20) < 11, 0, -inf))\n"
      "measure error(y) <= 2e-6\nmeasure error(z) <= 2e-6\nprove error(z) <= 1e-4",
      type);
  require_verdict(Workspace().check(program), Verdict::Pass);
}

TEST_CASE("the built-in rope is right for any layout and position", "[rope]") {
  const std::string program =
      "dim D in 2..22 step 2\ninput x : f16[3, 5, D] in [-4, 4]\ninput p : f32[3] in [-50, 50]\ninput n : i64[5]\n"
      "output a : f32 = rope(x, p[:, None], base = 10000)\noutput b : f32 = rope(x, 7, base = 0.5, interleaved = "
      "true)\n"
      "output c : f32 = rope(x, n, base = 100)\nmeasure error(a) <= 2e-5\nmeasure error(b) <= 1e-5\nprove c in [-5.7, "
      "5.7]";
  require_verdict(Workspace().check(program), Verdict::Pass);
}

struct Edit {
  std::string from;
  std::string to;
};

// Checks a corpus program with its kernel, and perhaps the program, edited.
ProgramReport check_edited(const std::string& name, const std::vector<Edit>& of_kernel,
                           const std::vector<Edit>& of_program = {}) {
  const auto edited = [&](const std::string& extension, const std::vector<Edit>& edits) {
    std::string text = corpus_file("ops/" + name + extension);
    for (const Edit& edit : edits) text = replaced(text, edit.from, edit.to);
    return text;
  };
  const Workspace space;
  space.write(name + ".cu", edited(".cu", of_kernel));
  const std::string program = edited(".tp", of_program);
  return space.check(program.substr(0, program.find("\nprove")));
}

void require_finding(const ProgramReport& report, FindingKind kind) {
  require_verdict(report, Verdict::Fail);
  INFO(to_text(report));
  CHECK(report.findings.at(0).kind == kind);
}

TEST_CASE("faulty twins of an online attention fail", "[attention]") {
  const std::vector<Edit> edits = {{"float(q[row]) * scale", "float(q[row]) * scale * 1.01f"},
                                   {"s <= t + keys - queries", "s < t + keys - queries"},
                                   {"s <= t + keys - queries", "s <= t && s < keys"},
                                   {"head / group", "head % group"},
                                   {"float sum = 0;", "__half sum = 0;"}};
  for (const Edit& edit : edits) {
    INFO(edit.to);
    require_verdict(check_edited("online_attention", {edit}), Verdict::Fail);
  }
  require_finding(check_edited("online_attention", {{"total > 0 ? float(sum) / total : 0", "sum / total"}}),
                  FindingKind::NonFinite);
}

TEST_CASE("a declared f16 accumulator may be used, but the range must not let it overflow", "[attention]") {
  const Edit in_f16 = {"float sum = 0;", "__half sum = 0;"};
  const Edit declared = {"mask = visible", "mask = visible, acc = f16"};
  require_verdict(check_edited("online_attention", {in_f16}, {declared, {"[-1024, 1024]", "[-4, 4]"}}), Verdict::Pass);
  const ProgramReport report = check_edited("online_attention", {in_f16}, {declared});
  require_finding(report, FindingKind::NonFinite);
  CHECK(contains(report.findings[0].message, "declared ranges"));
}

TEST_CASE("declared probabilities do not hide other arithmetic in their type", "[attention]") {
  const ProgramReport report =
      check_edited("online_attention", {{"p * float(v[cache + s * 32])", "float(__half(p) * v[cache + s * 32])"}},
                   {{"mask = visible", "mask = visible, probs = f16"}});
  require_finding(report, FindingKind::OutsidePlan);
  CHECK(contains(detail(report.findings[0], "cause"), "passes with `products = f16`"));
}

TEST_CASE("a tensor core's f16 sums are blamed beside a declared rounding to f16", "[attention]") {
  const ProgramReport report =
      check_edited("wmma_matmul", {{"16, 16, 16, float>", "16, 16, 16, __half>"}, {"float* y", "__half* y"}},
                   {{"output y : f32 = matmul(a, b)", "output y : f16 = matmul(f16(a * 1), b)"}, {"sm_80, ", ""}});
  require_finding(report, FindingKind::OutsidePlan);
  CHECK(contains(detail(report.findings[0], "cause"), "passes with `acc = f16`"));
}

TEST_CASE("rounded probabilities must be declared", "[attention]") {
  require_finding(check_edited("flash_attention", {}, {{", probs = bf16", ""}}), FindingKind::OutsidePlan);
}

TEST_CASE("an FMA with the scaled maximum passes for ordinary scores, and fails for huge ones", "[attention]") {
  const Edit fused = {"exp2f((score - next) * scale_log2)", "exp2f(fmaf(score, scale_log2, -(next * scale_log2)))"};
  const Edit huge = {"[-8, 8]", "[-2^18, 2^18]"};
  require_verdict(check_edited("flash_attention", {fused}), Verdict::Pass);
  require_verdict(check_edited("flash_attention", {}, {huge, huge, huge}), Verdict::Pass);
  require_verdict(check_edited("flash_attention", {fused}, {huge, huge, huge}), Verdict::Fail);
}

TEST_CASE("faulty twins of a rope fail", "[rope]") {
  require_finding(
      check_edited("fast_rope", {{"= position[blockIdx.x] /", "= float(__nv_bfloat16(position[blockIdx.x])) /"}}),
      FindingKind::OutsidePlan);
  require_finding(check_edited("fast_rope", {}, {{"base = 10000", "base = 10000, interleaved = true"}}),
                  FindingKind::OutsidePlan);
  require_finding(check_edited("fast_rope", {}, {{"base = 10000", "base = 10001"}}), FindingKind::OutsidePlan);
}

}  // namespace
}  // namespace tpcheck::test
