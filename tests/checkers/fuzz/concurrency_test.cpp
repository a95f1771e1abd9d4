#include "tests/checkers/fuzz/kernel.h"

namespace tpcheck::test {
namespace {

TEST_CASE("each slip in a Hopper pipeline is found", "[fuzz]") {
  using Kind = FindingKind;
  const auto [from, to, kind, message] = GENERATE(table<std::string, std::string, Kind, std::string>({
      {"WAIT(&full[stage], round / kStages % 2);", "", Kind::Race, "races with the asynchronous"},
      {"WAIT(&empty[stage], (round / kStages + 1) % 2);",
       "if (round >= kStages) WAIT(&full[stage], (round / kStages + 1) % 2);", Kind::Race, "races with the"},
      {"wait_group.sync.aligned 0;", "wait_group.sync.aligned 1;", Kind::Race, "it has not been waited for"},
      {"kBytesOfA + kBytesOfB", "kBytesOfA + 2 * kBytesOfB", Kind::Deadlock, "other threads wait at"},
      {"synchronize_cluster();  // The other", "//", Kind::Race, "that block's exit"},
      {"uint64_t{1} << 62", "uint64_t{2} << 62", Kind::OutsidePlan, "outside its allowed values"},
  }));
  CAPTURE(from);
  Workspace space;
  space.write("hopper_matmul.cu", replaced(corpus_file("ops/hopper_matmul.cu"), from, to));
  const Finding finding = only_finding(space.check(replaced(corpus_file("ops/hopper_matmul.tp"), "prove ", "# ")));
  INFO(finding.message);
  CHECK(name_of(finding.kind) == name_of(kind));
  CHECK(contains(finding.message, message));
}

const std::string kFixedCopy = "input x : f32[128] in [1, 2]\noutput y : f32 = x";

TEST_CASE("a store that the copy engine reads needs a proxy fence, and its slot a wait", "[fuzz]") {
  const auto check = [](const std::string& fence, const std::string& wait) {
    Workspace space;
    return space.check(with_kernel(space, kFixedCopy, "<<<1, 64>>>(x, y)",
                                   R"((const float* x, float* y) {
      __shared__ alignas(16) float tile[64];
      for (int half = 0; half < 2; ++half) {
        tile[threadIdx.x] = x[64 * half + threadIdx.x];
        asm volatile(")" + fence + R"(" ::: "memory");
        __syncthreads();
        if (threadIdx.x == 0) {
          asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group; )" +
                                       wait + R"("
                       :: "l"(y + 64 * half), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
        }
        __syncthreads();
      } })"));
  };
  require_verdict(check("fence.proxy.async;", "cp.async.bulk.wait_group.read 0;"), Verdict::Pass);
  CHECK(contains(only_finding(check("", "cp.async.bulk.wait_group.read 0;")).message, "no `fence.proxy.async`"));
  CHECK(contains(only_finding(check("fence.proxy.async;", "")).message, "races with the asynchronous read"));
}

TEST_CASE("a waiver is listed, and leaves every other check", "[fuzz]") {
  Workspace space;
  const auto check = [&](const std::string& factor, const std::string& waiver) {
    return space.check(
        with_kernel(space, kFixedCopy + "\n" + waiver, "<<<1, 128>>>(x, y)", R"((const float* x, float* y) {
      __shared__ float tile[128];
      tile[threadIdx.x] = x[threadIdx.x ^ 1];
      y[threadIdx.x] = tile[threadIdx.x ^ 1] * )" + factor + "; }"));
  };
  CHECK(only_finding(check("1", "")).kind == FindingKind::Race);
  CHECK(only_finding(check("1", "allow race at \"k.cu:3\"")).kind == FindingKind::Race);
  CHECK(only_finding(check("2", "allow race at \"k.cu:5\"")).kind == FindingKind::OutsidePlan);
  for (const std::string line : {"5", "6"}) {
    const ProgramReport report = check("1", "allow race at \"k.cu:" + line + "\"");
    require_verdict(report, Verdict::Pass);
    CHECK(has_note(report, "k.cu:" + line + ", which was found"));
  }
}

TEST_CASE("a waiver of wrong values leaves no proof, and keeps the measures", "[fuzz]") {
  const auto [claim, status] = GENERATE(table<std::string, Status>({{"prove error(y) <= 1e-6", Status::Unknown},
                                                                    {"measure error(y) <= 1e-6", Status::Refuted},
                                                                    {"measure error(y) <= 1", Status::Held}}));
  Workspace space;
  const ProgramReport report = space.check(
      with_kernel(space, kFixedCopy + "\nallow outside-plan at \"k.cu:3\"\n" + claim, "<<<1, 128>>>(x, y)",
                  "(const float* x, float* y) { y[threadIdx.x] = __half2float(__float2half(x[threadIdx.x])); }"));
  CAPTURE(claim);
  CHECK(has_note(report, "which was found"));
  CHECK(report.claims.at(0).status == status);
}

TEST_CASE("a waiver that leaves nothing to judge is no pass", "[fuzz]") {
  Workspace space;
  const ProgramReport report =
      space.check(with_kernel(space, kFixedCopy + "\nallow invalid at \"k.cu:3\"", "<<<1, 128>>>(x, y)",
                              "(const float* x, float* y) { __trap(); }"));
  require_verdict(report, Verdict::Undecided);
  CHECK(contains(report.findings.at(0).message, "ended at a waived finding"));
}

}  // namespace
}  // namespace tpcheck::test
