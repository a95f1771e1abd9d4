// The commands on kernels with templates, strides, results in place and all steps in one launch.
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

constexpr const char* kKernels = R"(#include <cuda_bf16.h>
template <int D> __global__ void twice(float* x) {
  for (int i = threadIdx.x; i < D - (D > 40 && D % 4 == 1); i += 32) x[i] *= 2;
}
__global__ void rows(float* y, const float* x, int stride, bool is_wide) {
  y[blockIdx.x] = x[is_wide ? (long long)blockIdx.x * stride : (int)blockIdx.x * stride];
}
__global__ void scan(const float* x, float* y, __nv_bfloat16* h, int steps, int faulty_step) {
  float s = h[threadIdx.x];
  for (int t = 0; t < steps; ++t) {
    s = 0.5f * s + x[t * blockDim.x + threadIdx.x];
    y[t * blockDim.x + threadIdx.x] = t != faulty_step ? s : x[(t + 1) * blockDim.x + threadIdx.x];
  }
  h[threadIdx.x] = s;
}
)";

// Its case must show the same fault again.
Finding replayed_finding(const Workspace& space, const std::string& program) {
  Finding finding = only_finding(space.check(program));
  std::filesystem::create_directory(space.path("test.cases"));
  std::filesystem::copy(finding.case_path, space.path("test.cases/saved.safetensors"));
  const Finding again = only_finding(space.check(program));
  CHECK(again.message == finding.message);
  CHECK(contains(detail(again, "input"), "saved.safetensors"));
  return finding;
}

TEST_CASE("a fault in some instantiations of a template is found and shrunk", "[launch]") {
  const Workspace space;
  space.write("k.cu", kKernels);
  const Finding finding = replayed_finding(space, R"(dim D in 1..70
                                                     input x : f32[D] offset 1 in [1, 2]
                                                     output y : f32 = 2 * x into x
                                                     source "k.cu"
                                                     launch "twice<{D}>"<<<1, 32>>>(x))");
  CHECK(finding.kind == FindingKind::OutsidePlan);
  CHECK(detail(finding, "sizes").starts_with("D = 41"));
}

TEST_CASE("strides count toward the offsets that may wrap", "[launch]") {
  const Workspace space;
  space.write("k.cu", kKernels);
  const std::string program = R"(dim R in 1..40000
                                 input x : f32[R] strides [65536] in [1, 2]
                                 output y : f32 = x
                                 source "k.cu"
                                 launch rows<<<R, 1>>>(y, x, 65536, true))";
  require_verdict(space.check(program), Verdict::Pass);
  CHECK(replayed_finding(space, replaced(program, "true", "false")).kind == FindingKind::OutOfBounds);
}

TEST_CASE("a launch of all steps may keep its state wide, and may not read a later step's input", "[launch]") {
  const Workspace space;
  space.write("k.cu", kKernels);
  const std::string program = R"(dim T in 8..12
                                 steps T
                                 input x : f32[4] in [-1, 1]
                                 state h : bf16[4] = zeros
                                 output y : f32 = 0.5 * h + x
                                 next h = y
                                 source "k.cu"
                                 launch scan<<<1, 4>>>(x, y, h, T, -1) once)";
  require_verdict(space.check(program), Verdict::Pass);
  require_verdict(space.check(program + "\nprove finite(y)"), Verdict::Fail);
  CHECK(detail(replayed_finding(space, replaced(program, "T, -1", "T, 5")), "step") == "6");
}

}  // namespace
}  // namespace tpcheck::test
