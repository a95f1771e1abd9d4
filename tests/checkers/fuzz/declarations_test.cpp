// Each declaration of the plan, on a kernel that fails without it.
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

ProgramReport check(const Workspace& space, const std::string& program) {
  space.write("coarse.cu", read_file(source_dir() / "tests/checkers/fuzz/coarse.cu"));
  return space.check("target sm_89\nsource \"coarse.cu\"\n" + program + "\n");
}

// The declaration goes in place of the @. Returns the report with it.
ProgramReport require_needed(const std::string& program, const std::string& declaration) {
  const Workspace space;
  const bool is_option = !declaration.starts_with("allow");
  const std::string cause = detail(only_finding(check(space, replaced(program, "@", ""))), "cause");
  INFO(cause);
  CHECK(contains(cause, "passes with `" + declaration + "`"));
  ProgramReport report = check(space, replaced(program, "@", (is_option ? ", " : "") + declaration));
  require_verdict(report, Verdict::Pass);
  return report;
}

TEST_CASE("products of 16 bits are declared", "[declarations]") {
  const std::string dot = R"(
      dim N in 2..200 step 2
      input a : f16[N] in [-100, 100]
      input b : f16[N] in [-100, 100]
      output y : f32 = matmul(a, b@)
      launch dot_of_halves<<<1, 1>>>(a, b, y, N)
      prove finite(y))";
  const BoundReport bound = require_needed(dot, "products = f16").bounds.at(0);
  CHECK(bound.proved_error.value() < 200 * 4 * 1.05);  // Half an ulp of 10000 is 4.
  const std::string wider = replaced(replaced(dot, "@", ", products = f16"), "[-100, 100]", "[-1000, 1000]");
  CHECK(contains(check({}, wider).findings.at(0).message, "let the plan itself overflow"));
  require_needed(R"(
      dim N in 1..100
      input x : bf16[N] in [-8, 8]
      output y : f32 = rmsnorm(x, eps = 1e-5@)
      launch rmsnorm_of_halves<<<1, 1>>>(x, y, N))",
                 "products = bf16");
}

TEST_CASE("the stored parts of a split attention are declared", "[declarations]") {
  const std::string program = R"(
      dim S in 1..160
      input q : f32[1, 4] in [-2, 2]
      input k : f32[S, 4] in [-2, 2]
      input v : f32[S, 4] in [-2, 2]
      scratch parts : bf16[5, 4]
      scratch logs : f32[5]
      output y : f32 = attention(q, k, v, scale = 1@)
      launch attend_in_parts<<<(S + 31) // 32, 4>>>(q, k, v, parts, logs, S, 32)
      launch merge_parts<<<1, 4>>>(parts, logs, y, (S + 31) // 32))";
  require_needed(program, "partials = bf16");
  const std::string drops_a_part = replaced(program, "y, (S + 31) // 32", "y, min((S + 31) // 32, 4)");
  CHECK(only_finding(check({}, replaced(drops_a_part, "@", ", partials = bf16"))).kind == FindingKind::OutsidePlan);
}

TEST_CASE("the fp8 unit's accumulator is declared, and its chunk is kept to", "[declarations]") {
  require_needed(R"(
      input a : e4m3[16, 256]
      input b : e4m3[8, 256]
      input sa : f32[16, 2] in [0.001, 2]
      input sb : f32[8, 2] in [0.001, 2]
      output y : f32 = matmul(a * repeat(sa, 128), transpose(b * repeat(sb, 128))@)
      launch fp8_product<<<1, 32>>>(a, sa, b, sb, y, 256, 128))",
                 "acc = tensor_core, chunk = 128");
  require_needed(R"(
      input a : e4m3[16, 1024]
      input b : e4m3[8, 1024]
      output y : f32 = matmul(a, transpose(b)@)
      launch fp8_product<<<1, 32>>>(a, null, b, null, y, 1024, 1024))",
                 "acc = tensor_core");
}

TEST_CASE("any result for an empty row is declared, and no proof ignores it", "[declarations]") {
  const std::string program = R"(
      dim N in 1..8
      input x : f32[N] in [-inf, 10]
      output y : f32 = softmax(x@)
      launch plain_softmax<<<1, 1>>>(x, y, N, 0))";
  require_needed(program, "empty = any");
  const std::string claimed = replaced(program, "@", ", empty = any") + "\nprove finite(y)";
  CHECK(check({}, claimed).claims.at(0).status == Status::Refuted);
  CHECK(check({}, replaced(claimed, "-inf", "-10")).claims.at(0).status == Status::Proved);
}

TEST_CASE("approximations of 16 bits are declared", "[declarations]") {
  const std::string row = "@\ninput x : f32[32] in [-10, 10]\n";
  require_needed(row + "output y : f32 = softmax(x)\nlaunch plain_softmax<<<1, 1>>>(x, y, 32, 1)",
                 "allow ex2.approx.f16");
  require_needed(row + "output y : f32 = tanh(x)\nlaunch half_tanh<<<1, 32>>>(x, y)", "allow tanh.approx.f16");
}

TEST_CASE("a kernel outside the plan is held to its measures, its memory and finite results", "[declarations]") {
  const std::string program = R"(
      input x : f32[64] in [96, 104]
      output y : f32 = layernorm(x, eps = 1e-5)
      launch one_pass_layernorm<<<1, 1>>>(x, y, 64, 0)
      )";
  const Workspace space;
  CHECK(only_finding(check(space, program)).kind == FindingKind::OutsidePlan);
  const std::string allowed = program + "allow outside-plan\n";
  const ProgramReport unmeasured = check(space, allowed);
  require_verdict(unmeasured, Verdict::Pass);
  CHECK(has_note(unmeasured, "y has no measure, so any finite values of it pass"));

  const std::string measured = allowed + "measure error(y) <= 0.01\n";
  const ProgramReport report = check(space, measured);
  require_verdict(report, Verdict::Pass);
  CHECK(has_note(report, "nothing is proved"));
  CHECK(!report.bounds.at(0).proved_error);
  const ProgramReport claimed = check(space, measured + "prove finite(y)");
  require_verdict(claimed, Verdict::Undecided);
  CHECK(claimed.claims.at(1).status == Status::Unknown);

  CHECK(only_finding(check(space, replaced(measured, "0.01", "1e-7"))).kind == FindingKind::Refuted);
  CHECK(check(space, replaced(measured, "64, 0", "65, 0")).findings.at(0).kind == FindingKind::OutOfBounds);
  CHECK(only_finding(check(space, replaced(measured, "64, 0", "64, -1"))).kind == FindingKind::NonFinite);
}

}  // namespace
}  // namespace tpcheck::test
