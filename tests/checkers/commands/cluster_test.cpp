// Campaigns in tasks, on a cluster that is this process. tests/python/test_ray.py has a real one.
#include "checkers/commands/cluster/cluster.h"

#include <boost/scope_exit.hpp>
#include <thread>

#include "checkers/audit/weight_audit.h"
#include "checkers/commands/cluster/dependencies.h"
#include "checkers/report/packing.h"
#include "tests/checkers/audit/tiny_model.h"

namespace tpcheck::test {
namespace {

namespace fs = std::filesystem;
using Reports = std::vector<ProgramReport>;

// Its workers cannot see the workspace, and finish in reverse order.
struct Workers {
  explicit Workers(const Workspace& space, int64_t tasks) : space(space), cluster{.tasks = tasks, .slots = tasks} {
    cluster.run = [this](const std::vector<std::string>& bundles, const std::vector<cluster::Task>& round) {
      const fs::path folder = this->space.path("").parent_path();
      const fs::path hidden = shares_folder ? folder : fs::path(folder.string() + "-hidden");
      const fs::path working = fs::current_path();
      fs::current_path("/");
      fs::rename(folder, hidden);
      BOOST_SCOPE_EXIT_ALL(&) {
        fs::rename(hidden, folder);
        fs::current_path(working);
      };
      std::vector<cluster::Outcome> outcomes(round.size(), {std::nullopt, "its node is gone"});
      for (size_t i = round.size(); i-- > 0;) {
        before(round[i]);
        if (!lost.empty() && contains(round[i].name, lost)) continue;
        outcomes[i] = {cluster::perform(bundles.at(round[i].bundle), round[i].order, this->space.options).result, "",
                       crashes};
      }
      return outcomes;
    };
  }

  Reports fuzz(const fs::path& path) const { return cluster::fuzz({path}, space.options, cluster); }
  ProgramReport audit(const fs::path& path) const { return cluster::audit(path, space.options, cluster); }

  const Workspace& space;
  cluster::Cluster cluster;
  std::string lost;     // Part of the names of tasks.
  std::string crashes;  // Of each task's earlier attempts.
  bool shares_folder = false;
  std::function<void(const cluster::Task&)> before = [](const cluster::Task&) {};
};

// All but the clock's readings, and each file that the reports name. It removes those.
std::string contents_of(Reports reports, const Workspace& space) {
  std::string files;
  for (ProgramReport& report : reports) {
    for (FuzzReport& fuzzing : report.fuzzing) fuzzing.seconds = 0;
    for (const Finding& finding : report.findings)
      files += finding.case_path.empty() ? "" : read_file(finding.case_path);
    for (const BoundReport& bound : report.bounds) files += bound.witness.empty() ? "" : read_file(bound.witness);
  }
  fs::remove_all(space.options.out);
  return to_json(reports) + std::to_string(std::hash<std::string>()(files + packed(reports)));
}

const std::string kDouble = "dim N in 1..3000\ninput x : f32[N] in [1, 2]\noutput y : f32 = 2 * x\nprove finite(y)\n";

// Doubles its input at each size that it is given while it learns, and then errs at the others.
struct Rote {
  explicit Rote(Workspace& space) : program(space.write("double.tp", kDouble)) {
    space.options.kernel = [this](const StepArguments& arguments) {
      ++calls;
      const Tensor& x = arguments.tensors.at("x");
      if (learns) sizes.insert(x.size());
      const double factor = sizes.contains(x.size()) ? 2 : 3;
      return Tensors{{"y", with_value(x, [&](int64_t i) { return factor * x.value(i); })}};
    };
  }

  fs::path program;
  std::set<int64_t> sizes;
  bool learns = true;
  int64_t calls = 0;
};

TEST_CASE("packing a report loses nothing", "[cluster]") {
  Workspace space;
  space.options.auditing.budget = 0.01;
  ProgramReport report = audit(TinyModel("llama").write_gguf(space, BlockFormat::Q4_0), space.options);
  REQUIRE(report.audit->model->proposal);
  report.notes.emplace_back("\xff\0 is no UTF-8", 14);
  report.bounds.push_back(
      {.lo = -0.0, .proved_error = kInfinity, .likely = {{1, 0.5, 3}}, .found_error = std::nan("")});
  const std::string bytes = packed(report);
  const auto copy = unpacked<ProgramReport>(bytes);
  CHECK(to_html(copy) == to_html(report));
  CHECK(to_json({&copy, 1}) == to_json({&report, 1}));
  CHECK(copy.notes == report.notes);
  CHECK(std::signbit(copy.bounds[0].lo));
  CHECK(copy.bounds[0].proved_error == kInfinity);
  CHECK(std::isnan(copy.bounds[0].found_error.value()));
  CHECK(!copy.bounds[0].measured_error);

  for (size_t length = 0; length < bytes.size(); length += 997)
    CHECK_THROWS_AS(unpacked<ProgramReport>(bytes.substr(0, length)), InputError);
  CHECK_THROWS_AS(unpacked<ProgramReport>(bytes + "x"), InputError);
  CHECK_THROWS_WITH(
      unpacked<ProgramReport>(replaced(bytes, std::string(version()), std::string(version().size(), '9'))),
      fmt::format("tpcheck {} cannot read what tpcheck {} packed", version(), std::string(version().size(), '9')));
}

TEST_CASE("a campaign of one shard is the plain one, with files that the workers lack", "[cluster]") {
  Workspace space;
  space.options.fuzzing = {.seconds = 1e6, .cases = 20};
  space.write("shared/twice.tp", "function twice(a) = 2 * a\n");
  space.write("shared/factor.h", "#define FACTOR 3\n");
  space.write("shared/k.cu",
              "#include <factor.h>\n__global__ void k(const float* x, float* y) { *y = FACTOR * *x; }\n");
  space.write("all/small.json", R"({"name": "Small", "tile": 16})");
  space.write("all/built_in.tp",
              "import \"../shared/twice.tp\"\ndim N in 1..40\ninput x : bf16[N] in [1, 2]\n"
              "output y : bf16 = sum(twice(x))\ntarget sm_90, rdu(machine = \"small.json\")\nprove finite(y)\nmeasure "
              "error(y) <= 1\n");
  space.write("all/wrong.tp",
              "input x : f32 in [1, 2]\noutput y : f32 = 2 * x\nsource \"../shared/k.cu\" \"-I../shared\"\nlaunch "
              "k<<<1, 1>>>(x, y)\n");
  space.write("all/broken.tp", "input x : f32\noutput y : f32 = z\n");
  space.options.keeps_cases = true;
  const fs::path working = fs::current_path();
  BOOST_SCOPE_EXIT_ALL(&) { fs::current_path(working); };
  fs::current_path(space.path("all"));

  const Reports first = Workers(space, 1).fuzz(".");
  REQUIRE(first.size() == 3);
  require_verdict(first[0], Verdict::Error);
  require_verdict(first[1], Verdict::Pass);
  const std::string saved = detail(only_finding(first[2]), "saved");
  CHECK(read_file(saved) == read_file(first[2].findings[0].case_path));
  fs::remove_all(space.options.out);
  for (const fs::path& path : {fs::path("."), space.path("all")}) {
    const Reports reports = Workers(space, 1).fuzz(path);
    CHECK(fs::equivalent(detail(only_finding(reports[2]), "input"), saved));
    const std::string merged = contents_of(reports, space);
    CHECK(merged == contents_of(fuzz({path}, space.options), space));
  }
  space.options.targets = {"rdu(machine = \"small.json\")"};
  const std::string merged = contents_of(Workers(space, 1).fuzz("built_in.tp"), space);
  CHECK(merged == contents_of(fuzz({"built_in.tp"}, space.options), space));
}

TEST_CASE("shards share the cases, and repeat none of check's", "[cluster]") {
  Workspace space;
  space.options.fuzzing = {.seconds = 1e6, .cases = 50};
  Rote kernel(space);
  const ProgramReport plain = fuzz({kernel.program}, space.options).at(0);
  const int64_t plain_calls = std::exchange(kernel.calls, 0);
  Workers workers(space, 4);
  const ProgramReport merged = workers.fuzz(kernel.program).at(0);
  require_verdict(merged, Verdict::Pass);
  CHECK(kernel.calls == plain_calls);
  CHECK(merged.fuzzing.at(0).cases == 50);
  CHECK(merged.coverage.at(0).cases == plain.coverage.at(0).cases);
  CHECK(merged.claims.at(0).status == Status::Proved);

  workers.lost = GENERATE("shard 2/4", "`check`");
  const ProgramReport partial = workers.fuzz(kernel.program).at(0);
  require_verdict(partial, Verdict::Undecided);
  REQUIRE(partial.findings.size() == 1);
  CHECK(contains(partial.findings[0].message, workers.lost));
  CHECK(contains(partial.findings[0].message, "was lost: its node is gone"));
}

TEST_CASE("a wait for a worker takes none of the search's time", "[cluster]") {
  Workspace space;
  space.options.kernel = [](const StepArguments& arguments) { return Tensors{{"y", arguments.tensors.at("x")}}; };
  const fs::path program = space.write("copy.tp", "input x : f32[4] in [1, 2]\noutput y : f32 = x\n");
  Workers workers(space, 1);
  space.options.fuzzing = {.seconds = 0, .cases = 2};
  const auto start = std::chrono::steady_clock::now();
  CHECK(has_note(workers.fuzz(program).at(0), "took all of the time"));

  const std::chrono::duration<double> time =
      4 * (std::chrono::steady_clock::now() - start) + std::chrono::milliseconds(300);
  space.options.fuzzing.seconds = time.count();
  workers.before = [&](const cluster::Task& task) {
    if (contains(task.name, "`check`")) std::this_thread::sleep_for(time);
  };
  const ProgramReport report = workers.fuzz(program).at(0);
  CHECK(report.fuzzing.at(0).cases == 2);
  CHECK(!has_note(report, "took all of the time"));
}

TEST_CASE("a crash that does not repeat leaves a note", "[cluster]") {
  Workspace space;
  space.options.fuzzing = {.seconds = 1e6, .cases = 2};
  Rote kernel(space);
  Workers workers(space, 2);
  workers.crashes = "attempt 1 ended in a crash";
  const ProgramReport report = workers.fuzz(kernel.program).at(0);
  require_verdict(report, Verdict::Pass);
  CHECK(has_note(report, "`check` lost a worker: attempt 1 ended in a crash"));
  CHECK(has_note(report, "shard 1/2"));
}

TEST_CASE("a fault that several shards find is reported once, with the smallest case", "[cluster]") {
  Workspace space;
  Rote kernel(space);
  require_verdict(check({kernel.program}, space.options).at(0), Verdict::Pass);
  kernel.learns = false;
  std::set<uintmax_t> sizes;
  for (int64_t shard = 0; shard < 4; ++shard) {
    space.options.fuzzing = {1e6, 200, shard, 4};
    sizes.insert(
        read_safetensors(only_finding(fuzz({kernel.program}, space.options).at(0)).case_path).tensors.at("x").size());
  }
  fs::remove_all(space.options.out);
  space.options.fuzzing = {1e6, 800};
  Workers workers(space, 4);
  const Finding finding = only_finding(workers.fuzz(kernel.program).at(0));
  CHECK(read_safetensors(finding.case_path).tensors.at("x").size() == static_cast<int64_t>(*sizes.begin()));
  CHECK(std::distance(fs::directory_iterator(space.options.out), {}) == 1);

  workers.lost = "shard 0/4";
  const ProgramReport partial = workers.fuzz(kernel.program).at(0);
  require_verdict(partial, Verdict::Fail);
  CHECK(partial.findings.size() == 2);
}

TEST_CASE("a wrong value that is waived in one shard leaves nothing proved", "[cluster]") {
  Workspace space;
  Rote kernel(space);
  space.write("double.tp", kDouble + "allow outside-plan at \"double.tp:3\"\n");
  require_verdict(check({kernel.program}, space.options).at(0), Verdict::Pass);
  kernel.learns = false;
  space.options.fuzzing = {1e6, 100};
  const ProgramReport merged = Workers(space, 3).fuzz(kernel.program).at(0);
  require_verdict(merged, Verdict::Undecided);
  CHECK(merged.claims.at(0).status == Status::Unknown);
  CHECK(!merged.bounds.at(0).proved_error);
  CHECK(has_note(merged, "which was found"));
  CHECK(!has_note(merged, "not found"));
}

TEST_CASE("an audit in tasks is the plain one", "[cluster]") {
  Workspace space;
  AuditOptions& options = space.options.auditing;
  TinyModel model("gpt2");
  options.against = model.write_folder(space);
  model.formats["blk.1.ffn_up.weight"] = BlockFormat::Q4_0;
  const bool is_finite = GENERATE(true, false);
  for (const char* name : {"blk.0.attn_norm.weight", "output_norm.bias"}) {
    if (!is_finite) model.tensors[name] = with_value(model.tensors[name], [](int64_t) { return kInfinity; });
  }
  const fs::path path = model.write_gguf(space, BlockFormat::Q8_0);
  options.tokens = space.write("tokens.txt", "5 6 7 8");
  options.budget = 1e-5;
  options.ranges = space.path("ranges.tp");
  options.logits = space.path("logits.safetensors");
  const auto with_files = [&](const ProgramReport& report) {
    require_verdict(report, Verdict::Fail);
    std::string all = contents_of({report}, space);
    for (const fs::path& file : {*options.ranges, *options.logits}) {
      if (is_finite) all += std::to_string(std::hash<std::string>()(read_file(file)));
      fs::remove(file);
    }
    return all;
  };
  const std::string plain = with_files(audit(path, space.options));
  for (const int64_t tasks : {3, 1000}) CHECK(with_files(Workers(space, tasks).audit(path)) == plain);
}

TEST_CASE("a program's audit brings its witnesses back", "[cluster]") {
  const Workspace space;
  const fs::path path = space.write("p.tp", "input x : bf16[8] in [1, 2]\noutput y : bf16 = sum(x)\nprove exact(y)\n");
  const std::string merged = contents_of({Workers(space, 2).audit(path)}, space);
  CHECK(contains(merged, "p-y.safetensors"));
  CHECK(merged == contents_of({audit(path, space.options)}, space));
}

TEST_CASE("an audit that lost a task is undecided", "[cluster]") {
  Workspace space;
  space.options.targets = {
      fmt::format(R"x(rdu(machine = "{}"))x", space.write("small.json", R"({"tile": 16})").string())};
  space.options.parsing.dims["T"] = 4;
  const fs::path path = TinyModel("llama").write_gguf(space);
  Workers workers(space, 3);
  workers.lost = GENERATE("part 2 of 3", "the model's run");
  const ProgramReport report = workers.audit(path);
  require_verdict(report, Verdict::Undecided);
  CHECK(contains(report.findings.at(0).message, workers.lost));
  CHECK(report.audit->model.has_value() == workers.lost.starts_with("part"));
}

TEST_CASE("the parts of a checkpoint have each tensor once, and about as many bytes", "[cluster]") {
  const Workspace space;
  const auditing::Weights weights(TinyModel("llama").write_gguf(space));
  std::multiset<size_t> seen;
  std::set<size_t> loads;
  for (const std::vector<size_t>& part : auditing::balanced_parts(weights, 4)) {
    size_t bytes = 0;
    for (const size_t index : part) bytes += weights.all.at(index).stored.bytes.bytes().size();
    seen.insert(part.begin(), part.end());
    loads.insert(bytes);
  }
  CHECK(seen.size() == weights.all.size());
  CHECK(std::ranges::adjacent_find(seen) == seen.end());
  CHECK(*loads.rbegin() <= *loads.begin() * 11 / 10);
}

TEST_CASE("a file that is not shipped must be the same on the workers", "[cluster]") {
  Workspace space;
  space.options.auditing.runs_model = false;
  space.options.fuzzing.cases = 1;
  const fs::path checkpoint = TinyModel("llama").write_gguf(space);
  const fs::path library = space.write("twice.tp", "function twice(a) = 2 * a\n");
  const fs::path program = space.write(
      "p.tp", fmt::format("import \"{}\"\ninput x : f32 in [1, 2]\noutput y : f32 = twice(x)\n", library.string()));
  const bool is_audit = GENERATE(true, false);
  const fs::path file = is_audit ? checkpoint : library;
  Workers workers(space, 2);
  if (is_audit) workers.cluster.shipped_bytes = 1000;
  const auto run = [&] { return is_audit ? workers.audit(checkpoint) : workers.fuzz(program).at(0); };
  const auto error = [&] {
    const ProgramReport report = run();
    require_verdict(report, Verdict::Error);
    return to_text(report);
  };
  const std::string missing = error();
  CHECK(contains(missing, file.string()));
  CHECK(contains(missing, "cannot read"));
  CHECK(contains(missing, "worker"));
  workers.shares_folder = true;
  require_verdict(run(), Verdict::Pass);
  std::string changed = read_file(file);
  changed[changed.size() - 6] ^= 1;
  workers.before = [&](const cluster::Task&) { write_file(file, changed); };
  CHECK(contains(error(), "has another file of this name"));
}

TEST_CASE("a source's local headers and modules are found in its text", "[cluster]") {
  const Workspace space;
  const std::map<std::string, std::string> needed = {
      {"k.cu",
       "#include \"a b.h\"\n  #  include<deep/c.cuh>\n#define NEXT \\\n \"d.h\"\n#include NEXT\n#include <cuda.h>\n"},
      {"a b.h", "#pragma once\r\n#include \"k.cu\"\r\n"},
      {"d.h", ""},
      {"inc/deep/c.cuh", "#if 0\n#include \"../e.h\"\n#endif\n"},
      {"inc/e.h", ""},
      {"first.h", ""},
      {"flags", "-Imore -include f.h\n"},
      {"more/f.h", ""},
      {"pkg/__init__.py", "from .g import x\n"},
      {"pkg/g.py", ""},
      {"pkg/ops/t.py",
       "import triton, pkg.h as h\nfrom .. import (  # (both)\n  i,\n  j)\ntry: import beside\nfrom lib \\\n import "
       "m\n"},
      {"pkg/h.py", ""},
      {"pkg/i.py", ""},
      {"pkg/j/__init__.py", ""},
      {"pkg/ops/beside.py", ""},
      {"py/lib/m.py", ""},
      {"p.tp",
       "input x : f32\noutput y : f32 = x\nsource \"k.cu\" \"-I\" \"inc\" \"--pre-include=first.h\" \"-optf\" "
       "\"flags\"\n"
       "source \"pkg/ops/t.py\" \"-Ipy\"\nlaunch k<<<1, 1>>>(x, y)\n"}};
  std::set<fs::path> expected;
  for (const auto& [name, text] : needed) expected.insert(space.write(name, text));
  for (const char* name : {"unused.h", "inc/unused.h", "pkg/unused.py"}) space.write(name, "");
  std::set<fs::path> found;
  for (const fs::path& file : cluster::dependencies_of(load_program(space.path("p.tp"))))
    found.insert(file.lexically_normal());
  CHECK(found == expected);
}

}  // namespace
}  // namespace tpcheck::test
