#include "checkers/report/baseline.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkers/report/json.h"
#include "core/files.h"
#include "numeric/format.h"
#include "program/json_file.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

// The reference's last digits may differ without FMA, and between versions of its libraries.
constexpr double kLeastSlack = 1e-6;
constexpr int kMostKeys = 10'000;
constexpr size_t kMostFindings = 20;

// Both sides go through their JSON. Where a figure was taken, null stands for infinity.
Baseline::Figures figures_in(const Json& program) {
  Baseline::Figures figures;
  const auto number = [](const Json& value) { return value.is_null() ? kInfinity : value.get<double>(); };
  const auto has = [](const Json& object, const char* key) {
    return object.contains(key) && !object.at(key).is_null();
  };
  for (const Json& bound : program.at("bounds")) {
    const auto add = [&](const std::string& figure, const Json& value) {
      figures[{bound.at("tensor"), has(bound, "target") ? bound.at("target").get<std::string>() : "", figure}] =
          number(value);
    };
    if (has(bound, "proved_for") || has(bound, "proved_error")) add("proved error", bound.at("proved_error"));
    if (has(bound, "proved_for_steps"))
      add("proved error for the declared steps", bound.at("proved_for_steps").at("error"));
    if (has(bound, "measured_error")) add("measured error", bound.at("measured_error"));
    if (has(bound, "measured_rms_error")) add("measured rms error", bound.at("measured_rms_error"));
  }
  if (!has(program, "audit")) return figures;
  const Json& audit = program.at("audit");
  for (const Json& weight : audit.at("weights")) {
    if (has(weight, "against"))
      figures[{weight.at("name"), "", "relative difference from the original"}] =
          number(weight.at("against").at("relative_error"));
    if (has(weight, "coarseness")) figures[{weight.at("name"), "", "coarseness"}] = number(weight.at("coarseness"));
  }
  if (!has(audit, "model") || !has(audit.at("model"), "logits")) return figures;
  const Json& model = audit.at("model");
  figures[{"the logits", "", "KL divergence"}] = number(model.at("logits").at("kl_divergence"));
  double& unproved = figures[{"the model", "", "number of layers that some tokens might overflow"}];
  for (const Json& layer : model.at("layers")) {
    figures[{layer.at("name"), "", "own relative error"}] = number(layer.at("own").at("relative_error"));
    unproved += layer.at("no_overflow").at("for_any_tokens").get<bool>() ? 0 : 1;
  }
  return figures;
}

// How many of their last parts two paths share.
int shared_parts(const fs::path& a, const fs::path& b) {
  if (a.filename() != b.filename() || a.filename().empty()) return 0;
  return 1 + shared_parts(a.parent_path(), b.parent_path());
}

}  // namespace

Baseline::Baseline(fs::path path, double slack) : path_(std::move(path)), slack_(std::max(slack, kLeastSlack)) {
  const std::string text = read_file(path_, "a baseline");
  const auto refuse = [&](const std::string& cause) {
    throw InputError({path_.string()}, "it is no baseline, which is a report that --json wrote: " + cause);
  };
  try {
    const Json all = parse_json(text, {.keys = kMostKeys});
    if (all.at("version") != 1)
      throw InputError({}, fmt::format("its version is {:.20}, and only 1 can be read", all.at("version").dump()));
    for (const Json& program : all.at("programs"))
      programs_[fs::path(program.at("path").get<std::string>()).lexically_normal()] = figures_in(program);
  } catch (const InputError& error) {
    refuse(error.what());
  } catch (const Json::exception& error) {
    refuse(cause_of(error));
  }
}

// A checkout may lie elsewhere, so one path need only end the other, or be the only one with as long an ending.
const Baseline::Figures* Baseline::figures_for(const fs::path& program, bool is_checkpoint) const {
  if (const auto same = programs_.find(program); same != programs_.end()) return &same->second;
  // A checkpoint is audited alone, and its next version has another name.
  if (is_checkpoint && programs_.size() == 1) return &programs_.begin()->second;
  std::multimap<int, const Figures*, std::greater<>> matches;
  for (const auto& [path, figures] : programs_) {
    const int shared = shared_parts(path, program);
    const bool is_ending =
        shared == std::min(std::distance(path.begin(), path.end()), std::distance(program.begin(), program.end()));
    if (shared > 0 && (is_ending || path.is_absolute() || program.is_absolute())) matches.emplace(shared, &figures);
  }
  return !matches.empty() && matches.count(matches.begin()->first) == 1 ? matches.begin()->second : nullptr;
}

void Baseline::compare(ProgramReport& report) const {
  if (report.bad_input) return;
  const bool is_checkpoint = report.audit && report.audit->is_checkpoint;
  const Figures* before = figures_for(fs::path(report.path).lexically_normal(), is_checkpoint);
  if (before == nullptr) return report.notes.push_back(fmt::format("the baseline {} does not have it", path_.string()));
  const Figures now = figures_in(Json::parse(text_of(json_of(report), -1)));
  std::vector<Key> missing;
  std::multimap<double, Key, std::greater<>> grown;
  for (const auto& [key, earlier] : *before) {
    if (!now.contains(key)) {
      missing.push_back(key);
    } else if (now.at(key) > earlier * (1 + slack_)) {
      grown.emplace(now.at(key) / earlier, key);
    }
  }
  report.compared_figures = std::ssize(*before) - std::ssize(missing);
  for (size_t listed = 0; const auto& [ratio, key] : grown) {
    if (++listed > kMostFindings) break;
    report.findings.push_back({.kind = FindingKind::Refuted,
                               .message = fmt::format("the {} of {} has grown from {:.7g} to {:.7g}", key.figure,
                                                      key.tensor, before->at(key), now.at(key)),
                               .source = {report.path},
                               .tensor = key.tensor,
                               .target = key.target,
                               .details = {{"baseline", path_.string()}}});
  }
  if (grown.size() > kMostFindings)
    report.notes.push_back(fmt::format("{} more figures have grown, by less", grown.size() - kMostFindings));
  if (missing.empty()) return;
  const std::string text = fmt::format("{} of the baseline's {} figures were not taken this time, such as the {} of {}",
                                       missing.size(), before->size(), missing[0].figure, missing[0].tensor);
  // A program's tensors and targets change with its text, but a checkpoint's figures go only with a part of the audit.
  if (!is_checkpoint) return report.notes.push_back(text);
  report.findings.push_back({FindingKind::Unsupported, text, {report.path}});
}

}  // namespace tpcheck
