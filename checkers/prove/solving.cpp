#include "checkers/prove/solving.h"

namespace tpcheck {

bool suits_solver(const Claim& claim) { return claim.kind == Claim::Kind::Finite || claim.kind == Claim::Kind::Exact; }

SolverAnswer solve_claim(const Premises& premises, const Claim& claim, std::optional<int64_t>, NodeFacts& facts,
                         const QuerySink&) {
  if (!suits_solver(claim)) return {};
  const Program& program = premises.plan.program;
  const NodeId node = program.tensors[claim.tensor].node;
  const FactsOf known = [&](NodeId id) { return premises.whole.facts.at(id); };
  const bool exact = claim.kind == Claim::Kind::Exact;
  SolverAnswer answer = exact ? solve_exact(program, node, known) : solve_finite(program, node, known);
  if (answer.proved && exact) facts.error = 0;
  if (answer.proved && !exact) facts.computed.specials = kNoSpecial;
  return answer;
}

}  // namespace tpcheck
