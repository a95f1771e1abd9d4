#include "checkers/prove/chain_proof.h"

#include "checkers/rules/chain/sampling.h"
#include "reference/layout.h"

namespace tpcheck {
namespace {

using rules::Element;

// A literal, or a tensor with one cell, costs less than this to bound.
constexpr double kCheapNode = 64;
// A sweep may take this many times the effort, so that it can finish.
constexpr double kEffortOfSweep = 8;

std::vector<Element> known_links(const rules::Chain& chain, const std::vector<NodeFacts>& facts) {
  std::vector<Element> known(chain.links.size());
  std::transform(facts.begin() + std::ssize(chain.sources), facts.end(), known.begin(), element_of);
  return known;
}

// A sum that may start from its addend is bounded only together with what reads it, so it is all of them or none.
std::map<NodeId, Bound> bounds_of_sources(const Premises& premises, const rules::Chain& chain, const Region& region,
                                          double budget) {
  const Program& program = premises.plan.program;
  const auto cost_of = [&](NodeId id) { return premises.whole.costs.at(id); };
  std::vector<NodeId> wanted = chain.sources;
  const auto is_computed = [&](NodeId id) { return !program.nodes[id].operands.empty(); };
  if (std::ranges::any_of(wanted, is_computed)) wanted.push_back(chain.links.back().id);
  if (premises.whole.cost_up_to(program, wanted) > budget)
    std::erase_if(wanted, [&](NodeId id) { return is_computed(id) || cost_of(id) > kCheapNode; });
  return bound_region(premises.plan, premises.givens, region, wanted).bounds;
}

// One set of sources for each cell of the result, or one for them all where that would be more than `most`.
std::vector<rules::Sources> cells_of(const Plan& plan, const rules::Chain& chain, const std::map<NodeId, Bound>& bounds,
                                     const std::vector<NodeFacts>& facts, double most) {
  const auto join = [](const Enclosure& ideal, const Enclosure& computed, const Drift& drift) {
    return Element{ideal, computed, drift};
  };
  std::vector<Grid<Element>> grids;
  Shape shape;
  for (size_t i = 0; i < chain.sources.size(); ++i) {
    const auto found = bounds.find(chain.sources[i]);
    const Bound* bound = found != bounds.end() ? &found->second : nullptr;
    grids.push_back(bound ? map_cells(bound->computed.extents(), join, bound->ideal, bound->computed, bound->drift)
                          : Grid<Element>::uniform({}, element_of(facts[i])));
    shape = broadcast(shape, grids.back().shape());
  }
  const bool collapses = !Scope{{}, std::max(most, 1.0)}.admits(shape);
  std::vector<rules::Sources> cells(collapses ? 1 : element_count(shape));
  for (size_t i = 0; i < grids.size(); ++i) {
    const NodeId id = chain.sources[i];
    const std::optional<Scalar> type =
        plan.nodes[id].stored ? std::optional(plan.program.nodes[id].type) : std::nullopt;
    std::vector<Element> buffer;
    if (collapses) buffer = {hull_of(grids[i].cells())};
    const std::span<const Element> elements =
        collapses ? buffer : read_chunk(grids[i], shape, 0, std::ssize(cells), buffer);
    for (size_t cell = 0; cell < cells.size(); ++cell) cells[cell].emplace_back(elements[cell], type);
  }
  return cells;
}

// Above 0 where one result breaks the claim, and greater the nearer it is to that.
double breach(const Demand& demand, double computed, double ideal) {
  if (std::isnan(computed) || std::isnan(ideal)) return kInfinity;
  const double error = rules::sampled_error(computed, ideal);
  switch (demand.kind) {
    case Claim::Kind::Finite: return std::isinf(computed) ? kInfinity : -1 / (1 + std::abs(computed));
    case Claim::Kind::Exact: return error;
    case Claim::Kind::InRange: return std::fmax(demand.first - computed, computed - demand.second);
    case Claim::Kind::Error: return error == 0 ? -1 : error / (demand.first + demand.second * std::abs(ideal)) - 1;
    case Claim::Kind::RmsError: break;
  }
  TPCHECK_UNREACHABLE();
}

}  // namespace

Element element_of(const NodeFacts& facts) {
  const Drift drift = Drift::of(facts.error);
  return {drift.absolute.bounded() ? widened(facts.computed, drift) : anything(), facts.computed, drift};
}

std::vector<NodeFacts> facts_of(const rules::Chain& chain, const Bounding& bounding) {
  std::vector<NodeFacts> facts;
  facts.reserve(chain.places());
  for (const NodeId id : chain.sources) facts.push_back(bounding.facts.at(id));
  for (const rules::Chain::Link& link : chain.links) facts.push_back(bounding.facts.at(link.id));
  return facts;
}

ChainProof::ChainProof(const Premises& premises, const rules::Chain& chain, const Region& region,
                       const std::vector<NodeFacts>& facts, double budget)
    : program_(premises.plan.program),
      chain_(chain),
      rules_(premises.plan, chain, region.box(program_), known_links(chain, facts)),
      cells_(cells_of(premises.plan, chain, bounds_of_sources(premises, chain, region, budget), facts,
                      budget / rules_.cost())),
      sweeps_(rules::can_sweep(cells_)),
      range_(facts.back().computed) {}

std::optional<int> ChainProof::input_at(size_t source) const {
  const Node* node = &program_.nodes[chain_.sources[source]];
  const auto moves = []<class Op>(const Op&) { return reference::Rearrangement<Op>; };
  while (node->operands.size() == 1 && std::visit(moves, node->operation)) node = &program_.nodes[node->operands[0]];
  const auto* leaf = std::get_if<op::Leaf>(&node->operation);
  if (!leaf) return std::nullopt;
  const TensorDecl& tensor = program_.tensors[leaf->tensor];
  return tensor.is_chosen() && tensor.role != Role::State && !tensor.blocks ? std::optional(leaf->tensor)
                                                                            : std::nullopt;
}

rules::Partition ChainProof::search(const rules::Goal& goal, double effort) {
  rules::Partition found = rules::partition(rules_, cells_, goal, effort);
  work_ += found.work;
  range_ = rules::common(range_, found.all.computed);
  return found;
}

Refinement ChainProof::refinement_of(const rules::Partition& partition) const {
  Refinement refinement = {{partition.all.computed, partition.all.error().value}, partition.score};
  for (size_t i = 0; i < chain_.sources.size(); ++i) {
    const std::optional<int> tensor = input_at(i);
    if (!tensor) continue;
    const Enclosure& part = partition.worst.parts[i];
    const double value = has_reals(part) ? part.hi : may_be(part, kMinusInfinity) ? -kInfinity : kInfinity;
    refinement.worst[*tensor] = {value, value};
  }
  return refinement;
}

Refinement ChainProof::lower_error(double effort) {
  return refinement_of(search(rules::least_error(sweeps_), effort * (sweeps_ ? kEffortOfSweep : 1)));
}

Enclosure ChainProof::narrow_range(double effort) {
  for (const bool upper : {true, false}) {
    const auto end = [upper](const Element& x) { return upper ? greatest(x.computed) : -least(x.computed); };
    search(rules::least_score(end, sweeps_, true), effort / 2 * (sweeps_ ? kEffortOfSweep : 1));
  }
  return range_;
}

Refinement ChainProof::meet(const Demand& demand, double effort) {
  // A single value that falls short ends the search.
  const rules::Goal goal = {[&](const Element& x) { return shortfall_of(demand, x); },
                            [](double reached) { return reached > 0 ? kInfinity : 0; }, true, depends_on_range(demand)};
  return refinement_of(search(goal, effort));
}

std::optional<std::map<int, Range>> ChainProof::counterexample(const Demand& demand,
                                                               const std::map<int, Range>& suspect, double effort) {
  for (size_t i = 0; i < chain_.sources.size(); ++i) {
    const auto is_fixed = [&](const rules::Sources& cell) { return cell[i].count(cell[i].whole().ideal) == 1; };
    if (input_at(i) ? !cells_[0][i].type() : !std::ranges::all_of(cells_, is_fixed)) return std::nullopt;
  }
  const rules::Goal goal =
      rules::least_score([&](const Element& x) { return shortfall_of(demand, x); }, sweeps_, depends_on_range(demand));
  rules::Box worst = search(goal, effort / 4).worst;
  rules::Hunt hunt = {.score = [&](double computed, double ideal) { return breach(demand, computed, ideal); },
                      .starts = {worst},
                      .enough = demand.kind == Claim::Kind::Error ? 0.05 : kInfinity,
                      .effort = effort};
  for (size_t i = 0; i < chain_.sources.size(); ++i) {
    const std::optional<int> tensor = input_at(i);
    if (tensor && suspect.contains(*tensor)) worst.parts[i] = point(suspect.at(*tensor).hi);
  }
  hunt.starts.push_back(worst);
  const rules::Sample sample = rules::worst_samples(program_, chain_, cells_, hunt).front();
  if (!(sample.score > 0)) return std::nullopt;
  std::map<int, Range> values;
  for (size_t i = 0; i < chain_.sources.size(); ++i) {
    if (const std::optional<int> tensor = input_at(i)) values[*tensor] = {sample.values[i], sample.values[i]};
  }
  return values;
}

}  // namespace tpcheck
