// A campaign's tasks: the work of `check` once for each program, and then the shards of each search that is due.
#include <fmt/core.h>

#include "checkers/commands/cluster/driver.h"
#include "checkers/commands/cluster/merging.h"
#include "checkers/commands/discovery.h"
#include "core/arithmetic.h"

namespace tpcheck::cluster {
namespace {

namespace fs = std::filesystem;

// One program of the campaign. It is held from the start, as its files may change in the meantime.
struct Subject {
  Program program;
  size_t report = 0;
  Result checked;
  std::map<size_t, std::vector<Result>> shards;  // By target.
};

// Of `total` things that are dealt to `count` hands in turn.
int64_t share_of(int64_t total, int64_t count, int64_t hand) { return total / count + (hand < total % count ? 1 : 0); }

// Together they make the draws of `whole`.
std::vector<FuzzOptions> shards_of(const FuzzOptions& whole, int64_t wanted) {
  const int64_t count = std::max<int64_t>(std::min(wanted, whole.cases), 1);
  std::vector<FuzzOptions> shards(count);
  for (int64_t i = 0; i < count; ++i)
    shards[i] = {0, share_of(whole.cases, count, i), whole.shard + whole.shards * i, whole.shards * count};
  return shards;
}

// As if each had found a worker at once: a wait for one must not use up the search's time.
double seconds_of_checks(const std::vector<Subject>& subjects, const Cluster& cluster) {
  double longest = 0;
  double total = 0;
  for (const Subject& subject : subjects) {
    longest = std::max(longest, subject.checked.seconds);
    total += subject.checked.seconds;
  }
  return std::max(longest, total / static_cast<double>(cluster.slots));
}

// A task's time starts when it runs, so one that is tried again searches for as long.
std::vector<Errand> searches_of(const std::vector<Subject>& subjects, const FuzzOptions& whole, double seconds,
                                const Cluster& cluster) {
  std::vector<std::pair<size_t, const Standing*>> due;
  for (size_t i = 0; i < subjects.size(); ++i) {
    for (const Standing& standing : subjects[i].checked.standings) {
      if (standing.goes_on) due.emplace_back(i, &standing);
    }
  }
  std::vector<Errand> errands;
  for (int64_t number = 0; const auto& [subject, standing] : due) {
    // With a number of cases, the result must not depend on which shard is the first to fail.
    const auto race = whole.cases == FuzzOptions().cases ? std::optional<size_t>(number) : std::nullopt;
    for (const FuzzOptions& shard : shards_of(whole, share_of(cluster.tasks, std::ssize(due), number++))) {
      errands.push_back(
          {fmt::format("shard {}/{} of the search on {}", shard.shard, shard.shards, standing->totals.coverage.target),
           subject,
           {Order::Kind::Search, subjects[subject].program.path, *standing, shard},
           race});
    }
  }
  for (Errand& errand : errands)
    errand.order.shard.seconds = seconds / static_cast<double>(count_parts(std::ssize(errands), cluster.slots));
  return errands;
}

void merge(Subject& subject, Invocation& invocation, ProgramReport& report) {
  const Program& program = subject.program;
  std::optional<Finding> error;
  take_error(subject.checked, error);
  report = subject.checked.report;
  for (Finding& finding : report.findings) bring_back(finding, subject.checked, program, invocation, report);
  for (const Standing& standing : subject.checked.standings) {
    std::vector<Result>& shards = subject.shards[standing.target];
    std::vector<Tally::Totals> totals;
    for (Result& shard : shards) {
      take_error(shard, error);
      if (shard.totals) totals.push_back(*shard.totals);
      for (const std::string& note : shard.report.notes) report.note_once(note);
    }
    for (auto& [finding, shard] : distinct_faults(shards, report.findings)) {
      bring_back(finding, *shard, program, invocation, report);
      report.findings.push_back(std::move(finding));
    }
    if (const std::optional<FuzzReport> total = total_of(shards)) report.fuzzing.push_back(*total);
    conclude_search(program, standing, totals, invocation, report);
  }
  report_error(std::move(error), report);
}

}  // namespace

std::vector<ProgramReport> fuzz(const std::vector<fs::path>& paths, const Options& options, const Cluster& cluster) {
  std::vector<Subject> subjects;
  std::vector<std::string> bundles;
  std::vector<Errand> checks;
  Options loading = options;
  loading.baseline.reset();
  loading.on_report = [](const ProgramReport&) {};
  std::vector<ProgramReport> reports =
      for_each_program(paths, loading, [&](const Program& program, Invocation&, ProgramReport&, Place place) {
        bundles.push_back(packed_bundle(program, options, cluster));
        checks.push_back({"the work of `check`", subjects.size(), {Order::Kind::Check, program.path}});
        subjects.push_back({program, place.index});
      });
  for (size_t i = 0; Result & result : run_all(checks, bundles, cluster)) subjects[i++].checked = std::move(result);

  const double left = options.fuzzing.seconds - seconds_of_checks(subjects, cluster);
  const std::vector<Errand> searches = searches_of(subjects, options.fuzzing, std::max(left, 0.0), cluster);
  for (size_t i = 0; Result & result : run_all(searches, bundles, cluster)) {
    const Errand& search = searches[i++];
    if (left <= 0) result.report.note_once("the work of `check` took all of the time, so each shard ran only one case");
    subjects[search.bundle].shards[search.order.standing->target].push_back(std::move(result));
  }

  Invocation invocation(options);
  auto next = subjects.begin();
  for (size_t i = 0; i < reports.size(); ++i) {
    if (next == subjects.end() || next->report != i) {
      options.on_report(reports[i]);
      continue;
    }
    reports[i] =
        invocation.with_report(reports[i].path, [&](ProgramReport& report) { merge(*next, invocation, report); });
    ++next;
  }
  return reports;
}

}  // namespace tpcheck::cluster
