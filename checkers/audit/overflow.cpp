#include "checkers/audit/overflow.h"

#include <fmt/core.h>

#include "checkers/audit/figures.h"
#include "checkers/prove/bounding.h"
#include "numeric/interval.h"

namespace tpcheck::auditing {

OverflowProofs::OverflowProofs(const Setup& setup, const Precision& precision) : setup_(setup) {
  ValueSums table;
  for (const Call& part : head_of(setup.model)) {
    const auto rows = [&](const StoredTensor& all) { return rows_of(all, part.rows->first, part.rows->second); };
    table.add(ValueSums(values_of(setup.model.served(kEmbedding, precision, rows))));
    setup.model.release(kEmbedding);
  }
  const ValueFigures figures = table.figures();
  if (figures.nans + figures.infinities == 0) inputs_ = {figures.lo, figures.hi};
}

void OverflowProofs::prove(const Stage& stage, double largest_seen, LayerReport& layer) {
  const Plan plan = setup_.plan_for(stage.program);
  const Givens givens = {constants_of(stage.program)};
  const auto holds_from = [&](Range inputs) {
    Region region = whole_region(stage.program);
    region.inputs[stage.input] = inputs;
    const Bounding bounding = bound_region(plan, givens, region, {stage.output});
    layer.proved_inputs = {inputs.lo, inputs.hi};
    double peak = 0;
    for (const auto& [id, facts] : bounding.facts) {
      peak = std::max(peak, magnitude(facts.computed));
      if (facts.computed.specials == kNoSpecial && std::isfinite(peak)) continue;
      layer.doubt = fmt::format("`{}` may overflow on the way to {}",
                                tpcheck::name_of(stage.program.nodes[id].operation), stage.name_of(id));
      return false;
    }
    layer.proved_peak = std::max(layer.proved_peak, peak);
    const Enclosure& result = bounding.facts.at(stage.output).computed;
    outputs_ = {result.lo, result.hi};
    layer.doubt.clear();
    return true;
  };
  if (!layer.doubt.empty()) return;
  if (!inputs_ || !holds_from(*inputs_)) {
    covers_any_tokens_ = false;
    const double reach = std::min(2 * largest_seen, format_of(Scalar::F32).highest);
    const bool is_narrower = !inputs_ || inputs_->lo < -reach || inputs_->hi > reach;
    // Earlier parts of the logits were proved only within the last range.
    inputs_ = inputs_ ? Range{std::max(inputs_->lo, -reach), std::min(inputs_->hi, reach)} : Range{-reach, reach};
    if (is_narrower) holds_from(*inputs_);
  }
  using enum LayerReport::Overflow;
  layer.overflow = !layer.doubt.empty() ? NotProved : covers_any_tokens_ ? NeverForAnyTokens : NeverInRange;
}

}  // namespace tpcheck::auditing
