// The first half of attention: the errors of its logits. weighted_mean.cpp takes them to the outputs.
#include "checkers/rules/accuracy.h"
#include "checkers/rules/attention_ranges.h"
#include "checkers/rules/logit_parts.h"
#include "checkers/rules/plain_logits.h"
#include "checkers/rules/row_norms.h"
#include "checkers/rules/weighted_mean.h"

namespace tpcheck::rules {
namespace {

using namespace reference;

// The magnitudes of a block's q or k^T, with the norms of the operand's rows.
Magnitudes factor(const Grid<Mag>& cells, const RowNorms& norms, AttentionOperand operand, const Step& step) {
  RowNorms own = norms.along(static_cast<int>(step.extents.size()) - 1);
  own.axis = operand == kQueries ? 1 : 0;
  return {cells, own};
}

// Applies `rule` to each query of a block.
template <class Rule>
auto for_each_query(const AttentionScores& scores, const Grid<Mag>& errors, const Grid<Enclosure>& values,
                    const Grid<Enclosure>& outputs, const Rule& rule) {
  Grid<typename std::invoke_result_t<Rule, Query>::value_type> results(outputs.extents(), outputs.shape());
  const int64_t keys = errors.shape()[1];
  const int64_t width = outputs.shape()[1];
  for (int64_t row = 0; row < outputs.shape()[0]; ++row) {
    const auto cells = rule(Query{scores, row, errors.cells().subspan(row * keys, keys), values,
                                  outputs.cells().subspan(row * width, width)});
    std::copy(cells.begin(), cells.end(), &results[row * width]);
  }
  return results;
}

// The errors of the logits of an operation.
class LogitErrors {
 public:
  LogitErrors(const op::Accumulation& declared, const Step& step, const AttentionBlocks& blocks)
      : step_(step),
        parts_(LogitParts::of(step, blocks)),
        summation_(summation_of({}, step.operands[kQueries].computed.extents().back().hi)),
        scale_(step.operands[kScale].computed[0]),
        query_norms_(computed_norms(step.operands[kQueries])),
        key_norms_(computed_norms(step.operands[kKeys])),
        of_built_in_(built_in_score_error(step)),
        products_(step.plan.any_kernel() ? declared.products : std::nullopt),
        fp8_unit_(Fp8Unit::of(declared, summation_.length, step, 2)) {
    summation_.term_bits = step.operand_facts(kQueries).bits + step.operand_facts(kKeys).bits;
    summation_.rounds_terms = true;
    summation_.tensor_core_block = tensor_core_block({}, step, kQueries, kKeys);
  }

  Grid<Mag> of_block(const AttentionBlock& block, const AttentionScores& scores, const Grid<Enclosure>& q,
                     const Grid<Enclosure>& k) const {
    const Extents& extents = scores.dots.extents();
    const Grid<Mag> sizes = sums_of_products(factor(magnitudes(q), query_norms_, kQueries, step_),
                                             factor(magnitudes(k), key_norms_, kKeys, step_), extents);
    const auto one = [&](const Enclosure& dot, Mag size, Mag of_parts, const Enclosure& query, const Enclosure& key,
                         const Enclosure& bias) -> Mag {
      if (!may_be_visible(bias)) return 0;
      if (!is_finite(dot) || !is_finite(scale_) || may_be(bias, kPlusInfinity | kNotANumber)) return kUnbounded;
      const Enclosure exact = restricted(dot, -size.value, size.value);
      if (!of_parts.bounded()) return kUnbounded;
      const Terms terms = products_of(exact, size, query, key);
      const Mag in_f32 = max(of_scaled_dot(exact, terms, key), of_parts * magnitude(scale_));
      return with_scale_and_bias(exact, in_f32 + of_coarser_arithmetic(terms), bias);
    };
    const Grid<Enclosure> queries = collapsed(q, 1);
    const Grid<Enclosure> keys = collapsed(k, 0);
    if (!is_plain_case()) {
      const Grid<Mag> of_parts = parts_ ? parts_->errors(block, sizes) : Grid<Mag>::uniform(extents, 0);
      return map_cells(extents, one, scores.dots, sizes, of_parts, queries, keys, scores.biases);
    }
    const PlainLogits how = {summation_,
                             step_.plan,
                             magnitude(scale_),
                             of_built_in_ * magnitude(scale_),
                             least_normal_factor(step_.operand_node(kQueries).type),
                             least_normal_factor(step_.operand_node(kKeys).type)};
    Grid<Mag> errors(extents, sizes.shape());
    for (int64_t row = 0, first = 0; row < block.rows; ++row, first += block.keys) {
      const ScoreRow own = {scores.dots.cells().subspan(first, block.keys), &sizes[first], queries[row], keys.cells(),
                            scores.biases.cells().subspan(first, block.keys)};
      for (const int64_t key : find_logit_errors(how, own, &errors[first]))
        errors[first + key] = one(own.dots[key], own.sizes[key], 0, own.query, keys[key], own.biases[key]);
    }
    return errors;
  }

 private:
  bool is_plain_case() const {
    return step_.plan.vectors && !step_.operands[0].tracks_error() && !parts_ && !products_ && !fp8_unit_ &&
           is_regular(scale_) && is_plain(summation_, step_.plan);
  }

  Terms products_of(const Enclosure& exact, Mag size, const Enclosure& query, const Enclosure& key) const {
    const Enclosure product = query * key;
    const Mag reach = min(size, (size + magnitude(exact)) * 0.5);
    const Mag hidden = max(hidden_size(query.quantum, step_.operand_node(kQueries).type, magnitude(key)),
                           hidden_size(key.quantum, step_.operand_node(kKeys).type, magnitude(query)));
    return {summation_.length, min(size, magnitude(product)), reach, reach, size, product.quantum, hidden};
  }

  // What `products` and `acc = tensor_core` add to a logit. The scale, and log2(e), may come before either or after.
  // The f32 additions of the changed terms err by a little more, which `growth` covers.
  Mag of_coarser_arithmetic(const Terms& terms) const {
    if (terms.magnitude == 0 || (!products_ && !fp8_unit_)) return 0;
    const Mag scale = magnitude(scale_);
    const Mag growth =
        1 + (growth_of_sum(terms.count + 2, summation_) + kUlp) * kUlp * static_cast<double>(terms.count + 2);
    Mag error = fp8_unit_ ? fp8_unit_->error(terms, terms.largest).absolute * scale : 0;
    if (!products_) return error * growth;
    const Spills rounding = declared_spills({.products = products_}, terms.count);
    if (rounding.overflow(kUnbounded, terms.largest * max(scale * kLog2OfE, 1), step_.plan.overflows))
      return kUnbounded;
    const Drift each = rounding.once_each();
    error += (error + terms.magnitude * scale) * each.relative +
             each.floor * max(scale, 1) * static_cast<double>(terms.count);
    return error * growth;
  }

  // A user's kernel may scale q first. That rounds each factor and each product, which a flush may lose, and leaves
  // each addition its relative error alone.
  Mag of_scaled_dot(const Enclosure& exact, const Terms& terms, const Enclosure& key) const {
    const Mag size = terms.magnitude;
    const Mag reach = terms.positive;
    const Mag as_written = size == 0 ? 0 : summed(exact, terms, summation_, step_).drift.absolute * magnitude(scale_);
    if (!step_.plan.any_kernel()) return min(as_written, of_built_in_ * magnitude(scale_));
    const auto depth = static_cast<double>(summation_.length);
    const Mag roundings =
        (reach * (depth - 1) + size * 2) * kHalfUlp * growth_of_sum(summation_.length + 2, summation_);
    return max(as_written, roundings * magnitude(scale_) + (Mag(magnitude(key)) + 2) * kLeastNormal * depth);
  }

  // The built-in kernels scale and add the bias in one FMA. Others may round twice there, three times more on the way
  // to base 2, and three times in taking a block's maximum to base 2 and into a log-sum-exp.
  Mag with_scale_and_bias(const Enclosure& dot, Mag error, const Enclosure& bias) const {
    const bool any = step_.plan.any_kernel();
    const Mag scaled = Mag(magnitude(dot)) * magnitude(scale_) + error;
    const Mag size = scaled + magnitude(bias);
    const Mag highest = max(size, scaled * (any ? kLog2OfE : 1));
    const bool overflows = highest > 0x1p127 && round_unbounded(highest.value, Scalar::F32, Direction::Nearest) >
                                                    format_of(Scalar::F32).highest;
    return overflows && step_.plan.overflows ? kUnbounded : error + size * ((any ? 8 : 1) * kHalfUlp) + kLeastNormal;
  }

  const Step& step_;
  std::optional<LogitParts> parts_;
  Summation summation_;
  Enclosure scale_;
  RowNorms query_norms_;
  RowNorms key_norms_;
  Mag of_built_in_;
  std::optional<Rounding> products_;
  std::optional<Fp8Unit> fp8_unit_;
};

// How far the logits of a block's computed operands are from the ideal ones. With s the scale and ' for computed,
// s' q'k' - s q k = s' ((q' - q) k' + q (k' - k)) + (s' - s) q k. Without `with_scale`, s' is taken to be s. A mask
// that may hide other keys leaves no bound.
Grid<Mag> carried_to_logits(const AttentionScores& scores, const std::vector<Grid<Enclosure>>& ideal,
                            const std::vector<Grid<Enclosure>>& computed, const std::vector<Grid<Mag>>& errors,
                            bool with_scale, const Step& step) {
  const Extents& extents = scores.dots.extents();
  const Bound& q = step.operands[kQueries];
  const Bound& k = step.operands[kKeys];
  const Magnitudes ideal_q = factor(magnitudes(ideal[kQueries]), q.norms, kQueries, step);
  const Grid<Mag> from_q =
      sums_of_products(factor(errors[kQueries], error_norms(q), kQueries, step),
                       factor(magnitudes(computed[kKeys]), computed_norms(k), kKeys, step), extents);
  const Grid<Mag> from_k = sums_of_products(ideal_q, factor(errors[kKeys], error_norms(k), kKeys, step), extents);
  const Grid<Mag> sizes = sums_of_products(ideal_q, factor(magnitudes(ideal[kKeys]), k.norms, kKeys, step), extents);
  const bool is_bool = has_bool_mask(step.plan.program, step.node);
  const auto one = [&](Mag of_q, Mag of_k, Mag size, Mag of_mask, const Enclosure& logit) -> Mag {
    if (is_bool ? of_mask > 0 : !of_mask.bounded()) return kUnbounded;
    if (may_be(logit, kPlusInfinity | kNotANumber)) return kUnbounded;
    if (!has_reals(logit)) return 0;
    if (!with_scale) return (of_q + of_k) * magnitude(ideal[kScale][0]) + of_mask;
    return (of_q + of_k) * magnitude(computed[kScale][0]) + errors[kScale][0] * size + of_mask;
  };
  return map_cells(extents, one, from_q, from_k, sizes,
                   errors.size() > kMask ? errors[kMask] : Grid<Mag>::uniform(extents, 0), scores.logits);
}

}  // namespace

Grid<Outcome> permitted(const op::Attention& operation, const Step& step) {
  const auto stored = [](const Bound& operand) { return operand.computed.shape(); };
  const AttentionBlocks blocks(step.plan.program, step.node, each(stored, step.operands), step.scope);
  const std::vector<Grid<Enclosure>> operands = blocks.merged(each_operand(step, &Bound::computed));
  const LogitErrors errors(operation.accumulation, step, blocks);
  const Grid<Outcome> by_keys = blocks.map<Outcome>([&](const AttentionBlock& block) {
    const std::vector<Grid<Enclosure>> parts = blocks.cut(block, operands);
    const AttentionScores scores = blocks.scores(block, parts);
    return for_each_query(scores, errors.of_block(block, scores, parts[kQueries], parts[kKeys]), parts[kValues],
                          blocks.cut(block, step.exact),
                          [&](const Query& query) { return weighted_means(query, operation, step); });
  });
  const Drift by_ranges = Drift::of(built_in_attention_error(step));
  const auto sharper = [&](const Outcome& outcome, const Enclosure& exact) {
    if (!outcome.drift.absolute.bounded() || outcome.drift.absolute <= by_ranges.absolute) return outcome;
    return Outcome{intersection(outcome.allowed, widened(exact, by_ranges)), by_ranges};
  };
  return map_cells(step.extents, sharper, by_keys, step.exact);
}

Grid<Drift> carried(const op::Attention&, const Step& step) {
  const auto stored = [](const Bound& operand) {
    return broadcast(broadcast(operand.computed.shape(), operand.ideal.shape()), operand.drift.shape());
  };
  const AttentionBlocks blocks(step.plan.program, step.node, each(stored, step.operands), step.scope);
  const std::vector<Grid<Enclosure>> ideal = blocks.merged(each_operand(step, &Bound::ideal));
  const std::vector<Grid<Enclosure>> computed = blocks.merged(each_operand(step, &Bound::computed));
  const auto error_of = [](const Bound& operand) { return error_magnitudes(operand).cells; };
  const std::vector<Grid<Mag>> errors = blocks.merged(each(error_of, step.operands));
  const auto drifts = [&](bool with_scale) {
    return blocks.map<Drift>([&](const AttentionBlock& block) {
      const std::vector<Grid<Enclosure>> parts = blocks.cut(block, ideal);
      const std::vector<Grid<Mag>> part_errors = blocks.cut(block, errors);
      const AttentionScores scores = blocks.scores(block, parts);
      const auto either_way = [](Mag error) { return between(-error.value, error.value); };
      const Grid<Enclosure> value_errors = map_cells(parts[kValues].extents(), either_way, part_errors[kValues]);
      return for_each_query(
          scores, carried_to_logits(scores, parts, blocks.cut(block, computed), part_errors, with_scale, step),
          parts[kValues], weighted_sums(scores, parts[kValues]),
          [&](const Query& query) { return weighted_mean_drifts(query, value_errors); });
    });
  };
  Grid<Drift> together = drifts(true);
  if (errors[kScale][0] == 0) return together;
  // The scale's error is the same for all logits, so it costs far less if it is taken last, on its own.
  const Enclosure values = hull_of(step.operands[kValues].computed.cells());
  const Mag of_scale = farthest(values, values) * share_moved_by_scale(step);
  const auto sharper = [&](const Drift& all, const Drift& others) {
    return all.absolute.bounded() ? Drift::of(min(all.absolute, others.absolute + of_scale)) : all;
  };
  return map_cells(step.extents, sharper, together, drifts(false));
}

}  // namespace tpcheck::rules
