// Offsets past 2^31.
#include "checkers/fuzz/trial.h"
#include "checkers/witness/far_probes.h"
#include "kernels/cuda/target.h"
#include "program/axes.h"
#include "program/case_source.h"
#include "tests/checkers/fuzz/kernel.h"

namespace tpcheck::test {
namespace {

const std::string kRows = "dim R in 1..600000\ndim N = 8192\ninput x : f32[R, N] in [-4, 4]\n";

// The first fault at far sizes, or what was out of reach, with `index` as the kernel's type `Index`.
std::string outcome(const std::string& program_text, const std::string& launch, const std::string& kernel,
                    const std::string& index) {
  const Workspace space;
  const std::string text = with_kernel(space, program_text, launch, replaced(kernel, "Index", index));
  const Program program = load_program(space.write("test.tp", text));
  const std::unique_ptr<Target> target = make_cuda_target(program, "sm_90");
  const std::vector<Probe> probes = far_probes(program, 0).probes;
  REQUIRE_FALSE(probes.empty());
  bool is_judged = true;
  for (const Probe& probe : probes) {
    write_case(program, case_of(probe), space.path("case"));
    const Trial trial =
        assess(Plan(program, Kernels::Any), *target, read_case(program, CaseSource::at(space.path("case"))), {});
    if (!trial.findings().empty()) return std::string(name_of(trial.findings()[0].kind));
    if (contains(trial.far_remark, "not run")) return trial.far_remark;
    is_judged &= trial.far_remark.empty();
  }
  return is_judged ? "right" : "not judged";
}

TEST_CASE("an offset that wraps in a read is found, signed or not", "[far]") {
  const auto with = [](const std::string& index) {
    return outcome(kRows + "output y : f32 = amax(x)", "<<<R, 1>>>(x, y, N)", R"((const float* x, float* y, int n) {
      x += (Index)blockIdx.x * n;
      float top = x[0];
      for (int i = 0; i < n; ++i) top = fmaxf(top, x[i]);
      y[blockIdx.x] = top; })",
                   index);
  };
  CHECK(with("int") == "out-of-bounds");
  CHECK(with("unsigned") == "outside-plan");
  CHECK(with("size_t") == "right");
}

TEST_CASE("an offset that wraps alike in the read and the write is found", "[far]") {
  const auto with = [](const std::string& index) {
    return outcome(kRows + "output y : f32 = x * 2", "<<<R * N // 256, 256>>>(x, y)", R"((const float* x, float* y) {
      const auto i = (Index)blockIdx.x * 256 + threadIdx.x;
      y[i] = 2 * x[i]; })",
                   index);
  };
  CHECK(with("unsigned") == "race");
  CHECK(with("size_t") == "right");
}

TEST_CASE("an index into a large table reaches its last row", "[far]") {
  const auto with = [](const std::string& index) {
    return outcome(kRows + "input row : i32 in [0, R - 1]\noutput y : f32 = x[row]",
                   "<<<N // 256, 256>>>(x, row, y, N)",
                   R"((const float* x, int row, float* y, int n) {
      const int i = blockIdx.x * 256 + threadIdx.x;
      y[i] = x[(Index)row * n + i]; })",
                   index);
  };
  CHECK(with("int") == "out-of-bounds");
  CHECK(with("unsigned") == "outside-plan");
  CHECK(with("long long") == "right");
}

TEST_CASE("a wrap in one launch is followed through scratch", "[far]") {
  const auto with = [](const std::string& index) {
    return outcome(kRows + "output y : f32 = x[:, 1] * 2\nscratch t : f32[R]",
                   "<<<R, 1>>>(x, t, null, N)\nlaunch k<<<(R + 63) // 64, 64>>>(x, t, y, R)",
                   R"((const float* x, float* t, float* y, int n) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (!y) t[i] = x[(Index)i * n + 1];
      else if (i < n) y[i] = 2 * t[i]; })",
                   index);
  };
  CHECK(with("unsigned") == "outside-plan");
  CHECK(with("size_t") == "right");
}

TEST_CASE("results that need the blocks that did not run are not judged", "[far]") {
  CHECK(outcome(kRows + "output y : f32 = x[:, 0] + iota(R)", "<<<R, 1>>>(x, y, N)",
                "(const float* x, float* y, Index n) { y[blockIdx.x] = x[blockIdx.x * n] + blockIdx.x; }",
                "size_t") == "not judged");
  CHECK(outcome(kRows + "output y : f32 = sum(x[:, 0])\nscratch total : f32 = 0\nscratch count : i32 = 0",
                "<<<R, 1>>>(x, total, count, y, N)", R"((const float* x, float* total, int* count, float* y, Index n) {
      atomicAdd(total, x[blockIdx.x * n]);
      __threadfence();
      if (atomicAdd(count, 1) == gridDim.x - 1) *y = atomicAdd(total, 0); })",
                "size_t") == "not judged");
}

TEST_CASE("values that missing blocks would have written lead to no finding", "[far]") {
  const auto after = [](const std::string& fill, const std::string& use, const std::string& index) {
    return outcome(kRows + "output y : f32 = x[:, 0]\nscratch marks : f32[2048]",
                   "<<<2048, 1>>>(x, marks, y, 0)\nlaunch k<<<R, 1>>>(x, marks, y, N)",
                   "(const float* x, float* marks, float* y, Index n) { static __device__ float table[2048];\n"
                   "const int b = blockIdx.x; if (n == 0) " +
                       fill + "; else y[b] = " + use + "; }",
                   index);
  };
  CHECK(after("table[b] = 1", "x[b * n] * table[1500]", "long long") == "not judged");
  CHECK(contains(after("marks[b] = 1", "x[b * n + int(marks[1500]) - 1]", "long long"), "at offset -4 "));
  CHECK(after("marks[b] = 1", "x[b * n] * marks[0]", "int") == "out-of-bounds");
}

TEST_CASE("a listed size is reached", "[far]") {
  CHECK(outcome(replaced(kRows, "1..600000", "{1, 8, 300000}") + "output y : f32 = x[:, 0]", "<<<R, 1>>>(x, y, N)",
                "(const float* x, float* y, Index n) { y[blockIdx.x] = x[int(blockIdx.x) * n]; }",
                "int") == "out-of-bounds");
}

TEST_CASE("sizes at which CUDA refuses the launch are out of reach, and no fault", "[far]") {
  CHECK(contains(outcome(kRows + "output y : f32 = x[:, 0]", "<<<(1, R), 1>>>(x, y, N)",
                         "(const float* x, float* y, Index n) { y[blockIdx.y] = x[blockIdx.y * n]; }", "size_t"),
                 "the grid's y"));
}

TEST_CASE("only results that repeat as their inputs do are said to", "[far]") {
  const auto repeats = [](const std::string& expression) -> bool {
    const Program program = parse_program(
        "dim R in 1..999\ninput x : f32[R, 4]\ninput w : f32[4, 4]\noutput y : f32 = " + expression, "t.tp");
    return repeating_nodes(program, {3}, {999})[program.tensors.back().node];
  };
  for (const char* lane : {"softmax(x) * w[0]", "sum(matmul(x, w))", "transpose(x)", "attention(x, w, w)", "x[:, 1:]"})
    CHECK(repeats(lane));
  for (const char* mixed : {"x / R", "softmax(x, axis = 0)", "x[::-1]", "x + iota(R)[:, None]", "attention(w, x, x)",
                            "attention(x, w, w, causal = true)", "reshape(x, [-1])", "concat([x, w], axis = 0)",
                            "quant(x, e4m3, scale = tensor)", "x - x[-1]"}) {
    INFO(mixed);
    CHECK_FALSE(repeats(mixed));
  }
}

}  // namespace
}  // namespace tpcheck::test
