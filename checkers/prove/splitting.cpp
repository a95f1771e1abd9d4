// Two searches, one inside the other. A region of sizes takes the rules over the whole graph, so few are tried. Within
// one, the elementwise chain that ends in the node is split by itself, which is cheap.
#include "checkers/prove/splitting.h"

#include <queue>

#include "checkers/prove/chain_proof.h"
#include "checkers/prove/feeders.h"

namespace tpcheck {
namespace {

// In cells, of which about 1e7 take a second.
struct Budget {
  double regions;
  double chain;
  double sources;  // For bounding the chain's sources again.
  double feeders;  // For the chains before other operations.
  double range = 0;
  double counterexample = 0;
};

constexpr Budget kQuickError = {1e4, 2e5, 2e3, 5e4};
constexpr Budget kFullError = {1e5, 2e6, 2e4, 1e5, 1e5};
constexpr Budget kQuickClaim = {1e5, 1e6, 1e5, 1e5};
constexpr Budget kFullClaim = {2e7, 2e7, 1e6, 1e6, 0, 1e6};

// Errors that differ by less than this factor count as equal.
constexpr double kNearly = 1.002;

// Sharper feeders take the rules over the whole graph again, which may cost this many times their own budget.
constexpr double kCostOverFeeders = 3;

// What a refinement depends on. It serves for any part that has the same.
struct Setting {
  std::vector<NodeFacts> facts;  // Of the chain's places.
  std::optional<Demand> demand;

  bool operator==(const Setting& other) const {
    const auto same = [](const NodeFacts& a, const NodeFacts& b) {
      return a.computed.lo == b.computed.lo && a.computed.hi == b.computed.hi && a.error == b.error &&
             a.computed.specials == b.computed.specials;
    };
    return demand == other.demand && std::ranges::equal(facts, other.facts, same);
  }
};

struct Part {
  double shortfall = kInfinity;
  int depth = 0;
  Region region;
  Setting setting;
  NodeFacts facts;
  bool is_refined = false;
  std::map<int, Range> worst;  // Of the last refinement.

  // Among equals the deepest goes first, so that a hopeless point is soon reached.
  bool operator<(const Part& other) const {
    return std::tie(shortfall, depth) < std::tie(other.shortfall, other.depth);
  }
};

NodeFacts both(const NodeFacts& a, const NodeFacts& b) {
  return {rules::common(a.computed, b.computed), std::min(a.error, b.error)};
}

// Meets a claim, or without one lowers the node's error.
class RegionSearch {
 public:
  RegionSearch(const Premises& premises, NodeId node, const Claim* claim, const Budget& budget)
      : premises_(premises),
        program_(premises.plan.program),
        node_(node),
        claim_(claim),
        budget_(budget),
        chain_(premises.plan, node) {}

  Splitting run() {
    Part whole = part_of(whole_region(program_, node_), premises_.whole);
    const double unrefined = whole.shortfall;
    refine(whole, budget_.chain);
    budget_.chain /= 2;
    budget_.range = 0;
    budget_.regions -= 2 * cost_of(premises_.whole);
    if (!claim_ && is_open(whole) && whole.region.inputs.empty()) {
      Part largest = half_of(whole, at_largest_sizes(whole.region));
      if (largest.setting.facts.back().error * kNearly >= unrefined) return outcome(largest, whole.facts);
      refine(largest, budget_.chain / 4);
      enough_ = largest.shortfall * kNearly;
      find_idle_dims(whole.region, unrefined);
    }

    std::priority_queue<Part> parts;
    for (parts.push(std::move(whole)); parts.top().shortfall > enough_;) {
      Part part = parts.top();
      if (part.is_refined && !is_open(part)) break;
      parts.pop();
      if (part.is_refined) {
        const auto [first, second] = split(program_, part.region, idle_dims_).value();
        for (const Region& half : {first, second}) parts.push(half_of(part, half));
      } else {
        budget_.chain -= refine(part, budget_.chain / 4);
        parts.push(std::move(part));
      }
    }
    const Part worst = parts.top();
    NodeFacts all = worst.facts;
    for (; !parts.empty(); parts.pop())
      all = {hull(all.computed, parts.top().facts.computed), std::max(all.error, parts.top().facts.error)};
    return outcome(worst, all);
  }

 private:
  double cost_of(const Bounding& bounding) const { return bounding.cost_up_to(program_, {node_}); }

  bool is_open(const Part& part) const {
    return part.shortfall > 0 && budget_.regions > 0 && split(program_, part.region, idle_dims_);
  }

  Part part_of(Region region, const Bounding& bounding) const {
    const SizeBox box = region.box(program_);
    const NodeFacts& facts = bounding.facts.at(node_);
    return {.shortfall = claim_ ? claim_shortfall(*claim_, bounding.bounds.at(node_), box) : facts.error,
            .region = std::move(region),
            .setting = {facts_of(chain_, bounding), claim_ ? std::optional(demand_of(*claim_, box)) : std::nullopt},
            .facts = facts};
  }

  Part bounded(const Region& region) {
    const Bounding bounding = bound_region(premises_.plan, premises_.givens, region, {node_});
    budget_.regions -= cost_of(bounding);
    return part_of(region, bounding);
  }

  Part half_of(const Part& parent, const Region& region) {
    Part part = bounded(region);
    part.shortfall = std::min(part.shortfall, parent.shortfall);
    part.depth = parent.depth + 1;
    part.facts = both(part.facts, parent.facts);
    part.is_refined = part.setting == parent.setting;
    part.worst = parent.worst;
    return part;
  }

  // A dim is idle if its least size already has the whole error, as that of a batch does.
  void find_idle_dims(const Region& whole, double error) {
    const auto is_ranged = [](Extent indices) { return !indices.fixed(); };
    if (std::ranges::count_if(whole.dims, is_ranged) < 2 || error == kInfinity) return;
    for (size_t dim = 0; dim < whole.dims.size() && budget_.regions > 0; ++dim) {
      if (!is_ranged(whole.dims[dim])) continue;
      const auto keeps_error = [&](int64_t index) {
        Region region = whole;
        region.dims[dim] = {index, index};
        return bounded(region).shortfall * kNearly >= error;
      };
      if (keeps_error(whole.dims[dim].lo) && keeps_error(whole.dims[dim].hi)) idle_dims_.insert(dim);
    }
  }

  // Returns the work that it took.
  double refine(Part& part, double effort) const {
    const bool is_due = !part.is_refined && !chain_.links.empty() && effort > 0;
    part.is_refined = true;
    if (!is_due || (part.shortfall <= 0 && budget_.range == 0)) return 0;
    ChainProof proof(premises_, chain_, part.region, part.setting.facts, budget_.sources);
    Refinement found = part.setting.demand ? proof.meet(*part.setting.demand, effort) : proof.lower_error(effort);
    if (budget_.range > 0) found.facts.computed = proof.narrow_range(budget_.range);
    part.shortfall = std::min(part.shortfall, found.shortfall);
    part.facts = both(part.facts, found.facts);
    part.worst = std::move(found.worst);
    return proof.work();
  }

  Splitting outcome(const Part& worst, const NodeFacts& all) {
    if (worst.shortfall <= 0) return {all, std::nullopt};
    Region stuck = worst.region;
    std::map<int, Range> values = worst.worst;
    if (budget_.counterexample > 0 && !values.empty() && cost_of(premises_.whole) <= budget_.sources) {
      const Part last = bounded(at_largest_sizes(stuck));
      ChainProof proof(premises_, chain_, last.region, last.setting.facts, budget_.sources);
      values = proof.counterexample(last.setting.demand.value(), values, budget_.counterexample).value_or(values);
    }
    stuck.inputs.merge(values);
    return {all, stuck};
  }

  const Premises& premises_;
  const Program& program_;
  NodeId node_;
  const Claim* claim_;
  Budget budget_;  // What is left.
  rules::Chain chain_;
  std::set<size_t> idle_dims_;
  double enough_ = 0;
};

Splitting search(const Premises& premises, NodeId node, const Claim* claim, const Budget& budget) {
  const Program& program = premises.plan.program;
  const bool is_met = claim && claim_shortfall(*claim, premises.whole.bounds.at(node), whole_box(program)) <= 0;
  if (is_met) return {premises.whole.facts.at(node), std::nullopt};
  const bool is_cheap = premises.whole.cost_up_to(program, {node}) <= budget.feeders * kCostOverFeeders;
  const std::optional<Premises> sharper =
      is_cheap ? with_sharper_feeders(premises, node, budget.feeders) : std::nullopt;
  return RegionSearch(sharper ? *sharper : premises, node, claim, budget).run();
}

}  // namespace

Splitting sharpen_error(const Premises& premises, NodeId node, Effort effort) {
  return search(premises, node, nullptr, effort == Effort::Full ? kFullError : kQuickError);
}

Splitting pursue_claim(const Premises& premises, const Claim& claim, Effort effort) {
  const NodeId node = premises.plan.program.tensors[claim.tensor].node;
  return search(premises, node, &claim, effort == Effort::Full ? kFullClaim : kQuickClaim);
}

}  // namespace tpcheck
