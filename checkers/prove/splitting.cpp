#include "checkers/prove/splitting.h"

#include <queue>

#include "reference/walk.h"

namespace tpcheck {
namespace {

// In cells: about 10 ms and 2 s.
constexpr double kSmallEffort = 1e5;
constexpr double kLargeEffort = 2e7;

struct Part {
  double shortfall;
  int depth;
  Region region;
  NodeFacts facts;

  // Among equals the deepest goes first, so that a hopeless point is soon reached.
  bool operator<(const Part& other) const {
    return std::tie(shortfall, depth) < std::tie(other.shortfall, other.depth);
  }
};

Splitting search(const Premises& premises, NodeId node, const Shortfall& shortfall, double effort) {
  const Program& program = premises.plan.program;
  const auto part_of = [&](Region region, int depth, const Bounding& bounding) {
    const double gap = shortfall(bounding.bounds.at(node), region.box(program));
    return Part{gap, depth, std::move(region), bounding.facts.at(node)};
  };
  const std::vector<NodeId> ancestors = schedule(program, {node});
  const auto cost_of = [&](const Bounding& bounding) {
    double cost = 0;
    for (const NodeId id : ancestors) cost += bounding.costs.at(id);
    return cost;
  };
  std::priority_queue<Part> parts;
  parts.push(part_of(whole_region(program, node), 0, premises.whole));
  for (effort -= 2 * cost_of(premises.whole); parts.top().shortfall > 0 && effort > 0;) {
    const auto halves = split(program, parts.top().region);
    if (!halves) break;
    const int depth = parts.top().depth + 1;
    parts.pop();
    for (const Region& half : {halves->first, halves->second}) {
      const Bounding bounding = bound_region(premises.plan, premises.givens, half, {node});
      effort -= cost_of(bounding);
      parts.push(part_of(half, depth, bounding));
    }
  }
  const Part worst = parts.top();
  NodeFacts all = worst.facts;
  for (; !parts.empty(); parts.pop())
    all = {hull(all.computed, parts.top().facts.computed), std::max(all.error, parts.top().facts.error)};
  return {all, worst.shortfall > 0 ? std::optional(worst.region) : std::nullopt};
}

}  // namespace

Splitting sharpen_error(const Premises& premises, NodeId node, Effort effort) {
  const auto error = [](const Bound& bound, const SizeBox&) { return hull_of(bound.drift.cells()).absolute.value; };
  return search(premises, node, error, effort == Effort::Full ? kSmallEffort : kSmallEffort / 10);
}

Splitting pursue_claim(const Premises& premises, const Claim& claim, Effort effort) {
  const auto shortfall = [&](const Bound& bound, const SizeBox& box) { return claim_shortfall(claim, bound, box); };
  return search(premises, premises.plan.program.tensors[claim.tensor].node, shortfall,
                effort == Effort::Full ? kLargeEffort : kSmallEffort);
}

}  // namespace tpcheck
