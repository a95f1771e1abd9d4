// What production kernels need of a launch: templates, structs, strides, `into`, `once` and tensor maps.
#include "ptx/tensor_map.h"
#include "tests/kernels/project.h"
#include "tests/kernels/stepper.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTemplates = R"(#pragma once
__device__ float stored;
static __global__ void store(float value) { stored = value; }
namespace ops {
enum class Sign { Plus, Minus };
namespace {
template <int N, class T = float, Sign S = Sign::Plus>
static __global__ void __launch_bounds__(32) scale(T* y) {
  static_assert(N != 13, "unlucky");
  *y = (S == Sign::Plus ? N : -N) * stored;
}
}
}
)";

constexpr const char* kFormKernels = R"(#include <cuda.h>
struct Inner { char c; float2 pair; };
struct Outer { long long n; float s; const float* x; Inner inner; const float* none; bool flag; uint3 v; };
__global__ void members(float* y, Outer o, dim3 d) {
  const float all[] = {float(o.n), o.s, o.x[0], float(o.inner.c), o.inner.pair.y, float(o.none == nullptr),
                       float(o.flag), float(o.v.z), float(d.y)};
  for (int i = 0; i < 9; ++i) y[i] = all[i];
}
__global__ void twice(float* y, const float* x, int y_row, int x_row, int x_step) {
  y[blockIdx.x * y_row + threadIdx.x] = 2 * x[blockIdx.x * x_row + threadIdx.x * x_step];
}
__global__ void running(float* y, const float* x, float* total, int steps, int row) {
  float sum = total[threadIdx.x];
  for (int t = 0; t < steps; ++t) y[t * blockDim.x + threadIdx.x] = sum += x[t * row + threadIdx.x];
  total[threadIdx.x] = sum;
}
struct Mapped { int first; CUtensorMap map; };
__global__ void map_bytes(unsigned char* y, const __grid_constant__ Mapped m) {
  y[threadIdx.x] = reinterpret_cast<const unsigned char*>(&m.map)[threadIdx.x];
}
__global__ void stored_map_bytes(unsigned char* y, int first, const CUtensorMap* map) {
  y[threadIdx.x] = reinterpret_cast<const unsigned char*>(map)[first + threadIdx.x];
}
)";

const Project& form_project() {
  static const Project project;
  if (!fs::exists(project.path("k.ptx"))) {
    project.add("t.cuh", kTemplates);
    project.add_kernels(kFormKernels);
  }
  return project;
}

Trial run(const std::string& text) { return form_project().run("source \"k.ptx\"\n" + text); }
std::string error(const std::string& text) { return form_project().error("source \"k.ptx\"\n" + text); }
Stepper stepper(const std::string& text, const std::string& target = "sm_90") {
  return Stepper("source \"k.ptx\"\n" + text, {.target = target, .path = form_project().path("p.tp")});
}

std::vector<double> doubled(const Tensor& x) {
  return zipped(x, x, [](double a, double b) { return a + b; });
}

// The launch of the template is on line 5.
std::string with_template(const std::string& sizes, const std::string& launch) {
  return fmt::format(
      "dim D in {}\noutput y : f32 = 2 * D\nsource \"t.cuh\" \"-rdc=true\"\nlaunch store<<<1, 1>>>(2)\nlaunch {}",
      sizes, launch);
}

TEST_CASE("a template is instantiated for each size, in the module of the other kernels of its source") {
  const Program program =
      parse_program(with_template("14..4000", "\"scale<{D}>\"<<<1, 1>>>(y)"), form_project().path("p.tp"));
  const std::unique_ptr<Target> target = make_cuda_target(program, "sm_90");
  target->prepare(std::vector<Sizes>{{14}, {4000}});
  for (const int64_t size : {14, 4000, 1000, 1001})
    CHECK(target->run(data_case(program, {size}, 1)).values.begin()->second.value(0) ==
          2.0 * static_cast<double>(size));
}

TEST_CASE("a template is instantiated only where its launch runs, with the names of its own namespace") {
  const std::string launch = "\"ops::scale<{D + 1}, float, Sign::Minus>\"<<<1, 1>>>(y)";
  require_close(form_project().run(with_template("{12, 20}", launch + " when D > 12"))["y"], {-42});
  check_starts(form_project().error(with_template("{12, 20}", launch)), "t.cuh:9:", "unlucky");
  check_starts(form_project().error(with_template("{1}", "\"scale<1, nonsense>\"<<<1, 1>>>(y)")),
               "p.tp:5:", "nonsense");
  check_starts(form_project().error(with_template("{1}", "scale<<<1, 1>>>(y)")), "p.tp:5:", "is a template");
  check_starts(form_project().error(with_template("{1}", "\"scal<1>\"<<<1, 1>>>(y)")),
               "p.tp:5:", "the template `ops::scale`");
}

TEST_CASE("a template that two sources have from one header is not ambiguous") {
  form_project().add("includes.cu", "#include \"t.cuh\"\n");
  require_close(form_project().run("output y : f32 = 0\nsource \"includes.cu\"\nsource \"t.cuh\"\n"
                                   "launch \"scale<1>\"<<<1, 1>>>(y)")["y"],
                {0});
}

TEST_CASE("a struct has C's layout, and an input in it is new at each step") {
  Stepper steps = stepper(R"(dim N = 5
                             steps 2
                             input s : f16 in [1, 2]
                             param x : f32[2, 2] = [1, 2, 3, 4]
                             output y : f32 = iota(9)
                             function last(n) = uint3(0, 0, 2^n)
                             inner = {i8(-3), float2(0, 0.5)}
      launch members<<<1, 1>>>(y, {i64(N), f32(s), x[-1] + 1, inner, null, true, last(31)}, {1, N + 1, 1}))");
  for (int step = 0; step < 2; ++step) {
    steps.step();
    require_close(steps.after("y"), {5, steps.before("s").value(0), 4, -3, 0.5, 1, 1, 0x1p31, 6});
  }
}

TEST_CASE("an argument that cannot be what the kernel reads is an error") {
  const auto [launch, cause] = GENERATE(table<std::string, std::string>({
      {"members<<<1, 1>>>(y, {i64(1), f32(1)}, {})", "a struct of 16 bytes, but its parameter, a `Outer`, has 64"},
      {"members<<<1, 1>>>(y, {1}, {})", "needs its type"},
      {"members<<<1, 1>>>(y, {i8(256)}, {})", "i8(256), but i8 holds only"},
      {"members<<<1, 1>>>({y}, {}, {})", "is a pointer"},
      {"members<<<1, 1>>>(y, {f32(y)}, {})", "cannot go by value"},
      {"members<<<1, 1>>>(y + 10, {}, {})", "outside its buffer"},
      {"members<<<1, 1>>>(y[0, 0], {}, {})", "do not fit the shape"},
      {"twice<<<1, 1>>>(y, y, f32(0.5), 0, 0)", "holds no fraction"},
      {"members<<<3, 1>>>(y, {}, {}) cluster 2", "not a multiple of the cluster's"},
      {"members<<<32, 1>>>(y, {}, {}) cluster (8, 4)", "32 blocks"},
  }));
  check_starts(error("output y : f32 = iota(9)\nlaunch " + launch), "p.tp:3:", cause);
}

TEST_CASE("a name for a number goes by value") {
  const Trial trial =
      run("input x : f32[4] in [0, 1]\nstep = 3 - 2\noutput y : f32 = 2 * x\n"
          "launch twice<<<1, 4>>>(y, x, 0, 0, step)");
  require_close(trial["y"], doubled(trial["x"]));
}

std::string strided(const std::string& x, const std::string& y, const std::string& arguments) {
  return fmt::format(
      "input x : f32[3, 4] {} in [1, 2]\noutput y : f32[3, 4] {} = 2 * x\nlaunch twice<<<3, 4>>>(y, x, {})", x, y,
      arguments);
}

TEST_CASE("strides and offsets place a tensor, on the executor and through the driver") {
  const auto [x, y, arguments] = GENERATE(table<std::string, std::string, std::string>({
      {"strides [7, 1] offset 1", "strides [5, 1] offset 3", "5, 7, 1"},
      {"strides [1, 3]", "offset 1", "4, 1, 3"},
      {"strides [9, 2]", "", "4, 9, 2"},
  }));
  Stepper steps = stepper("steps 2\n" + strided(x, y, arguments), GENERATE("sm_90", "gpu"));
  for (int step = 0; step < 2; ++step) {
    steps.step();
    require_close(steps.after("y"), doubled(steps.before("x")));
  }
}

TEST_CASE("an axis with the stride 0 repeats one value") {
  const Trial trial = run(strided("strides [0, 1]", "", "4, 0, 1"));
  CHECK(trial["x"].shape() == Shape{1, 4});
  require_close(trial["y"], broadcast(Tensor::rounded(Scalar::F32, {1, 4}, doubled(trial["x"])), {3, 4}));
}

TEST_CASE("a kernel that ignores a stride meets the gaps") {
  check_starts(stepper(strided("strides [5, 1]", "", "4, 4, 1")).first_finding(1), "uninitialized", "");
  check_starts(stepper(strided("", "strides [5, 1]", "4, 4, 1")).first_finding(1), "out-of-bounds", "");
  check_starts(stepper(strided("", "strides [5, 1]", "0, 0, 1") + " when 0").first_finding(1), "unwritten", "y[0, 0]");
  check_starts(error(strided("", "strides [3, 1]", "3, 4, 1")), "p.tp:3:", "overlap");
  check_starts(error(strided("", "strides [0, 1]", "0, 4, 1")), "p.tp:3:", "overlap");
  check_starts(error(strided("strides [1]", "", "4, 4, 1")), "p.tp:2:", "takes 2 strides");
  check_starts(error(strided("offset -1", "", "4, 4, 1")), "p.tp:2:", "negative");
}

TEST_CASE("an output overwrites the buffer of an input, which is new at each step") {
  Stepper steps = stepper(R"(steps 3
                             input x : f32[3, 4] strides [6, 1] offset 1 in [1, 2]
                             output y : f32 = 2 * x into x
                             launch twice<<<3, 4>>>(y, x, 6, 6, 1))",
                          GENERATE("sm_90", "gpu"));
  for (int step = 0; step < 3; ++step) {
    steps.step();
    require_close(steps.after("y"), doubled(steps.before("x")));
  }
}

TEST_CASE("an output takes a part of scratch, and must fill that part") {
  const auto text = [](int work, int threads) {
    return fmt::format(
        "input x : f32[4] in [1, 2]\nscratch w : u8[{}]\noutput y : f32 = 2 * x into w\n"
        "launch twice<<<1, {}>>>(w, x, 0, 0, 1)",
        work, threads);
  };
  const Trial trial = run(text(64, 4));
  require_close(trial["y"], doubled(trial["x"]));
  check_starts(stepper(text(64, 3)).first_finding(1), "unwritten", "y[3]");
  check_starts(error(text(15, 4)), "p.tp:4:", "does not fit");
  check_starts(error("param g : f32 = 1\noutput y : f32 = g into g"), "p.tp:3:", "neither an input nor scratch");
  check_starts(error("input g : f32\ny : f32 = g into g"), "p.tp:3:", "only `output");
}

TEST_CASE("`once` takes all steps, after the launches of one step that come before it") {
  Stepper steps = stepper(R"(dim T = 3
                             steps T
                             input x : f32[4] in [1, 2]
                             h : f32[4] strides [1] offset 2 = 2 * x
                             state total : f32[4] = 10
                             output y : f32 = total + h
                             next total = y
                             launch twice<<<1, 4>>>(h, x, 0, 0, 1)
                             launch running<<<1, 4>>>(y, h, total, T, 4) once)");
  const Case input = data_case(steps.program, {3}, 1);
  const std::unique_ptr<Target> target = make_cuda_target(steps.program, GENERATE("sm_80", "sm_90"));
  const std::unique_ptr<Run> all = target->start(input);
  const auto node = [&](const char* name) {
    return steps.program.tensors[steps.program.find_tensor(name).value()].node;
  };
  std::vector<double> total(4, 10);
  for (int step = 0; step < 3; ++step) {
    const std::map<int, Tensor> inputs = input.inputs_at(step);
    const RunResult result = all->step(inputs, Detail::Everything);
    for (int i = 0; i < 4; ++i) total[i] = static_cast<float>(total[i] + 2 * inputs.begin()->second.value(i));
    require_close(result.values.at(node("y")), total);
    CHECK(result.values.contains(node("total")) == (step == 2));
  }
}

TEST_CASE("`once` refuses what changes between steps and has no axis for them") {
  const std::string head = "input n : i32 in [1, 2]\nstate s : f32[4] = 0\nnext s = s\noutput y : f32 = s\n";
  check_starts(error(head + "launch running<<<1, 4>>>(y, s, s, n, 0) once"), "p.tp:6:", "cannot go by value");
  check_starts(error(head + "launch running<<<1, 4>>>(y, s, s, 1, 0) once\nlaunch twice<<<1, 4>>>(y, s, 0, 0, 1)"),
               "p.tp:7:", "cannot share the state");
}

std::string with_map(const std::string& tensor, const std::string& options) {
  return fmt::format(
      "input x : {}\noutput y : u8 = iota(128)\nlaunch map_bytes<<<1, 128>>>(y, {{i32(0), tensor_map(x, {})}})", tensor,
      options);
}

TEST_CASE("a tensor map describes its tensor with the innermost axis first") {
  const Trial trial =
      run(with_map("bf16[3, 5, 70] strides [800, 72, 1] offset 8", "box = [1, 4, 64], swizzle = 128, fill = nan"));
  ptx::TensorMap map;
  std::ranges::copy(trial["y"].bytes(), std::as_writable_bytes(std::span(&map, 1)).begin());
  CHECK(map.address % 256 == 16);
  CHECK(map.sizes == std::array<uint32_t, 5>{70, 5, 3});
  CHECK(map.box == std::array<uint32_t, 5>{64, 4, 1});
  CHECK(map.strides == std::array<uint64_t, 4>{144, 1600});
  CHECK((map.last_axis == 2 && map.fills_with_nan && map.element == ptx::TensorMap::Element::Bf16));
  CHECK(map.swizzle == ptx::TensorMap::Swizzle::Bytes128);
}

TEST_CASE("a pointer to a tensor map leads to the bytes that go by value") {
  const std::string x = "input x : f32[3, 8]\ninput first : i32 in [8, 8]\n";
  const std::string map = "tensor_map(x, box = [2, 4])";
  Stepper steps = stepper(x + "steps 2\noutput a : u8 = iota(128)\noutput b : u8 = iota(120)\n" +
                          "launch map_bytes<<<1, 128>>>(a, {i32(0), " + map + "})\n" +
                          "launch stored_map_bytes<<<1, 120>>>(b, first, " + map + ")");
  for (int step = 0; step < 2; ++step) {
    steps.step();
    CHECK(std::ranges::equal(steps.after("a").bytes().subspan(8), steps.after("b").bytes()));
  }
  check_starts(error(x + "output y : f32 = x\nlaunch twice<<<1, 1>>>(y, " + map + ", 0, 0, 0)"),
               "p.tp:5:", "is a pointer");
}

TEST_CASE("a tensor map that the driver would refuse is an error") {
  const auto [tensor, options, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"f16[4, 60]", "box = [4, 8]", "stride of 120 bytes"},
      {"f16[4, 64] offset 1", "box = [4, 8]", "offset of 2 bytes"},
      {"f16[8, 64] strides [1, 8]", "box = [4, 8]", "last stride"},
      {"f16[4, 64]", "box = [8]", "the box has 1"},
      {"f16[4, 64]", "box = [257, 8]", "from 1 to 256"},
      {"f16[4, 64]", "box = [4, 4]", "8 bytes"},
      {"f16[4, 64]", "box = [4, 64], swizzle = 64", "more than the swizzle's"},
      {"f16[4, 64]", "box = [4, 8], swizzle = 16", "0, 32, 64 or 128"},
      {"i32[4, 64]", "box = [4, 8], fill = nan", "no NaN"},
      {"q8_0[4, 64]", "box = [4, 8]", "block format"},
  }));
  check_starts(error(with_map(tensor, options)), "p.tp:4:", cause);
}

}  // namespace
}  // namespace tpcheck::test
