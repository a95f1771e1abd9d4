// Let e be a link's computed value less its ideal, and d its computed value less its exact result on the operands that
// it read. Then e = d + sum of s (e' + r) over its operands, where e' is the operand's error, r the error of reading it
// and s one of the link's slopes. That is linear and has no remainder, so the result's error is the sum of every d and
// r times its adjoint: the sum, over all paths to the result, of the product of their slopes.
//
// Paths of opposite signs cancel only if every reader of a node sees the same value. A user's kernel may fuse, skip a
// rounding or flush for one reader and not for another, so there each path counts by its magnitude. Even the
// built-in kernels are granted that a product fuses with any of the sums that read it.
#include "checkers/rules/chain/first_order.h"

namespace tpcheck::rules {
namespace {

using F = op::Function;

// In cells.
constexpr double kCostOfPlace = 2;
constexpr double kCostOfLibrary = 12;

// Slopes that give a link this much more error than its own rule are not worth what they might cancel.
constexpr double kWorstSlopes = 1.5;

Enclosure within(Mag size) { return between(-size.value, size.value); }

bool is_zero(const Enclosure& x) { return x.lo == 0 && x.hi == 0; }

bool are_same(const Enclosure& a, const Enclosure& b) {
  return a.lo == b.lo && a.hi == b.hi && a.quantum == b.quantum && a.specials == b.specials;
}

}  // namespace

FirstOrder::FirstOrder(const Plan& plan, const Chain& chain, const SizeBox& sizes, std::vector<Element> known)
    : plan_(plan),
      chain_(chain),
      scope_{sizes},
      known_(std::move(known)),
      terms_(chain.places()),
      mean_value_(plan.program, chain),
      cost_(kCostOfPlace * static_cast<double>(chain.places())) {
  const Bound any_value = {Grid<Enclosure>::uniform({}, anything())};
  for (const Chain::Link& link : chain.links) {
    const Node& node = plan.program.nodes[link.id];
    Rule& rule = rules_.emplace_back(Rule{{plan, scope_, link.id, node, scope_.extents(node.shape)}});
    rule.compares = is_function(node, {F::Less, F::LessEqual, F::Equal, F::NotEqual});
    rule.adds = is_function(node, {F::Add, F::Subtract});
    terms_[chain.sources.size() + rules_.size() - 1].may_fuse = is_function(node, {F::Multiply});
    std::map<NodeId, Bound> bounds;
    for (const NodeId operand : node.operands) bounds[operand] = any_value;
    for (int i = 0; i < std::ssize(node.operands); ++i) rule.readings[i] = reading_of(plan, node, i, bounds);
    if (is_transcendental(node)) cost_ += kCostOfLibrary;
  }
}

// The ranges may know an error's sign, as they do for a literal. Zero stays, for a rounding may be skipped.
Enclosure FirstOrder::error_within(Mag most, const Enclosure& computed, const Enclosure& exact) const {
  if (most == 0 || !chain_.readers_agree || !is_finite(computed) || !is_finite(exact)) return within(most);
  return restricted(hull(computed - exact, point(0)), -most.value, most.value);
}

// A source, or a link that may jump, has all its error as its own.
void FirstOrder::start_afresh(Term& term) const {
  term.slopes.reset();
  term.own = error_within(term.element.error(), term.element.computed, term.element.ideal);
}

void FirstOrder::follow(size_t link) {
  const Rule& rule = rules_[link];
  const Step& step = rule.step;
  const Plan::NodePlan& facts = step.facts();
  const std::vector<size_t>& places = chain_.links[link].operands;
  Term& term = terms_[chain_.sources.size() + link];

  std::array<Element, 3> read;
  bool reads_ideals = true;
  bool carries = false;
  for (size_t i = 0; i < places.size(); ++i) {
    Element& x = read[i] = terms_[places[i]].element;
    Reading reading = rule.readings[i];
    if (rule.compares && !flush_may_turn_comparison(terms_[places[1 - i]].element.computed)) reading.flushes = false;
    term.of_reading[i] = 0;
    if ((reading.narrows || reading.flushes) && reading.changes(x.computed)) {
      Outcome outcome = as_read(x.computed, step.operand_facts(static_cast<int>(i)).bits, reading, plan_);
      outcome.drift = scaled(outcome.drift, facts.own_weight);
      term.of_reading[i] = outcome.drift.at(magnitude(x.computed));
      x = settled_element(outcome, x.drift, x.ideal);
    }
    reads_ideals = reads_ideals && are_same(x.ideal, x.computed);
    carries = carries || !x.drift.is_zero();
  }
  const std::span<const Element> operands(read.data(), places.size());

  const bool converts = std::holds_alternative<op::Convert>(step.node.operation);
  const Enclosure exact = exact_result(step.node, operands, &Element::computed);
  const Enclosure ideal = reads_ideals ? exact : exact_result(step.node, operands, &Element::ideal);
  Outcome own = converts ? conversion_result(exact, step)
                         : function_result(exact, read[0].computed, read[places.size() > 1 ? 1 : 0].computed, step);
  own.drift = scaled(own.drift, facts.own_weight);
  const Drift carried = !carries ? Drift{} : converts ? read[0].drift : carried_error(ideal, operands, step);
  term.element = settled_element(own, scaled(carried, facts.carried_weight), ideal);
  if (!known_.empty()) term.element = narrowed(term.element, known_[link]);

  const Enclosure results = hull(exact, ideal);
  if (!term.element.error().bounded() || !is_finite(results)) return start_afresh(term);
  term.slopes = slopes_of(step.node, operands, results);
  if (!term.slopes) return start_afresh(term);
  term.own = error_within(own.drift.at(magnitude(exact)), own.allowed, exact);
  Mag linear = magnitude(term.own);
  for (size_t i = 0; i < places.size(); ++i) {
    Enclosure& slope = (*term.slopes)[i];
    if (!chain_.readers_agree) slope = within(magnitude(slope));
    if (facts.carried_weight != 1) slope = slope * point(facts.carried_weight);
    linear += Mag(magnitude(slope)) * read[i].error();
  }
  if (linear > term.element.error() * kWorstSlopes) start_afresh(term);
}

Enclosure FirstOrder::total_error() {
  for (Term& term : terms_) term.adjoint = term.exposure = point(0);
  terms_.back().adjoint = point(1);
  terms_.back().exposure = point(1);
  Enclosure total = point(0);
  for (size_t place = terms_.size(); place-- > 0;) {
    const Term& term = terms_[place];
    if (!is_zero(term.own)) total = total + (term.may_fuse ? term.exposure : term.adjoint) * term.own;
    if (!term.slopes) continue;
    const size_t link = place - chain_.sources.size();
    for (size_t i = 0; i < chain_.links[link].operands.size(); ++i) {
      if (is_zero(term.adjoint) || is_zero((*term.slopes)[i])) continue;
      Term& operand = terms_[chain_.links[link].operands[i]];
      const Enclosure share = term.adjoint * (*term.slopes)[i];
      operand.adjoint = operand.adjoint + share;
      // A sum that fuses with a product does not see its rounding.
      if (operand.may_fuse) operand.exposure = operand.exposure + (rules_[link].adds ? hull(share, point(0)) : share);
      if (term.of_reading[i] > 0) total = total + share * within(term.of_reading[i]);
    }
  }
  return total;
}

Element FirstOrder::bound(const Sources& sources, std::span<const Enclosure> parts) {
  for (size_t i = 0; i < sources.size(); ++i) {
    terms_[i].element = sources[i].element(parts[i]);
    start_afresh(terms_[i]);
  }
  for (size_t link = 0; link < rules_.size(); ++link) follow(link);
  const Element& result = terms_.back().element;
  if (!terms_.back().slopes) return result;
  const Drift drift = Drift::of(magnitude(total_error()));
  return drift.absolute < result.error() ? narrowed(result, {result.ideal, widened(result.ideal, drift), drift})
                                         : result;
}

Element FirstOrder::bound_closely(const Sources& sources, std::span<const Enclosure> parts) {
  Element result = bound(sources, parts);
  if (!result.error().bounded() || !is_finite(result.span())) return result;
  result.ideal = common(result.ideal, mean_value_.range(parts));
  result.computed = common(result.computed, widened(result.ideal, result.drift));
  return result;
}

}  // namespace tpcheck::rules
