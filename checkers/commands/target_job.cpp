#include "checkers/commands/target_job.h"

#include <fmt/format.h>

#include <exception>

#include "checkers/commands/explaining.h"
#include "checkers/fuzz/diagnosis.h"
#include "checkers/prove/peak.h"
#include "checkers/witness/constructed.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/far_probes.h"
#include "checkers/witness/probes.h"
#include "checkers/witness/search.h"
#include "checkers/witness/sizes.h"
#include "core/arithmetic.h"

namespace tpcheck {
namespace {

// Cheap cases run side by side in batches of a fixed size, so that the threads change nothing. A dear one runs alone,
// and spreads over the threads itself.
constexpr size_t kBatch = 8;
constexpr double kCheapCase = 1e6;
// The prover's worst inputs, for a user's kernels: the effort of making them, the cost of one and the most for a
// result.
constexpr double kEffortOfWitnesses = 0.05;
constexpr double kCostOfWitness = 1e5;
constexpr int64_t kMostWitnesses = 12;
// Of the search for one worst input, and for all those of a program. It ends at this share of the proved error.
constexpr double kEffortOfSearch = 1;
constexpr double kEffortOfSearches = 2;
constexpr double kNearEnough = 0.99;
constexpr double kLargest = std::numeric_limits<double>::max();

}  // namespace

void report_interruption(ProgramReport& report, const std::string& target) {
  report.findings.push_back(unsupported({{report.path}, "interrupted before the cases of `check` had run"}, target));
}

Clock::time_point deadline_of(const FuzzOptions& fuzzing) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(fuzzing.seconds));
}

TargetJob::TargetJob(Purpose purpose, const Program& program, const TargetSpec& spec, bool compares,
                     std::vector<Probe> probes, Invocation& invocation, ProgramReport& report)
    : purpose_(purpose),
      program_(program),
      spec_(spec),
      compares_(compares),
      invocation_(invocation),
      options_(invocation.options),
      report_(report),
      plan_(plan_on(program, spec, kernels_on(program, spec))),
      probes_(std::move(probes)) {}

std::optional<Contender> TargetJob::run(const Target* target, Clock::time_point deadline, Standing* standing) {
  const std::string& name = spec_.name;
  progress("proving");
  const Proofs proofs = prove(plan_, invocation_.query_sink(program_));
  bool has_run = false;
  bool goes_on = false;
  if (options_.searches) add_generated_cases(proofs);
  Tally tally = tally_for(target);
  try {
    if (target != nullptr && options_.searches) {
      run_cases(*target, tally);
      search_worst_cases(*target, proofs, tally);
      has_run = true;
      if (*options_.stop && !tally.has_failed()) report_interruption(report_, name);
      goes_on = purpose_ == Purpose::Fuzz && !*options_.stop && !tally.has_failed() && !tally.is_settled();
    }
  } catch (const Unsupported& error) {
    report_.findings.push_back(unsupported(error, name));
  }
  if (standing != nullptr) {
    *standing = {standing->target, proofs, tally.totals(), goes_on};
  } else {
    if (goes_on) search(*target, proofs, deadline, tally);
    conclude(proofs, tally);
  }
  if (*options_.stop || !compares_ || !has_run || tally.is_settled()) return std::nullopt;
  Contender contender = {name, target, data_ ? std::optional(case_of(*data_)) : std::nullopt};
  for (const int tensor : program_.subjects()) {
    if (std::optional<Case> worst = tally.worst_input(tensor)) contender.worst_inputs.push_back(std::move(*worst));
  }
  return contender;
}

void TargetJob::replay(const Target& target) {
  // Measures apply to the program's data alone, so the case that refuted one replays as that data.
  if (has_measures(program_) && case_of(probes_.at(0)).origin == kDataOrigin) data_ = std::exchange(probes_, {}).at(0);
  Tally tally = tally_for(&target);
  run_cases(target, tally);
  tally.finish({.measures = data_.has_value(), .needs_sharp_values = false});
}

Tally::Totals TargetJob::search_alone(const Target& target, const Proofs& proofs) {
  add_generated_cases(proofs);
  Tally tally = tally_for(&target);
  search(target, proofs, deadline_of(options_.fuzzing), tally);
  return tally.totals();
}

void TargetJob::conclude(const Standing& standing, const std::vector<Tally::Totals>& shards) {
  Tally tally = tally_for(nullptr);
  tally.add(standing.totals);
  for (const Tally::Totals& shard : shards) tally.add(shard);
  conclude(standing.proofs, tally);
}

// Without a target, it can take no trial.
Tally TargetJob::tally_for(const Target* target) {
  return {plan_, spec_.name, invocation_, report_, [this, target](Exhibit& exhibit) { examine(*target, exhibit); }};
}

void TargetJob::search(const Target& target, const Proofs& proofs, Clock::time_point deadline, Tally& tally) {
  try {
    report_.fuzzing.push_back(fuzz_target(plan_, target, proofs, witnesses_, deadline, options_, tally));
    if (*options_.stop) report_.note_once("the search was interrupted");
  } catch (const Unsupported& error) {
    report_.findings.push_back(unsupported(error, spec_.name));
  }
}

void TargetJob::conclude(const Proofs& proofs, Tally& tally) {
  tally.finish({.proofs = &proofs, .measures = purpose_ != Purpose::Prove, .witnesses = seeks_worst()});
  if (*options_.stop) return;
  progress("explaining");
  explain(plan_, proofs, spec_, options_, seeks_worst(), report_);
}

bool TargetJob::seeks_worst() const { return purpose_ == Purpose::Prove || purpose_ == Purpose::Audit; }

// A saved case stays as it is, and so does one that refutes a measure, or a claim under `prove`.
void TargetJob::examine(const Target& target, Exhibit& exhibit) const {
  const Case first = exhibit.trial.input;
  const bool is_claim = exhibit.finding.kind == FindingKind::Refuted;
  const bool is_measure = std::ranges::any_of(exhibit.trial.claims, [&](const auto& entry) {
    const Claim& claim = program_.claims[entry.first];
    return claim.method == Claim::Method::Measure && claim.location.line == exhibit.finding.source.line;
  });
  progress("shrinking a case that fails");
  if (!exhibit.is_saved && !(is_claim && (is_measure || purpose_ == Purpose::Prove)))
    exhibit = shrunk(plan_, target, std::move(exhibit), *options_.stop);
  progress("looking for its cause");
  if (!*options_.stop) diagnose({plan_, target, options_.parsing, probes_}, first, exhibit);
}

void TargetJob::progress(const std::string& text) const { options_.progress(program_.path, text); }

void TargetJob::add_generated_cases(const Proofs& proofs) {
  for (Probe& probe : generated_probes(program_, options_.seed, program_.has_launches() || options_.kernel,
                                       purpose_ != Purpose::Prove))
    probes_.push_back(std::move(probe));
  for (const Suspect& suspect : proofs.suspects) {
    const double cost = case_cost(program_, suspect.sizes);
    if (!is_affordable(program_, suspect.sizes) || (proofs.open.empty() && cost > kCheapCase)) continue;
    probes_.push_back(constant_probe(program_, suspect.sizes, suspect.values, 0));
  }
  if (purpose_ != Purpose::Prove && plan_.any_kernel()) add_witnesses();
  if (purpose_ != Purpose::Prove || compares_)
    data_ = data_probe(program_, options_.seed, purpose_ != Purpose::Prove && has_measures(program_));
  if (data_ && program_.steps && data_->steps < program_.steps->integer(data_->sizes))
    report_.note_once(fmt::format("the program's data was run for {} steps, to save time", data_->steps));
  note_unreached_sizes();
  if (purpose_ == Purpose::Prove || !plan_.any_kernel() || options_.kernel) return;
  const FarProbes far = far_probes(program_, options_.seed);
  probes_.insert(probes_.end(), far.probes.begin(), far.probes.end());
  if (far.has_dropped_some)
    report_.note_once(
        "some sizes with buffers of over 2^31 bytes were not probed: no dim has a size that is small enough to "
        "repeat");
}

void TargetJob::add_witnesses() {
  const std::vector<int> subjects = program_.subjects();
  witnesses_.clear();
  for (const int subject : subjects) {
    const Sizes sizes = worst_sizes(program_, program_.tensors[subject].node, kCostOfWitness).back();
    if (case_cost(program_, sizes) > kCostOfWitness) continue;
    std::vector<Probe> probes = constructed_probes(plan_, subject, sizes, options_.seed,
                                                   kEffortOfWitnesses / static_cast<double>(subjects.size()));
    probes.resize(std::min<int64_t>(std::ssize(probes), count_parts(kMostWitnesses, std::ssize(subjects))));
    for (Probe& probe : probes) {
      probe.steps = steps_within(program_, sizes, kCostOfWitness, 1, probe.steps);
      witnesses_.push_back(std::move(probe));
    }
  }
  probes_.insert(probes_.end(), witnesses_.begin(), witnesses_.end());
}

void TargetJob::note_unreached_sizes() {
  const Sizes largest = program_.largest_sizes();
  for (size_t dim = 0; dim < largest.size() && plan_.any_kernel() && !probes_.empty(); ++dim) {
    int64_t reached = data_ ? data_->sizes[dim] : 0;
    for (const Probe& probe : probes_) reached = std::max(reached, probe.sizes[dim]);
    if (reached == largest[dim]) continue;
    report_.note_once(fmt::format("no whole case has {0} above {1}, to save time; --dim {0}=N tries a larger size",
                                  program_.dims[dim].name, reached));
  }
}

Trial TargetJob::trial_of(const Target& target, const Probe& probe, bool is_measured) const {
  require_runnable(program_, probe.sizes, probe.steps);
  return assess(plan_, target, case_of(probe), {is_measured, probe.is_saved ? kInfinity : usual_allowance(plan_)});
}

void TargetJob::run_cases(const Target& target, Tally& tally) const {
  std::vector<Sizes> sizes(probes_.size());
  std::ranges::transform(probes_, sizes.begin(), &Probe::sizes);
  if (data_) sizes.push_back(data_->sizes);
  target.prepare(sizes);
  const auto is_cheap = [&](size_t i) { return case_cost(program_, probes_[i].sizes) <= kCheapCase; };
  for (size_t first = 0, end = 0; first < probes_.size() && !tally.is_settled() && !*options_.stop; first = end) {
    progress(fmt::format("case {} of {} on {}", first + 1, probes_.size(), spec_.name));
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
      tally.add(trials[i], probes_[first + i].is_saved);
    }
  }
  if (!data_ || *options_.stop || (tally.is_settled() && !has_measures(program_))) return;
  progress("measuring on " + spec_.name);
  Trial trial = trial_of(target, *data_, true);
  std::erase_if(trial.claims, [&](const auto& entry) {
    return purpose_ == Purpose::Prove && program_.claims[entry.first].method == Claim::Method::Measure;
  });
  tally.add(trial, data_->is_saved);
}

// `prove` looks for the worst input of each tensor, and both commands for one that refutes each open claim.
void TargetJob::search_worst_cases(const Target& target, const Proofs& proofs, Tally& tally) const {
  std::vector<Aim> aims;
  for (const auto& entry : proofs.bounds) {
    if (seeks_worst() && entry.second.error > 0) aims.push_back({entry.first});
  }
  for (const auto& entry : proofs.open) {
    if (!program_.allow_outside_plan)
      aims.push_back({program_.claims[entry.first].tensor, &program_.claims[entry.first]});
  }
  // Past its declared steps, a program may overflow, or a user's kernel leave its buffers, by no fault of theirs.
  const auto is_bounded = [](const auto& entry) { return entry.second.error < kInfinity; };
  const bool may_outlast = !plan_.any_kernel() && std::ranges::all_of(proofs.bounds, is_bounded);
  for (const Aim& aim : aims) {
    if (tally.is_settled() || *options_.stop || (aim.claim && tally.has_refuted(*aim.claim))) continue;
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
      tally.add(assess(plan_, target, *worst, {.allowance = is_judged ? usual_allowance(plan_) : 0}));
    } else if (!aim.claim) {
      report_.note_once(
          fmt::format("no input was searched for {}, as the program is too large; pass smaller sizes with --dim",
                      program_.tensors[aim.subject].name));
    }
  }
}

}  // namespace tpcheck
