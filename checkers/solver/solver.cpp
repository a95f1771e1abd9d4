#include "checkers/solver/solver.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "checkers/solver/circuit.h"
#include "checkers/solver/integers.h"
#include "checkers/solver/relaxation.h"

namespace tpcheck {
namespace {

using solver::Chain;
using solver::Fault;
using solver::Meaning;
using solver::Outcome;
using solver::Search;

// A proof often needs only the last few operations, and is then much cheaper, so short chains are tried first.
constexpr std::array kOperationLimits = {4, 10, 32};
constexpr size_t kLinkLimit = 128;  // Converts and variables count here too.

constexpr double kLargestUnderflow = 0x1p-100;  // Of 2^26 flushed terms.

constexpr double kShortChainEffort = 0.25;
constexpr double kWholeChainEffort = 1;

// Asks about ever longer chains until the answer is Impossible.
template <class Ask>
Search deepen(const Program& program, NodeId node, const FactsOf& facts, const Ask& ask) {
  Search search;
  for (const int limit : kOperationLimits) {
    const Chain chain(program, node, facts, limit);
    if (chain.links().size() > kLinkLimit) return {};
    const bool last = !chain.cut() || limit == kOperationLimits.back();
    search = ask(chain, last ? kWholeChainEffort : kShortChainEffort);
    if (last || search.outcome == Outcome::Impossible) break;
  }
  return search;
}

Search ask_longest(const Program& program, NodeId node, const FactsOf& facts, Fault fault) {
  const Chain chain(program, node, facts, kOperationLimits.back());
  return chain.links().size() > kLinkLimit ? Search{} : find_in_circuit(chain, fault, kWholeChainEffort);
}

SolverAnswer not_proved(const Search& proof, std::string_view doubt, const Search& likeliest) {
  SolverAnswer answer;
  answer.reason = proof.outcome == Outcome::Unknown
                      ? fmt::format("Z3 reached its limit before ruling out that {}", doubt)
                      : fmt::format("Z3 cannot rule out that {}", doubt);
  if (!likeliest.inputs.empty()) answer.candidates.push_back(likeliest.inputs);
  if (!proof.inputs.empty() && proof.inputs != likeliest.inputs) answer.candidates.push_back(proof.inputs);
  return answer;
}

}  // namespace

SolverAnswer solve_finite(const Program& program, NodeId node, const FactsOf& facts) {
  const auto in_reals = [&](Meaning meaning) {
    return deepen(program, node, facts,
                  [&](const Chain& chain, double effort) { return find_non_finite_in_reals(chain, meaning, effort); });
  };
  Search proof = in_reals(Meaning::Plan);
  const bool plan_is_finite = proof.outcome == Outcome::Impossible;
  if (plan_is_finite) proof = in_reals(Meaning::Ideal);
  if (proof.outcome == Outcome::Impossible) return {.proved = true};

  const Search fault = ask_longest(program, node, facts, Fault::NonFinite);
  // Real numbers know nothing of parity or remainders, so exact arithmetic gets a second chance.
  if (fault.outcome == Outcome::Impossible &&
      ask_longest(program, node, facts, Fault::InexactOrInfinite).outcome == Outcome::Impossible) {
    return {.proved = true};
  }
  return not_proved(proof, plan_is_finite ? "the ideal is undefined" : "the plan permits an infinity or a NaN", fault);
}

SolverAnswer solve_exact(const Program& program, NodeId node, const FactsOf& facts) {
  const Search proof = deepen(program, node, facts, [](const Chain& chain, double effort) {
    if (is_all_integers(chain) && find_misfit_in_reals(chain, effort / 2).outcome == Outcome::Impossible) {
      return Search{Outcome::Impossible};
    }
    return find_in_circuit(chain, Fault::Inexact, effort);
  });
  if (proof.outcome == Outcome::Impossible) return {.proved = true};
  if (program.math == Math::Ieee || proof.outcome == Outcome::Unknown) {
    return not_proved(proof, "a step rounds or wraps", {});
  }
  // A kernel need not flush or approximate, so an input that must round is the better candidate.
  const Search rounding = ask_longest(program, node, facts, Fault::Rounds);
  if (rounding.outcome == Outcome::Impossible) {
    return not_proved(proof, "`math fast` flushes a subnormal or approximates a step; `math ieee` would not", rounding);
  }
  // The chain does not show a flush before it, but the size of the proved error does.
  const bool is_underflow = facts(node).error < kLargestUnderflow;
  return not_proved(
      proof,
      is_underflow ? "a subnormal is rounded or flushed; `math ieee` would not flush it" : "a step rounds or wraps",
      rounding);
}

}  // namespace tpcheck
