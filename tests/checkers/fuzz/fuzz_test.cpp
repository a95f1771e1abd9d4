// The search, shrinking, and saved cases.
#include <tbb/global_control.h>

#include "data/safetensors.h"
#include "numeric/vectorized.h"
#include "tests/checkers/fuzz/kernel.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;

const std::string kCopy = "dim R in 1..50\ndim N in 1..300\ninput x : f32[R, N] in [-100, 100]\noutput y : f32 = x * 2";

// Doubles each value, but gives 1 more where `condition` holds of `v`, in row `r` and column `i`.
std::string wrong_where(const Workspace& space, const std::string& condition) {
  return with_kernel(space, kCopy, "<<<R, 32>>>(x, y, N)",
                     "(const float* x, float* y, int n) { const int r = blockIdx.x; x += r * n;\n"
                     "for (int i = threadIdx.x; i < n; i += 32) { const float v = x[i];\n"
                     "y[r * n + i] = 2 * v + (" +
                         condition + "); } }");
}

// Wrong only once each of eight values has been found in turn, which a branch reveals one at a time.
std::string maze(const Workspace& space) {
  return with_kernel(space, "input x : f32[8] in [0, 64]\noutput y : f32 = x[0]", "<<<1, 1>>>(x, y)", R"(
      (const float* x, float* y) {
        int depth = 0;
        #pragma unroll
        for (; depth < 8; ++depth) if (int(x[depth] / 8) != (5 * depth + 3) % 8) break;
        *y = x[0] + (depth == 8);
      })");
}

void without_times(ProgramReport& report) {
  for (FuzzReport& fuzzing : report.fuzzing) fuzzing.seconds = 0;
}

TEST_CASE("coverage leads fuzz to a fault that one random case in 16 million has", "[fuzz]") {
  Workspace space;
  const std::string program = maze(space);
  require_verdict(space.check(program), Verdict::Pass);
  space.options.fuzzing = {.seconds = 1e6, .cases = 300'000};
  const ProgramReport report = space.fuzz(program);
  CHECK(detail(only_finding(report), "with x") == "[24, 0, 40, 16, 56, 32, 8, 48]");
  CHECK(report.fuzzing.at(0).branches_taken >= report.fuzzing.at(0).branches - 1);
}

TEST_CASE("check sweeps a length as it does a size", "[fuzz]") {
  const Workspace space;
  const std::string program = with_kernel(space, "input n : i32 in [1, 100000]\noutput y : i32 = n + 1",
                                          "<<<1, 1>>>(n, y)", "(int n, int* y) { *y = n + 1 + (n == 8191); }");
  CHECK(detail(only_finding(space.check(program)), "with n") == "8191");
}

TEST_CASE("fuzz runs the same cases on any threads, and others in another shard", "[fuzz]") {
  Workspace space;
  const std::string program = wrong_where(space, "false");
  const auto text_with = [&](int threads, int64_t shard) {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    space.options.fuzzing = {.seconds = 1e6, .cases = 1500, .shard = shard, .shards = 2};
    ProgramReport report = space.fuzz(program);
    require_verdict(report, Verdict::Pass);
    CHECK(report.fuzzing.at(0).cases == 1500);
    without_times(report);
    return to_text(report);
  };
  const std::string first = text_with(1, 0);
  CHECK(text_with(4, 0) == first);
  CHECK(text_with(4, 1) != first);
}

TEST_CASE("an interrupted fuzz keeps what it found, and passes nothing that it did not check", "[fuzz]") {
  Workspace space;
  const fs::path faulty = space.write("a.tp", "input x : f32 in [0, 1]\noutput y : bf16 = x\nprove exact(y)\n");
  const fs::path right = space.write("b.tp", "input x : f32 in [0, 1]\noutput y : f32 = x + 1\n");
  std::atomic<bool> stop = false;
  space.options.stop = &stop;
  space.options.fuzzing.seconds = 1e6;
  space.options.on_progress = [&](const std::string& text) { stop = stop || contains(text, "fuzzed"); };
  const std::vector<ProgramReport> reports = fuzz({faulty, right, right}, space.options);
  CHECK(fs::exists(only_finding(reports.at(0)).case_path));
  require_verdict(reports.at(1), Verdict::Pass);
  CHECK(reports[1].fuzzing.at(0).cases > 0);
  require_verdict(reports.at(2), Verdict::Undecided);
}

TEST_CASE("a case shrinks to the least sizes and the simplest values that fail", "[shrink]") {
  const Workspace space;
  const Finding finding = only_finding(space.check(wrong_where(space, "r >= 2 && i >= 40 && v > 5")));
  CHECK(detail(finding, "sizes").starts_with("R = 3, N = 41"));
  CHECK(detail(finding, "with x") == "0, but 8 at [2, 40]");
}

TEST_CASE("a case with state shrinks to the steps that matter", "[shrink]") {
  const Workspace space;
  const Finding finding = only_finding(
      space.check(with_kernel(space, "steps 200\ninput x : f32 in [0, 4]\nstate h : f32 = 0\nnext h = h + x",
                              "<<<1, 1>>>(x, h)", "(float x, float* h) { *h = fminf(*h + x, 11); }")));
  CHECK(detail(finding, "step") == "3");
  CHECK(read_safetensors(finding.case_path).tensors.at("x").shape() == Shape{3});
}

TEST_CASE("--save keeps a case once, and it replays alike in every vector width", "[saved]") {
  Workspace space;
  const std::string program = maze(space);
  space.options.keeps_cases = true;
  space.options.fuzzing = {.seconds = 1e6, .cases = 300'000};
  const Finding found = only_finding(space.fuzz(program));
  CHECK(read_file(detail(found, "saved")) == read_file(found.case_path));
  for (const VectorWidth width : {VectorWidth::Portable, VectorWidth::Avx2, VectorWidth::Avx512}) {
    limit_vector_width(width);
    const Finding again = only_finding(space.check(program));
    CHECK(detail(again, "input") == detail(found, "saved"));
    CHECK(detail(again, "computed") == detail(found, "computed"));
  }
  CHECK(std::distance(fs::directory_iterator(space.path("test.cases")), {}) == 1);
}

TEST_CASE("a saved case that no longer fits its program is never dropped silently", "[saved]") {
  Workspace space;
  const std::string inputs = "dim N in 2..8\ninput x : f32[N] in [1, 2]\ninput z : f32 in [0, 1]\n";
  space.options.keeps_cases = true;
  const std::string saved =
      detail(only_finding(space.check(inputs + "output y : bf16 = x + z\nprove exact(y)\n")), "saved");
  const std::string program = inputs + "output y : f32 = x + 1\n";
  for (const auto& [from, to] : std::vector<std::pair<std::string, std::string>>{
           {"2..8", "3..8"}, {"[1, 2]", "[3, 4]"}, {"f32[N]", "f32[N, 2]"}, {"input z", "input w"}}) {
    const ProgramReport report = space.check(replaced(program, from, to));
    require_verdict(report, Verdict::Error);
    CHECK(contains(report.findings.at(0).message, "a saved case does not fit"));
    CHECK(contains(report.findings.at(0).message, saved));
  }
  CHECK(has_note(space.check(replaced(program, "input z : f32 in [0, 1]\n", "")), "was replayed without its z"));
  space.options.parsing.dims["N"] = 20;
  CHECK(has_note(space.check(program), "was not replayed"));
  CHECK(has_note(space.check(inputs + "output y : bf16 = x + z\nprove exact(y)\n"), "--save kept nothing"));
}

}  // namespace
}  // namespace tpcheck::test
