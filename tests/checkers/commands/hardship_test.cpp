// The program under hard conditions: huge input, little memory, a full disk, interrupts, other runs and other editors.
#include <fmt/format.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "data/safetensors.h"
#include "device/tools.h"
#include "tests/checkers/commands/shell.h"
#include "tests/support/gguf.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

const std::string kTpcheck = fmt::format("'{}'", TPCHECK_PROGRAM);
const std::string kCopy = "input x : f32 in [0, 1]\noutput y : f32 = x\n";
const std::string kLaunch = "source \"k.ptx\"\nlaunch k<<<1, 1>>>(x, y)\n";

std::string repeated(const std::string& part, size_t count) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

std::string copying_kernel(const std::string& more = "") {
  return ".version 8.0\n.target sm_90\n.address_size 64\n// A copy.\n.entry k(.param .u64 x, .param .u64 y) {\n"
         "  .reg .b64 %x, %y; .reg .f32 %f;\n  ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; ld.global.f32 %f, [%x];\n" +
         more + "\n  st.global.f32 [%y], %f;\n}\n";
}

json report_in(const Workspace& space, const std::string& name) {
  return json::parse(read_file(space.path(name)))["programs"];
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), fs::directory_iterator()};
}

TEST_CASE("input past a limit is refused within a cap on memory and time", "[hardship]") {
  const Workspace space;
  const auto refused = [&](const std::string& arguments, int code, const std::string& cause) {
    // A sanitizer reserves terabytes of addresses.
    const char* caps = TPCHECK_SANITIZED ? "" : "ulimit -v 2000000; ulimit -t 20;";
    require_exit(shell(space, fmt::format("{} {} {} --threads 1", caps, kTpcheck, arguments)), code, {cause});
  };
  const auto program_refused = [&](const std::string& text, int code, const std::string& cause) {
    space.write("p.tp", text);
    refused("run p.tp --outputs y.safetensors", code, cause);
  };
  const auto checkpoint_refused = [&](const std::string& bytes, const std::string& cause) {
    space.write("w", bytes);
    program_refused("checkpoint \"w\"\nparam w : f32 = load(\"w\")\noutput y : f32 = w\n", 2, cause);
  };
  space.write("good.tp", kCopy);
  fs::resize_file(space.write("huge", ""), uint64_t{1} << 33);
  refused("check huge", 2, "a program is limited to 1 MiB");
  refused("check /dev/zero", 2, "a program is limited to 1 MiB");
  refused("check good.tp --baseline huge", 2, "a baseline is limited to 1 GiB");
  program_refused("tensors \"huge\"\n", 2, "limited to 256 MiB");
  program_refused("input x : f32[2^20, 2^20]\noutput y : f32 = x\n", 3, "2^26 elements");
  program_refused(kCopy + "steps 2^31\nstate s : f32 = 0\nnext s = x\n", 3, "would take too long");
  program_refused(kCopy + "steps 2^40\nstate s : f32 = 0\nnext s = x\n", 2, "2147483648");

  for (const auto& [value, cause] : {std::pair(std::string(30'000'000, '['), "nested more than 32 deep"),
                                     std::pair("[" + repeated("[],", 5'000'000), "objects and lists")}) {
    const std::string text = "{\"a\": " + value;
    space.write("j.json", text);
    program_refused("tensors \"j.json\"\n", 2, cause);
    refused("check good.tp --baseline j.json", 2, cause);
    checkpoint_refused(text, cause);
    checkpoint_refused(bytes_of<uint64_t>(text.size()) + text, cause);
  }
  checkpoint_refused("GGUF" + bytes_of(3, uint64_t{1} << 40, uint64_t{0}), "the limit is 1048576");

  fs::rename(space.path("huge"), space.path("k.ptx"));
  program_refused(kCopy + kLaunch, 2, "limited to 1 GiB");
  space.write("k.ptx", copying_kernel(repeated("ret;", 8'000'000)));
  program_refused(kCopy + kLaunch, 3, "limited to 1048576 instructions");
  space.write("k.ptx", copying_kernel(repeated("{", 100'000) + repeated("}", 100'000)));
  program_refused(kCopy + kLaunch, 2, "nested too deeply");
}

TEST_CASE("a run that the system's memory cannot hold is undecided, and says so", "[hardship]") {
  if (TPCHECK_SANITIZED) {
    WARN("skipped: a sanitizer cannot run under a cap on addresses");
    return;
  }
  const Workspace space;
  space.write("p.tp", "input x : f32[2^12, 2^13]\ninput w : f32[2^12, 2^13]\noutput y : f32 = x + w\n");
  require_exit(shell(space, fmt::format("ulimit -v 300000; {} run p.tp --outputs y.safetensors --threads 1", kTpcheck)),
               3, {"out of memory; pass smaller sizes"});
}

TEST_CASE("files give the same report however they were saved, and wherever", "[hardship]") {
  const Workspace space;
  const auto report_of = [&](const std::string& folder, const std::function<std::string(std::string)>& saved) {
    space.write(folder + "/lib.tp", saved("function same(a) {\n  return a  # caf\u00e9 \u2212 \u201c\n}\n"));
    space.write(folder + "/m.json", saved("// \u6a21\u578b\n{\n  \"tile\": 16\n}\n"));
    space.write(folder + "/k.ptx", saved(copying_kernel("  neg.f32 %f, %f;")));
    space.write(folder + "/p.tp", saved("import \"lib.tp\"\ntarget sm_90, rdu(machine = \"m.json\")\n" + kCopy +
                                        kLaunch + "z = same(\n  x)\nprove exact(y)  # \u00fc\n"));
    require_exit(call(space, fmt::format("check '{}' --json report.json", folder)), 1, {"output y : f32 = x\n"});
    return boost::replace_all_copy(report_in(space, "report.json").dump(), folder, "FOLDER");
  };
  CHECK(report_of("plain_files", std::identity()) == report_of("\u6a21\u578b \u00e9", [](std::string text) {
          text.pop_back();
          return "\ufeff" + boost::replace_all_copy(boost::replace_all_copy(text, "\n", "\r\n"), "  ", "\t");
        }));
}

TEST_CASE("pasted characters are named in PTX and on the command line", "[hardship]") {
  const Workspace space;
  space.write("p.tp", kCopy + kLaunch);
  space.write("k.ptx", copying_kernel("mul.f32 %f, %f, \u22121.0;"));
  require_exit(call(space, "check p.tp"), 2, {"k.ptx:8", "Unicode minus"});
  require_exit(call(space, "check p.tp \u2013seed 1"), 2, {"Unicode dash"});
}

TEST_CASE("a source in UTF-16 is named as such", "[hardship]") {
  const Workspace space;
  const std::string wide("\xff\xfe#\0i\0f\0 \0x\0\n\0", 14);
  space.write("wide.h", wide);
  space.write("outer.cu", "#include \"wide.h\"\n");
  for (const std::string name : {"k.ptx", "k.cu", "k.py", "outer.cu"}) {
    if (name != "outer.cu") space.write(name, wide);
    const std::string blamed = name == "outer.cu" ? "wide.h" : name;
    space.write("p.tp", fmt::format("{}source \"{}\"\nlaunch {}(x, y)\n", kCopy, name,
                                    name == "k.py" ? "k[1]" : "k<<<1, 1>>>"));
    require_exit(call(space, "check p.tp"), 2, {blamed, "UTF-16"});
    require_exit(call(space, "init " + name), 2, {blamed, "UTF-16"});
  }
}

TEST_CASE("a lone CR ends a line of a source", "[hardship]") {
  const Workspace space;
  space.write("p.tp", kCopy + kLaunch);
  space.write("k.ptx", boost::replace_all_copy("// First.\n" + copying_kernel(), "\n", "\r"));
  require_exit(call(space, "check p.tp"), 0, {});
  require_exit(call(space, "init k.ptx"), 0, {});
  space.write("c.cu", "// First.\r#define N 1\r__global__ void c(const float* x, float* y) { *y = *x; }\r");
  require_exit(call(space, "init c.cu"), 0, {});
}

TEST_CASE("reports and cases are the same for any number of threads", "[hardship]") {
  Workspace space;
  space.options.fuzzing = {.seconds = 1e9, .cases = 60};
  space.write("all/product.tp",
              "dim M in 1..96\ninput a : bf16[M, 128] in [-1, 1]\ninput b : bf16[128, 96] in [-1, 1]\n"
              "output y : bf16 = softmax(matmul(a, b))\nmeasure rms_error(y) <= 1e-9\n");
  space.write("all/kernel.tp", kCopy + kLaunch);
  space.write("all/k.ptx", copying_kernel("min.f32 %f, %f, 0f3F7FF000;"));
  const auto command = GENERATE(&check, &fuzz);
  const auto report_of = [&](int threads) {
    // Unlike --threads, an arena may have more threads than the machine has cores.
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
    std::vector<ProgramReport> reports =
        tbb::task_arena(threads).execute([&] { return command({space.path("all")}, space.options); });
    for (ProgramReport& report : reports) {
      require_verdict(report, Verdict::Fail);
      for (FuzzReport& campaign : report.fuzzing) campaign.seconds = 0;
    }
    // A case's name is the same only if its bytes are.
    return to_json(reports);
  };
  const std::string alone = report_of(1);
  for (const int threads : {2, 7}) CHECK(report_of(threads) == alone);
}

TEST_CASE("a full disk loses no finding, and leaves no part of a file", "[hardship]") {
  const Workspace space;
  space.write("p.tp", "input x : f32[16384] in [1, 3]\noutput y : bf16 = x\nmeasure exact(y)\n");
  space.write("out/report.json", "earlier");
  const auto with_room = [&](int blocks, const std::string& arguments) {
    return shell(space, fmt::format("(ulimit -f {}; {} {} 2>&1; echo \"exit $?\") | cat", blocks, kTpcheck, arguments));
  };
  require_exit(with_room(16, "check p.tp --out out --save"), 0,
               {"is false", "out/p-1.safetensors: error: cannot write", "exit 2"});
  require_exit(with_room(1, "prove p.tp --no-search --json out/report.json"), 0, {"cannot write", "exit 2"});
  require_exit(with_room(16, "run p.tp --outputs out/y.safetensors"), 0, {"cannot write", "exit 2"});
  CHECK(read_file(space.path("out/report.json")) == "earlier");
  CHECK(files_in(space.path("out")).size() == 1);
  CHECK(files_in(space.path("p.cases")).empty());
  require_exit(call(space, "check p.tp >/dev/full"), 2, {"cannot write"});
  require_exit(call(space, "check p.tp --junit /dev/full --markdown later.md"), 2, {"/dev/full", "cannot write"});
  CHECK(contains(read_file(space.path("later.md")), "is false"));
}

TEST_CASE("what nvcc wrote to a full disk is not cached", "[hardship]") {
  const Workspace space;
  space.write("k.cu", "__global__ void k(const float* x, float* y) { *y = *x; }\n");
  space.write("p.tp", kCopy + "source \"k.cu\"\nlaunch k<<<1, 1>>>(x, y)\n");
  const std::string losing_stubs =
      fmt::format("#!/bin/sh\n'{}' \"$@\" && truncate -cs 0 \"$TMPDIR\"/*/stubs.c\n", find_nvcc().string());
  fs::permissions(space.write("bin/nvcc", losing_stubs), fs::perms::owner_all);
  require_exit(shell(space, "PATH=\"$PWD/bin:$PATH\" TMPDIR=\"$PWD\" TPCHECK_CACHE=cache " + kTpcheck + " check p.tp"),
               2, {"is the disk of"});
  CHECK(files_in(space.path("cache")).empty());
}

TEST_CASE("a run that is killed while it writes leaves no part of a file under that file's name", "[hardship]") {
  const Workspace space;
  space.write("p.tp", "input x : f32[2^22] = 1\noutput y : f64 = x\n");
  fs::create_directory(space.path("out"));
  shell(space, kTpcheck +
                   " run p.tp --target reference --outputs out/y.safetensors & "
                   "while kill -0 $! && set -- out/* && [ ! -e \"$1\" ]; do :; done; kill -KILL $!; wait");
  REQUIRE(files_in(space.path("out")).size() == 1);
  const fs::path left = files_in(space.path("out"))[0];
  CHECK((left.extension() == ".partial" || read_safetensors(left).tensors.at("y").size() == 1 << 22));
}

TEST_CASE("runs that share a folder and a cache each point to their own case", "[hardship]") {
  const Workspace space;
  constexpr int kRuns = 4;
  space.write("k.cu", "__global__ void k(const float* x, float* y) { *y = -*x; }\n");
  std::string commands = "export TPCHECK_CACHE=\"$PWD/cache\";";
  for (int run = 0; run < kRuns; ++run) {
    space.write(fmt::format("{}/p.tp", run),
                fmt::format("input x : f32 in [{0}, {0}]\noutput y : f32 = x\nsource \"../k.cu\"\n"
                            "launch k<<<1, 1>>>(x, y)\n",
                            run + 1));
    commands += fmt::format(" {0} check {1} --out out --json {1}.json &", kTpcheck, run);
  }
  // The second round reads the cache that the first one shared.
  for (int round = 0; round < 2; ++round) {
    shell(space, commands + " wait");
    for (int run = 0; run < kRuns; ++run) {
      const json finding = report_in(space, fmt::format("{}.json", run))[0]["findings"].at(0);
      CHECK(finding["kind"] == "outside-plan");
      CHECK(read_safetensors(space.path(finding["case"])).tensors.at("x").value(0) == run + 1);
    }
    CHECK(files_in(space.path("out")).size() == kRuns);
  }
}

}  // namespace
}  // namespace tpcheck::test
