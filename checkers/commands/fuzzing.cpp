#include "checkers/commands/fuzzing.h"

#include "checkers/fuzz/campaign.h"

namespace tpcheck {
namespace {

constexpr auto kBetweenUpdates = std::chrono::milliseconds(200);

}  // namespace

FuzzReport fuzz_target(const Plan& plan, const Target& target, const Proofs& proofs, std::span<const Probe> first,
                       Clock::time_point deadline, const Options& options, Tally& tally) {
  FuzzReport report = {.target = tally.target()};
  const Clock::time_point start = Clock::now();
  Clock::time_point last_update = start;
  const auto goes_on = [&](int64_t begun) {
    return !*options.stop && begun < options.fuzzing.cases && (begun == 0 || Clock::now() < deadline);
  };
  const auto take = [&](const Trial& trial, const Pool& pool) {
    const Clock::time_point now = Clock::now();
    ++report.cases;
    report.seconds = std::chrono::duration<double>(now - start).count();
    report.nearness = std::max(report.nearness, trial.judgement.nearness);
    std::tie(report.branches, report.branches_taken) = std::pair(pool.branches(), pool.branches_taken());
    if (now - last_update >= kBetweenUpdates) {
      last_update = now;
      options.progress(plan.program.path, to_text(report));
    }
    tally.add(trial);
    return !tally.has_failed() && !tally.is_settled();
  };
  run_campaign(plan, target,
               {.seed = options.seed,
                .shard = options.fuzzing.shard,
                .shards = options.fuzzing.shards,
                .has_open_claims = !proofs.open.empty(),
                .first = first,
                .goes_on = goes_on,
                .take = take});
  return report;
}

}  // namespace tpcheck
