#include <fmt/format.h>
#include <tbb/global_control.h>

#include "checkers/prove/prover.h"
#include "data/safetensors.h"
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

std::vector<Status> statuses(const ProgramReport& report) {
  std::vector<Status> result;
  result.reserve(report.claims.size());
  for (const ClaimReport& claim : report.claims) result.push_back(claim.status);
  return result;
}

TEST_CASE("every program of the corpus passes", "[check]") {
  const Workspace space;
  const std::vector<ProgramReport> reports = check({source_dir() / "corpus"}, space.options);
  CHECK(reports.size() > 50);
  for (const ProgramReport& report : reports) require_verdict(report, Verdict::Pass);
}

TEST_CASE("the example softmax passes, and each faulty edit fails with a case that replays", "[check]") {
  const Workspace space;
  const std::string program = corpus_file("ops/softmax.tp");
  const std::string kernel = corpus_file("ops/softmax.cu");
  space.write("softmax.cu", kernel);
  const ProgramReport correct = space.check(program);
  require_verdict(correct, Verdict::Pass);
  CHECK(correct.bounds.at(0).lo == 0);
  CHECK(correct.bounds.at(0).hi == 1);
  CHECK(correct.bounds.at(0).found_error > 0.001);

  // A fault of logic has no instruction to blame, so its line is the program's.
  const std::vector<std::tuple<std::string, std::string, std::string, int>> edits = {
      {"float total = 0;", "float total = 0; top = 0;", "softmax.cu", 15},
      {"i < n; i += 32) total", "i < n - 1; i += 32) total", "test.tp", 6},
      {"__float2bfloat16(", "__float2bfloat16_rz(", "softmax.cu", 15}};
  for (const auto& [from, to, file, line] : edits) {
    INFO(to);
    space.write("softmax.cu", replaced(kernel, from, to));
    const ProgramReport report = space.check(program);
    require_verdict(report, Verdict::Fail);
    const Finding& finding = report.findings.at(0);
    CHECK(finding.tensor == "y");
    CHECK(finding.source.file.ends_with(file));
    CHECK(finding.source.line == line);
    for (const char* label : {"element", "computed", "allowed", "ideal"}) CHECK_FALSE(detail(finding, label).empty());

    std::filesystem::create_directory(space.path("test.cases"));
    std::filesystem::copy(finding.case_path, space.path("test.cases/saved.safetensors"));
    const Finding replayed = space.check(program).findings.at(0);
    CHECK(replayed.message == finding.message);
    CHECK(contains(detail(replayed, "input"), "saved.safetensors"));
    std::filesystem::remove_all(space.path("test.cases"));
  }
}

TEST_CASE("true claims are proved", "[check]") {
  const std::string program = GENERATE(
      as<std::string>(),
      // Splitting sizes, and the range of a pointwise input.
      "dim N in 1..4096\ninput x : f32[N] in [-1, 1]\noutput y : f32 = sum(x) / N\nprove y in [-1.1, 1.1]",
      "input x : bf16[8] in [-30, 30]\noutput y : f32 = where(x > 0, x, 0)\nprove error(y) <= 1e-30",
      "input x : bf16[8] in [-100, 100]\noutput y : bf16 = exp(x / 4)\nprove error(y) <= 1e-30 + 0.004 * abs(y)",
      "input x : f32[8] in [-1e38, 1e38]\noutput y : bf16 = x\nprove error(y) <= 1e-38 + 2^-8 * abs(y)",
      "input x : i64[8]\noutput y : i64 = x\nprove exact(y)",
      // Row norms.
      "input x : f32[2, 256] in [-9, 9]\nparam w : f32[256, 4] in [-1, 1]\n"
      "output y : f32 = matmul(softmax(x), w)\nprove y in [-1.001, 1.001]\nprove error(y) <= 0.0001",
      // Masks.
      "input x : f32[8] in [-9, 9]\ninput m : bool[8]\noutput y : f32 = softmax(where(m, x, -inf) * 0.5)\n"
      "prove finite(y)\nprove error(y) <= 1e-5",
      "input a : i8[4, 999]\ninput b : i8[999, 4]\noutput y : i32 = matmul(a, b)\nprove exact(y)",
      // Z3.
      "input a : f32[4] in [-9, 9]\ninput b : f32[4] in [-9, 9]\noutput y : f16 = a / (abs(a) + abs(b) + 1e-9)\nprove "
      "finite(y)");
  const ProgramReport report = Workspace().check(program);
  require_verdict(report, Verdict::Pass);
  CHECK(statuses(report) == std::vector(report.claims.size(), Status::Proved));
}

TEST_CASE("false claims are refuted by a saved case", "[check]") {
  const std::string program =
      GENERATE(as<std::string>(), "input x : f32[8] in [-1, 1]\noutput y : bf16 = x\nprove error(y) <= 0.0019",
               "input x : f32[8] in [-1, 1]\noutput y : bf16 = x\nmeasure rms_error(y) <= 1e-5",
               "input x : f32[8] in [0, 2]\noutput y : f32 = x * x\nprove y in [0, 3.9]",
               "input x : f32[8] in [0, 1]\noutput y : f32 = 1 / (x - 0.71875)\nprove finite(y)",
               "input x : f32[8] in [0, 1]\noutput y : f32 = x / x\nprove y in [0, 2]",
               "dim K in 1..140000\ninput a : i8[K] in [-127, 127]\noutput y : i32 = sum(a * a)\nprove exact(y)");
  const Workspace space;
  const ProgramReport report = space.check(program);
  require_verdict(report, Verdict::Fail);
  CHECK(statuses(report) == std::vector{Status::Refuted});
  CHECK(std::filesystem::exists(report.findings.back().case_path));
}

TEST_CASE("a claim that only another permitted kernel breaks is unknown, never proved", "[check]") {
  // Fusing one product leaves its rounding error, which may be negative.
  const ProgramReport report =
      Workspace().check("input a : f32[4] in [1, 2]\noutput y : f32 = sqrt(a * a - a * a)\nprove finite(y)");
  require_verdict(report, Verdict::Undecided);
  CHECK(contains(report.claims.at(0).reason, "`sqrt` on line 2"));
}

TEST_CASE("an overflow that the ranges permit points to the range", "[check]") {
  const std::string expression = GENERATE(as<std::string>(), "x * x", "rmsnorm(x * 1e30, eps = 1e-5)");
  const ProgramReport report = Workspace().check("input x : f16[8] in [-300, 300]\noutput y : f16 = " + expression);
  require_verdict(report, Verdict::Fail);
  CHECK(report.findings.at(0).kind == FindingKind::NonFinite);
  CHECK(report.findings.at(0).source.line == 1);
  CHECK(contains(report.findings.at(0).message, "declared ranges"));
}

TEST_CASE("an overflow that does no harm is no finding", "[check]") {
  require_verdict(Workspace().check("input x : f32[8] in [-200, 200]\noutput y : f32 = x / (1 + exp(-x))"),
                  Verdict::Pass);
}

TEST_CASE("an index that the ranges let out of its axis is a finding", "[check]") {
  const ProgramReport report =
      Workspace().check("input t : f32[4] in [0, 1]\ninput i : i32[2] in [0, 4]\noutput y : f32 = gather(t, i)");
  require_verdict(report, Verdict::Fail);
  CHECK(report.findings.at(0).kind == FindingKind::OutOfBounds);
  CHECK(report.findings.at(0).source.line == 2);
}

TEST_CASE("a check that could not have failed is undecided", "[check]") {
  const Workspace space;
  space.write("k.cu", "extern \"C\" __global__ void k(float* y) { y[threadIdx.x] = 0.25f; }");
  const ProgramReport report =
      space.check("input x : f32[4] in [1e9, 2e9]\noutput y : f32 = sin(x)\nsource \"k.cu\"\nlaunch k<<<1, 4>>>(y)");
  require_verdict(report, Verdict::Undecided);
  CHECK(contains(report.findings.at(0).message, "nothing was checked"));
}

TEST_CASE("a buffer between two launches is judged on its own", "[check]") {
  const Workspace space;
  const std::string kernels = R"(#include <cuda_bf16.h>
    __global__ void first(const float* x, __nv_bfloat16* t) { t[threadIdx.x] = __float2bfloat16(x[threadIdx.x] * 3); }
    __global__ void second(const __nv_bfloat16* t, float* y) { y[threadIdx.x] = float(t[threadIdx.x]) + 1; })";
  const std::string program =
      "input x : f32[8] in [-4, 4]\nt : bf16 = x * 3\noutput y : f32 = t + 1\nsource \"k.cu\"\n"
      "launch first<<<1, 8>>>(x, t)\nlaunch second<<<1, 8>>>(t, y)";
  space.write("k.cu", kernels);
  require_verdict(space.check(program), Verdict::Pass);
  space.write("k.cu", replaced(kernels, "__float2bfloat16(", "__float2bfloat16_rz("));
  const ProgramReport report = space.check(program);
  require_verdict(report, Verdict::Fail);
  CHECK(report.findings.at(0).tensor == "t");
}

TEST_CASE("undefined padding may pass through scratch", "[check]") {
  const Workspace space;
  space.write("k.cu", R"(__global__ void k(const float* x, volatile float* work, float* y) {
    __shared__ float tile[32];
    if (threadIdx.x < 20) tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    work[threadIdx.x] = tile[31 - threadIdx.x];
    __syncthreads();
    if (threadIdx.x < 20) y[threadIdx.x] = work[31 - threadIdx.x];
  })");
  require_verdict(space.check("input x : f32[20]\noutput y : f32 = x\nscratch work : f32[32]\nsource \"k.cu\"\n"
                              "launch k<<<1, 32>>>(x, work, y)"),
                  Verdict::Pass);
}

TEST_CASE("a cast that rounds ties away from zero fails", "[check]") {
  const Workspace space;
  space.write(
      "k.cu",
      "__global__ void k(const unsigned* x, unsigned short* y) { y[threadIdx.x] = (x[threadIdx.x] + 0x8000) >> 16; }");
  require_verdict(
      space.check("input x : f32[32] in [-9, 9]\noutput y : bf16 = x\nsource \"k.cu\"\nlaunch k<<<1, 32>>>(x, y)"),
      Verdict::Fail);
}

TEST_CASE("a program whose ideal is undefined everywhere is undecided", "[check]") {
  require_verdict(Workspace().check("input x : f32[4] in [-2, -1]\noutput y : f32 = sqrt(x)"), Verdict::Undecided);
}

TEST_CASE("a random param follows a range that changes with the sizes", "[check]") {
  const ProgramReport report =
      Workspace().prove("dim T in 1..4\nparam p : f32[2] in [0, 1 / T] = normal(0.75, 0.01)\noutput y : f32 = p");
  CHECK(report.bounds.at(0).lo <= 0.25);
}

TEST_CASE("what load loses of an input is measured, and refutes no proof", "[check]") {
  const Workspace space;
  write_safetensors(space.path("x.safetensors"),
                    {.tensors = {{"x", Tensor::rounded(Scalar::F32, {1}, std::vector{1.001})}}});
  const ProgramReport report = space.check(
      "checkpoint \"x.safetensors\"\ninput x : bf16[1] in [0, 2] = load(\"x\")\noutput y : f32 = x\nprove exact(y)");
  require_verdict(report, Verdict::Pass);
  CHECK(report.bounds.at(0).found_error == 0);
  CHECK(report.bounds.at(0).measured_error > 0.0009);
}

TEST_CASE("a fault at one kind of size is found", "[check]") {
  const std::string condition = GENERATE(as<std::string>(), "n == 2048", "n == 2049", "n > 8 && n % 8 == 4",
                                         "m % 64 == 0 && n % 64 == 0 && n > m");
  const Workspace space;
  space.write("k.cu",
              "__global__ void k(const float* x, float* y, int m, int n) {\n"
              "  for (int i = threadIdx.x; i < m * n; i += 256) y[i] = x[i] + (" +
                  condition + ");\n}");
  require_verdict(space.check("dim M in 1..300\ndim N in 1..5000\ninput x : f32[M, N] in [-1, 1]\noutput y : f32 = x\n"
                              "source \"k.cu\"\nlaunch k<<<1, 256>>>(x, y, M, N)"),
                  Verdict::Fail);
}

TEST_CASE("an i64 that saturates or wraps by a little is within the plan", "[check]") {
  const Workspace space;
  require_verdict(space.check("param a : i64[3] = [2^62, 2^62, -1024]\noutput k : i64 = cumsum(a, acc = i64(sat))"),
                  Verdict::Pass);
  require_verdict(space.check("input a : i16[2]\nparam b : i64 = 2^62\noutput k : i64 = sum(a, acc = i16) + b"),
                  Verdict::Pass);
}

TEST_CASE("the low bits of an i64 and the byte of a bool are judged", "[check]") {
  const Workspace space;
  space.write("k.cu", R"(__global__ void right(const long* x, long* y) { y[threadIdx.x] = x[threadIdx.x] + 1; }
    __global__ void blurred(const long* x, long* y) { y[threadIdx.x] = long(double(x[threadIdx.x] + 1)); }
    __global__ void mask(const long* x, char* y) { y[threadIdx.x] = x[threadIdx.x] > 0 ? -1 : 0; })");
  const auto check = [&](const std::string& output, const std::string& kernel) {
    return space.check(
        fmt::format("input x : i64[8] in [-2^62, 2^62]\noutput y : {}\nsource \"k.cu\"\nlaunch {}<<<1, 8>>>(x, y)",
                    output, kernel));
  };
  require_verdict(check("i64 = x + 1", "right"), Verdict::Pass);
  require_verdict(check("i64 = x + 1", "blurred"), Verdict::Fail);
  require_verdict(check("bool = x > 0", "mask"), Verdict::Fail);
}

TEST_CASE("a proof needs no values of a huge param", "[check]") {
  const ProgramReport report =
      Workspace().prove("param w : f32[2^20, 2^20] = uniform(-1, 1)\noutput y : bf16 = w\nprove error(y) <= 0.002");
  require_verdict(report, Verdict::Pass);
  CHECK_FALSE(report.bounds.at(0).found_error);
}

TEST_CASE("a claim on a sum does not hide that its bias may start it", "[check]") {
  const auto bound_of_y = [](const std::string& claim) {
    const Program program = parse_program(
        "input x : f32[4096] in [0, 1]\ninput b : f32 in [0, 1e6]\nh = sum(x)\noutput y : f32 = h + b\n" + claim,
        "test.tp");
    return prove(Plan(program, Kernels::Any)).bounds.at(3).error;
  };
  CHECK(bound_of_y("prove finite(h)") == bound_of_y(""));
  CHECK(bound_of_y("") > 100);
}

TEST_CASE("a finding keeps a plain kernel name that could be read as a mangled type", "[check]") {
  const Workspace space;
  space.write("k.cu", "extern \"C\" __global__ void f(float* y) { y[9] = 0; }");
  const ProgramReport report =
      space.check("input x : f32[1]\noutput y : f32 = x\nsource \"k.cu\"\nlaunch f<<<1, 1>>>(y)");
  CHECK(detail(report.findings.at(0), "kernel") == "f");
}

TEST_CASE("the report does not depend on the threads", "[check]") {
  const Workspace space;
  const auto report_with = [&](size_t threads) {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    return to_json(std::vector{
        space.check("dim M in 1..200\ninput a : bf16[M, 96] in [-2, 2]\nparam b : bf16[96, 130] = normal(0, 1)\n"
                    "output y : bf16 = softmax(matmul(a, b))\nprove error(y) <= 0.001")});
  };
  CHECK(report_with(1) == report_with(4));
}

}  // namespace
}  // namespace tpcheck::test
