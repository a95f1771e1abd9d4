// The program as users call it: exit codes, messages and files.
#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "data/safetensors.h"
#include "tests/checkers/commands/shell.h"

namespace tpcheck::test {
namespace {

void write_tensor(const Workspace& space, const std::string& file, const std::string& name, Scalar type,
                  const std::vector<double>& values) {
  write_safetensors(space.path(file), {.tensors = {{name, Tensor::rounded(type, {std::ssize(values)}, values)}}});
}

const std::string kThird = "dim N in 1..8\ninput x : f32[N] in [-4, 4]\noutput y : bf16 = x / 3\n";

TEST_CASE("fuzz takes a time and a shard, and reports when it is interrupted", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird);
  require_exit(call(space, "fuzz p.tp --time 50ms --shard 2/2"), 0, {"fuzzed"});
  require_exit(call(space, "fuzz p.tp --cases 7 --shard 0/2 --json -"), 0, {"fuzzed 7 cases", "\"branches_taken\""});
  for (const char* option : {"--time soon", "--time 0", "--time 1,5s", "--shard 3/2", "--shard 1", "--cases -1"})
    require_exit(call(space, fmt::format("fuzz p.tp {}", option)), 2, {"expected"});
  // It is interrupted once it has logged its progress.
  const std::string command = fmt::format(
      "cd '{}' && {{ '{}' fuzz p.tp --time 1h --json report >log 2>&1 & "
      "while kill -0 $! && ! grep -qs fuzzed log; do sleep 0.1; done; kill $!; wait $!; }}",
      space.path("").string(), TPCHECK_PROGRAM);
  std::filesystem::remove(space.path("log"));
  CHECK(std::system(command.c_str()) == 0);
  CHECK(nlohmann::json::parse(read_file(space.path("report")))["programs"][0]["fuzzing"][0]["cases"] > 0);
}

TEST_CASE("bad input exits with 2, and gives the file, line and cause", "[cli]") {
  const Workspace space;
  write_tensor(space, "w.safetensors", "w", Scalar::F32, {1, 2, 3, 4});
  const std::string whole = read_file(space.path("w.safetensors"));
  space.write("short.safetensors", whole.substr(0, whole.size() - 3));
  space.write("broken.cu", "__global__ void k(float* y) {\n  y[0] = undeclared;\n}\n");
  space.write("k.cu", "__global__ void k(const float* x, float* y) { y[0] = x[0]; }\n");
  const std::string copy = "input x : f32[1] in [0, 1]\noutput y : f32 = x\n";
  const std::vector<std::pair<std::string, std::vector<std::string>>> table = {
      {"input x : f32[4]\noutput y : f32 = x +\n", {"p.tp:2"}},
      {"input x : f32[4]\ninput z : f32[5]\noutput y : f32 = x + z\n", {"p.tp:3", "[4]", "[5]"}},
      {"input x : f32[4]\noutput y : f32 = x // 2\n", {"p.tp:2", "integer"}},
      {"input x : f32[4] in [1, -1]\noutput y : f32 = x\n", {"p.tp:1", "empty"}},
      {"checkpoint \"w.safetensors\"\nparam w : f32[4] = load(\"v\")\noutput y : f32 = w\n",
       {"p.tp:2", "w.safetensors", "v"}},
      {"checkpoint \"short.safetensors\"\nparam w : f32[4] = load(\"w\")\noutput y : f32 = w\n",
       {"p.tp:", "short.safetensors", "truncated"}},
      {copy + "source \"broken.cu\"\nlaunch k<<<1, 1>>>(y)\n", {"broken.cu:2", "undeclared"}},
      {copy + "source \"k.cu\"\n", {"p.tp:3", "launch"}},
      {copy + "source \"k.cu\"\nlaunch k<<<1, 1>>>(x)\n", {"p.tp:4", "argument"}},
  };
  for (const auto& [program, parts] : table) {
    space.write("p.tp", program);
    require_exit(call(space, "check p.tp"), 2, parts);
  }
}

TEST_CASE("bad usage exits with 2", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird);
  std::filesystem::create_directory(space.path("empty"));
  require_exit(call(space, ""), 2, {"command"});
  require_exit(call(space, "check"), 2, {"paths"});
  require_exit(call(space, "check missing.tp"), 2, {"missing.tp"});
  require_exit(call(space, "check empty"), 2, {"no .tp file"});
  require_exit(call(space, "check p.tp --target sm_10"), 2, {"sm_10"});
  require_exit(call(space, "check p.tp --dim N=x"), 2, {"--dim"});
  require_exit(call(space, "check p.tp --dim M=3"), 2, {"`M`"});
  require_exit(call(space, "check --dim N=3 --target sm_80 --target sm_89 p.tp"), 0, {"sm_80", "sm_89"});
  require_exit(call(space, "check --json p.tp p.tp"), 2, {"--json"});
  require_exit(call(space, "--help"), 0, {"compare"});
}

TEST_CASE("a command refuses the options that it has no use for", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird);
  space.write("k.cu", "__global__ void k(float* y) { *y = 1; }\n");
  write_tensor(space, "w.safetensors", "w", Scalar::F32, {1, 2, 3, 4});
  const std::map<std::string, std::vector<std::string>> table = {
      {"init k.cu",
       {"--target sm_80", "--dim Q=3", "--checkpoint w.safetensors", "--state f32", "--record half", "--seed 1",
        "--out cases", "--verbose"}},
      {"tensors p.tp", {"--out cases", "--verbose"}},
      {"compare p.tp --outputs w.safetensors", {"--verbose"}},
      {"audit w.safetensors", {"--state f32", "--verbose"}}};
  for (const auto& [command, options] : table) {
    for (const std::string& option : options)
      require_exit(call(space, fmt::format("{} {}", command, option)), 2, {option.substr(0, option.find(' '))});
  }
}

TEST_CASE("an unknown instruction exits with 3, and is named", "[cli]") {
  const Workspace space;
  space.write("k.ptx",
              ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 y) {\n  frobnicate.sync;\n "
              " ret;\n}\n");
  space.write("p.tp", "input x : f32 in [0, 1]\noutput y : f32 = x\nsource \"k.ptx\"\nlaunch k<<<1, 1>>>(y)\n");
  require_exit(call(space, "check p.tp"), 3, {"frobnicate", "k.ptx:5"});
}

TEST_CASE("tensors prints nothing but declarations, and a target may be spelled in any way", "[cli]") {
  const Workspace space;
  space.write("p.tp", "input a : bf16[4, 64] in [-1, 1]\noutput y : f32 = matmul(a, transpose(a))\n");
  const Exit listed = call(space, "tensors p.tp");
  REQUIRE(listed.code == 0);
  CHECK(nlohmann::json::parse(listed.output).at(0)["tiles"]["cols_t"] == 4);

  require_exit(call(space, "check p.tp --target sm_80 --target 'rdu( chips=2 )' --json report.json"), 0,
               {"rdu(chips = 2) is a model", "largest difference from sm_80", "SRAM of 520 MiB"});
  const auto report = nlohmann::json::parse(read_file(space.path("report.json")))["programs"][0];
  CHECK(report["differences"][0]["targets"] == nlohmann::json{"sm_80", "rdu(chips = 2)"});
  CHECK(report["memory"][0]["chips"].size() == 2);
  require_exit(call(space, "check p.tp --target 'rdu(chips = 0)'"), 2, {"at least 1"});
  require_exit(call(space, "check p.tp --target 'rdu(machine = sn41)'"), 2, {"sn41", "sn40l_sr"});
  require_exit(call(space, "tensors p.tp --target tpu"), 2, {"tpu", "rdu"});
}

TEST_CASE("over several programs 2 goes before 1, and 1 before 3", "[cli]") {
  const Workspace space;
  space.write("all/pass.tp", kThird);
  space.write("all/undecided.tp", kThird + "allow outside-plan\nprove finite(y)\n");
  require_exit(call(space, "check all"), 3);
  space.write("all/deeper/fail.tp", kThird + "prove exact(y)\n");
  require_exit(call(space, "check all"), 1);
  space.write("all/error.tp", "nonsense\n");
  require_exit(call(space, "check all --json report.json"), 2, {"4 programs"});

  const auto report = nlohmann::json::parse(read_file(space.path("report.json")));
  CHECK(report["version"] == 1);
  std::vector<std::string> verdicts;
  for (const auto& program : report["programs"]) verdicts.push_back(program["verdict"]);
  CHECK(verdicts == std::vector<std::string>{"fail", "error", "pass", "undecided"});
  const auto& failed = report["programs"][0];
  CHECK(failed["path"] == "all/deeper/fail.tp");
  CHECK(failed["claims"][0]["line"] == 4);
  CHECK(failed["claims"][0]["text"] == "prove exact(y)");
  CHECK(failed["claims"][0]["status"] == "refuted");
  CHECK(failed["findings"][0]["kind"] == "refuted");
  CHECK(failed["findings"][0]["target"] == "sm_90");
  CHECK(failed["findings"][0]["source"]["line"] == 4);
  CHECK(failed["findings"][0]["case"] == "tpcheck-out/fail-1.safetensors");
  CHECK(failed["bounds"][0]["tensor"] == "y");
  CHECK(failed["bounds"][0]["range"][1] == 1.3359375);
  CHECK(failed["bounds"][0]["witness"].is_null());
}

TEST_CASE("prove saves a witness that reaches the error it reports", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird);
  require_exit(call(space, "prove p.tp --json proof.json"), 0, {"proved error <= 0.003907"});
  const auto bound = nlohmann::json::parse(read_file(space.path("proof.json")))["programs"][0]["bounds"][0];
  CHECK(bound["found_error"] > 0.0035);
  const std::string witness = bound["witness"];
  require_exit(call(space, "run p.tp --outputs y.safetensors --inputs " + witness), 0);
  require_exit(call(space, "compare p.tp --json replay.json --outputs y.safetensors --inputs " + witness), 0);
  CHECK(nlohmann::json::parse(read_file(space.path("replay.json")))["programs"][0]["bounds"][0]["found_error"] ==
        bound["found_error"]);
}

TEST_CASE("run writes the outputs or the ideal, and compare judges them", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird);
  write_tensor(space, "x.safetensors", "x", Scalar::F32, {1, -3});
  const std::string files = " p.tp --inputs x.safetensors --outputs y.safetensors";
  const auto written = [&] { return read_safetensors(space.path("y.safetensors")).tensors.at("y"); };

  require_exit(call(space, "run --target reference" + files), 0);
  CHECK(written().type() == Scalar::F64);
  CHECK(std::abs(written().value(0) - 1.0 / 3) < 1e-16);
  require_exit(call(space, "run" + files), 0);
  CHECK(written().type() == Scalar::BF16);
  CHECK(written().value(0) == 0.333984375);
  require_exit(call(space, "compare" + files), 0);

  write_tensor(space, "y.safetensors", "y", Scalar::BF16, {0.33203125, -1});
  require_exit(call(space, "compare" + files), 1,
               {"p.tp:3", "y[0]", "0.33203125", "0.33398438", "0.333333333333", "p-1.safetensors"});
  write_tensor(space, "y.safetensors", "y", Scalar::BF16, {1});
  require_exit(call(space, "compare" + files), 2, {"y.safetensors"});
  require_exit(call(space, "run p.tp --inputs x.safetensors --outputs x.safetensors"), 2, {"overwrite"});
}

TEST_CASE("a saved case that does not fit its program is an error", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird);
  write_tensor(space, "p.cases/old.safetensors", "x", Scalar::F32, {9});
  require_exit(call(space, "check p.tp"), 2, {"old.safetensors", "range"});
}

TEST_CASE("a case that cannot be saved loses no finding", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird + "prove exact(y)\n");
  require_exit(call(space, "check p.tp --out p.tp/cases"), 2, {"is false", "cannot write"});
}

TEST_CASE("the case that refutes a measure replays through check and compare", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird + "measure error(y) <= 1e-9\n");
  require_exit(call(space, "check p.tp"), 1);
  require_exit(call(space, "check p.tp --case tpcheck-out/p-1.safetensors"), 1, {"is false"});
  const std::string files = " p.tp --inputs tpcheck-out/p-1.safetensors --outputs y.safetensors";
  require_exit(call(space, "run" + files), 0);
  require_exit(call(space, "compare" + files), 1, {"refuted"});
}

TEST_CASE("a replay measures its own case, whatever the seed and sizes", "[cli]") {
  const Workspace space;
  space.write("p.tp",
              "dim N in 1..4\ninput x : f32[N] in [-4, 4]\noutput y : bf16 = x / 3\nmeasure error(y) <= 0.003\n");
  require_exit(call(space, "check p.tp"), 0);
  require_exit(call(space, "check p.tp --seed 4"), 1, {"0.003884"});
  require_exit(call(space, "check p.tp --case tpcheck-out/p-1.safetensors --out again"), 1, {"0.003884"});
  require_exit(call(space, "check p.tp --case again/p-1.safetensors"), 1, {"0.003884"});
}

TEST_CASE("a replay lists its waivers, and says which measures it could not test", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird + "measure error(y) <= 1e-9\n");
  require_exit(call(space, "check p.tp"), 1);
  const std::string replay = "check p.tp --case tpcheck-out/p-1.safetensors";
  space.write("p.tp", kThird + "measure error(y) <= 1\n");
  require_exit(call(space, replay), 0, {"held"});

  space.write("k.cu", "__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] / 3; }\n");
  space.write("p.tp", R"(dim N in 1..8
input x : f32[N] in [-4, 4]
output y : f32 = x / 3
source "k.cu"
launch k<<<1, N>>>(x, y)
allow race at "k.cu:1"
third = x / 3
measure error(third) <= 1
)");
  require_exit(call(space, replay), 3, {"waives race", "third is in no buffer"});

  space.write("p.tp", R"(dim N in 1..8
input x : f32[N] in [-4, 4]
output y : f32 = x / 2
source "k.cu"
launch k<<<1, N>>>(x, y)
allow outside-plan
)");
  require_exit(call(space, replay), 0, {"y has no measure, so any finite values of it pass"});
}

TEST_CASE("control characters in a program do not reach the terminal", "[cli]") {
  const Workspace space;
  space.write("p.tp", kThird + "prove exact(y)  # \x1b[2J\n");
  CHECK_FALSE(contains(call(space, "check p.tp").output, "\x1b"));
}

}  // namespace
}  // namespace tpcheck::test
