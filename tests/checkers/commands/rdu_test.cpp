#include <fmt/core.h>

#include "checkers/commands/discovery.h"
#include "checkers/commands/targets.h"
#include "checkers/conform/measure.h"
#include "checkers/prove/prover.h"
#include "data/safetensors.h"
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

// More chips change nothing but products.
TEST_CASE("every program of the corpus without launches passes on 1, 2 and 8 chips", "[rdu]") {
  Workspace space;
  const int chips = GENERATE(1, 2, 8);
  space.options.targets = {fmt::format("rdu(chips = {})", chips)};
  std::vector<std::filesystem::path> paths = programs_at(source_dir() / "corpus");
  std::erase_if(paths, [&](const std::filesystem::path& path) {
    const Program program = load_program(path);
    const auto multiplies = [](const Node& node) { return std::holds_alternative<op::Matmul>(node.operation); };
    return program.has_launches() || (chips > 1 && std::ranges::none_of(program.nodes, multiplies));
  });
  CHECK(paths.size() > 15);
  for (const ProgramReport& report : check(paths, space.options)) {
    require_verdict(report, Verdict::Pass);
    CHECK(has_note(report, "is a model"));
  }
}

TEST_CASE("a total that overflows only in the all-reduce is refuted, and a shorter one is proved by Z3", "[rdu]") {
  Workspace space;
  const auto program = space.write("test.tp", read_file(source_dir() / "examples/int8_shards.tp"));
  const Finding finding = only_finding(check({program}, space.options).at(0));
  CHECK(finding.kind == FindingKind::Refuted);
  require_verdict(run(program, finding.case_path, space.path("y.safetensors"), space.options), Verdict::Pass);
  CHECK(read_safetensors(space.path("y.safetensors")).tensors.at("y").value(0) == -2036391168);

  space.options.smt = space.path("smt");
  space.options.searches = false;
  for (const auto& [length, status] :
       {std::pair(133120, Status::Proved), {133144, Status::Proved}, {133145, Status::Unknown}}) {
    space.options.parsing.dims["K"] = length;
    CHECK(prove({program}, space.options).at(0).claims.at(0).status == status);
    if (status == Status::Proved)
      CHECK(contains(read_file(space.path("smt/test-0001-line9-second-check-sum.smt2")),
                     fmt::format("{} terms", length)));
  }
}

TEST_CASE("small integers in bf16 are exact until a partial sum passes what the machine holds", "[rdu]") {
  const Workspace space;
  const auto status = [&](const std::string& target, int length, int most) {
    return space
        .check(fmt::format("target {0}\ninput a : i16[1, {1}] in [0, {2}]\ninput b : i16[{1}, 1] in [0, {2}]\n"
                           "output y : f32 = matmul(bf16(a), bf16(b), partials = bf16(sr))\nprove exact(y)",
                           target, length, most))
        .claims.at(0)
        .status;
  };
  // Each of the 8 chips is below 2^24 in both.
  CHECK(status("rdu(chips = 8)", 258, 255) == Status::Proved);
  CHECK(status("rdu(chips = 8)", 259, 255) == Status::Refuted);
  CHECK(status("rdu(chips = 2, machine = sn40l_sr)", 256, 1) == Status::Proved);
  CHECK(status("rdu(machine = sn40l_sr)", 257, 1) == Status::Refuted);
}

TEST_CASE("a rounding of the machine's that the program does not declare is a finding", "[rdu]") {
  Workspace space;
  space.write("links.json", R"({"all_reduce": {"type": "bf16"}})");
  const auto program = [](const std::string& target, const std::string& type, const std::string& options) {
    return fmt::format(
        "target {}\ninput a : {}[4, 512] in [-1, 1]\nh = matmul(a, transpose(a){})\noutput y : f32 = h\n", target, type,
        options);
  };
  const std::string spilling = "rdu(machine = sn40l_sr)";
  const std::string linked = R"(rdu(chips = 2, machine = "links.json"))";
  const ProgramReport report = space.check(program(spilling, "bf16", ""));
  const Finding finding = only_finding(report);
  CHECK((finding.kind == FindingKind::OutsidePlan && finding.tensor == "h" && finding.source.line == 3));
  CHECK(contains(detail(finding, "cause"), "`partials = bf16(sr)`"));
  // The proof is of the machine as it is.
  CHECK(bound_in(report, "y").proved_error > 1);
  CHECK(has_note(run(space.path("test.tp"), finding.case_path, space.path("y.safetensors"), space.options),
                 "does not declare"));
  CHECK(only_finding(compare(space.path("test.tp"), finding.case_path, space.path("y.safetensors"), space.options))
            .kind == FindingKind::OutsidePlan);
  for (const char* options : {", partials = bf16", ", partials = f16(sr)"})
    CHECK(contains(only_finding(space.check(program(spilling, "bf16", options))).message, "spills"));
  CHECK(contains(only_finding(space.check(program(linked, "f32", ""))).message, "all-reduces"));
  require_verdict(space.check(program(spilling, "bf16", ", partials = bf16(sr)")), Verdict::Pass);
  require_verdict(space.check(program(linked, "f32", ", partials = bf16")), Verdict::Pass);
  const std::string once =
      "target " + spilling + "\ninput a : bf16[4, 256] in [-1, 1]\noutput y : bf16(sr) = matmul(a, transpose(a))";
  require_verdict(space.check(once), Verdict::Pass);
  require_verdict(space.check(replaced(once, "256", "257")), Verdict::Fail);
  require_verdict(space.check(replaced(once, "bf16(sr)", "bf16")), Verdict::Fail);
  // One tile of terms is not all-reduced.
  space.write("both.json", R"json({"spill": {"type": "bf16"}, "all_reduce": {"type": "bf16(sr)"}})json");
  const std::string both = program(R"(rdu(chips = 2, machine = "both.json"))", "bf16", ", partials = bf16");
  require_verdict(space.check(replaced(both, "512", "16")), Verdict::Pass);
  CHECK(contains(only_finding(space.check(both)).message, "all-reduces"));
  require_verdict(
      space.check("target " + spilling +
                  "\ninput x : bf16[2, 64] in [-1, 1]\nparam w : bf16[3, 8, 64] in [-1, 1]\n"
                  "input e : i32[2, 2] in [0, 2]\noutput y : f32 = expert_matmul(x, w, e, partials = bf16(sr))"),
      Verdict::Pass);
  // Only the matrix unit spills.
  require_verdict(space.check(program(spilling, "f32", "")), Verdict::Pass);
}

TEST_CASE("the bounds of products on an RDU are near inputs that are found", "[rdu]") {
  const Workspace space;
  space.write("nearest.json", R"({"spill": {"type": "bf16", "every": 4}})");
  space.write("tiles.json", R"({"order": "by_tile", "all_reduce": {"type": "f32", "order": "tree"}})");
  const auto [target, type] =
      GENERATE(table<std::string, std::string>({{"rdu", "bf16"},
                                                {"rdu(chips = 3)", "f32"},
                                                {"rdu(chips = 8)", "bf16"},
                                                {R"(rdu(chips = 2, machine = "tiles.json"))", "bf16"},
                                                {R"(rdu(chips = 2, machine = "nearest.json"))", "bf16"}}));
  const ProgramReport report =
      space.prove(fmt::format("target {0}\ninput a : {1}[1, 1500] in [-1, 1]\ninput b : {1}[1500, 1] in [-1, 1]\n"
                              "output y : f32 = matmul(a, b, partials = bf16)",
                              target, type));
  require_verdict(report, Verdict::Pass);
  INFO(to_text(report));
  CHECK(report.bounds.at(0).proved_error.value() <
        (contains(target, "tiles") ? 3 : 2) * report.bounds[0].found_error.value());
}

// Of one run on constant inputs, where every element rounds the same values with draws of its own.
double largest_error(const Program& program, const std::string& name) {
  const Case input = data_case(program, {}, 1);
  const NodeId node = program.tensors[program.find_tensor(name).value()].node;
  const auto target = make_target(program, program.targets[0]);
  const auto run = target->start(input);
  reference::Ideal ideal(program, input, {node}, 0);
  double largest = 0;
  for (int64_t step = 0; step < input.steps; ++step) {
    if (step > 0) ideal.advance(input.inputs_at(step));
    largest = std::max(largest, measure(node, run->step({}, Detail::Subjects).values.at(node), ideal).largest);
  }
  return largest;
}

TEST_CASE("a likely bound is far below the worst case, and above but near the largest of many draws", "[rdu]") {
  const std::string text = GENERATE(
      "target rdu(machine = sn40l_sr)\nparam a : bf16[32, 65536] = 0.09375\nparam b : bf16[65536, 32] = 0.41\n"
      "output y : f32 = matmul(a, b, partials = bf16(sr))",
      "target rdu\nparam x : f32[1000, 400] = 0.37\noutput y : f32 = sum(x, acc = f16(sr), order = sequential)",
      "target rdu\nsteps 600\nparam x : f32[1000] = 0.0143\nstate y : bf16(sr)[1000] = 0\nnext y = "
      "0.99 * y + x");
  const Program program = parse_program(text, "likely.tp");
  const int y = program.find_tensor("y").value();
  const Proofs proofs = prove(plan_on(program, program.targets[0], Kernels::BuiltIn));
  const double found = largest_error(program, "y");
  const double likely = proofs.likely_errors.at(y);
  INFO(text << "\n" << found << " " << likely << " " << proofs.bounds.at(y).error);
  CHECK(found < likely);
  CHECK(likely < 5 * found);
  CHECK(likely < 0.5 * proofs.bounds.at(y).error);
}

TEST_CASE("stochastic rounding frees a bf16 state that stalls to nearest", "[rdu]") {
  const ProgramReport report = Workspace().check(corpus_file("ops/stochastic_state.tp"));
  require_verdict(report, Verdict::Pass);
  CHECK(bound_in(report, "stalled").hi == 1);
  CHECK(bound_in(report, "stalled").measured_rms > 10 * bound_in(report, "rising").measured_rms.value());
  CHECK_FALSE(bound_in(report, "stalled").likely);
  CHECK(contains(to_text(report), "for 2000 steps with probability 0.999999"));
}

TEST_CASE("targets are compared on the same inputs, under check and prove", "[rdu]") {
  const Workspace space;
  for (const auto command : {&Workspace::check, &Workspace::prove}) {
    const ProgramReport report = (space.*command)(corpus_file("ops/sharded_matmul.tp"));
    require_verdict(report, Verdict::Pass);
    REQUIRE((report.bounds.size() == 3 && report.differences.size() == 2));
    const BoundReport& cuda = report.bounds[0];
    const BoundReport& rdu = report.bounds[1];
    const DifferenceReport& difference = report.differences[0];
    CHECK((difference.baseline == "sm_90" && difference.target == "rdu"));
    // The triangle inequality, both ways.
    CHECK(difference.measured.value() <= cuda.measured_error.value() + rdu.measured_error.value() + 1e-9);
    CHECK(difference.measured >= std::abs(*cuda.measured_error - *rdu.measured_error) - 1e-9);
    CHECK(difference.largest >= rdu.found_error.value() - cuda.proved_error.value());
    CHECK((difference.largest > difference.measured &&
           difference.largest <= *cuda.proved_error + rdu.proved_error.value()));
    CHECK(report.memory.at(1).chips.size() == 4);
  }
}

}  // namespace
}  // namespace tpcheck::test
