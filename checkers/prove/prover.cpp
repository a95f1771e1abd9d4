#include "checkers/prove/prover.h"

#include <fmt/core.h>

#include <queue>
#include <set>

#include "checkers/prove/recurrence.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

// In cells: about 10 ms to sharpen a bound, and 2 s for a claim.
constexpr double kBoundEffort = 1e5;
constexpr double kClaimEffort = 2e7;
// For the states of a program without `prove` claims.
constexpr double kStateEffort = 1e6;

// How far a region's bound is from a goal; 0 or less meets it.
using Shortfall = std::function<double(const Bound&, const SizeBox&)>;

// How far min(absolute, floor + relative y) exceeds a + r y for some magnitude y of the ideal. From y = turn on, the
// absolute bound is within the limit; before it, both sides are linear, so the ends decide.
double error_shortfall(const Drift& drift, const Enclosure& ideal, double a, double r) {
  if (!drift.absolute.bounded()) return kInfinity;
  const double smallest = has_reals(ideal) ? mignitude(ideal) : 0;
  const auto limit = [&](double y) { return sum_ends(a, product_ends(r, y).down).down; };
  // Like terms cancel first, so that a claim of exactly the unit roundoff is met.
  const auto linear = [&](double y) {
    return sum_ends(sum_ends(drift.floor.value, -a).up, product_ends(sum_ends(drift.relative.value, -r).up, y).up).up;
  };
  const Mag turn = Mag(std::max(sum_ends(drift.absolute.value, -a).up, 0.0)) / r;
  const double last = std::clamp(turn.value, smallest, std::max(smallest, magnitude(ideal)));
  return std::min(drift.absolute.value - limit(smallest), std::max(linear(smallest), linear(last)));
}

double claim_shortfall(const Claim& claim, const Bound& bound, const SizeBox& box) {
  const Range first = claim.first.range(box);
  const Range second = claim.second.range(box);
  const auto beyond = [](double value, double limit) { return value > limit ? value - limit : 0; };
  const auto one = [&](const Enclosure& computed, const Enclosure& ideal, const Drift& drift) -> double {
    if (may_be(ideal, kNotANumber) || may_be(computed, kNotANumber)) return kInfinity;
    switch (claim.kind) {
      case Claim::Kind::Finite: return computed.specials == kNoSpecial ? 0 : kInfinity;
      case Claim::Kind::Exact: return drift.absolute.value;
      case Claim::Kind::InRange:
        return std::max(beyond(first.hi, least(computed)), beyond(greatest(computed), second.lo));
      case Claim::Kind::Error:
        return first.lo < 0 || second.lo < 0 ? kInfinity : error_shortfall(drift, ideal, first.lo, second.lo);
      case Claim::Kind::RmsError: break;
    }
    TPCHECK_UNREACHABLE();
  };
  const Grid<double> shortfalls = map_cells(bound.computed.extents(), one, bound.computed, bound.ideal, bound.drift);
  return *std::max_element(shortfalls.cells().begin(), shortfalls.cells().end());
}

std::optional<int64_t> most_steps(const Program& program, const Claim& claim) {
  return claim.steps ? std::optional(claim.steps->extent(whole_box(program)).hi) : std::nullopt;
}

// Proves the claims for one number of steps, or those for any number.
class Prover {
 public:
  Prover(const Plan& plan, const Constants& constants, std::optional<int64_t> steps)
      : plan_(plan), program_(plan.program), givens_{constants}, starts_(initial_states(plan, givens_)), steps_(steps) {
    const bool has_claims =
        std::any_of(program_.claims.begin(), program_.claims.end(), [&](const Claim& claim) { return is_mine(claim); });
    if (program_.steps)
      givens_.states = reachable_states(plan, givens_, steps, has_claims ? kClaimEffort : kStateEffort);
  }

  Proofs run() {
    const std::vector<int> tensors = program_.subjects(Claim::Method::Prove);
    std::vector<NodeId> nodes;
    nodes.reserve(tensors.size());
    for (const int tensor : tensors) nodes.push_back(program_.tensors[tensor].node);
    whole_ = bound_region(plan_, givens_, whole_region(program_), nodes);

    for (const int tensor : tensors) {
      proofs_.bounds[tensor] = whole_.facts.at(program_.tensors[tensor].node);
      const auto error = [](const Bound& bound, const SizeBox&) { return hull_of(bound.drift.cells()).absolute.value; };
      search(tensor, error, kBoundEffort);
    }
    for (int i = 0; i < std::ssize(program_.claims); ++i) {
      if (is_mine(program_.claims[i])) attempt(i);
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

  // Splits the worst part until all meet the goal, it cannot be split, or the effort is spent. Returns the worst part
  // if it falls short. What the parts prove together sharpens the tensor's bound.
  std::optional<Part> search(int tensor, const Shortfall& shortfall, double effort) {
    const NodeId node = program_.tensors[tensor].node;
    const auto part_of = [&](Region region, int depth, const Bounding& bounding) {
      const double gap = shortfall(bounding.bounds.at(node), region.box(program_));
      return Part{gap, depth, std::move(region), bounding.facts.at(node)};
    };
    const std::vector<NodeId> ancestors = schedule(program_, {node});
    const auto cost_of = [&](const Bounding& bounding) {
      double cost = 0;
      for (const NodeId id : ancestors) cost += bounding.costs.at(id);
      return cost;
    };
    std::priority_queue<Part> parts;
    parts.push(part_of(whole_region(program_, node), 0, whole_));
    for (effort -= 2 * cost_of(whole_); parts.top().shortfall > 0 && effort > 0;) {
      const auto halves = split(program_, parts.top().region);
      if (!halves) break;
      const int depth = parts.top().depth + 1;
      parts.pop();
      for (const Region& half : {halves->first, halves->second}) {
        const Bounding bounding = bound_region(plan_, givens_, half, {node});
        effort -= cost_of(bounding);
        parts.push(part_of(half, depth, bounding));
      }
    }
    const Part worst = parts.top();
    NodeFacts all = worst.facts;
    for (; !parts.empty(); parts.pop())
      all = {hull(all.computed, parts.top().facts.computed), std::max(all.error, parts.top().facts.error)};
    NodeFacts& best = proofs_.bounds.at(tensor);
    best = {intersection(best.computed, all.computed), std::min(best.error, all.error)};
    if (worst.shortfall <= 0) return std::nullopt;
    suspect(worst.region);
    return worst;
  }

  // Both corners of a region.
  void suspect(const Region& region) {
    Sizes sizes;
    for (const Extent extent : region.box(program_)) sizes.push_back(extent.hi);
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
    const Shortfall shortfall = [&](const Bound& bound, const SizeBox& box) {
      return claim_shortfall(claim, bound, box);
    };
    if (starts_.contains(claim.tensor) && shortfall(starts_.at(claim.tensor), whole_box(program_)) > 0) {
      proofs_.open[index] = "it may fail before the first step";
      return;
    }
    const bool for_solver = claim.kind == Claim::Kind::Finite || claim.kind == Claim::Kind::Exact;
    std::optional<Part> stuck = search(claim.tensor, shortfall, for_solver ? kBoundEffort : kClaimEffort);
    if (!stuck) return;
    std::string reason = explain(claim);
    if (for_solver) {
      const SolverAnswer answer = solve(claim);
      if (answer.proved || !search(claim.tensor, shortfall, kClaimEffort)) return;
      Sizes smallest;
      for (const Dim& dim : program_.dims) smallest.push_back(dim.size(0));
      for (const auto& values : answer.candidates) proofs_.suspects.push_back({smallest, values});
      if (!answer.reason.empty()) reason += "; " + answer.reason;
    }
    proofs_.open[index] = reason;
  }

  SolverAnswer solve(const Claim& claim) {
    const NodeId node = program_.tensors[claim.tensor].node;
    const FactsOf facts = [&](NodeId id) { return whole_.facts.at(id); };
    const bool exact = claim.kind == Claim::Kind::Exact;
    SolverAnswer answer = exact ? solve_exact(program_, node, facts) : solve_finite(program_, node, facts);
    NodeFacts& best = proofs_.bounds.at(claim.tensor);
    if (answer.proved && exact) best.error = 0;
    if (answer.proved && !exact) best.computed.specials = kNoSpecial;
    return answer;
  }

  std::string explain(const Claim& claim) const {
    const NodeFacts& best = proofs_.bounds.at(claim.tensor);
    const bool about_values = claim.kind == Claim::Kind::Finite || claim.kind == Claim::Kind::InRange;
    if (claim.kind == Claim::Kind::InRange && best.computed.specials == kNoSpecial) {
      const SizeBox box = whole_box(program_);
      if (best.computed.lo >= claim.first.range(box).hi && best.computed.hi <= claim.second.range(box).lo)
        return "the computed values are in range, but the ideal may be undefined";
      return fmt::format("the proved range is [{:.9g}, {:.9g}]", best.computed.lo, best.computed.hi);
    }
    if (!about_values && best.error < kInfinity) return fmt::format("the proved bound is {:.6g}", best.error);
    for (const NodeId id : schedule(program_, {program_.tensors[claim.tensor].node})) {
      const Node& node = program_.nodes[id];
      if (whole_.facts.at(id).error < kInfinity) continue;
      const auto* leaf = std::get_if<op::Leaf>(&node.operation);
      if (leaf && starts_.contains(leaf->tensor)) {
        return fmt::format("the rules find no bound on the state {} over {} steps", program_.tensors[leaf->tensor].name,
                           steps_ ? std::to_string(*steps_) : "any number of");
      }
      return fmt::format("`{}` on line {} may overflow or be undefined", name_of(node.operation), node.location.line);
    }
    return "the value may be infinite";
  }

  const Plan& plan_;
  const Program& program_;
  Givens givens_;
  StateBounds starts_;
  std::optional<int64_t> steps_;
  Bounding whole_;
  Proofs proofs_;
};

}  // namespace

Proofs prove(const Plan& plan) {
  const Program& program = plan.program;
  const Constants constants = constants_of(program);
  Proofs proofs = Prover(plan, constants, std::nullopt).run();
  if (!program.steps) return proofs;

  const int64_t declared = program.steps->extent(whole_box(program)).hi;
  std::set<int64_t> limits;
  for (const Claim& claim : program.claims) {
    if (claim.steps) limits.insert(*most_steps(program, claim));
  }
  const auto is_unbounded = [](const auto& entry) { return entry.second.error == kInfinity; };
  if (std::any_of(proofs.bounds.begin(), proofs.bounds.end(), is_unbounded)) limits.insert(declared);
  for (const int64_t steps : limits) {
    Proofs limited = Prover(plan, constants, steps).run();
    proofs.open.merge(limited.open);
    proofs.suspects.insert(proofs.suspects.end(), limited.suspects.begin(), limited.suspects.end());
    for (const auto& entry : proofs.bounds) {
      const double error = limited.bounds.at(entry.first).error;
      if (steps == declared && is_unbounded(entry) && error < kInfinity)
        proofs.errors_in_declared_steps[entry.first] = error;
    }
  }
  return proofs;
}

}  // namespace tpcheck
