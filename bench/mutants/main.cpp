// Mutates the PTX of users' kernels, and judges each mutant with `check` and with three common tolerances. It prints a
// line for each survivor of `check`, and then the totals. See docs/fuzzing.md.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <regex>

#include "bench/mutants/mutations.h"
#include "bench/mutants/tolerances.h"
#include "checkers/commands/commands.h"
#include "checkers/commands/discovery.h"
#include "checkers/witness/generators.h"
#include "core/files.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "device/nvcc.h"
#include "kernels/cuda/target.h"
#include "program/launch.h"
#include "reference/givens.h"

namespace tpcheck::bench {
namespace {

namespace fs = std::filesystem;

constexpr int kComparedCases = 1500;
constexpr int64_t kFuzzedCases = 5000;
constexpr double kCostOfComparedCase = 1e4;

enum Fate : size_t { kCaught, kMissed, kEndless, kNeverRun, kSameBits, kWithinPlan };
constexpr std::array<std::string_view, 6> kFateNames = {"caught",    "missed",    "never ends",
                                                        "never run", "same bits", "within the plan"};

struct Outcome {
  size_t kind = 0;
  Fate fate = kCaught;
  std::array<bool, 3> rejected{};
  std::string remark;
};

// Without its claims, so that only the plan judges it.
fs::path write_program(const std::string& original, const std::string& ptx, const fs::path& folder) {
  static const std::regex dropped(R"(\n(prove|measure|target) [^\n]*)");
  static const std::regex source(R"(\nsource [^\n]*)");
  write_file(folder / "kernel.ptx", ptx);
  write_file(folder / "mutant.tp",
             std::regex_replace(std::regex_replace(original, dropped, ""), source, "\nsource \"kernel.ptx\""));
  return folder / "mutant.tp";
}

// The programs that `bench/fuzzing.py alarms` takes. Triton's PTX is made anew for each launch.
bool is_subject(const Program& program) {
  return !program.launches.empty() && program.sources[0].path.extension() == ".cu" &&
         program.path.stem() != "hopper_matmul";
}

// One correct program, against which its mutants are judged.
class Subject {
 public:
  explicit Subject(const fs::path& path)
      : text_(read_file(path)),
        original_(load_program(path)),
        ptx_(Nvcc(original_.sources[0], path.parent_path(), ptx::Architecture::Sm90).compile().ptx),
        program_(load_program(write_program(text_, ptx_, folder_.path()))),
        target_(make_cuda_target(program_, "sm_90")),
        tolerances_(program_, *target_) {
    for (int i = 0; i < kComparedCases; ++i) {
      cases_.push_back(
          reference::with_givens(program_, case_of(probe_of(program_, draw_recipe(program_, kCostOfComparedCase, i)))));
      results_.push_back(results_of(program_, *target_, cases_.back()).value());
    }
  }

  std::vector<Mutant> mutants(size_t count, uint64_t seed) const {
    std::vector<std::string> kernels;
    kernels.reserve(program_.launches.size());
    for (const Launch& launch : program_.launches) kernels.push_back(launch.kernel);
    return mutants_of(ptx_, kernels, count, Random(seed, original_.path.stem().string()));
  }

  const Tolerances& tolerances() const { return tolerances_; }

  Outcome judge(const Mutant& mutant) const {
    const TemporaryFolder folder;
    const fs::path path = write_program(text_, mutant.ptx, folder.path());
    Options options = {.out = folder.path()};
    const ProgramReport report = check({path}, options)[0];
    if (report.verdict() != Verdict::Pass && report.verdict() != Verdict::Fail) {
      const std::string& message = report.findings.back().message;
      if (message.find("budget") == std::string::npos) throw std::runtime_error(mutant.after + ": " + message);
      return {mutant.kind, kEndless};
    }
    const Program program = load_program(path);
    const std::unique_ptr<Target> target = make_cuda_target(program, "sm_90");
    Outcome outcome = {mutant.kind, kCaught, tolerances_.reject(*target)};
    if (report.verdict() == Verdict::Fail) return outcome;

    options.seed = 1;
    options.fuzzing = {.seconds = 1e6, .cases = kFuzzedCases};
    const auto survives = [&](const std::string& ptx) {
      return fuzz({write_program(text_, ptx, folder.path())}, options)[0].verdict() == Verdict::Pass;
    };
    if (survives(mutant.trapping_ptx)) return {mutant.kind, kNeverRun};
    const double moved = largest_change(*target);
    outcome.fate = !survives(mutant.ptx) ? kMissed : moved > 0 ? kWithinPlan : kSameBits;
    if (moved > 0) outcome.remark = fmt::format("moves a result by {:.1g} of its largest", moved);
    for (size_t i = 0; i < kToleranceNames.size(); ++i) {
      if (outcome.rejected[i]) outcome.remark += fmt::format(", fails {}", kToleranceNames[i]);
    }
    return outcome;
  }

 private:
  // As a share of the largest value of that result, where it is not negligible.
  double largest_change(const Target& target) const {
    double largest = 0;
    for (size_t i = 0; i < cases_.size(); ++i) {
      const std::optional<Results> results = results_of(program_, target, cases_[i]);
      if (!results) return kInfinity;
      for (size_t result = 0; result < results->size(); ++result) {
        const std::vector<double>& before = results_[i][result];
        const double size =
            std::max(std::abs(std::ranges::max(before, {}, [](double x) { return std::abs(x); })), 0x1p-14);
        for (size_t k = 0; k < before.size(); ++k) {
          const double change = std::abs((*results)[result][k] - before[k]);
          largest = std::max(largest, std::isnan(change) ? kInfinity : change / size);
        }
      }
    }
    return largest;
  }

  TemporaryFolder folder_;
  std::string text_;
  Program original_;
  std::string ptx_;
  Program program_;
  std::unique_ptr<Target> target_;
  Tolerances tolerances_;
  std::vector<Case> cases_;
  std::vector<Results> results_;
};

void print_totals(const std::vector<Outcome>& outcomes) {
  fmt::print("\n| Mutation | Mutants | {} | Missed by {} |\n", fmt::join(kFateNames, " | "),
             fmt::join(kToleranceNames, " | by "));
  for (size_t kind = 0; kind <= kMutationKinds.size(); ++kind) {
    std::array<int, kFateNames.size()> fates{};
    std::array<int, 3> missed{};
    int count = 0;
    for (const Outcome& outcome : outcomes) {
      if (kind < kMutationKinds.size() && outcome.kind != kind) continue;
      ++count;
      ++fates[outcome.fate];
      for (size_t i = 0; i < missed.size(); ++i) missed[i] += outcome.fate <= kMissed && !outcome.rejected[i];
    }
    fmt::print("| {} | {} | {} | {} |\n", kind < kMutationKinds.size() ? kMutationKinds[kind] : "all", count,
               fmt::join(fates, " | "), fmt::join(missed, " | "));
  }
}

int run(int argc, char** argv) {
  std::vector<fs::path> paths;
  size_t count = 4;
  uint64_t seed = 0;
  CLI::App app("Judges mutants of the kernels that programs launch.");
  app.add_option("paths", paths, ".tp files, or folders of them")->required();
  app.add_option("--each", count, "Mutants of each kind for each program");
  app.add_option("--seed", seed, "Which mutants");
  CLI11_PARSE(app, argc, argv);

  std::vector<Outcome> all;
  std::array<int, 3> widened{};
  for (const fs::path& given : paths) {
    for (const fs::path& path : programs_at(given)) {
      if (!is_subject(load_program(path))) continue;
      const Subject subject(path);
      for (size_t i = 0; i < widened.size(); ++i) widened[i] += subject.tolerances().were_widened()[i];
      const std::vector<Mutant> mutants = subject.mutants(count, seed);
      std::vector<Outcome> outcomes(mutants.size());
      parallel_for(std::ssize(mutants), 1, [&](int64_t i, int64_t) { outcomes[i] = subject.judge(mutants[i]); });
      for (size_t i = 0; i < mutants.size(); ++i) {
        if (outcomes[i].fate == kCaught) continue;
        fmt::print("{}: {}, line {}: `{}` to `{}` {}\n", kFateNames[outcomes[i].fate], path.stem().string(),
                   mutants[i].source_line, mutants[i].before, mutants[i].after, outcomes[i].remark);
      }
      std::fflush(stdout);
      all.insert(all.end(), outcomes.begin(), outcomes.end());
    }
  }
  print_totals(all);
  fmt::print("Programs whose correct kernels need a wider {}: {}\n", fmt::join(kToleranceNames, ", "),
             fmt::join(widened, ", "));
  return 0;
}

}  // namespace
}  // namespace tpcheck::bench

int main(int argc, char** argv) {
  tpcheck::keep_freed_memory();
  try {
    return tpcheck::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
