#include "checkers/rules/chain/mean_value.h"

#include "checkers/rules/chain/slopes.h"

namespace tpcheck::rules {
namespace {

// The point from which slope * (x - point) rises least, for x in the part: its top, where the slope is positive.
double centre_of(const Enclosure& part, const Enclosure& slope) {
  if (slope.lo >= 0) return part.hi;
  if (slope.hi <= 0) return part.lo;
  const double share = slope.hi / 2 / (slope.hi / 2 - slope.lo / 2);
  const double centre = part.lo * (1 - share) + part.hi * share;
  return std::isnan(centre) ? part.lo : std::clamp(centre, part.lo, part.hi);
}

}  // namespace

MeanValue::MeanValue(const Program& program, const Chain& chain)
    : program_(program), chain_(chain), values_(chain.places()), gradient_(chain.places()) {
  std::vector<int> readers(chain.places());
  for (const Chain::Link& link : chain.links) {
    for (const size_t place : link.operands) ++readers[place];
  }
  for (size_t place = 0; place < readers.size(); ++place) {
    const bool is_literal = place < chain.sources.size() &&
                            std::holds_alternative<op::Literal>(program.nodes[chain.sources[place]].operation);
    helps_ = helps_ || (readers[place] > 1 && !is_literal);
  }
}

// As if any member were the ideal, and any other the computed value: the slopes then hold between any two.
std::span<const Element> MeanValue::operands_of(const Chain::Link& link) {
  for (size_t i = 0; i < link.operands.size(); ++i) {
    const Enclosure& x = values_[link.operands[i]];
    operands_[i] = {x, x, Drift::of(is_point(x) ? 0 : 1)};
  }
  return {operands_.data(), link.operands.size()};
}

Enclosure MeanValue::evaluate() {
  size_t place = chain_.sources.size();
  for (const Chain::Link& link : chain_.links)
    values_[place++] = exact_result(program_.nodes[link.id], operands_of(link), &Element::ideal);
  return values_.back();
}

bool MeanValue::find_gradient() {
  std::ranges::fill(gradient_, point(0));
  gradient_.back() = point(1);
  for (size_t place = values_.size(); place-- > chain_.sources.size();) {
    if (magnitude(gradient_[place]) == 0 || is_point(values_[place])) continue;
    if (!is_finite(values_[place])) return false;
    const Chain::Link& link = chain_.links[place - chain_.sources.size()];
    const std::optional<Slopes> slopes = slopes_of(program_.nodes[link.id], operands_of(link), values_[place]);
    if (!slopes) return false;
    for (size_t i = 0; i < link.operands.size(); ++i)
      gradient_[link.operands[i]] = gradient_[link.operands[i]] + gradient_[place] * (*slopes)[i];
  }
  return true;
}

Enclosure MeanValue::range(std::span<const Enclosure> parts) {
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!is_finite(parts[i]) || magnitude(parts[i]) == kInfinity) return anything();
    // A centre need not be a multiple of the quantum.
    values_[i] = between(parts[i].lo, parts[i].hi);
  }
  if (!is_finite(evaluate()) || !find_gradient()) return anything();
  Enclosure range = anything();
  for (const bool upper : {true, false}) {
    Enclosure change = point(0);
    for (size_t i = 0; i < parts.size(); ++i) {
      values_[i] = point(centre_of(parts[i], upper ? gradient_[i] : -gradient_[i]));
      change = change + gradient_[i] * (parts[i] - values_[i]);
    }
    const Enclosure around = evaluate() + change;
    if (is_finite(around)) range = common(range, around);
  }
  return range;
}

}  // namespace tpcheck::rules
