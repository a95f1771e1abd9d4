// Users' kernels: sources, launches and arguments.
#include "tests/kernels/project.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKernels = R"(#include <cuda_bf16.h>
#include <cuda_fp16.h>
extern "C" __global__ void scalars(double* y, float a, double b, __half c, __nv_bfloat16 d, bool e, signed char f,
                                   unsigned g, long long h) {
  const double values[] = {a, b, float(c), float(d), double(e), double(f), double(g), double(h % 1000)};
  for (int i = 0; i < 8; ++i) y[i] = values[i];
}
namespace ops {
__global__ void fill(float* y, float value, const float* unused) { y[threadIdx.x] = value; }
template <int N> __global__ void times(float* y, const float* x) { y[threadIdx.x] = N * *x; }
template __global__ void times<2>(float*, const float*);
template __global__ void times<3>(float*, const float*);
template <class T> __global__ void add(T* y, T* x) { y[threadIdx.x] += x[threadIdx.x]; }
template __global__ void add<float>(float*, float*);
}
struct Pair { int a, b; };
extern "C" __global__ void pair(Pair p) {}
)";

const Project& kernels() {
  static const Project project;
  if (!fs::exists(project.path("k.cu"))) project.add_kernels(kKernels);
  return project;
}

// The launch is on line 5.
std::string with_launch(const std::string& launch, const std::string& source = "k.ptx") {
  return fmt::format("dim N = 4\ninput x : f32 = 1.5\noutput y : f32 = x + 0 * iota(N)\nsource \"{}\"\nlaunch {}",
                     source, launch);
}

TEST_CASE("a scalar is converted to its parameter's own type") {
  const Trial trial = kernels().run(R"(param tenth : f64 = 0.1
                                       output y : f64 = iota(8)
                                       source "k.cu"
      launch scalars<<<1, 1>>>(y, 0.1, tenth, 0.1, tenth, 1 < 2, -128, 4000000000, 9007199254740993))");
  require_close(trial["y"], {0.1F, 0.1, round_to(0.1, Scalar::F16), round_to(0.1, Scalar::BF16), 1, -128, 4e9, 993});
}

TEST_CASE("a scalar that its parameter cannot take is an error") {
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>({
      {"0, 0, 0, 0, 0, 128, 0, 0", "holds only -128 to 127"},
      {"0, 0, 0, 0, 0, 0, -1, 0", "holds only 0 to 4294967295"},
      {"0, 0, 0, 0, 0, 0, 0, x", "is 1.5, but its parameter, a `long long`, holds no fraction"},
      {"0, 0, 70000, 0, 0, 0, 0, 0", "overflows"},
      {"0, 0, 0, 0, 0, 0, 0, y", "is not a pointer"},
  }));
  check_starts(kernels().error(with_launch("scalars<<<1, 1>>>(y, " + arguments + ")", "k.cu")), "p.tp:5:", cause);
}

TEST_CASE("where only the PTX is known, the type of a scalar is not guessed") {
  check_starts(kernels().error<Unsupported>(with_launch("scalars<<<1, 1>>>(y, 0, 0, 1, 0, 0, 0, 0, 0)")),
               "p.tp:5:", "no known type");
  const Trial trial = kernels().run(R"(param c : f16 = 3
                                       param d : bf16 = 4
                                       output y : f64 = iota(8)
                                       source "k.ptx"
                                       launch scalars<<<1, 1>>>(y, 1, 2, c, d, 1, -6, 7, 8))");
  require_close(trial["y"], {1, 2, 3, 4, 1, -6, 7, 8});
}

TEST_CASE("a kernel is found by its plain name, and a scalar input goes by value or by pointer") {
  require_close(kernels().run(with_launch("ops::fill<<<1, N>>>(y, x, null)"))["y"], {1.5, 1.5, 1.5, 1.5});
  require_close(kernels().run(with_launch("_ZN3ops5timesILi3EEEvPfPKf<<<1, N>>>(y, x)"))["y"], {4.5, 4.5, 4.5, 4.5});
}

TEST_CASE("a launch that does not fit is an error at its line") {
  const auto [launch, cause] = GENERATE(table<std::string, std::string>({
      {"fil<<<1, N>>>(y)", "`ops::fill(float*, float, float const*)`"},
      {"times<<<1, N>>>(y, x)", "(launch it as _ZN3ops5timesILi3EEEvPfPKf)"},
      {"fill<<<1, N>>>(y, 1)", "takes 3 arguments, and the launch gives 2"},
      {"fill<<<1, N>>>(y, y, null)", "is not a pointer"},
      {"fill<<<1, N>>>(y, null, null)", "is not a pointer"},
      {"fill<<<1, N>>>(y, 1, N)", "is a pointer"},
      {"pair<<<1, 1>>>(N)", "is not a number"},
      {"fill<<<N - 4, N>>>(y, 1, null)", "the grid's x"},
      {"fill<<<(1, 65536), N>>>(y, 1, null)", "the grid's y"},
      {"fill<<<1, (1, 1, 65)>>>(y, 1, null)", "the block's z"},
      {"fill<<<1, (64, 32)>>>(y, 1, null)", "2048 threads"},
      {"fill<<<1, N, 300000>>>(y, 1, null)", "shared memory"},
  }));
  check_starts(kernels().error(with_launch(launch)), "p.tp:5:", cause);
}

TEST_CASE("launches run in order where their condition holds, and share scratch and computed tensors") {
  const Trial trial = kernels().run(R"(dim N = 2
                                       half = iota(N) / 2
                                       output y : f32 = half + 1
                                       scratch work : f32[N] = [10, 20]
                                       source "k.ptx"
                                       launch fill<<<1, N>>>(half, 0.5, null)
                                       launch fill<<<1, N>>>(y, 1, null) when N > 1
                                       launch fill<<<N - 2, N>>>(y, 99, null) when N > 2
                                       launch add<<<1, N>>>(work, half)
                                       launch add<<<1, N>>>(y, work))");
  require_close(trial["half"], {0.5, 0.5});
  require_close(trial["y"], {11.5, 21.5});
}

TEST_CASE("faults name the tensor, the target and the line") {
  const auto first_finding = [](const std::string& text) {
    const RunResult result = kernels().run(text).result;
    CHECK(result.values.empty());
    CHECK(result.findings.at(0).target == "sm_90");
    return result.findings.at(0);
  };
  const Finding partial = first_finding(with_launch("fill<<<1, 3>>>(y, 1, null)"));
  CHECK(partial.kind == FindingKind::Unwritten);
  CHECK(partial.tensor == "y");
  CHECK(contains(partial.message, "y[3]"));
  CHECK(first_finding(with_launch("fill<<<1, N>>>(y, 1, null) when N > 4")).kind == FindingKind::Unwritten);

  const Finding outside = first_finding(with_launch("fill<<<1, 5>>>(y, 1, null)"));
  CHECK(outside.kind == FindingKind::OutOfBounds);
  CHECK(to_string(outside.source) == kernels().path("k.cu:9").string());
  CHECK(first_finding(with_launch("fill<<<1, 1>>>(x, 1, null)")).tensor == "x");  // Inputs are read-only.
}

TEST_CASE("a launch that the kernel's own bounds forbid is a finding at its line") {
  const Project project;
  project.add("k.cu", "__global__ void __launch_bounds__(32) k(float* y) { *y = 1; }\n");
  const Finding finding =
      project.run("output y : f32 = 1\nsource \"k.cu\"\nlaunch k<<<1, 64>>>(y)").result.findings.at(0);
  CHECK(finding.kind == FindingKind::Invalid);
  CHECK(to_string(finding.source) == project.path("p.tp:3").string());
}

TEST_CASE("the driver runs the same PTX as the executor") {
  const std::string text = GENERATE(as<std::string>(), with_launch("fill<<<1, N>>>(y, x, null)"),
                                    "input a : bf16[120, 120] in [-1, 1]\noutput y : f16 = amax(matmul(a, a) + a[0])");
  const Trial trial = kernels().run(text);
  const RunResult on_gpu = make_cuda_target(trial.program, "gpu", open_gpu(TPCHECK_MOCK_DRIVER))->run(trial.input);
  REQUIRE(on_gpu.values.size() == trial.result.values.size());
  require_close(on_gpu.values.at(trial.program.tensors[trial.program.find_tensor("y").value()].node),
                values_of(trial["y"]));
}

}  // namespace
}  // namespace tpcheck::test
