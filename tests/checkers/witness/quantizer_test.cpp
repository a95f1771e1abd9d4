// Constructed inputs come near the proved error of quantizers and their products, and never beyond it.
#include <fmt/core.h>

#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

struct Matvec {
  std::string x = "f32[1, 256] in [-8, 8]";
  std::string w = "q4_0[2, 256] in [-0.25, 0.25]";
  std::string y = "f32 = matmul(quant(x), transpose(w))";

  std::string text() const { return fmt::format("input x : {}\nparam w : {}\noutput y : {}\n", x, w, y); }
};

TEST_CASE("the bound of a quantized matvec is within 5% of its witness", "[quantizer]") {
  require_tight(
      "dim K in 32..4096 step 32\n" + Matvec{.x = "f32[1, K] in [-8, 8]", .w = "q4_0[4, K] in [-0.25, 0.25]"}.text(),
      1.05);
}

TEST_CASE("each quantizer is tight, alone and in a product", "[quantizer]") {
  const std::string form = GENERATE("", ", words = 2", ", q8_1", ", q8_0", ", q8_k", ", q4_0", ", q4_1", ", q5_0",
                                    ", q5_1", ", mxfp4", ", nvfp4", ", e4m3", ", e5m2, scale = tensor");
  const std::string y = fmt::format("f32 = matmul(quant(x{}), transpose(w))", form);
  require_tight(Matvec{.x = "bf16[1, 256] in [-3, 5.3]", .y = y}.text(), 1.6);
  require_tight(fmt::format("input x : f32[256] in [-8, 8]\noutput y : f32 = quant(x{})\n", form), 1.3);
}

TEST_CASE("a block format as an output's type is tight", "[quantizer]") {
  const std::string format = GENERATE("q8_0", "q4_1", "mxfp4");
  require_tight(fmt::format("input x : f16[2, 64] in [0.3, 7]\noutput y : {} = x\n", format), 1.3);
}

TEST_CASE("weights count only as far as valid blocks reach into their range", "[quantizer]") {
  const std::string format =
      GENERATE("q4_0", "q4_1", "q2_k", "q3_k", "q8_k", "iq4_xs", "iq1_s", "tq2_0", "mxfp4", "nvfp4");
  require_tight(Matvec{.w = format + "[1, 256] in [-1, 0.37]"}.text(), 1.25);
}

TEST_CASE("real weights get the signs of their heaviest row", "[quantizer]") {
  const std::string w = "[6, 256] in [-0.25, 0.25] = normal(0, 0.05)";
  require_tight(Matvec{.w = "q4_k" + w}.text(), 1.1);
  require_tight(Matvec{.w = "f16" + w, .y = "f32 = sum(quant(x) * w)"}.text(), 1.1);
  require_tight(Matvec{.w = "bf16" + w, .y = "f32 = matmul(x, transpose(quant(w, q4_0)))"}.text(), 1.1);
  require_tight(
      Matvec{.w = "bf16" + w, .y = "f32 = matmul(quant(x, e4m3), transpose(quant(w, e4m3, scale = [128, 128])))"}
          .text(),
      1.1);
}

TEST_CASE("a quantized product is tight however it is written", "[quantizer]") {
  const std::string y = GENERATE(
      "f32 = matmul(w, transpose(quant(x)))", "f32 = matmul(quant(bf16(x * 0.3)), transpose(w))",
      "f32 = matmul(quant(rmsnorm(x, eps = 1e-5)), transpose(w))", "f32 = mean(quant(x) * w)",
      "f32 = matmul(quant(gelu(x)), transpose(w))", "f32 = matmul(quant(x)[:, 64:], transpose(w[:, 64:]))",
      "f32 = matmul(f16(x), transpose(f16(w)))", "bf16 = matmul(quant(x), transpose(w))",
      "bf16 = matmul(quant(x, words = 2), transpose(w))", "f16(rz) = matmul(quant(x, words = 2), transpose(w))");
  require_tight(Matvec{.y = y}.text(), 1.3);
}

TEST_CASE("a scale may be shared across the terms of a sum", "[quantizer]") {
  require_tight(Matvec{.w = "f32[256, 32] in [-1, 3]", .y = "f32 = matmul(x, quant(w, q4_1))"}.text(), 1.1);
}

TEST_CASE("integer dots add little to the error of two words, in a matvec and in tiles", "[quantizer]") {
  const int rows = GENERATE(1, 9);
  const std::string format = rows == 1 ? "q4_0" : "q2_k";
  require_tight(Matvec{fmt::format("f32[{}, 2048] in [-8, 8]", rows), format + "[9, 2048] in [-0.25, 0.25]",
                       "f32 = matmul(quant(x, words = 2), transpose(w))"}
                    .text(),
                1.4);
}

}  // namespace
}  // namespace tpcheck::test
