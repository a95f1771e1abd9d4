#include <fmt/format.h>

#include <algorithm>

#include "checkers/report/audit_report.h"
#include "checkers/report/digits.h"
#include "checkers/report/document.h"
#include "core/byte_size.h"
#include "numeric/format.h"

namespace tpcheck {
namespace {

constexpr size_t kBrief = 8;

Cell size_cell(int64_t bytes) { return {size_text(bytes), static_cast<double>(bytes)}; }
Cell shape_cell(const std::vector<int64_t>& shape, int64_t count) {
  return {fmt::format("{}", fmt::join(shape, " x ")), static_cast<double>(count)};
}
Cell bits_cell(double bits) { return std::isinf(bits) ? Cell("-") : Cell(fmt::format("{:.1f}", bits), bits); }
Cell bound_cell(double bound) { return {rounded_up(bound), bound}; }

Section shares_of(const ModelReport& model) {
  Table table = {{"tensor", "type", "share", "KL"}, {}, kBrief};
  for (const ModelReport::Uniform& uniform : model.uniform) table.columns.push_back("KL in " + uniform.type);
  for (const ShareReport& share : model.shares) {
    std::vector<Cell>& row =
        table.rows.emplace_back(std::vector<Cell>{share.tensor, share.type, percent(share.share), figure(share.kl)});
    for (const ModelReport::Uniform& uniform : model.uniform) {
      const auto own = std::ranges::find(share.kl_in, uniform.type, &NamedFigures::value_type::first);
      row.push_back(own == share.kl_in.end() ? "-" : figure(own->second));
    }
  }
  return {"Tensors by their share of the error", "estimated",
          fmt::format("A matrix also answers for the rounding of its input. These estimates add up to {:.4g}, and the "
                      "run measured {:.4g}.",
                      model.estimated_kl, model.logits.value().kl),
          table};
}

Section uniform_of(const ModelReport& model) {
  Table table = {{"matrices in", "size", "KL"}, {}, model.uniform.size()};
  for (const ModelReport::Uniform& uniform : model.uniform)
    table.rows.push_back({uniform.type, size_cell(uniform.bytes), figure(uniform.kl)});
  return {"One type for all matrices", "estimated", "With vectors and hidden states in f32.", table};
}

Section proposal_of(const Proposal& proposal) {
  Table table = {{"tensor", "type"}};
  for (const auto& [tensor, type] : proposal.types) table.rows.push_back({tensor, type});
  return {"Proposed types", "measured",
          fmt::format("They take {}. Their run has a KL divergence of {:.4g}, and the top token agrees in {}.",
                      size_text(proposal.bytes), proposal.measured.kl, percent(proposal.measured.top1).text),
          table};
}

Section layers_of(const ModelReport& model) {
  Table table = {{"layer", "own", "own, largest", "own is", "accumulated", "accumulated, largest", "accumulated is"}};
  for (const LayerReport& layer : model.layers) {
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell(layer.name, static_cast<double>(table.rows.size())));
    for (const LayerReport::Error& error : {layer.own, layer.accumulated})
      row.insert(row.end(), {percent(error.figures.relative), figure(error.figures.largest),
                             error.is_certain ? "certain" : "not certain"});
  }
  return {"Layers", "measured", "A relative error is the root mean square, over the tokens, of each token's own.",
          table};
}

Section proofs_of(const ModelReport& model) {
  using enum LayerReport::Overflow;
  Table table = {{"layer", "free of overflow", "inputs from", "to", "no value above"}};
  for (const LayerReport& layer : model.layers) {
    const auto [lo, hi] = layer.proved_inputs;
    table.rows.push_back({{layer.name, static_cast<double>(table.rows.size())},
                          layer.overflow == NotProved      ? "not proved: " + layer.doubt
                          : layer.overflow == NeverInRange ? "for inputs in this range"
                                                           : "for any tokens",
                          figure(lo),
                          figure(hi),
                          layer.overflow == NotProved ? "-" : bound_cell(layer.proved_peak)});
  }
  return {
      "Overflow", "proved",
      fmt::format("For the built-in kernels on {}, these weights and {} tokens.", model.target, model.tokens.size()),
      table};
}

Section activations_of(const ModelReport& model) {
  Table table = {{"tensor", "type", "least", "greatest", "rms", "peak / rms", "f16 headroom, bits"}};
  for (const ActivationReport& activation : model.activations) {
    const ValueFigures& values = activation.values;
    table.rows.push_back({{activation.name, static_cast<double>(table.rows.size())},
                          activation.type,
                          figure(values.lo),
                          figure(values.hi),
                          figure(values.rms),
                          figure(values.peak() / values.rms),
                          bits_cell(std::log2(format_of(Scalar::F16).highest / values.peak()))});
  }
  return {"Activations", "measured", "The ranges that these tokens reached, and the same as declarations.",
          table,         {},         model.declarations};
}

Section weights_of(const std::vector<WeightReport>& weights) {
  Table table = {{"tensor", "type", "shape", "least", "greatest", "rms", "outliers", "not finite"}};
  for (const auto& entry : weights[0].headroom) table.columns.push_back(entry.first + " headroom");
  table.columns.insert(table.columns.end(),
                       {"record overflows", "record flushes", "coarseness", "from the original", "at most"});
  for (const WeightReport& weight : weights) {
    const ValueFigures& values = weight.values;
    std::vector<Cell> row = {weight.name,
                             weight.type,
                             shape_cell(weight.shape, values.count),
                             figure(values.lo),
                             figure(values.hi),
                             figure(values.rms),
                             whole(weight.outliers),
                             whole(values.nans + values.infinities)};
    for (const auto& entry : weight.headroom) row.push_back(bits_cell(entry.second));
    row.insert(row.end(), {whole(weight.lost_in_record), whole(weight.flushed_in_record), percent(weight.coarseness),
                           weight.against ? percent(weight.against->error.relative) : "-",
                           weight.against ? figure(weight.against->error.largest) : "-"});
    table.rows.push_back(std::move(row));
  }
  return {"Weights", "measured",
          "An outlier is beyond 6 times the rms. Headroom is in bits below a format's largest value. A half-precision "
          "record has f16 and i16. "
          "Coarseness is the error that the gaps between neighbouring values imply.",
          table};
}

template <class CellOf>
Table by_format(const std::vector<WeightReport>& weights, const CellOf& cell_of) {
  Table table = {{"tensor"}};
  for (const WeightReport& weight : weights) {
    for (const WeightReport::InFormat& format : weight.formats) {
      if (std::ranges::count(table.columns, format.format) == 0) table.columns.push_back(format.format);
    }
  }
  for (const WeightReport& weight : weights) {
    if (weight.formats.empty()) continue;
    std::vector<Cell>& row = table.rows.emplace_back(table.columns.size(), Cell("-"));
    row[0] = weight.name;
    for (const WeightReport::InFormat& format : weight.formats)
      row[std::ranges::find(table.columns, format.format) - table.columns.begin()] = cell_of(format);
  }
  return table;
}

Section lines_of(const std::vector<LineError>& lines) {
  Table table = {{"line", "tensor", "largest error", "rms error", "certain"}, {}, 4 * kBrief};
  for (const LineError& line : lines)
    table.rows.push_back({whole(line.location.line), line.tensor, figure(line.largest), figure(line.rms),
                          line.is_certain ? "yes" : "at least"});
  return {"Error by line", "measured", fmt::format("On the program's data, on {}.", lines[0].target), table};
}

Section drifts_of(const std::vector<StateDrift>& drifts) {
  Table table = {{"tensor", "state in", "after step", "largest error", "rms error", "certain"}, {}, kBrief};
  for (const StateDrift& drift : drifts) {
    const DriftPoint& last = drift.points.back();
    table.rows.push_back({drift.tensor, drift.state_type, whole(last.step), figure(last.error), figure(last.rms),
                          last.is_certain ? "yes" : "at least"});
  }
  return {"State drift", "measured", "At the last step.", table};
}

}  // namespace

std::vector<Section> tables_of_audit(const ProgramReport& report) {
  using InFormat = WeightReport::InFormat;
  std::vector<Section> sections;
  if (!report.audit) return sections;
  const AuditReport& audit = *report.audit;
  if (const auto& model = audit.model) {
    if (model->logits) sections = {shares_of(*model), uniform_of(*model)};
    if (model->proposal) sections.push_back(proposal_of(*model->proposal));
    sections.insert(sections.end(), {layers_of(*model), proofs_of(*model), activations_of(*model)});
  }
  if (const auto& weights = audit.weights; !weights.empty()) {
    sections.insert(sections.end(),
                    {weights_of(weights),
                     {"Relative rms error in each format", "measured", "fp8 has one scale for the tensor.",
                      by_format(weights, [](const InFormat& x) { return percent(x.measured.relative); })},
                     {"Largest error in each format", "measured", "",
                      by_format(weights, [](const InFormat& x) { return figure(x.measured.largest); })},
                     {"Worst-case error in each format", "proved", "For any values in the tensor's range.",
                      by_format(weights, [](const InFormat& x) { return bound_cell(x.worst_case); })}});
  }
  if (!audit.lines.empty()) sections.push_back(lines_of(audit.lines));
  if (!audit.drifts.empty()) sections.push_back(drifts_of(audit.drifts));
  std::erase_if(sections, [](const Section& section) { return section.table->rows.empty(); });
  return sections;
}

}  // namespace tpcheck
