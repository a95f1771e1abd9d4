// JSON declarations, as `tensors` writes them and as programs read them.
#include <fmt/core.h>

#include <bit>
#include <nlohmann/json.hpp>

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
