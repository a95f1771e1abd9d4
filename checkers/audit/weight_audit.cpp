#include "checkers/audit/weight_audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "checkers/audit/weight_figures.h"

namespace tpcheck::auditing {
namespace {

// A tensor is too coarse if it errs by this share of its values, and by this many times what nine in ten matrices keep
// to. So a type that a mixture gives to many is no exception.
constexpr double kCoarse = 0.03;
constexpr double kTimesUsual = 3;
// A quantizer errs less than one that stores zeros, and shuffled values by sqrt(2).
constexpr double kUnrelated = 1.05;
// Fewer values tell little of their step.
constexpr int64_t kFewestForGaps = 1024;
constexpr size_t kMostNamed = 5;

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::string some_of(const std::vector<std::string>& names) {
  const auto end = names.begin() + static_cast<int64_t>(std::min(names.size(), kMostNamed));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : fmt::format(" and {} more", names.end() - end));
}

std::optional<WeightReport::Against> compared(const Weight& weight, const Weights& weights, const Weights& original) {
  const Weight* source = counterpart(weight, original);
  if (source == nullptr) return std::nullopt;
  const bool are_alike = weights.is_gguf == original.is_gguf;
  const int64_t length = std::max(weights.interleaved_length(), original.interleaved_length());
  const StoredTensor values = are_alike ? weight.stored : weights.in_ggml_layout(weight, length);
  const StoredTensor exact = are_alike ? source->stored : original.in_ggml_layout(*source, length);
  if (without_ones(values.shape) != without_ones(exact.shape)) return std::nullopt;
  const auto is_view = [](const StoredTensor& tensor, const Weight& of) {
    return tensor.bytes.bytes().data() == of.stored.bytes.bytes().data();
  };
  const ErrorFigures error = difference(values, exact, is_view(values, weight) && is_view(exact, *source));
  original.release(*source);
  // Converters of other architectures may rearrange or shift a tensor in ways that are not known here.
  const bool is_known = are_alike || length > 0 || weights.architecture == "gpt2" || original.architecture == "gpt2";
  if (!is_known && error.relative > (values.shape.size() < 2 ? kCoarse : kUnrelated)) return std::nullopt;
  return {{source->name, error}};
}

std::optional<double> stored_error(const WeightReport& weight) {
  if (weight.values.nans + weight.values.infinities > 0) return std::nullopt;
  if (weight.against)
    return std::isfinite(weight.against->error.relative) ? std::optional(weight.against->error.relative) : std::nullopt;
  return weight.values.count >= kFewestForGaps ? weight.coarseness : std::nullopt;
}

std::vector<Finding> coarse_tensors(const std::vector<WeightReport>& weights, const Location& file) {
  std::vector<double> of_matrices;
  std::vector<std::pair<double, const WeightReport*>> suspects;
  for (const WeightReport& weight : weights) {
    const std::optional<double> error = stored_error(weight);
    if (error && weight.shape.size() >= 2) of_matrices.push_back(*error);
    if (error >= kCoarse) suspects.emplace_back(-*error, &weight);
  }
  std::ranges::sort(of_matrices);
  std::ranges::sort(suspects);
  const double usual = of_matrices.empty() ? 0 : of_matrices[(of_matrices.size() - 1) * 9 / 10];
  std::vector<Finding> findings;
  for (const auto& [negated, weight] : suspects) {
    if (-negated < kTimesUsual * usual) continue;
    findings.push_back(
        {.kind = FindingKind::Coarse,
         .message = fmt::format(
             "{} in {} is far coarser than the other tensors: {} {:.3g}% rms, and most matrices keep to {:.3g}%",
             weight->name, weight->type,
             weight->against ? "it differs from the original by" : "the gaps between its values imply an error of",
             -100 * negated, 100 * usual),
         .source = file,
         .tensor = weight->name});
  }
  return findings;
}

std::optional<Finding> overflow_of(const WeightFigures& figures, const Usage& usage) {
  const WeightReport& weight = figures.report;
  if (figures.not_finite) {
    return {{.kind = FindingKind::NonFinite,
             .message = *figures.not_finite,
             .details = {{"values", fmt::format("{} NaN and {} infinite, of {}", weight.values.nans,
                                                weight.values.infinities, weight.values.count)}}}};
  }
  if (usage.half_record && figures.lost_in_record) {
    return {{.kind = FindingKind::NonFinite,
             .message = fmt::format("{}, which overflows a half-precision record", *figures.lost_in_record),
             .details = {{"values", fmt::format("{} of {}", weight.lost_in_record, weight.values.count)}}}};
  }
  for (const WeightReport::InFormat& format : weight.formats) {
    if (!usage.matrices || format.format != name_of(*usage.matrices) || std::isfinite(format.measured.rms)) continue;
    if (weight.shape.size() < 2 && std::holds_alternative<BlockFormat>(*usage.matrices)) continue;
    return {{.kind = FindingKind::NonFinite,
             .message =
                 fmt::format("{} reaches {:g}, which overflows {}", weight.name, weight.values.peak(), format.format)}};
  }
  return std::nullopt;
}

}  // namespace

TensorAudit audit_tensor(const Weight& weight, const Weights& weights, const Weights* original, const Usage& usage) {
  WeightFigures figures = figures_of(weight);
  std::vector<Finding> findings;
  if (std::optional<Finding> finding = overflow_of(figures, usage)) {
    finding->source = {weights.path.string()};
    finding->tensor = weight.name;
    findings.push_back(std::move(*finding));
  }
  if (original != nullptr) figures.report.against = compared(weight, weights, *original);
  if (const auto& against = figures.report.against; against && std::isinf(against->error.rms)) {
    if (const std::optional<std::string> fault = figures_of(*counterpart(weight, *original)).not_finite)
      findings.push_back(
          {FindingKind::NonFinite, "in the original, " + *fault, {original->path.string()}, against->name});
  }
  weights.release(weight);
  return {std::move(figures.report), std::move(findings)};
}

std::vector<std::vector<size_t>> balanced_parts(const Weights& weights, int64_t count) {
  const auto bytes_at = [&](size_t index) { return weights.all[index].stored.bytes.bytes().size(); };
  std::vector<size_t> largest_first(weights.all.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), bytes_at);
  std::vector<std::vector<size_t>> parts(std::min<size_t>(count, weights.all.size()));
  std::vector<size_t> loads(parts.size());
  for (const size_t index : largest_first) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += bytes_at(index) + 1;
    parts[lightest - loads.begin()].push_back(index);
  }
  for (std::vector<size_t>& part : parts) std::ranges::sort(part);
  return parts;
}

std::vector<WeightReport> report_weights(TensorAudits audits, const Weights& weights, const Weights* original,
                                         const Usage& usage, ProgramReport& report) {
  const Location file = {weights.path.string()};
  std::vector<WeightReport> all;
  std::vector<std::string> unmatched;
  std::vector<std::string> beyond_half;
  for (auto& entry : audits) {
    const WeightReport& weight = all.emplace_back(std::move(entry.second.report));
    std::ranges::move(entry.second.findings, std::back_inserter(report.findings));
    if (weight.lost_in_record > 0 && !usage.half_record) beyond_half.push_back(weight.name);
    if (original != nullptr && !weight.against) unmatched.push_back(weight.name);
  }
  if (original != nullptr && unmatched.size() == weights.all.size()) {
    throw InputError(
        {original->path.string()},
        fmt::format("it is not the original of {}: no tensor has the same name and shape in both", file.file));
  }
  std::ranges::move(coarse_tensors(all, file), std::back_inserter(report.findings));
  for (const auto& [name, cause] : weights.unreadable)
    report.findings.push_back(
        {FindingKind::Unsupported, fmt::format("{} was not audited: {}", name, cause), file, name});
  if (!beyond_half.empty()) report.notes.push_back("a half-precision record would overflow in " + some_of(beyond_half));
  if (!unmatched.empty())
    report.notes.push_back("the original has no tensor of the same name, shape and layout for " + some_of(unmatched));
  return all;
}

}  // namespace tpcheck::auditing
