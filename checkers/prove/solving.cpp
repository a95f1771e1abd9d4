#include "checkers/prove/solving.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkers/prove/invariants.h"
#include "checkers/solver/claims.h"
#include "checkers/solver/models.h"
#include "checkers/solver/unrolling.h"
#include "checkers/witness/sizes.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using solver::Chain;
using solver::Fault;

// In Z3's units, of about a second each.
constexpr double kProofEffort = 2.5;
constexpr double kInductionEffort = 1;
constexpr double kModelEffort = 1;
constexpr double kOverflowEffort = 0.2;

// Z3 sees no further than this many nodes, and the rules are run again only within this many cells for each unit.
constexpr size_t kMostNodes = 200;
constexpr double kMostCost = 2e7;
constexpr int64_t kMostUnrolledSteps = 8;
constexpr std::array<int64_t, 6> kModelSteps = {1, 2, 3, 4, 6, 8};
constexpr double kSmallCase = 1e4;  // In the units of case_cost.

NodeId node_of(const Premises& premises, const Claim& claim) {
  return premises.plan.program.tensors[claim.tensor].node;
}

Inquiry inquiry_into(const Claim& claim, double effort, const QuerySink& sink, const std::string& stage = "") {
  return {effort, sink, fmt::format("line{}{}{}", claim.location.line, stage.empty() ? "" : "-", stage),
          fmt::format("{}  (line {}{}{})", claim.text, claim.location.line, stage.empty() ? "" : ", ", stage)};
}

bool is_small(const Premises& premises, NodeId node, double effort) {
  const std::vector<NodeId> nodes = with_next_states(premises.plan.program, node);
  return schedule(premises.plan.program, nodes).size() <= kMostNodes &&
         premises.whole.cost_up_to(premises.plan.program, nodes) <= kMostCost * effort;
}

// Of a value that is only rounded, the rules know the range and the error better than Z3 does.
bool is_for_solver(const Knowledge& knowledge, NodeId node, const Claim& claim) {
  return suits_solver(claim) || Chain(knowledge, node, 1).operations() > 0;
}

SolverAnswer ask(const Knowledge& knowledge, NodeId node, const Claim& claim, Inquiry& inquiry) {
  if (!is_for_solver(knowledge, node, claim)) return {};
  return solve(knowledge, node, demand_of(claim, whole_box(knowledge.program)), inquiry);
}

// The demand must be met.
void lower_to_demand(NodeFacts& facts, const Demand& demand) {
  if (demand.kind == Claim::Kind::Exact) facts.error = 0;
  if (demand.kind == Claim::Kind::Finite) facts.computed.specials = kNoSpecial;
  if (demand.kind == Claim::Kind::Error && demand.second == 0) facts.error = std::min(facts.error, demand.first);
  if (demand.kind == Claim::Kind::InRange) {
    facts.computed = intersection(facts.computed, closed_range(demand.first, demand.second));
  }
}

bool holds_by_induction(const Premises& premises, const Claim& claim, NodeFacts& facts, const QuerySink& sink) {
  Inquiry inquiry = inquiry_into(claim, kInductionEffort, sink, "invariant");
  const std::optional<Premises> narrowed = with_invariants(premises, claim, inquiry);
  if (!narrowed) return false;
  const Splitting splitting = pursue_claim(*narrowed, claim, Effort::Quick);
  lower(facts, splitting.facts);
  inquiry = inquiry_into(claim, kInductionEffort, sink, "from the invariant");
  return !splitting.stuck || ask(knowledge_of(*narrowed), node_of(premises, claim), claim, inquiry).proved;
}

// The last step is the likeliest to fail, so it goes first.
bool holds_step_by_step(const Premises& premises, const Claim& claim, int64_t steps, const QuerySink& sink) {
  const NodeId node = node_of(premises, claim);
  if (steps > kMostUnrolledSteps || !is_small(premises, node, kInductionEffort)) return false;
  const Premises start = with_states(premises, {}, with_next_states(premises.plan.program, node));
  const Knowledge first = knowledge_of(start);
  const Knowledge later = knowledge_of(premises);
  const solver::Unrolling unrolling(first, later, steps);
  Inquiry inquiry = inquiry_into(claim, kInductionEffort, sink, "unrolled");
  const Demand demand = demand_of(claim, whole_box(premises.plan.program));
  for (int64_t step = steps - 1; step >= 0; --step) {
    if (!solve(unrolling.knowledge(), unrolling.at(step, node), demand, inquiry).proved) return false;
  }
  return true;
}

Sizes smallest_sizes(const Program& program) {
  Sizes sizes;
  for (const Dim& dim : program.dims) sizes.push_back(dim.size(0));
  return sizes;
}

// What a model is to bring about.
struct Wish {
  NodeId node = 0;
  Fault fault = Fault::NonFinite;
  Range range;
  std::optional<Sizes> sizes;  // To try first.
  int64_t most_steps = 1;
};

// At the smallest sizes, at small ones, and with the longest sums that a case can afford.
std::vector<Suspect> suspects_for(const Premises& premises, const Wish& wish, Inquiry& inquiry) {
  const Program& program = premises.plan.program;
  const bool has_state = !states_behind(program, wish.node).empty();
  // The first step of a state needs a pass of the rules of its own.
  if (!is_small(premises, wish.node, has_state ? inquiry.effort : 1)) return {};
  std::vector<Sizes> ladder;
  for (const Sizes& sizes :
       {wish.sizes.value_or(smallest_sizes(program)), worst_sizes(program, wish.node, kSmallCase).front(),
        worst_sizes(program, wish.node, kLargestCase).back()}) {
    if (std::ranges::count(ladder, sizes) == 0) ladder.push_back(sizes);
  }
  const Premises start = has_state ? with_states(premises, {}, with_next_states(program, wish.node)) : premises;
  const Knowledge first = knowledge_of(start);
  const Knowledge later = knowledge_of(premises);
  std::vector<Suspect> suspects;
  for (const solver::Method method : {solver::Method::Ideal, solver::Method::Bits}) {
    for (const int64_t steps : kModelSteps) {
      if (steps > (has_state ? wish.most_steps : 1)) break;
      const solver::Unrolling unrolling(first, later, steps);
      for (const Sizes& sizes : ladder) {
        if (inquiry.effort <= 0) return suspects;
        const solver::Models models = solver::find_models(unrolling.knowledge(), unrolling.at(steps - 1, wish.node),
                                                          sizes, wish.fault, wish.range, method, inquiry);
        for (const Filling& filling : models.fillings) suspects.push_back({sizes, unrolling.rolled(filling)});
        if (models.is_confirmed) return suspects;
      }
    }
  }
  return suspects;
}

}  // namespace

void lower(NodeFacts& facts, const NodeFacts& other) {
  facts = {intersection(facts.computed, other.computed), std::min(facts.error, other.error)};
}

bool suits_solver(const Claim& claim) { return claim.kind == Claim::Kind::Finite || claim.kind == Claim::Kind::Exact; }

SolverAnswer solve_claim(const Premises& premises, const Claim& claim, std::optional<int64_t> steps, NodeFacts& facts,
                         const QuerySink& sink) {
  const Program& program = premises.plan.program;
  const NodeId node = node_of(premises, claim);
  const Knowledge knowledge = knowledge_of(premises);
  Inquiry inquiry = inquiry_into(claim, kProofEffort, sink);
  SolverAnswer answer = ask(knowledge, node, claim, inquiry);
  if (!answer.proved && !states_behind(program, node).empty()) {
    answer.proved = (steps && holds_step_by_step(premises, claim, *steps, sink)) ||
                    holds_by_induction(premises, claim, facts, sink);
  }
  if (answer.proved) lower_to_demand(facts, demand_of(claim, whole_box(program)));
  // Beyond a short chain, what a range or an error lacks is not Z3's to say.
  if (!suits_solver(claim) && !Chain(knowledge, node).is_closed()) answer.reason.clear();
  return answer;
}

std::vector<Suspect> suspects_against(const Premises& premises, const Claim& claim, std::optional<int64_t> steps,
                                      const SolverAnswer& answer, const QuerySink& sink) {
  const Program& program = premises.plan.program;
  const NodeId node = node_of(premises, claim);
  std::vector<Suspect> suspects;
  suspects.reserve(answer.candidates.size());
  for (const auto& values : answer.candidates) suspects.push_back({smallest_sizes(program), values});
  // The proof of `finite` or `exact` has already searched a closed chain bit for bit.
  const Knowledge knowledge = knowledge_of(premises);
  if (claim.kind == Claim::Kind::Error || (suits_solver(claim) && Chain(knowledge, node).is_closed())) return suspects;

  const Demand demand = demand_of(claim, whole_box(program));
  const Fault fault = claim.kind == Claim::Kind::Exact    ? Fault::Rounds
                      : claim.kind == Claim::Kind::Finite ? Fault::NonFinite
                                                          : Fault::Outside;
  const Wish wish = {node, fault, {demand.first, demand.second}, answer.sizes, steps.value_or(kMostUnrolledSteps)};
  Inquiry inquiry = inquiry_into(claim, kModelEffort, sink, "witness");
  for (Suspect& suspect : suspects_for(premises, wish, inquiry)) suspects.push_back(std::move(suspect));
  return suspects;
}

std::vector<Suspect> suspects_of_overflow(const Premises& premises, int tensor, const NodeFacts& facts,
                                          const QuerySink& sink) {
  const Program& program = premises.plan.program;
  const TensorDecl& decl = program.tensors[tensor];
  if (!decl.is_result() || facts.computed.specials == kNoSpecial) return {};
  const int64_t steps = program.steps ? program.steps->extent(whole_box(program)).lo : 1;
  Inquiry inquiry = {kOverflowEffort, sink, decl.name,
                     fmt::format("The rules allow {} to be infinite or NaN.", decl.name)};
  return suspects_for(premises, {.node = decl.node, .fault = Fault::Overflows, .most_steps = steps}, inquiry);
}

std::vector<Suspect> check_again(const Premises& premises, const Claim& claim, std::optional<int64_t> steps,
                                 const QuerySink& sink) {
  if (!sink && !(premises.plan.rdu && claim.kind == Claim::Kind::Exact)) return {};
  const Program& program = premises.plan.program;
  const NodeId node = node_of(premises, claim);
  Knowledge knowledge = knowledge_of(premises);
  knowledge.doubts_rules = true;
  // Without a limit on the steps, the scripts also ask whether the rules' range of each state is inductive. A true
  // range need not be, and a model starts from a state that no case may reach, so there is nothing to replay.
  Inquiry inquiry = inquiry_into(claim, kInductionEffort, sink, "invariant");
  for (const int state : steps ? std::vector<int>() : states_behind(program, node)) {
    const Enclosure range = hull_of(premises.givens.states.at(state).computed.cells());
    if (is_finite(range))
      solve(knowledge, program.tensors[state].node, {Claim::Kind::InRange, range.lo, range.hi}, inquiry);
  }
  if (!is_for_solver(knowledge, node, claim)) return {};
  inquiry = inquiry_into(claim, kProofEffort, sink, "second check");
  const SolverAnswer answer = ask(knowledge, node, claim, inquiry);
  return answer.proved ? std::vector<Suspect>() : suspects_against(premises, claim, steps, answer, sink);
}

}  // namespace tpcheck
