// Users' kernels over several steps: states, block formats, quantized activations, touches and stale-quant.
#include "data/encoded.h"
#include "tests/kernels/project.h"
#include "tests/kernels/stepper.h"

namespace tpcheck::test {
namespace {

// A block takes 32 values, from block `first` on. Activations have at most 256 values, unless `scales_at` says more.
constexpr const char* kTouchingKernels = R"(#include <cuda_fp16.h>
__device__ int place(int first = 0) { return (first + blockIdx.x) * 32 + threadIdx.x; }
__device__ float scale_of(float value) {
  value = fabsf(value);
  for (int d = 16; d > 0; d /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, d));
  return value == 0 ? 1 : value / 127;
}
__device__ void put(float value, signed char* codes, int i, int scales_at = 256) {
  const float scale = scale_of(value);
  codes[i] = __float2int_rn(value / scale);
  if (i % 32 == 0) ((float*)(codes + scales_at))[i / 32] = scale;
}
__device__ float get(const signed char* codes, int i, int scales_at = 256) {
  return codes[i] * ((const float*)(codes + scales_at))[i / 32];
}
__global__ void times(const float* x, float* h, float a, int first) { h[place(first)] = a * x[place(first)]; }
__global__ void add(const float* x, float* s) { s[place()] += x[place()]; }
__global__ void add_number(float x, float* s) { s[place()] += x; }
__global__ void quantize(const float* h, signed char* q, int first) { put(h[place(first)], q, place(first)); }
__global__ void expand(const signed char* q, float* y, int first) { y[place(first)] = get(q, place(first)); }
__global__ void copy_and_quantize(const float* x, float* h, signed char* q) { put(h[place()] = x[place()], q, place()); }
__global__ void quantize_once(const float* h, signed char* q, int* done) {
  if (done[place()]++ == 0) put(h[place()], q, place());
}
__global__ void quantize_nonzero(const float* h, signed char* q) {
  if (__any_sync(~0u, h[place()] != 0)) put(h[place()], q, place());
}
__global__ void write_once(float* y, int* done) { if (done[place()]++ == 0) y[place()] = 1; }
__global__ void quantize_long(const float* h, signed char* q) { put(h[place()], q, place(), gridDim.x * 32); }
__global__ void expand_long(const signed char* q, float* y) { y[place()] = get(q, place(), gridDim.x * 32); }

struct Q8 { __half scale; signed char codes[32]; };
struct Q8WithSum { __half scale, sum; signed char codes[32]; };
__global__ void from_q8(const Q8* w, float* y) { y[place()] = float(w[blockIdx.x].scale) * w[blockIdx.x].codes[threadIdx.x]; }
__global__ void to_q8(const float* x, Q8* y, bool with_scale) {
  const float scale = scale_of(x[place()]);
  y[blockIdx.x].codes[threadIdx.x] = roundf(x[place()] * (1 / scale));
  if (with_scale && threadIdx.x == 0) y[blockIdx.x].scale = scale;
}
__global__ void clear_q8_1(Q8WithSum* q) { if (threadIdx.x == 0) q[blockIdx.x] = {}; }
__global__ void from_q8_1(const Q8WithSum* q, float* y, int first) {
  y[place(first)] = float(q[first + blockIdx.x].scale) * q[first + blockIdx.x].codes[threadIdx.x];
}
)";

const Project& touching_project() {
  static const Project project;
  if (!std::filesystem::exists(project.path("k.ptx"))) project.add_kernels(kTouchingKernels);
  return project;
}

// Each launch is "NAME(ARGUMENTS)" on two blocks, or gives its own grid. They are on lines 10, 11 and so on.
std::string with_launches(const std::string& statements, const std::vector<std::string>& launches) {
  std::string text = "steps 4\nsource \"k.ptx\"\ninput x : f32[64] in [-1, 1]\n" + statements;
  text.append(9 - std::ranges::count(text, '\n'), '\n');
  for (std::string launch : launches) {
    if (!contains(launch, "<<<")) launch.insert(launch.find('('), "<<<2, 32>>>");
    text += "launch " + launch + "\n";
  }
  return text;
}

Stepper stepper_of_launches(const std::string& statements, const std::vector<std::string>& launches,
                            TrialOptions options = {}) {
  options.path = touching_project().path("p.tp");
  return Stepper(with_launches(statements, launches), options);
}

std::vector<double> through(const Encoding& encoding, const Tensor& values) {
  return values_of(quantized(encoding, values));
}

TEST_CASE("a user's states and scratch last from step to step, and inputs are new") {
  Stepper run = stepper_of_launches(R"(input a : f32 in [1, 2]
                           state s : f32[64] = uniform(-1, 1)
                           next s = s + x + a
                           output y : f32 = s
                           scratch total : f32[64] = zeros)",
                                    {"add(x, s)", "add_number(a, s)", "add(x, total)", "times(total, y, 1, 0)"},
                                    {.target = GENERATE("sm_90", "gpu")});
  std::vector<double> total(64);
  for (int step = 0; step < 4; ++step) {
    run.step(step % 2 == 0 ? Detail::Everything : Detail::Subjects);
    const auto a = static_cast<float>(run.before("a").value(0));
    require_close(run.after("s"),
                  zipped(run.before("s"), run.before("x"), [&](float s, float x) { return s + x + a; }));
    total = zipped(vector_of(Scalar::F32, total), run.before("x"), std::plus<float>());
    require_close(run.after("y"), total);
  }
}

TEST_CASE("an output must be written at every step, and a state must be passed") {
  const TrialOptions options = {.target = GENERATE("sm_90", "gpu")};
  CHECK(stepper_of_launches("output y : f32 = x\nscratch done : i32[64] = zeros", {"write_once(y, done)"}, options)
            .first_finding(4) == "unwritten at 4 in step 2: no launch writes a defined value to y[0]");
  CHECK(stepper_of_launches("state s : f32[64] = zeros\nnext s = x\noutput y : f32 = x", {"times(x, y, 1, 0)"}, options)
            .first_finding(4)
            .starts_with("unwritten at 4 in step 1"));
}

TEST_CASE("launches take and give ggml's blocks") {
  const TrialOptions options = {.target = GENERATE("sm_90", "gpu")};
  const std::string statements = "input w : q8_0[64] in [-1, 1]\noutput y : f32 = w\noutput z : q8_0 = x";
  Stepper run = stepper_of_launches(statements, {"from_q8(w, y)", "to_q8(x, z, 1)"}, options);
  for (int step = 0; step < 2; ++step) {
    run.step();
    require_close(run.after("y"), values_of(run.before("w")));
    require_close(run.after("z"), through(BlockFormat::Q8_0, run.before("x")));
  }
  CHECK(stepper_of_launches(statements, {"from_q8(w, y)", "to_q8(x, z, 0)"}, options).first_finding(1) ==
        "unwritten at 6 in step 1: no launch writes a defined value to byte 0 of z");
}

TEST_CASE("an input's activation is filled at each step, unless a launch makes it") {
  const TrialOptions options = {.target = GENERATE("sm_90", "gpu")};
  Stepper filled = stepper_of_launches("output y : f32 = quant(x)\noutput z : f32 = quant(x, q8_1)",
                                       {"expand(quant(x), y, 0)", "from_q8_1(quant(x, q8_1), z, 0)"}, options);
  Stepper made =
      stepper_of_launches("output y : f32 = quant(x)", {"quantize(x, quant(x), 0)", "expand(quant(x), y, 0)"}, options);
  for (int step = 0; step < 3; ++step) {
    for (Stepper* run : {&filled, &made}) {
      run->step();
      require_close(run->after("y"), through(ScaledCodes{}, run->before("x")), 0x1p-24);
    }
    require_close(filled.after("z"), through(BlockFormat::Q8_1, filled.before("x")));
  }
}

TEST_CASE("the fill of an input's activation hides no fault of the launches' own quantizer") {
  const auto finding = [](const std::vector<std::string>& launches, const TrialOptions& options = {}) {
    return stepper_of_launches("output y : f32 = quant(x)", launches, options).first_finding(1);
  };
  CHECK(finding({"expand(quant(x), y, 0)", "quantize(x, quant(x), 0)"}) ==
        "stale-quant at 10 in step 1: `expand` (line 10) reads quant(x) before `quantize` (line 11) writes it");
  CHECK(finding({"quantize<<<1, 32>>>(x, quant(x), 0)", "expand(quant(x), y, 0)"}).starts_with("uninitialized"));
  const TrialOptions zeros = {.inputs = {{"x", vector_of(Scalar::F32, std::vector<double>(64))}}};
  CHECK(finding({"quantize_nonzero(x, quant(x))", "expand(quant(x), y, 0)"}, zeros).starts_with("unwritten at 10"));
}

constexpr const char* kComputed = "h = 1 * x\noutput y : f32 = quant(h)\nscratch done : i32[64] = zeros";
constexpr const char* kState = "state s : f32[64] = uniform(-1, 1)\nnext s = s + x\noutput y : f32 = quant(s)";
constexpr const char* kMake = "times(x, h, 1, 0)";
constexpr const char* kQuantize = "quantize(h, quant(h), 0)";
constexpr const char* kExpand = "expand(quant(h), y, 0)";

TEST_CASE("each launch's touches are those that it made") {
  Stepper run =
      stepper_of_launches(kComputed, {kMake, kQuantize, "times(h, h, 1, 0)", kExpand, "quantize_nonzero(x, quant(x))"},
                          {.inputs = {{"x", vector_of(Scalar::F32, std::vector<double>(64))}}});
  REQUIRE(run.step());
  CHECK(run.touches() == std::vector<std::string>{"times: x -> h", "quantize: h -> quant(h)", "times: h -> h",
                                                  "expand: quant(h) -> y", "quantize_nonzero: x -> "});
}

TEST_CASE("reading codes that are older than their plain values is stale-quant") {
  CHECK(stepper_of_launches(kComputed, {"times(x, h, 2, 0)", kQuantize, kMake, kExpand}).first_finding(4) ==
        "stale-quant at 13 in step 1: `expand` (line 13) reads quant(h), but `times` (line 12) has changed h[0] since "
        "`quantize` (line 11) quantized it");
  CHECK(stepper_of_launches(kComputed, {kMake, kExpand, kQuantize}).first_finding(4) ==
        "stale-quant at 11 in step 1: `expand` (line 11) reads quant(h), but `times` (line 10) has written h[0] and "
        "nothing has quantized it");
  CHECK(stepper_of_launches(kComputed, {kMake, "quantize_once(h, quant(h), done)", kExpand}).first_finding(4) ==
        "stale-quant at 12 in step 2: `expand` (line 12) reads quant(h), but `times` (line 10) has changed h[0] since "
        "`quantize_once` (line 11, a step earlier) quantized it");
  CHECK(stepper_of_launches(kState, {"expand(quant(s), y, 0)", "add(x, s)"}).first_finding(4) ==
        "stale-quant at 10 in step 2: `expand` (line 10) reads quant(s), but `add` (line 11, a step earlier) has "
        "changed s[0] since it was quantized for the first step");
  CHECK(contains(stepper_of_launches(
                     kComputed, {"times(x, h, 2, 0)", kQuantize, kMake, "quantize<<<1, 32>>>(h, quant(h), 0)", kExpand})
                     .first_finding(1),
                 "has changed h[32] since"));
  CHECK(contains(
      stepper_of_launches("h = 1 * x\noutput y : f32 = quant(h, q8_1)",
                          {kMake, "clear_q8_1(quant(h, q8_1))", "times<<<1, 32>>>(x, h, 2, 1)",
                           "from_q8_1<<<1, 32>>>(quant(h, q8_1), y, 0)", "from_q8_1<<<1, 32>>>(quant(h, q8_1), y, 1)"})
          .first_finding(1),
      "(line 14) reads quant(h), but `times` (line 12) has changed h[32] since"));
}

TEST_CASE("codes are followed in a tensor with an offset, or in another's buffer") {
  const std::string statements = GENERATE("h : f32[64] offset 3 = 1 * x", "output h : f32 = 1 * x into x",
                                          "scratch w : u8[999]\noutput h : f32[64] offset 35 = 1 * x into w");
  const auto finding = [&](int factor) {
    return stepper_of_launches(statements + "\noutput y : f32 = quant(h)",
                               {kMake, kQuantize, fmt::format("times<<<1, 32>>>(h, h, {}, 1)", factor), kExpand})
        .first_finding(3);
  };
  CAPTURE(statements);
  CHECK(contains(finding(2), "has changed h[32] since"));
  CHECK(finding(1) == "none");
}

TEST_CASE("codes of the values that are there are not stale") {
  using Launches = std::vector<std::string>;
  const auto [statements, launches] = GENERATE(table<std::string, Launches>({
      {kComputed, Launches{kMake, kQuantize, kExpand}},
      {kComputed, Launches{"copy_and_quantize(x, h, quant(h))", kExpand}},
      {kComputed, Launches{kMake, kQuantize, kMake, kExpand}},
      {kComputed, Launches{kMake, kQuantize, "times(h, h, 2, 0)", "times(h, h, 0.5, 0)", kExpand}},
      {kComputed, Launches{kMake, kQuantize, kExpand, "times(x, h, 2, 0)"}},
      {kComputed, Launches{"times<<<1, 32>>>(x, h, 1, 0)", "quantize<<<1, 32>>>(h, quant(h), 0)",
                           "times<<<1, 32>>>(x, h, 1, 1)", "expand<<<1, 32>>>(quant(h), y, 0)",
                           "quantize<<<1, 32>>>(h, quant(h), 1)", "expand<<<1, 32>>>(quant(h), y, 1)"}},
      {kState, Launches{"expand(quant(s), y, 0)", "add(x, s)", "quantize(s, quant(s), 0)"}},
      {kState, Launches{"quantize(s, quant(s), 0)", "expand(quant(s), y, 0)", "add(x, s)"}},
  }));
  CAPTURE(statements, launches);
  Stepper run = stepper_of_launches(statements, launches);
  REQUIRE(run.first_finding(4) == "none");
  require_close(run.after("y"), through(ScaledCodes{}, run.before(statements == kState ? "s" : "x")), 0x1p-24);
}

TEST_CASE("stale codes are found in a launch that is large enough for threads") {
  const auto finding = [](int factor) {
    return stepper_of_launches(
               "input v : f32[32 * 16384] in [1, 2]\nh = 1 * v\noutput y : f32 = quant(h)",
               {"times<<<16384, 32>>>(v, h, 1, 0)", "quantize_long<<<16384, 32>>>(h, quant(h))",
                fmt::format("times<<<1, 32>>>(v, h, {}, 16000)", factor), "expand_long<<<16384, 32>>>(quant(h), y)"})
        .first_finding(1);
  };
  CHECK(finding(1) == "none");
  CHECK(contains(finding(2), "has changed h[512000] since"));
}

TEST_CASE("an activation or blocks for a parameter that is no pointer is an error") {
  CHECK(touching_project().error(with_launches(kComputed, {"times(x, h, quant(h), 0)"})) ==
        "p.tp:10: argument 3 of `times` is a quantized activation, but its parameter, a `float`, is not a pointer");
  CHECK(touching_project().error(with_launches(kComputed, {"expand(quant(2 * x), y, 0)"})).starts_with("p.tp:10: "));
  CHECK(touching_project().error(with_launches(kComputed, {"expand(quant(done), y, 0)"})).starts_with("p.tp:10: "));
}

}  // namespace
}  // namespace tpcheck::test
