// The few sentences that an audit begins with.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "checkers/report/audit_report.h"
#include "checkers/report/document.h"
#include "core/byte_size.h"

namespace tpcheck {
namespace {

using Sentences = std::vector<Sentence>;

// "166 in q5_0, 61 in f32"
std::string counted(const std::vector<std::string>& types) {
  std::map<std::string, int> counts;
  for (const std::string& type : types) ++counts[type];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [type, count] : counts) parts.push_back(fmt::format("{} in {}", count, type));
  return fmt::format("{}", fmt::join(parts, ", "));
}

void conclude_weights(const std::vector<WeightReport>& weights, Sentences& out) {
  if (weights.empty()) return;
  int64_t values = 0;
  int64_t bytes = 0;
  int64_t not_finite = 0;
  std::vector<std::string> types;
  std::vector<std::pair<double, std::string>> errors;
  for (const WeightReport& weight : weights) {
    values += weight.values.count;
    bytes += weight.bytes;
    not_finite += weight.values.nans + weight.values.infinities;
    types.push_back(weight.type);
    if (weight.against && weight.shape.size() >= 2) errors.emplace_back(weight.against->error.relative, weight.name);
  }
  const WeightReport& largest =
      *std::ranges::max_element(weights, {}, [](const WeightReport& x) { return x.values.peak(); });
  out.push_back(
      {"measured",
       fmt::format("{} values take {}, in {} tensors ({}). {} are infinite or NaN. The largest is {:.4g}, in {}.",
                   values, size_text(bytes), weights.size(), counted(types), not_finite, largest.values.peak(),
                   largest.name)});
  if (errors.empty()) return;
  std::ranges::sort(errors);
  out.push_back({"measured",
                 fmt::format("The matrices differ from the original by {} rms in the median, and by {} at most, in {}.",
                             percent(errors[errors.size() / 2].first).text, percent(errors.back().first).text,
                             errors.back().second)});
}

void conclude_overflow(const ModelReport& model, Sentences& out) {
  using enum LayerReport::Overflow;
  const auto count = [&](LayerReport::Overflow kind) {
    return std::ranges::count(model.layers, kind, &LayerReport::overflow);
  };
  if (const auto any = count(NeverForAnyTokens); any > 0) {
    out.push_back({"proved", fmt::format("No prompt of {} tokens can make {} overflow.", model.tokens.size(),
                                         model.logits && any == std::ssize(model.layers)
                                             ? "any layer"
                                             : fmt::format("the layers up to {}", model.layers[any - 1].name))});
  }
  if (count(NeverInRange) > 0)
    out.push_back({"proved", fmt::format("{} layers cannot overflow while their inputs stay in the ranges listed.",
                                         count(NeverInRange))});
  if (count(NotProved) > 0) {
    const LayerReport& first = *std::ranges::find(model.layers, NotProved, &LayerReport::overflow);
    out.push_back({"", fmt::format("{} layers did not overflow here, but are not proved free of it: {}.",
                                   count(NotProved), first.doubt)});
  }
}

void conclude_model(const ModelReport& model, std::optional<double> budget, Sentences& out) {
  if (model.logits) {
    out.push_back({"measured", fmt::format("On {} tokens on {}, the KL divergence of the logits is {:.4g} nats ({:.4g} "
                                           "at most), and the top token agrees in {}. The reference has {}.",
                                           model.tokens.size(), model.target, model.logits->kl,
                                           model.logits->largest_kl, percent(model.logits->top1).text, model.ideal)});
  }
  if (model.estimated_kl > 0) {
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::min<size_t>(3, model.shares.size()); ++i)
      parts.push_back(fmt::format("{} ({})", model.shares[i].tensor, percent(model.shares[i].share).text));
    out.push_back({"estimated", fmt::format("The most is lost in {}.", fmt::join(parts, ", "))});
  }
  if (const auto& proposal = model.proposal) {
    std::vector<std::string> types;
    for (const auto& entry : proposal->types) types.push_back(entry.second);
    out.push_back(
        {"measured", fmt::format("{} the budget of {:g}: {} against {} now ({}), with a KL divergence of {:.4g}.",
                                 proposal->meets_budget ? "The smallest assignment found meets"
                                                        : "Even the widest assignment misses",
                                 budget.value(), size_text(proposal->bytes), size_text(model.bytes), counted(types),
                                 proposal->measured.kl)});
  }
  conclude_overflow(model, out);
  const auto wide =
      std::ranges::find_if(model.layers, [](const LayerReport& layer) { return !layer.accumulated.is_certain; });
  if (wide != model.layers.end()) {
    out.push_back({"", fmt::format("From {} on, the reference's enclosure is too wide. The accumulated errors and the "
                                   "logits then come from a run in f64, and are not certain.",
                                   wide->name)});
  }
}

}  // namespace

Sentences conclusion_of_audit(const ProgramReport& report) {
  Sentences sentences;
  if (!report.audit) return sentences;
  const AuditReport& audit = *report.audit;
  if (audit.model) conclude_model(*audit.model, audit.budget, sentences);
  conclude_weights(audit.weights, sentences);
  if (audit.is_checkpoint && !audit.model)
    sentences.push_back({"", fmt::format("Only the weights were audited: {}.", audit.why_no_model)});
  return sentences;
}

}  // namespace tpcheck
