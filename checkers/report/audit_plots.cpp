#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "checkers/report/audit_report.h"
#include "checkers/report/document.h"
#include "numeric/format.h"

namespace tpcheck {
namespace {

Section errors_by_layer(const ModelReport& model) {
  Plot plot = {.y_label = "relative error", .series = {{"own"}, {"accumulated"}}};
  for (const LayerReport& layer : model.layers) {
    const auto x = static_cast<double>(plot.labels.size());
    plot.series[0].points.emplace_back(x, layer.own.figures.relative);
    plot.series[1].points.emplace_back(x, layer.accumulated.figures.relative);
    plot.labels.push_back(layer.name);
  }
  return {"Error by layer",
          "measured",
          "A layer's own error is against the reference on the input that it received.",
          {},
          plot};
}

// The first whole part of a name that is a number is its layer.
std::optional<std::pair<int, std::string>> layer_and_role(const std::string& name) {
  constexpr size_t kMostDigits = 6;
  for (size_t start = 0, end = 0; (end = name.find('.', start)) != std::string::npos; start = end + 1) {
    if (end == start || end - start > kMostDigits || name.find_first_not_of("0123456789", start) != end) continue;
    const std::string role = name.substr(end + 1);
    return {{std::stoi(name.substr(start, end - start)),
             role.ends_with(".weight") ? role.substr(0, role.rfind('.')) : role}};
  }
  return std::nullopt;
}

// The colours span three decades below the largest value, or all that there are. Activations join the layer of their
// number.
std::optional<Table> heat_map(const NamedFigures& figures) {
  constexpr size_t kMostRoles = 64;
  std::map<int, std::map<std::string, double>> layers;
  std::vector<std::string> roles;
  double least = kInfinity;
  double most = 0;
  for (const auto& [name, value] : figures) {
    const auto place = layer_and_role(name);
    if (!place || (roles.size() == kMostRoles && std::ranges::count(roles, place->second) == 0)) continue;
    if (std::ranges::count(roles, place->second) == 0) roles.push_back(place->second);
    double& cell = layers[place->first][place->second];
    cell = std::max(cell, value);
    if (value > 0 && std::isfinite(value))
      std::tie(least, most) = std::pair(std::min(least, value), std::max(most, value));
  }
  if (layers.empty()) return std::nullopt;
  std::ranges::sort(roles);
  least = std::clamp(least, most / 1000, most / 2);
  Table table = {.columns = {"layer"}, .is_heat_map = true};
  table.columns.insert(table.columns.end(), roles.begin(), roles.end());
  for (const auto& [layer, values] : layers) {
    std::vector<Cell>& row = table.rows.emplace_back(1, whole(layer));
    for (const std::string& role : roles) {
      Cell& cell = row.emplace_back(values.contains(role) ? percent(values.at(role)) : "");
      if (cell.key && *cell.key < 0.1) cell.text = *cell.key < 5e-5 ? "0%" : fmt::format("{:.2f}%", 100 * *cell.key);
      if (cell.key > 0)
        cell.heat =
            std::isinf(*cell.key) ? 1 : std::clamp(std::log(*cell.key / least) / std::log(most / least), 0.0, 1.0);
    }
  }
  return table;
}

Section heat_of_shares(const ModelReport& model) {
  NamedFigures figures;
  for (const ShareReport& share : model.shares) figures.emplace_back(share.tensor, share.share);
  return {"Where the error comes from", "estimated", "Each tensor's share of the KL divergence.", heat_map(figures)};
}

Section heat_of_weights(const std::vector<WeightReport>& weights) {
  const bool has_original = std::ranges::any_of(weights, [](const WeightReport& x) { return x.against.has_value(); });
  NamedFigures figures;
  for (const WeightReport& weight : weights) {
    if (weight.shape.size() < 2) continue;
    const auto format = std::ranges::find(weight.formats, "q4_0", &WeightReport::InFormat::format);
    if (weight.against) figures.emplace_back(weight.name, weight.against->error.relative);
    if (!has_original && format != weight.formats.end()) figures.emplace_back(weight.name, format->measured.relative);
  }
  return {"Error of the weights", "measured",
          has_original ? "The relative rms difference of each matrix from the original."
                       : "The relative rms error that each matrix would have in q4_0.",
          heat_map(figures)};
}

template <class Tensors>
Section histograms(const std::string& what, const Tensors& tensors) {
  Plot plot = {Plot::Kind::Histogram, "magnitude", "values"};
  const auto add = [&](const std::string& name, const Histogram& histogram) {
    Plot::Series& series = plot.series.emplace_back(Plot::Series{name});
    for (int bin = 0; bin < std::ssize(histogram.counts); ++bin) {
      if (histogram.counts[bin] > 0)
        series.points.emplace_back(bin + Histogram::kFirstExponent + 0.5, histogram.counts[bin]);
    }
  };
  Histogram all;
  for (const auto& tensor : tensors)
    std::ranges::transform(all.counts, tensor.values.histogram.counts, all.counts.begin(), std::plus());
  add("all " + what, all);
  for (const auto& tensor : tensors) add(tensor.name, tensor.values.histogram);
  plot.marks = {{"f16 least", spacing_exponent(Scalar::F16, 0)},
                {"f16, e5m2 normal", format_of(Scalar::F16).min_exponent},
                {"e4m3 least", spacing_exponent(Scalar::E4M3, 0)},
                {"e4m3 normal", format_of(Scalar::E4M3).min_exponent},
                {"e4m3 largest", std::log2(format_of(Scalar::E4M3).highest)},
                {"f16, e5m2 largest", std::log2(format_of(Scalar::F16).highest)}};
  return {fmt::format("Magnitudes of the {}", what),
          "measured",
          "Beside the limits of the narrow formats, without a scale. bf16 and f32 reach from 2^-126 to 2^128.",
          {},
          plot};
}

Section drift_by_step(const std::vector<StateDrift>& drifts) {
  Plot plot = {Plot::Kind::LogarithmicLines, "step", "largest error"};
  for (const StateDrift& drift : drifts) {
    Plot::Series& series =
        plot.series.emplace_back(Plot::Series{fmt::format("{}, state in {}", drift.tensor, drift.state_type)});
    for (const DriftPoint& point : drift.points) series.points.emplace_back(point.step, point.error);
  }
  return {"Drift by step",
          "measured",
          "On the program's data, with each state that accumulates in f32 and in bf16.",
          {},
          plot};
}

Section errors_by_line(const std::vector<LineError>& lines) {
  Plot plot = {.y_label = "error", .series = {{"largest"}, {"rms"}}};
  for (const LineError& line : lines) {
    const auto x = static_cast<double>(plot.labels.size());
    plot.series[0].points.emplace_back(x, line.largest);
    plot.series[1].points.emplace_back(x, line.rms);
    plot.labels.push_back(fmt::format("{}: {}", line.location.line, line.tensor));
  }
  return {"Error along the program",
          "measured",
          "The error that each named tensor has accumulated, on the program's data.",
          {},
          plot};
}

}  // namespace

std::vector<Section> plots_of_audit(const ProgramReport& report) {
  std::vector<Section> sections;
  if (!report.audit) return sections;
  const AuditReport& audit = *report.audit;
  if (audit.model) sections.push_back(errors_by_layer(*audit.model));
  if (audit.model && audit.model->estimated_kl > 0) sections.push_back(heat_of_shares(*audit.model));
  if (!audit.weights.empty())
    sections.insert(sections.end(), {heat_of_weights(audit.weights), histograms("weights", audit.weights)});
  if (audit.model) sections.push_back(histograms("activations", audit.model->activations));
  if (!audit.lines.empty()) sections.push_back(errors_by_line(audit.lines));
  if (!audit.drifts.empty()) sections.push_back(drift_by_step(audit.drifts));
  std::erase_if(sections, [](const Section& section) { return !section.table && !section.plot; });
  return sections;
}

}  // namespace tpcheck
