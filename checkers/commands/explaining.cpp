#include "checkers/commands/explaining.h"

#include "checkers/commands/targets.h"
#include "checkers/fuzz/trial.h"
#include "checkers/prove/explain/assumptions.h"
#include "checkers/prove/explain/remedies.h"
#include "checkers/prove/explain/shares.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/probes.h"

namespace tpcheck {
namespace {

// In cells, for all the remedies of a program: a few seconds.
constexpr double kRemedyEffort = 4e7;
// A line with this share of a bound is changed before the others.
constexpr double kSuspectedShare = 0.1;

// Tries changes to a program's text on one of its claims.
class Remedies {
 public:
  Remedies(const Plan& plan, const Proofs& proofs, const TargetSpec& target, const Options& options,
           const std::string& text)
      : plan_(plan),
        program_(plan.program),
        proofs_(proofs),
        target_(target),
        options_(options),
        editor_(text, program_.path) {}

  std::vector<RemedyReport> of_claim(size_t index, const std::set<int>& suspected, double effort) const {
    const bool is_proof = program_.claims[index].method == Claim::Method::Prove;
    const Sizes sizes = program_.largest_sizes();
    const double steps = program_.steps ? static_cast<double>(program_.steps->integer(sizes)) : 1;
    const double cost = is_proof ? proofs_.quick_cost : case_cost(program_, sizes) * steps;
    double left = 0;
    const Cures cures = [&](const Edit& edit) {
      if (left < cost) return false;
      try {
        const Program edited = parse_program(edit.program, program_.path, options_.parsing);
        left -= cost;
        return edited.claims.size() == program_.claims.size() && holds(edited, index);
      } catch (const LocatedError&) {
        return false;  // Not every change gives a program that can be run.
      }
    };
    std::vector<RemedyReport> found;
    // Each kind has a third of the effort, and what the ones before it left.
    const auto try_kind = [&](const char* kind, const auto& find) {
      left += effort / (is_proof ? 3 : 1);
      if (const std::optional<Edit> edit = find()) found.push_back({kind, edit->line, edit->statement});
    };
    try_kind("precision", [&] { return precision_remedy(editor_, suspected, cures); });
    if (!is_proof) return found;
    try_kind("range", [&] { return range_remedy(editor_, program_, cures); });
    try_kind("size", [&] { return size_remedy(editor_, program_, cures); });
    return found;
  }

 private:
  bool holds(const Program& edited, size_t index) const {
    const Plan plan = plan_.of(edited, plan_.kernels);
    if (edited.claims[index].method == Claim::Method::Prove) return quickly_proves(plan, edited.claims[index]);
    const Case data = data_probe(edited, options_.seed, true).make();
    const Trial trial = assess(plan, *make_target(edited, target_), data, {.is_measured = true, .allowance = 0});
    const auto test = trial.claims.find(static_cast<int>(index));
    return trial.finished && test != trial.claims.end() && !test->second.violation && test->second.doubt.empty();
  }

  const Plan& plan_;
  const Program& program_;
  const Proofs& proofs_;
  const TargetSpec& target_;
  const Options& options_;
  const Editor editor_;
};

}  // namespace

void explain(const Plan& plan, const Proofs& proofs, const TargetSpec& target, const Options& options, bool in_full,
             ProgramReport& report) {
  const Program& program = plan.program;
  if (program.allow_outside_plan) return;
  // A user's kernel would not follow a change, so a measure of it cannot be tried again.
  std::map<size_t, ClaimReport*> failed;
  for (ClaimReport& claim : report.claims) {
    const bool is_proof = program.claims[claim.index].method == Claim::Method::Prove;
    const bool can_change =
        is_proof ? proofs.open.contains(claim.index) : claim.status == Status::Refuted && !plan.any_kernel();
    if (claim.target == target.name && can_change) failed[claim.index] = &claim;
  }
  std::set<int> wanted;
  for (const auto& entry : failed) wanted.insert(program.claims[entry.first].tensor);
  std::map<int, std::vector<LineShare>> shares;
  if (in_full || std::ranges::any_of(wanted, [&](int tensor) { return proofs.bounds.contains(tensor); }))
    shares = shares_of(plan, proofs);

  for (BoundReport& bound : report.bounds) {
    if (bound.target != target.name || !bound.proved_error) continue;
    const int tensor = program.find_tensor(bound.tensor).value();
    bound.assumptions = assumptions_of(plan, tensor);
    if (in_full || wanted.contains(tensor)) bound.shares = shares[tensor];
  }
  report.shows_assumptions = in_full;
  const std::optional<std::string> text = failed.empty() ? std::nullopt : text_of(program, options.parsing);
  if (!text) return;

  const Remedies remedies(plan, proofs, target, options, *text);
  for (const auto& [index, claim] : failed) {
    std::set<int> suspected;
    for (const LineShare& share : shares[program.claims[index].tensor]) {
      for (int line = share.location.line; line <= share.last_line && share.share >= kSuspectedShare; ++line)
        suspected.insert(line);
    }
    claim->remedies = remedies.of_claim(index, suspected, kRemedyEffort / static_cast<double>(failed.size()));
  }
}

}  // namespace tpcheck
