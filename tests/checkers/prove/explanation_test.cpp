#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

ProgramReport proof_of(const std::string& program) {
  Workspace space;
  space.options.searches = false;
  return space.prove(program);
}

// `program` with the remedy's statement in place of its line.
std::string applied(const std::string& program, const RemedyReport& remedy) {
  if (remedy.line == 0) return program + "\n" + remedy.statement;
  size_t begin = 0;
  for (int line = 1; line < remedy.line; ++line) begin = program.find('\n', begin) + 1;
  return std::string(program).replace(begin, program.find('\n', begin) - begin, remedy.statement);
}

bool assumes(const BoundReport& bound, const std::string& part) {
  return std::ranges::any_of(bound.assumptions, [&](const std::string& text) { return contains(text, part); });
}

TEST_CASE("without the search, a proof runs no case", "[explanation]") {
  const ProgramReport report = proof_of("input x : f32[8] in [-3, 3]\noutput y : bf16 = x");
  CHECK(report.bounds.at(0).proved_error == 0x1p-7);
  CHECK_FALSE(report.bounds.at(0).found_error);
  CHECK(contains(report.notes.at(0), "no case was run"));
}

TEST_CASE("a bound is shared among the lines that round", "[explanation]") {
  // Half an ulp of a is 2^-8, and is tripled. That of b is 2^-10, in f16.
  const ProgramReport report = proof_of(
      "input x : f32[8] in [0, 2]\ninput z : f32[8] in [0, 4]\na : bf16 = x\nb : f16 = z\nunused : e4m3 = x\n"
      "output y : f32 = 3 * a + b");
  const std::vector<LineShare>& shares = report.bounds.at(0).shares;
  REQUIRE(shares.size() == 3);
  CHECK(shares[0].location.line == 3);
  CHECK(std::abs(shares[0].share - 12.0 / 13) < 1e-3);
  CHECK(shares[0].operations.at(0).first == "bf16");
  CHECK(shares[1].location.line == 4);
  CHECK(std::abs(shares[1].share - 1.0 / 13) < 1e-3);
  CHECK(shares[2].location.line == 6);
  CHECK(contains(to_text(report), "92% of the bound is from line 3: `bf16`"));
}

TEST_CASE("shares follow a state, a record and a quantizer", "[explanation]") {
  const auto [program, line, operation] = GENERATE(table<std::string, int, std::string>(
      {{"input x : f32[4] in [-1, 1]\nstate s : bf16[4] = zeros\nh = 0.9 * s + x\nnext s = h", 4, "bf16"},
       {"input x : f32[4] in [-1, 1]\nstate s : bf16[4] = zeros\nh = s + x\nnext s = h", 4, "bf16"},
       {"record half\nparam w : f32[4] in [1, 2]\noutput y : f32 = w * w", 2, "record"},
       {"input x : f32[64] in [-1, 1]\nq = quant(x)\noutput y : f32 = sum(q)", 2, "quant"}}));
  const ProgramReport report = proof_of(program);
  INFO(to_text(report));
  const LineShare& first = report.bounds.at(0).shares.at(0);
  CHECK(first.location.line == line);
  CHECK(first.share > 0.95);
  CHECK(contains(first.operations.at(0).first, operation));
}

TEST_CASE("a proof lists what it assumes, and no more", "[explanation]") {
  const std::string program =
      "dim N in 1..64\ninput x : bf16[4, N] in [-1, 2]\nparam w : bf16[N, 4] = normal(0, 1)\ninput z : f32[4]\n"
      "output y : f32 = exp(matmul(x, w) / 64)\noutput t : f32 = z";
  const ProgramReport report = proof_of(program);
  const BoundReport& y = report.bounds.at(0);
  for (const char* part : {"N is in 1..64", "x is any bf16 in [-1, 2]", "w holds its data", "tensor cores", "in exp "})
    CHECK(assumes(y, part));
  CHECK_FALSE(assumes(y, "z is"));
  CHECK(assumes(report.bounds.at(1), "z is any finite f32"));
  CHECK_FALSE(assumes(report.bounds.at(1), "NVIDIA"));
  CHECK(contains(to_text(report), "x is any bf16 in [-1, 2]"));
}

TEST_CASE("each remedy makes its claim hold", "[explanation]") {
  const auto [program, kind, statement] = GENERATE(table<std::string, std::string, std::string>({
      {"input x : f32[8] in [-3, 3]\noutput y : bf16 = x  # \"y\"\nprove error(y) <= 0.004", "precision",
       "output y : f16 = x"},
      {"input x : f32[8] in [-3, 3]\noutput y : bf16 = x\nprove error(y) <= 0.004", "range",
       "input x : f32[8] in [-2, 2]"},
      {"input x : f32[8] in [-3, 3]\noutput y : bf16(rz) = x\nprove error(y) <= 0.008", "precision",
       "output y : bf16 = x"},
      {"input x : f16[8]\noutput y : f16 = x * x\nprove finite(y)", "range", "input x : f16[8] in [-250, 250]"},
      {"input x : f32[8] in [0, 7]\noutput y : f16 = 1 / x\nprove finite(y)", "range",
       "input x : f32[8] in [1.6e-05, 7]"},
      {"input x : f16[64] in [0, 1]\noutput y : f32 = sum(x, acc = bf16)\nprove error(y) <= 1e-3", "precision",
       "output y : f32 = sum(x, acc = f32)"},
      {"input x : f32[64] in [-1, 1]\noutput y : f32 = quant(x)\nprove error(y) <= 1e-4", "precision",
       "output y : f32 = quant(x, words = 2)"},
      {"dim K in 1..140000\ninput a : i8[K] in [-127, 127]\noutput y : i32 = sum(a * a, acc = i32)\nprove exact(y)",
       "size", "dim K in 1..133144"},
      {"input x : f32[4] in [-1, 1]\nstate s : bf16[4] = zeros\nnext s = 0.9 * s + x\nprove error(s) <= 1e-3",
       "precision", "state s : f32[4] = zeros"},
      {"input x : f32[64] in [1, 2]\noutput y : bf16 = x\nmeasure rms_error(y) <= 1e-3", "precision",
       "output y : f16 = x"},
  }));
  const Workspace space;
  const ProgramReport report = space.check(program);
  INFO(to_text(report));
  const std::vector<RemedyReport>& remedies = report.claims.at(0).remedies;
  const auto wanted = std::ranges::find(remedies, kind, &RemedyReport::kind);
  REQUIRE(wanted != remedies.end());
  CHECK(wanted->statement == statement);
  const Status cured = space.check(applied(program, *wanted)).claims.at(0).status;
  CHECK((cured == Status::Proved || cured == Status::Held));
}

TEST_CASE("a claim that no one change cures gets no remedy, and one that holds needs none", "[explanation]") {
  const ProgramReport report =
      proof_of("input x : f32[8] in [1, 2]\noutput y : bf16 = x\nprove y in [5, 6]\nprove y in [1, 2]");
  CHECK(report.claims.at(0).status == Status::Unknown);
  for (const ClaimReport& claim : report.claims) CHECK(claim.remedies.empty());
}

}  // namespace
}  // namespace tpcheck::test
