#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "checkers/commands/discovery.h"
#include "checkers/commands/targets.h"
#include "checkers/conform/measure.h"
#include "checkers/prove/prover.h"
#include "data/safetensors.h"
#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {
namespace {

using Json = nlohmann::json;

std::string listed(const Workspace& space, const std::string& text) {
  const auto [json, report] = tensors(space.write("listed.tp", text), space.options);
  require_verdict(report, Verdict::Pass);
  return json;
}

const BoundReport& bound_in(const ProgramReport& report, const std::string& tensor) {
  const auto found = std::ranges::find(report.bounds, tensor, &BoundReport::tensor);
  REQUIRE(found != report.bounds.end());
  return *found;
}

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
  CHECK(report.bounds.at(0).proved_error < (contains(target, "tiles") ? 3 : 2) * report.bounds[0].found_error.value());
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
    CHECK(difference.measured <= cuda.measured_error.value() + rdu.measured_error.value() + 1e-9);
    CHECK(difference.measured >= std::abs(*cuda.measured_error - *rdu.measured_error) - 1e-9);
    CHECK(difference.largest >= rdu.found_error.value() - cuda.proved_error.value());
    CHECK((difference.largest > difference.measured &&
           difference.largest <= *cuda.proved_error + rdu.proved_error.value()));
    CHECK(report.memory.at(1).chips.size() == 4);
  }
}

TEST_CASE("the shared declarations round-trip", "[tensors]") {
  if (!std::filesystem::exists(shared_dir() / "tensor-decl")) {
    WARN("skipped: there is no " << shared_dir() / "tensor-decl");
    return;
  }
  const Workspace space;
  const auto with = [&](const std::string& name) {
    return fmt::format("tensors \"{}\"\n", (shared_dir() / "tensor-decl" / name).string());
  };
  const auto text_of = [](const std::string& name) { return read_file(shared_dir() / "tensor-decl" / name); };
  const std::string all = "all-inits-and-roles.json";
  CHECK(listed(space, with(all)) == text_of(all));
  CHECK(listed(space, with(all) + "target rdu\nhidden = noise\ny = hidden[:, :40]\nnext memory = memory\n") ==
        text_of(all));
  CHECK(listed(space, with("sharded-pair.json")) == text_of("sharded-pair.json"));
  CHECK(Json::parse(listed(space, with("single.json") + "output y : f32 = x")).at(0) ==
        Json::parse(text_of("single.json")));
}

TEST_CASE("a program's tensors, written and read again, are the same and give the same results", "[tensors]") {
  const Workspace space;
  const std::string json = listed(space, R"(target rdu
input x : bf16[3, 40] at dram in [-0.5, 2] = normal(0, 1)
param w : f16[40, 2] = uniform(-1, 1)
param c : f32[1, 2] = [0.1, 3]
param n : i64[1, 1] = 9007199254740993
state s : bf16[3, 2] at sram = 0.3
h : bf16 at sram = matmul(x, w) + c
output y : f32 = h + s
next s = h
steps 1)");
  const Json list = Json::parse(json);
  CHECK(list[0]["range"] == Json{-1, 2});
  CHECK(list[2]["init"]["FloatValues"][0] == std::bit_cast<uint64_t>(0.1));
  CHECK(list[3]["init"]["Pattern"]["shift"] == 9007199254740993);
  CHECK((list[5]["role"] == "Activation" && list[5]["space"] == "Sram" && list[6]["init"] == "Zero"));
  require_verdict(run(space.path("listed.tp"), std::nullopt, space.path("a.safetensors"), space.options),
                  Verdict::Pass);

  space.write("t.json", json);
  CHECK(listed(space, "target rdu\ntensors \"t.json\"\nh = matmul(x, w) + c\ny = h + s\nnext s = h\nsteps 1") == json);
  require_verdict(run(space.path("listed.tp"), std::nullopt, space.path("b.safetensors"), space.options),
                  Verdict::Pass);
  CHECK(read_file(space.path("a.safetensors")) == read_file(space.path("b.safetensors")));
}

TEST_CASE("shards are written with their chips and their own values, however uneven", "[tensors]") {
  Workspace space;
  const std::string program =
      "input a : i8[2, 70] in [-5, 5]\nparam w : i8[70, 40] = uniform(-100, 100)\noutput y : i32 = matmul(a, w, acc = "
      "i32)";
  const Json whole = Json::parse(listed(space, program))[1]["init"]["Values"];
  space.options.targets = {"rdu(chips = 2)"};
  Json list = Json::parse(listed(space, program));
  REQUIRE(list.size() == 5);
  CHECK((list[1]["name"] == "a_c1" && list[1]["chip"] == 1 && list[1]["elems"]["cols"] == 6 &&
         list[1]["range"] == Json{-5, 5}));
  CHECK((list[3]["elems"]["rows"] == 6 && list[3]["init"]["Values"][1] == whole[64 * 40 + 1] &&
         !list[4].contains("chip")));
  space.options.targets = {"rdu(chips = 2, split = output)"};
  list = Json::parse(listed(space, program));
  CHECK((list[0]["name"] == "a" && list[2]["name"] == "w_c1" && list[2]["elems"]["cols"] == 8 &&
         list[2]["init"]["Values"][8] == whole[40 + 32]));
}

TEST_CASE("an init is constant whatever its range, and a state is held to its range", "[tensors]") {
  Workspace space;
  const std::string json =
      listed(space, "param w : f32[1, 3] in [0, 100] = [0, 1, 2]\nstate s : f32[1, 3] in [0, 10] = 0\nnext s = s + w");
  space.write("t.json", json);
  const std::string program = "tensors \"t.json\"\nnext s = s + w\nprove s in [0, 8.1] for 4 steps\nsteps ";
  require_verdict(space.check(program + "5"), Verdict::Pass);
  CHECK(contains(only_finding(space.check(program + "6")).message, "measure s in [0, 10]"));
  space.options.parsing.state = Scalar::BF16;
  CHECK(Json::parse(listed(space, program + "5"))[1]["dtype"] == "Bf16");
}

TEST_CASE("what does not fit an RDU is refused by every command, defined or not", "[tensors]") {
  const Workspace space;
  space.write("t.json", R"({"id": 0, "name": "y", "role": "Output", "elems": {"rows": 320000, "cols": 320000},
      "tiles": {"rows_t": 10000, "cols_t": 10000}, "dtype": "Fp32", "layout": "RowMajorTiles", "space": "Hbm", "init": "Zero"})");
  CHECK(contains(to_text(tensors(space.write("a.tp", "target rdu\ntensors \"t.json\""), space.options).second),
                 "too large for HBM: `y`"));
  const auto large = space.write("b.tp", "target rdu\ninput x : f32[320000, 320000] at hbm\noutput y : f32 = x[0]");
  CHECK(contains(to_text(run(large, std::nullopt, space.path("y.safetensors"), space.options)),
                 "too large for HBM: `x`"));
}

TEST_CASE("a declared range feeds the proofs, and a run's file overrides an init", "[tensors]") {
  const Workspace space;
  const auto program = [&](const std::string& range) {
    Json list = Json::parse(corpus_file("ops/declared_tensors.json"));
    list[1]["range"] = Json::parse(range);
    if (range != "null") list[1]["init"] = "External";
    space.write("declared_tensors.json", list.dump());
    return corpus_file("ops/declared_tensors.tp");
  };
  const Finding finding = only_finding(space.check(program("[-4, 4]")));
  CHECK(contains(finding.message, "products in [-1200, 1200]"));
  require_verdict(space.check(program("null")), Verdict::Pass);

  // x keeps its init, whose first row sums to -4.
  write_safetensors(space.path("w.safetensors"),
                    {{{"w", Tensor::rounded(Scalar::I8, {100, 40}, std::vector<double>(4000, 5))}}});
  require_verdict(run(space.path("test.tp"), space.path("w.safetensors"), space.path("y.safetensors"), space.options),
                  Verdict::Pass);
  CHECK(read_safetensors(space.path("y.safetensors")).tensors.at("total").value(0) == 16 * 5 * -4);
}

}  // namespace
}  // namespace tpcheck::test
