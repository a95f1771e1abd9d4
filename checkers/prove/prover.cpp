#include "checkers/prove/prover.h"

#include <fmt/core.h>

#include <set>

#include "checkers/prove/hidden.h"
#include "checkers/prove/likely.h"
#include "checkers/prove/solving.h"
#include "checkers/prove/states/recurrence.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

// In cells: about 2 s.
constexpr double kClaimEffort = 2e7;
// For the states of a program without `prove` claims.
constexpr double kStateEffort = 1e6;
// What a quick proof spends on states, and about what it takes besides.
constexpr double kQuickStateEffort = 2e5;
constexpr double kFewestStepsOfRules = 10;
constexpr double kQuickSplitting = 1e5;

std::optional<int64_t> most_steps(const Program& program, const Claim& claim) {
  return claim.steps ? std::optional(claim.steps->extent(whole_box(program)).hi) : std::nullopt;
}

// Proves the claims for one number of steps, or those for any number.
class Prover {
 public:
  Prover(const Plan& plan, const Constants& constants, std::optional<int64_t> steps, Effort effort, QuerySink sink = {})
      : program_(plan.program),
        premises_{plan, {constants}},
        starts_(initial_states(plan, premises_.givens)),
        steps_(steps),
        effort_(effort),
        sink_(std::move(sink)) {
    if (program_.steps) {
      const bool has_claims = std::ranges::any_of(program_.claims, [&](const Claim& claim) { return is_mine(claim); });
      const double cells = effort == Effort::Quick ? kQuickStateEffort : has_claims ? kClaimEffort : kStateEffort;
      Reach reach = reachable_states(plan, premises_.givens, steps, cells);
      premises_.givens = std::move(reach.givens);
      proofs_.doubts = std::move(reach.doubts);
    }
    std::vector<NodeId> nodes;
    for (const int tensor : program_.subjects(Claim::Method::Prove)) nodes.push_back(program_.tensors[tensor].node);
    premises_.whole = bound_region(plan, premises_.givens, whole_region(program_), nodes);
    proofs_.quick_cost = premises_.whole.cost();
    if (program_.steps) proofs_.quick_cost = proofs_.quick_cost * kFewestStepsOfRules + kQuickStateEffort;
    proofs_.quick_cost += kQuickSplitting;
  }

  bool proves(const Claim& claim) const {
    return holds_at_start(claim) && !pursue_claim(premises_, claim, effort_).stuck;
  }

  Proofs run() {
    for (const int tensor : program_.subjects(Claim::Method::Prove)) {
      proofs_.bounds[tensor] = premises_.whole.facts.at(program_.tensors[tensor].node);
      take(tensor, sharpen_error(premises_, program_.tensors[tensor].node, effort_));
      // An overflow is a finding, whatever is claimed.
      const auto is_about_it = [&](const Claim& claim) { return claim.tensor == tensor && is_mine(claim); };
      if (effort_ == Effort::Full && !steps_ && std::ranges::none_of(program_.claims, is_about_it))
        replay(suspects_of_overflow(premises_, tensor, proofs_.bounds.at(tensor), sink_));
    }
    for (int i = 0; i < std::ssize(program_.claims); ++i) {
      if (effort_ == Effort::Full && is_mine(program_.claims[i])) attempt(i);
    }
    for (const auto& [tensor, start] : starts_) {
      NodeFacts& all = proofs_.bounds.at(tensor);
      all = {hull(all.computed, hull_of(start.computed.cells())),
             std::max(all.error, hull_of(start.drift.cells()).absolute.value)};
    }
    return std::move(proofs_);
  }

 private:
  bool is_mine(const Claim& claim) const {
    return claim.method == Claim::Method::Prove && most_steps(program_, claim) == steps_;
  }

  bool holds_at_start(const Claim& claim) const {
    return !starts_.contains(claim.tensor) ||
           claim_shortfall(claim, starts_.at(claim.tensor), whole_box(program_)) <= 0;
  }

  // Sharpens the tensor's bound, and returns whether the goal was met.
  bool take(int tensor, const Splitting& splitting) {
    lower(proofs_.bounds.at(tensor), splitting.facts);
    if (splitting.stuck) suspect(*splitting.stuck);
    return !splitting.stuck;
  }

  void replay(const std::vector<Suspect>& suspects) {
    proofs_.suspects.insert(proofs_.suspects.end(), suspects.begin(), suspects.end());
  }

  // Both corners of a region.
  void suspect(const Region& region) {
    const Sizes sizes = region.largest_sizes(program_);
    for (const auto end : {&Range::lo, &Range::hi}) {
      std::map<int, double> values;
      for (const auto& [tensor, range] : region.inputs) values[tensor] = range.*end;
      const auto is_same = [&](const Suspect& known) { return known.sizes == sizes && known.values == values; };
      if (std::ranges::none_of(proofs_.suspects, is_same)) proofs_.suspects.push_back({sizes, values});
      if (values.empty()) break;
    }
  }

  void attempt(int index) {
    const Claim& claim = program_.claims[index];
    if (!holds_at_start(claim)) {
      proofs_.open[index] = "it may fail before the first step";
      return;
    }
    const auto splits = [&](Effort effort) { return take(claim.tensor, pursue_claim(premises_, claim, effort)); };
    if (splits(suits_solver(claim) ? Effort::Quick : Effort::Full))
      return replay(check_again(premises_, claim, steps_, sink_));
    const SolverAnswer answer = solve_claim(premises_, claim, steps_, proofs_.bounds.at(claim.tensor), sink_);
    if (answer.proved || (suits_solver(claim) && splits(Effort::Full))) return;
    replay(suspects_against(premises_, claim, steps_, answer, sink_));
    proofs_.open[index] = explain(claim) + (answer.reason.empty() ? "" : "; " + answer.reason);
  }

  std::string explain(const Claim& claim) const {
    const NodeFacts& best = proofs_.bounds.at(claim.tensor);
    const bool about_values = claim.kind == Claim::Kind::Finite || claim.kind == Claim::Kind::InRange;
    if (claim.kind == Claim::Kind::InRange && best.computed.specials == kNoSpecial) {
      const Demand demand = demand_of(claim, whole_box(program_));
      if (best.computed.lo >= demand.first && best.computed.hi <= demand.second)
        return "the computed values are in range, but the ideal may be undefined";
      return fmt::format("the proved range is [{:.9g}, {:.9g}]", best.computed.lo, best.computed.hi);
    }
    if (!about_values && best.error < kInfinity) return fmt::format("the proved bound is {:.6g}", best.error);
    for (const NodeId id : schedule(program_, {program_.tensors[claim.tensor].node})) {
      const Node& node = program_.nodes[id];
      if (premises_.whole.facts.at(id).error < kInfinity) continue;
      const auto* leaf = std::get_if<op::Leaf>(&node.operation);
      if (leaf && proofs_.doubts.contains(leaf->tensor)) return proofs_.doubts.at(leaf->tensor);
      if (leaf && starts_.contains(leaf->tensor)) {
        return fmt::format("the rules find no bound on the state {} over {} steps", program_.tensors[leaf->tensor].name,
                           steps_ ? std::to_string(*steps_) : "any number of");
      }
      return fmt::format("`{}` on line {} may overflow or be undefined", name_of(node.operation), node.location.line);
    }
    return "the value may be infinite";
  }

  const Program& program_;
  Premises premises_;
  StateBounds starts_;
  std::optional<int64_t> steps_;
  Effort effort_;
  QuerySink sink_;
  Proofs proofs_;
};

Proofs without_a_plan(const Program& program) {
  Proofs proofs;
  for (int i = 0; i < std::ssize(program.claims); ++i) {
    if (program.claims[i].method == Claim::Method::Prove)
      proofs.open[i] = fmt::format("`allow outside-plan` on line {} leaves no plan to prove it from",
                                   program.allow_outside_plan.value().line);
  }
  return proofs;
}

}  // namespace

Proofs prove(const Plan& plan, const QuerySink& sink) {
  const Program& program = plan.program;
  if (program.allow_outside_plan) return without_a_plan(program);
  // A built-in attention takes another path where hidden values are not finite, which only the whole plan covers.
  if (const std::optional<Program> hidden = with_undefined_hidden(program))
    return prove(plan.of(*hidden, Kernels::Any), sink);
  const Constants constants = constants_of(program);
  Proofs proofs = Prover(plan, constants, std::nullopt, Effort::Full, sink).run();
  proofs.likely_errors = likely_errors(plan, constants, proofs);
  if (!program.steps) return proofs;

  const int64_t declared = program.steps->extent(whole_box(program)).hi;
  std::set<int64_t> limits;
  for (const Claim& claim : program.claims) {
    if (claim.steps) limits.insert(*most_steps(program, claim));
  }
  const auto is_unbounded = [&](const auto& entry) {
    return entry.second.error == kInfinity || !proofs.doubts.empty();
  };
  if (std::ranges::any_of(proofs.bounds, is_unbounded)) limits.insert(declared);
  for (const int64_t steps : limits) {
    Proofs limited = Prover(plan, constants, steps, Effort::Full, sink).run();
    proofs.open.merge(limited.open);
    proofs.suspects.insert(proofs.suspects.end(), limited.suspects.begin(), limited.suspects.end());
    for (const auto& entry : proofs.bounds) {
      const double error = limited.bounds.at(entry.first).error;
      if (steps == declared && is_unbounded(entry) && error < entry.second.error)
        proofs.errors_in_declared_steps[entry.first] = error;
      const auto likely = proofs.likely_errors.find(entry.first);
      if (steps == declared && likely != proofs.likely_errors.end()) likely->second = std::min(likely->second, error);
    }
  }
  return proofs;
}

std::map<int, double> quick_errors(const Plan& plan, const Constants& constants, std::optional<int64_t> steps) {
  std::map<int, double> errors;
  for (const auto& [tensor, facts] : Prover(plan, constants, steps, Effort::Quick).run().bounds)
    errors[tensor] = facts.error;
  return errors;
}

bool quickly_proves(const Plan& plan, const Claim& claim) {
  if (plan.program.allow_outside_plan) return false;
  if (const std::optional<Program> hidden = with_undefined_hidden(plan.program))
    return quickly_proves(plan.of(*hidden, Kernels::Any), claim);
  return Prover(plan, constants_of(plan.program), most_steps(plan.program, claim), Effort::Quick).proves(claim);
}

}  // namespace tpcheck
