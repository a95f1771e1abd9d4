// Users' quantized kernels through `check`, and proofs about block formats.
#include <fmt/core.h>

#include "data/safetensors.h"
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

struct QuantizedEdit {
  std::string from;
  std::string to;
  bool in_quantizer;
};

TEST_CASE("a quantized matvec at K = 4096 passes, and fails with each fault", "[quantized]") {
  const bool is_fused = GENERATE(false, true);
  std::string program = corpus_file("ops/q4_matvec.tp");
  if (is_fused) {
    program = replaced(program, "launch quantize<<<K // 32, 32>>>(x, quant(x), K)\n", "");
    program = replaced(program, "matvec<<<N, 32>>>(quant(x)", "fused_matvec<<<N, 32>>>(x");
  }
  const std::string kernel = corpus_file("ops/q4_matvec.cu");
  const Workspace space;
  space.write("q4_matvec.cu", kernel);
  require_verdict(space.check(program), Verdict::Pass);

  const std::vector<QuantizedEdit> edits = {
      {"    total = fmaf", "    if (b != 77) total = fmaf", false},
      {"__half2float(block.scale) *", "1.01f * __half2float(block.scale) *", false},
      {"__half2float(block.scale) *", "(b == 77 ? 1.01f : 1) * __half2float(block.scale) *", false},
      {"largest / 127;", "fmaxf(largest, 1e-10f) / 127;", true},
      {"__float2int_rn", "__float2int_rz", true},
      {"largest / 127;", "largest / 127 * 1.01f;", true}};
  for (const QuantizedEdit& edit : edits) {
    INFO(edit.to << (is_fused ? ", fused" : ""));
    space.write("q4_matvec.cu", replaced(kernel, edit.from, edit.to));
    const ProgramReport report = space.check(program);
    require_verdict(report, Verdict::Fail);
    CHECK(report.findings.at(0).kind == FindingKind::OutsidePlan);
    CHECK(report.findings.at(0).tensor == (edit.in_quantizer && !is_fused ? "quant(x)" : "y"));
  }
  if (!is_fused) return;
  const std::string skipping = replaced(
      replaced(kernel, "return quantized(x[32 * b + threadIdx.x]);", "return Code{x[32 * b + threadIdx.x], 1};"),
      "__reduce_add_sync(~0u, weight * x.word), total);\n  }",
      "weight, total);\n  }\n  for (int i = 16; i > 0; i /= 2) total += __shfl_xor_sync(~0u, total, i);");
  space.write("q4_matvec.cu", skipping);
  require_verdict(space.check(program), Verdict::Fail);
  require_verdict(space.check(replaced(program, "matmul(quant(x)", "matmul(x")), Verdict::Pass);
}

constexpr const char* kQ81Kernel = R"(
#include <cuda_fp16.h>
struct Block { __half scale, sum; signed char codes[32]; };
__global__ void quantize(const float* x, Block* y, int sum_kind) {
  const float value = x[32 * blockIdx.x + threadIdx.x];
  float largest = fabsf(value);
  for (int i = 16; i > 0; i /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, i));
  const float scale = largest / 127;
  const int code = largest == 0 ? 0 : __float2int_rn(value / scale);
  float sum = sum_kind == 1 ? code : sum_kind == 2 && threadIdx.x == 31 ? 0 : value;
  for (int i = 16; i > 0; i /= 2) sum += __shfl_xor_sync(~0u, sum, i);
  y[blockIdx.x].codes[threadIdx.x] = code;
  if (threadIdx.x > 0) return;
  y[blockIdx.x].scale = __float2half(scale);
  y[blockIdx.x].sum = __float2half(sum_kind == 1 ? sum * scale : sum);
})";

TEST_CASE("a q8_1 output may hold either sum, and one that overflows points to the range", "[quantized]") {
  const Workspace space;
  space.write("q.cu", kQ81Kernel);
  const auto check = [&](int sum_kind, int limit) {
    return space.check(
        fmt::format("input x : f32[64] in [-{1}, {1}]\noutput y : q8_1 = x\nsource \"q.cu\"\n"
                    "launch quantize<<<2, 32>>>(x, y, {0})\n",
                    sum_kind, limit));
  };
  require_verdict(check(0, 2000), Verdict::Pass);
  require_verdict(check(1, 2000), Verdict::Pass);

  const ProgramReport wrong = check(2, 2000);
  require_verdict(wrong, Verdict::Fail);
  CHECK(contains(wrong.findings.at(0).message, "stored sum"));

  const ProgramReport wide = check(0, 4096);
  require_verdict(wide, Verdict::Fail);
  CHECK(wide.findings.at(0).kind == FindingKind::NonFinite);
  CHECK(detail(wide.findings.at(0), "fix") == "narrow the range of x");
}

constexpr const char* kCacheKernels = R"(
#include <cuda_fp16.h>
struct Q8 { __half scale, sum; signed char codes[32]; };
struct Q4 { __half scale; unsigned char nibbles[16]; };
__global__ void pick(const Q4* w, const int* rows, Q4* y, int shift) { y[threadIdx.x] = w[rows[threadIdx.x] ^ shift]; }
__global__ void attend(const Q8* q, const Q4* k, const float* v, float* y, float bias) {
  float scores[4], top = -INFINITY, divisor = 0, sum = 0;
  for (int key = 0; key < 4; ++key) {
    int dot = 0;
    for (int j = 0; j < 32; ++j) dot += q->codes[j] * (k[key].nibbles[j % 16] >> 4 * (j / 16) & 15);
    scores[key] = 0.25f * float(k[key].scale) * (dot * float(q->scale) - bias * float(q->sum));
    top = fmaxf(top, scores[key]);
  }
  for (int key = 0; key < 4; ++key) {
    divisor += expf(scores[key] - top);
    sum += expf(scores[key] - top) * v[key];
  }
  *y = sum / divisor;
})";

TEST_CASE("blocks may be copied, and attention may use a stored sum", "[quantized]") {
  const Workspace space;
  space.write("cache.cu", kCacheKernels);
  const std::string picking = R"(source "cache.cu"
param w : q4_0[8, 32] in [-1, 1]
input chosen : i32[2] in [0, 7]
output y : q4_0 = gather(w, chosen)
launch pick<<<1, 2>>>(w, chosen, y, )";
  require_verdict(space.check(picking + "0)"), Verdict::Pass);
  require_verdict(space.check(picking + "1)"), Verdict::Fail);
  const std::string attending = R"(source "cache.cu"
input q : f32[1, 32] in [-2, 2]
input k : q4_0[4, 32] in [-2, 2]
input v : f32[4, 1] in [-1, 1]
output y : f32 = attention(quant(q, q8_1), k, v, scale = 0.25)
launch attend<<<1, 1>>>(quant(q, q8_1), k, v, y, )";
  require_verdict(space.check(attending + "8)"), Verdict::Pass);
  require_verdict(space.check(attending + "7.9)"), Verdict::Fail);
}

TEST_CASE("a proof knows the offsets of a state's first blocks", "[quantized]") {
  const Workspace space;
  // Zeros, as 100 * 15 - 1500.
  std::vector<double> block(20, 0xff);
  std::ranges::copy(std::array{0x40, 0x56, 0xdc, 0xe5}, block.begin());
  write_safetensors(space.path("s.safetensors"), {.tensors = {{"s", Tensor::rounded(Scalar::U8, {1, 20}, block)}}});
  const ProgramReport report = space.check(R"(checkpoint "s.safetensors"
state s : q4_1[1, 32] = rows("s")
next s = s
input x : f32[1, 32] in [-1, 1]
output y : f32 = matmul(quant(x, q8_1), transpose(s)))");
  CHECK(report.bounds.back().found_error > 1);
  CHECK(report.bounds.back().found_error.value() <= report.bounds.back().proved_error.value());
}

TEST_CASE("run overwrites no file of the program", "[quantized]") {
  const Workspace space;
  write_safetensors(space.path("w.safetensors"),
                    {.tensors = {{"w", Tensor::rounded(Scalar::F32, {32}, std::vector(32, 0.5))}}});
  space.write("weights.tp", "checkpoint \"w.safetensors\"\nparam w : q8_0 = load(\"w\")");
  const auto program = space.write("p.tp", "import \"weights.tp\"\noutput y : f32 = w");
  for (const char* name : {"w.safetensors", "weights.tp"})
    require_verdict(run(program, std::nullopt, space.path(name), space.options), Verdict::Error);
  require_verdict(run(program, std::nullopt, space.path("y.safetensors"), space.options), Verdict::Pass);
}

// Each is false, though it would hold if the rounding on its way were the identity.
TEST_CASE("no claim is proved through a quantizer or a loaded rounding that breaks it", "[quantized]") {
  const std::string program = GENERATE(
      as<std::string>(), "input x : f32[32] in [1, 2]\noutput y : f32 = quant(x)\nprove exact(y)",
      "input x : f32[32] in [1, 2]\noutput y : f32 = quant(x) - x\nprove exact(y)",
      "input x : f32[32] in [1, 1000]\noutput y : f32 = 1 / quant(x)\nprove finite(y)",
      "input x : f32[32] in [1, 1000]\noutput y : f32 = log(quant(x, q8_1))\nprove finite(y)",
      "input x : f32[32] in [1, 1e8]\noutput y : q8_0 = x\nprove finite(y)",
      "checkpoint \"w.safetensors\"\nparam w : q8_0[32] = load(\"w\")\noutput y : f32 = w\nprove exact(y)",
      "checkpoint \"w.safetensors\"\nparam w : q4_0[32] = load(\"w\")\noutput y : f32 = 1 / w\nprove finite(y)",
      "checkpoint \"w.safetensors\"\nparam w : bf16[32] = load(\"w\")\noutput y : f32 = w * 2\nprove exact(y)",
      "param w : q4_0[32] in [-1, 1]\noutput y : f32 = 1 / (w - 0.5)\nprove finite(y)",
      "param w : f32[1, 32] = zeros\ninput x : f32[1, 32] in [-1e38, 5]\n"
      "output y : f32 = matmul(quant(w, q4_1), transpose(quant(x)))\nprove finite(y)",
      "record half\nparam w : f32[32] in [1e-9, 1]\noutput y : f32 = 1 / w\nprove finite(y)",
      "record half\nparam w : f32[32] in [1, 2]\noutput y : f32 = w\nprove exact(y)",
      "state h : f32[4] = 1\nnext h = h / 2\nsteps 4\noutput y : f32 = 1 / h\nprove finite(y)",
      "input x : f32[2, 4] in [1, 2]\noutput y : f32 = rope(x, iota(2), base = 100)\nprove exact(y)",
      "input x : f32[2, 4] in [1, 2]\noutput y : f32 = sqrt(rope(x, iota(2), base = 100))\nprove finite(y)",
      "input x : f32[2, 4] in [1, 2]\noutput y : f32 = attention(x, x, x, scale = 1)\nprove exact(y)");
  const Workspace space;
  std::vector<double> values(32, 0.1);
  values[0] = 100;
  write_safetensors(space.path("w.safetensors"), {.tensors = {{"w", Tensor::rounded(Scalar::F32, {32}, values)}}});
  const ProgramReport report = space.prove(program);
  INFO(program << "\n" << to_text(report));
  REQUIRE(report.claims.size() == 1);
  CHECK(report.claims[0].status != Status::Proved);
  CHECK_FALSE(contains(report.claims[0].reason, "had been proved"));
}

}  // namespace
}  // namespace tpcheck::test
