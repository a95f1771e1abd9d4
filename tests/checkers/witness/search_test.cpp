#include "checkers/witness/mutation.h"
#include "program/parser.h"
#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

std::map<int, LaneAxes> lanes_of(const std::string& text) {
  const Program program = parse_program(text, "test.tp");
  return lane_axes(program, program.tensors.back().node, program.largest_sizes());
}

TEST_CASE("lanes are the axes along which results are independent", "[search]") {
  using Lanes = std::map<int, LaneAxes>;
  const std::string two = "input a : f32[4, 6]\ninput b : f32[5, 6]\n";
  CHECK(lanes_of(two + "output y : f32 = matmul(a, transpose(b))") == Lanes{{0, {0, -1}}, {1, {1, -1}}});
  CHECK(lanes_of(two + "output y : f32 = softmax(a) * b[0]") == Lanes{{0, {0, -1}}, {1, {-1, 1}}});
  CHECK(lanes_of(two + "output y : f32 = sum(a, axis = 0)") == Lanes{{0, {-1, 0}}});
  CHECK(lanes_of(two + "output y : f32 = matmul(a, transpose(a))") == Lanes{{0, {-1, -1}}});
  CHECK(lanes_of(two + "state s : f32[4] = zeros\nnext s = s + sum(a)\noutput y : f32 = s") == Lanes{{0, {0, -1}}});
}

TEST_CASE("a clone repeats one lane, and a mutation stays in its range", "[search]") {
  const std::vector<double> values = {0.5, 1, 2, 3, 0.25, 0.75};
  const Tensor clone = cloned(Tensor::rounded(Scalar::BF16, {3, 2}, values), {1, -1}, {0, 1});
  for (int64_t i = 0; i < 6; ++i) CHECK(clone.value(i) == values[2 + i % 2]);

  Random random(1);
  Tensor now = clone;
  std::set<double> seen;
  for (int turn = 0; turn < 500; ++turn) {
    now = mutated(now, {1, -1}, {0.25, 3}, std::array{Scalar::E4M3}, random);
    for (int64_t i = 0; i < 6; ++i) seen.insert(now.value(i));
  }
  CHECK(*seen.begin() == 0.25);
  CHECK(*seen.rbegin() == 3);
  CHECK(seen.size() > 100);
}

TEST_CASE("the search lines up roundings that no construction knows of", "[search]") {
  require_tight(
      "dim T in 1..64\ninput x : bf16[T, 64] in [-30, 30]\nparam g : f32[64] in [0, 3]\n"
      "n : bf16 = amax(x, keepdims = true) * 0.7\noutput y : bf16 = n * g",
      1.2);
}

TEST_CASE("a claim just below the worst error is refuted, and its case replays", "[search]") {
  const std::string program =
      "input x : f32[4, 3] in [1, 2]\nh : bf16 = x\noutput y : f32 = sum(h * h)\nprove error(y) <= 0.044";
  const Workspace space;
  const ProgramReport report = space.check(program);
  require_verdict(report, Verdict::Fail);
  const auto outputs = space.path("outputs.safetensors");
  require_verdict(run(space.path("test.tp"), report.findings.at(0).case_path, outputs, space.options), Verdict::Pass);
  const ProgramReport replayed =
      compare(space.path("test.tp"), report.findings.at(0).case_path, outputs, space.options);
  CHECK(replayed.claims.at(0).status == Status::Refuted);
}

TEST_CASE("the saved witness has the error that is reported", "[search]") {
  const std::string program = GENERATE(
      as<std::string>(), "dim K in 1..300\ninput a : bf16[2, K] in [-1, 3]\noutput y : bf16 = sum(a * a)",
      "steps 50\ninput x : f32[4] in [-1, 1]\nstate s : bf16[4] = zeros\nnext s = 0.9 * s + x\noutput y : f32 = s");
  const Workspace space;
  const BoundReport bound = space.prove(program).bounds.back();
  const auto outputs = space.path("outputs.safetensors");
  require_verdict(run(space.path("test.tp"), bound.witness, outputs, space.options), Verdict::Pass);
  CHECK(bound.found_error > 0);
  CHECK(compare(space.path("test.tp"), bound.witness, outputs, space.options).bounds.back().found_error ==
        bound.found_error);
}

}  // namespace
}  // namespace tpcheck::test
