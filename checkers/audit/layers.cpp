#include "checkers/audit/layers.h"

#include <fmt/core.h>

#include "checkers/audit/figures.h"
#include "checkers/audit/overflow.h"
#include "data/encoded.h"
#include "reference/evaluate.h"
#include "reference/ideal.h"

namespace tpcheck::auditing {
namespace {

// An error is certain if the reference's enclosures are narrower than this share of its largest value.
constexpr double kWidthOfCertain = 1e-3;

Tensor middles_of(const Grid<Enclosure>& grid) {
  return Tensor::rounded(Scalar::F64, grid.shape(), reference::representatives(grid));
}

double widest_of(const Grid<Enclosure>& grid) {
  double widest = 0;
  for (const Enclosure& x : grid.cells()) widest = std::max(widest, is_finite(x) ? x.hi - x.lo : kInfinity);
  return widest;
}

// A first token can be a thousand times as large as the rest, so the relative error is taken for each token.
class TokenErrors {
 public:
  // The enclosure holds the ideal, or is missing.
  void add(const Tensor& computed, const Tensor& ideal, const Grid<Enclosure>* enclosure) {
    const StoredTensor a = {computed.shape(), std::nullopt, computed};
    const StoredTensor b = {ideal.shape(), std::nullopt, ideal};
    of_tokens_.resize(a.shape[0]);
    for (int64_t row = 0; row < a.shape[0]; ++row)
      of_tokens_[row].add({rows_of(a, row, 1).bytes, rows_of(b, row, 1).bytes});
    widest_ = std::max(widest_, enclosure == nullptr ? kInfinity : widest_of(*enclosure));
  }

  LayerReport::Error error() const {
    ErrorSums all;
    double squares = 0;
    for (const ErrorSums& token : of_tokens_) {
      all.add(token);
      const double relative = token.figures().relative;
      squares += relative * relative;
    }
    ErrorFigures figures = all.figures();
    figures.relative = std::sqrt(squares / static_cast<double>(of_tokens_.size()));
    return {figures, std::isfinite(widest_) && widest_ <= kWidthOfCertain * figures.largest + 0x1p-40};
  }

 private:
  std::vector<ErrorSums> of_tokens_;
  double widest_ = 0;
};

// A norm whose sum of squares overflows gives zeros, which are finite.
int64_t overflowing_rows(const op::Normalize& norm, const Tensor& x) {
  if (ValueSums(x).figures().peak() < 0x1p40) return 0;
  int64_t count = 0;
  for (int64_t first = 0, length = x.shape().back(); first < x.size(); first += length) {
    double mean = 0;
    double squares = 0;
    for (int64_t i = first; i < first + length && norm.kind == op::Normalize::Kind::LayerNorm; ++i)
      mean += x.value(i) / static_cast<double>(length);
    for (int64_t i = first; i < first + length; ++i) squares += (x.value(i) - mean) * (x.value(i) - mean);
    count += squares > format_of(Scalar::F32).highest ? 1 : 0;
  }
  return count;
}

std::optional<Finding> first_overflow(const Stage& stage, const Stage::Values& values) {
  double before = 0;
  for (const auto& [id, tensor] : values) {
    const Node& node = stage.program.nodes[id];
    if (stage.weight_at(id) != nullptr) continue;
    const ValueFigures figures = ValueSums(tensor).figures();
    const auto* norm = std::get_if<op::Normalize>(&node.operation);
    const int64_t sums =
        norm != nullptr && values.contains(node.operands[0]) ? overflowing_rows(*norm, values.at(node.operands[0])) : 0;
    if (figures.nans + figures.infinities + sums == 0) continue;
    for (const NodeId operand : node.operands) {
      if (values.contains(operand)) before = std::max(before, ValueSums(values.at(operand)).figures().peak());
    }
    return Finding{.kind = FindingKind::NonFinite,
                   .message = fmt::format(
                       "{} overflows: `{}` of values up to {:.4g} gives {} {} that are infinite or NaN",
                       stage.name_of(id), tpcheck::name_of(node.operation), before,
                       sums > 0 ? sums : figures.nans + figures.infinities, sums > 0 ? "sums of squares" : "results"),
                   .tensor = stage.name_of(id),
                   .details = {{"program", "models/" + to_string(node.location)}}};
  }
  return std::nullopt;
}

// A rounding to f32 of a narrower value keeps that one's type.
std::string type_at(const Program& program, NodeId id) {
  while (program.nodes[id].type == Scalar::F32 && is_rounding(program.nodes[id].operation))
    id = program.nodes[id].operands[0];
  return std::string(tpcheck::name_of(program.nodes[id].type));
}

class Sweep {
 public:
  Sweep(const Setup& setup, const Precision& precision, ModelReport& report)
      : setup_(setup),
        precision_(precision),
        report_(report),
        proofs_(setup, precision),
        trace_{{embedded(setup, precision)},
               {std::ssize(setup.tokens), setup.model.vocabulary},
               {std::ssize(setup.tokens), setup.model.vocabulary}},
        ideal_(values_of(
            setup.model.ideal(kEmbedding, [&](const StoredTensor& table) { return rows_at(table, setup.tokens); }))),
        enclosure_(reference::enclose(ideal_)) {}

  Trace run() && {
    for (const Call& call : body_of(setup_.model)) {
      if (!trace_.overflow) take({call});
    }
    if (!trace_.overflow) take(head_of(setup_.model));
    return std::move(trace_);
  }

 private:
  // One layer, or all the parts of the logits.
  void take(const std::vector<Call>& calls) {
    setup_.progress("running " + calls[0].name);
    LayerReport layer = {calls[0].name};
    const Tensor x = trace_.inputs.back();
    std::vector<Grid<Enclosure>> inputs = {reference::enclose(x), reference::enclose(ideal_)};
    if (enclosure_) inputs.push_back(*enclosure_);
    TokenErrors own;
    TokenErrors accumulated;
    std::map<int, ValueSums> ranges;
    for (const Call& call : calls) {
      const Stage stage(setup_, precision_, call);
      Stage::Values values;
      std::vector<Grid<Enclosure>> ideals;
      parallel_for(2, 1, [&](int64_t job, int64_t) {
        if (job == 0) return proofs_.prove(stage, ValueSums(x).figures().peak(), layer);
        values = stage.run(x, Detail::Everything);
        ideals = stage.ideals(inputs);
      });
      if ((trace_.overflow = first_overflow(stage, values))) return;
      const Tensor y = as_floats(values.at(stage.output));
      const Tensor ideal = middles_of(ideals[1]);
      own.add(y, middles_of(ideals[0]), ideals.data());
      accumulated.add(y, ideal, enclosure_ ? &ideals[2] : nullptr);
      add_ranges(stage, values, ranges, &call == &calls.back());
      if (call.rows) {
        trace_.computed.set(call.rows->first, y);
        trace_.ideal.set(call.rows->first, ideal);
        continue;
      }
      trace_.inputs.push_back(y);
      ideal_ = ideal;
      enclosure_ = accumulated.error().is_certain ? std::optional(ideals[2]) : std::nullopt;
    }
    proofs_.next_layer();
    layer.own = own.error();
    layer.accumulated = accumulated.error();
    report_.layers.push_back(std::move(layer));
  }

  void add_ranges(const Stage& stage, const Stage::Values& values, std::map<int, ValueSums>& ranges, bool is_last) {
    for (const int index : stage.activations()) {
      const NodeId node = stage.program.tensors[index].node;
      if (!values.contains(node)) continue;
      ranges[index].add(ValueSums(values.at(node)));
      const ValueFigures figures = ranges[index].figures();
      Shape shape = values.at(node).shape();
      shape.back() = shape.back() * figures.count / values.at(node).size();
      if (is_last) report_.activations.push_back({stage.name_of(node), type_at(stage.program, node), shape, figures});
    }
  }

  const Setup& setup_;
  const Precision& precision_;
  ModelReport& report_;
  OverflowProofs proofs_;
  Trace trace_;
  // The reference's hidden state: in f64 from layer to layer, and enclosed for as long as that tells something.
  Tensor ideal_;
  std::optional<Grid<Enclosure>> enclosure_;
};

}  // namespace

Trace measure_layers(const Setup& setup, const Precision& precision, ModelReport& report) {
  return Sweep(setup, precision, report).run();
}

Logits run_kernels(const Setup& setup, const Precision& precision) {
  Tensor x = embedded(setup, precision);
  const auto result_of = [&](const Call& call) {
    const Stage stage(setup, precision, call);
    return stage.run(x, Detail::Subjects).at(stage.output);
  };
  for (const Call& call : body_of(setup.model)) x = result_of(call);
  Logits logits(std::ssize(setup.tokens), setup.model.vocabulary);
  for (const Call& call : head_of(setup.model)) logits.set(call.rows->first, result_of(call));
  return logits;
}

}  // namespace tpcheck::auditing
