#include "checkers/prove/feeders.h"

#include "checkers/prove/chain_proof.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

// In cells: for looking at a chain at all, and for bounding its sources again.
constexpr double kCostOfChain = 2e3;
constexpr double kBudgetOfSources = 2e3;
// A sharper error or range must be below this share of the old one.
constexpr double kWorthwhile = 0.95;

// The chains that other operations read, those nearest to `node` first.
std::set<NodeId, std::greater<>> feeders_of(const Program& program, NodeId node) {
  std::set<NodeId, std::greater<>> feeders;
  for (const NodeId id : schedule(program, {node})) {
    if (rules::is_pointwise(program.nodes[id])) continue;
    for (const NodeId operand : program.nodes[id].operands) {
      if (rules::is_pointwise(program.nodes[operand])) feeders.insert(operand);
    }
  }
  return feeders;
}

bool is_sharper(const NodeFacts& now, const NodeFacts& before) {
  const auto width = [](const Enclosure& x) { return greatest(x) - least(x); };
  return now.error < kWorthwhile * before.error || width(now.computed) < kWorthwhile * width(before.computed);
}

Bound ceiling_of(const NodeFacts& facts, const Extents& extents) {
  const rules::Element all = element_of(facts);
  return {Grid<Enclosure>::uniform(extents, all.computed), Grid<Enclosure>::uniform(extents, all.ideal),
          Grid<Drift>::uniform(extents, all.drift)};
}

}  // namespace

std::optional<Premises> with_sharper_feeders(const Premises& premises, NodeId node, double effort) {
  const Program& program = premises.plan.program;
  const Region region = whole_region(program);
  const Scope scope = {region.box(program)};
  Ceilings ceilings;
  for (const NodeId id : feeders_of(program, node)) {
    if (effort <= 0) break;
    const rules::Chain chain(premises.plan, id);
    // The rules of a single operation are sharp already.
    if (chain.links.size() == 1 && !rules::is_transcendental(program.nodes[id])) continue;
    const std::vector<NodeFacts> facts = facts_of(chain, premises.whole);
    ChainProof proof(premises, chain, region, facts, kBudgetOfSources);
    const double error = proof.lower_error(effort / 4).facts.error;
    const NodeFacts now = {proof.narrow_range(effort / 4), std::min(error, facts.back().error)};
    effort -= kCostOfChain + proof.work();
    if (is_sharper(now, facts.back())) ceilings.emplace(id, ceiling_of(now, scope.extents(program.nodes[id].shape)));
  }
  if (ceilings.empty()) return std::nullopt;
  Premises sharper = {premises.plan, premises.givens};
  add_ceilings(sharper.givens.ceilings, ceilings);
  sharper.whole = bound_region(sharper.plan, sharper.givens, region, {node});
  return sharper;
}

}  // namespace tpcheck
