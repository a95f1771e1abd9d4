// `check` and `prove`: the same proofs and generated cases. `check` adds saved cases and measures; `prove` keeps the
// worst inputs.
#include <fmt/format.h>

#include <exception>

#include "checkers/commands/explaining.h"
#include "checkers/commands/tally.h"
#include "checkers/prove/peak.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/probes.h"
#include "checkers/witness/search.h"
#include "checkers/witness/sizes.h"
#include "program/libraries.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

enum class Job { Check, Prove };

// Cheap cases run side by side in batches of a fixed size, so that the threads change nothing. A dear one runs alone,
// and spreads over the threads itself.
constexpr size_t kBatch = 8;
constexpr double kCheapCase = 1e6;
// The work of judging the steps of one case. The built-in kernels have their own tests.
constexpr double kJudgingOfBuiltIn = 1e6;
constexpr double kJudgingOfUsers = 2e7;
// Of the search for one worst input, and for all those of a program. It ends at this share of the proved error.
constexpr double kEffortOfSearch = 1;
constexpr double kEffortOfSearches = 2;
constexpr double kNearEnough = 0.99;
constexpr double kLargest = std::numeric_limits<double>::max();

std::vector<fs::path> files_below(const fs::path& folder, const std::string& extension) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == extension && !entry->is_directory()) files.push_back(entry->path());
  }
  if (error) throw InputError({folder.string()}, "cannot read the folder: " + error.message());
  std::sort(files.begin(), files.end());
  return files;
}

class ProgramJob {
 public:
  ProgramJob(Job job, const Program& program, Invocation& invocation, ProgramReport& report)
      : job_(job),
        program_(program),
        invocation_(invocation),
        options_(invocation.options),
        report_(report),
        plan_(program, program.launches.empty() ? Kernels::BuiltIn : Kernels::Any) {}

  void run() {
    // Bad input shows before any long work.
    std::vector<std::pair<std::string, std::unique_ptr<Target>>> targets;
    for (const std::string& name : targets_of(program_, options_)) {
      progress("loading the kernels for " + name);
      targets.emplace_back(name, nullptr);
      try {
        targets.back().second = make_target(program_, name);
      } catch (const Unsupported& error) {
        report_.findings.push_back(unsupported(error, name));
      }
    }
    if (job_ == Job::Check) add_saved_cases();
    const std::vector<Probe> saved = probes_;
    const int queries = invocation_.queries();
    for (const auto& [name, target] : targets) {
      // The proofs for built-in kernels are about the CUDA ones.
      if (!target && name.starts_with("rdu")) continue;
      progress("proving");
      plan_.generation = generation_of(name);
      const Proofs proofs = prove(plan_, invocation_.query_sink(program_));
      probes_ = saved;
      if (options_.searches) add_generated_cases(proofs);
      Tally tally(plan_, name, invocation_, report_);
      try {
        if (target && options_.searches) {
          run_cases(*target, name, tally);
          search_worst_cases(*target, proofs, tally);
        }
      } catch (const Unsupported& error) {
        report_.findings.push_back(unsupported(error, name));
      }
      tally.finish({.proofs = &proofs, .measures = job_ == Job::Check, .witnesses = job_ == Job::Prove});
      progress("explaining");
      explain(plan_, proofs, name, options_, job_ == Job::Prove, report_);
    }
    if (!options_.searches)
      note("with --no-search, no case was run: no kernel was tested, and no claim could be refuted");
    if (options_.smt && invocation_.queries() == queries) note("Z3 was asked nothing, so --smt wrote no file");
  }

 private:
  void progress(const std::string& text) const {
    options_.on_progress(fmt::format("{}: {}", program_.path.string(), text));
  }

  // Once, however many targets there are.
  void note(const std::string& text) const {
    if (std::ranges::count(report_.notes, text) == 0) report_.notes.push_back(text);
  }

  void add_saved_cases() {
    const fs::path folder = fs::path(program_.path).replace_extension(".cases");
    std::error_code ignored;
    if (!fs::is_directory(folder, ignored)) return;
    for (const fs::path& path : files_below(folder, ".safetensors")) {
      const auto make = [this, path] {
        Case input = read_case(program_, path);
        input.origin = path.string();
        return input;
      };
      try {
        const Case input = make();
        probes_.push_back({input.sizes, input.steps, make, true});
      } catch (const InputError& error) {
        if (options_.parsing.dims.empty()) throw;
        note(fmt::format("with --dim, {} was not replayed: {}", path.string(), error.what()));
      }
    }
  }

  void add_generated_cases(const Proofs& proofs) {
    for (Probe& probe : generated_probes(program_, options_.seed, job_ == Job::Check))
      probes_.push_back(std::move(probe));
    for (const Suspect& suspect : proofs.suspects) {
      const double cost = case_cost(program_, suspect.sizes);
      if (!is_affordable(program_, suspect.sizes) || (proofs.open.empty() && cost > kCheapCase)) continue;
      probes_.push_back(constant_probe(program_, suspect.sizes, suspect.values, 0));
    }
    if (job_ == Job::Check) data_ = data_probe(program_, options_.seed, has_measures(program_));
    if (data_ && program_.steps && data_->steps < program_.steps->integer(data_->sizes))
      note(fmt::format("the program's data was run for {} steps, to save time", data_->steps));
    note_unreached_sizes();
  }

  void note_unreached_sizes() {
    const Sizes largest = program_.largest_sizes();
    for (size_t dim = 0; dim < largest.size() && plan_.any_kernel() && !probes_.empty(); ++dim) {
      int64_t reached = data_ ? data_->sizes[dim] : 0;
      for (const Probe& probe : probes_) reached = std::max(reached, probe.sizes[dim]);
      if (reached == largest[dim]) continue;
      note(fmt::format("no case has {0} above {1}, to save time; --dim {0}=N tries a larger size",
                       program_.dims[dim].name, reached));
    }
  }

  Trial trial_of(const Target& target, const Probe& probe, bool is_measured) const {
    require_runnable(program_, probe.sizes, probe.steps);
    Case input = probe.make();
    input.steps = probe.steps;
    return assess(plan_, target, std::move(input), {is_measured, probe.is_saved ? kInfinity : judging_allowance()});
  }

  void run_cases(const Target& target, const std::string& name, Tally& tally) const {
    const auto is_cheap = [&](size_t i) { return case_cost(program_, probes_[i].sizes) <= kCheapCase; };
    for (size_t first = 0, end = 0; first < probes_.size() && !tally.is_settled(); first = end) {
      progress(fmt::format("case {} of {} on {}", first + 1, probes_.size(), name));
      for (end = first + 1; end < std::min(probes_.size(), first + kBatch) && is_cheap(first) && is_cheap(end);) ++end;
      std::vector<Trial> trials(end - first);
      std::vector<std::exception_ptr> failures(trials.size());
      parallel_for(std::ssize(trials), 1, [&](int64_t i, int64_t) {
        try {
          trials[i] = trial_of(target, probes_[first + i], false);
        } catch (...) {
          failures[i] = std::current_exception();
        }
      });
      for (size_t i = 0; i < trials.size() && !tally.is_settled(); ++i) {
        if (failures[i]) std::rethrow_exception(failures[i]);
        tally.add(trials[i]);
      }
    }
    if (!data_ || (tally.is_settled() && !has_measures(program_))) return;
    progress("measuring on " + name);
    tally.add(trial_of(target, *data_, true));
  }

  // `prove` looks for the worst input of each tensor, and both commands for one that refutes each open claim.
  void search_worst_cases(const Target& target, const Proofs& proofs, Tally& tally) const {
    std::vector<Aim> aims;
    for (const auto& entry : proofs.bounds) {
      if (job_ == Job::Prove && entry.second.error > 0) aims.push_back({entry.first});
    }
    for (const auto& entry : proofs.open)
      aims.push_back({program_.claims[entry.first].tensor, &program_.claims[entry.first]});
    // Past its declared steps, a program may overflow, or a user's kernel leave its buffers, by no fault of theirs.
    const auto is_bounded = [](const auto& entry) { return entry.second.error < kInfinity; };
    const bool may_outlast = !plan_.any_kernel() && std::ranges::all_of(proofs.bounds, is_bounded);
    for (const Aim& aim : aims) {
      if (tally.is_settled() || (aim.claim && tally.has_refuted(*aim.claim))) continue;
      progress("searching for the worst input of " + program_.tensors[aim.subject].name);
      const Search search = {
          .aim = aim,
          .enough = aim.claim ? 0 : std::min(kNearEnough * proofs.bounds.at(aim.subject).error, kLargest),
          .effort = std::min(kEffortOfSearch, kEffortOfSearches / static_cast<double>(aims.size())),
          .seed = options_.seed,
          .may_outlast = may_outlast,
          .peak = peak_sizes(plan_, aim.subject),
          .best_so_far = tally.worst_input(aim.subject)};
      if (const std::optional<Case> worst = worst_case(plan_, target, search)) {
        // Judging a large case takes far more memory than running it, and the built-in kernels have their own tests.
        const bool is_judged = plan_.any_kernel() || is_affordable(program_, worst->sizes);
        tally.add(assess(plan_, target, *worst, {.allowance = is_judged ? judging_allowance() : 0}));
      } else if (!aim.claim) {
        note(fmt::format("no input was searched for {}, as the program is too large; pass smaller sizes with --dim",
                         program_.tensors[aim.subject].name));
      }
    }
  }

  double judging_allowance() const { return plan_.any_kernel() ? kJudgingOfUsers : kJudgingOfBuiltIn; }

  Job job_;
  const Program& program_;
  Invocation& invocation_;
  const Options& options_;
  ProgramReport& report_;
  Plan plan_;
  std::vector<Probe> probes_;
  std::optional<Probe> data_;
};

std::vector<ProgramReport> on_each_program(Job job, const std::vector<fs::path>& paths, const Options& options) {
  Invocation invocation(options);
  std::vector<ProgramReport> reports;
  const auto refuse = [&](const fs::path& path, const InputError& error) {
    options.on_report(reports.emplace_back(error_report(path.string(), error)));
  };
  for (const fs::path& path : paths) {
    try {
      std::error_code ignored;
      const bool folder = fs::is_directory(path, ignored);
      std::vector<fs::path> files = folder ? files_below(path, ".tp") : std::vector{path};
      if (files.empty()) throw InputError({path.string()}, "there is no .tp file in this folder");
      if (folder) drop_libraries(files);
      if (files.empty())
        throw InputError({path.string()}, "the .tp files in this folder are libraries, and none is a program");
      for (const fs::path& file : files) {
        reports.push_back(invocation.with_program(file, [&](const Program& program, ProgramReport& report) {
          if (paths.size() == 1 && files.size() == 1) invocation.require_dims_used();
          ProgramJob(job, program, invocation, report).run();
        }));
      }
    } catch (const InputError& error) {
      refuse(path, error);
    }
  }
  try {
    if (reports.size() > 1 && verdict_of(reports) != Verdict::Error) invocation.require_dims_used();
  } catch (const InputError& error) {
    refuse(paths[0], error);
  }
  return reports;
}

}  // namespace

std::vector<ProgramReport> check(const std::vector<fs::path>& paths, const Options& options) {
  return on_each_program(Job::Check, paths, options);
}
std::vector<ProgramReport> prove(const std::vector<fs::path>& paths, const Options& options) {
  return on_each_program(Job::Prove, paths, options);
}

}  // namespace tpcheck
