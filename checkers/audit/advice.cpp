#include "checkers/audit/advice.h"

#include <fmt/core.h>

#include <algorithm>

namespace tpcheck::auditing {
namespace {

constexpr int kMostRuns = 4;
// Each run aims at this share of the budget, and one that meets it and passes the second share is near enough.
constexpr double kAim = 0.95;
constexpr double kNearEnough = 0.85;

struct Choice {
  StorageType type;
  int64_t bytes = 0;
  double kl = 0;
};

// Estimated divergence saved for each byte.
double gain(const Choice& from, const Choice& to) {
  return (from.kl - to.kl) / static_cast<double>(to.bytes - from.bytes);
}

// The lower convex hull of a matrix's choices: each is larger than the last, and gains less for its bytes.
std::vector<Choice> worthwhile(std::vector<Choice> choices) {
  std::ranges::stable_sort(choices, {}, [](const Choice& choice) { return std::pair(choice.bytes, choice.kl); });
  std::vector<Choice> hull;
  for (const Choice& choice : choices) {
    if (!std::isfinite(choice.kl) || (!hull.empty() && choice.kl >= hull.back().kl)) continue;
    while (hull.size() > 1 && gain(hull[hull.size() - 2], hull.back()) < gain(hull.back(), choice)) hull.pop_back();
    hull.push_back(choice);
  }
  return hull;
}

// A multiple-choice knapsack, filled greedily.
class Knapsack {
 public:
  Knapsack(const Model& model, const Precision& audited, const Costs& costs) : widest_(model.all_in(Scalar::F32)) {
    widest_.half_record = audited.half_record;
    for (const auto& [name, cost] : costs.of_weights) {
      if (!model.is_matrix(name)) continue;
      const Shape shape = model.shape(name);
      std::vector<Choice> choices;
      const auto add = [&](const StorageType& type, double kl) {
        choices.push_back({type, bytes_in(type, element_count(shape)), kl});
      };
      const StorageType as_run = model.type(name, audited);
      if (std::holds_alternative<BlockFormat>(as_run)) add(as_run, cost.as_run);
      for (size_t i = 0; i < kCandidates.size(); ++i) {
        if (fits(kCandidates[i], shape) && (choices.empty() || choices[0].type != kCandidates[i]))
          add(kCandidates[i], cost.as_candidate[i]);
      }
      const std::vector<Choice>& hull = ladders_[name] = worthwhile(std::move(choices));
      for (size_t rung = 1; rung < hull.size(); ++rung)
        steps_.push_back({name, rung, gain(hull[rung - 1], hull[rung])});
    }
    std::ranges::stable_sort(steps_, std::greater(), &Step::gain);
  }

  const Precision& widest() const { return widest_; }

  // With its estimate. Vectors are f32, as in a GGUF file.
  std::pair<Precision, double> within(double limit) const {
    std::map<std::string, size_t> rungs;
    double total = 0;
    for (const auto& [name, ladder] : ladders_) total += ladder.empty() ? 0 : ladder[0].kl;
    const auto saving = [&](const Step& step) {
      return ladders_.at(step.name)[step.rung - 1].kl - ladders_.at(step.name)[step.rung].kl;
    };
    size_t taken = 0;
    for (; taken < steps_.size() && total > limit; ++taken) {
      total -= saving(steps_[taken]);
      rungs[steps_[taken].name] = steps_[taken].rung;
    }
    // The last step may have been large, and leave room to undo others.
    while (taken-- > 0) {
      const Step& step = steps_[taken];
      if (rungs[step.name] != step.rung || total + saving(step) > limit) continue;
      total += saving(step);
      --rungs[step.name];
    }
    Precision precision = widest_;
    for (const auto& [name, ladder] : ladders_) {
      if (!ladder.empty()) precision.types[name] = ladder[rungs[name]].type;
    }
    return {precision, total};
  }

 private:
  struct Step {
    std::string name;
    size_t rung = 0;
    double gain = 0;
  };

  Precision widest_;
  std::map<std::string, std::vector<Choice>> ladders_;
  std::vector<Step> steps_;
};

}  // namespace

void rank_tensors(const Model& model, const Precision& precision, const Costs& costs, ModelReport& report) {
  for (const auto& [name, cost] : costs.of_weights) {
    ShareReport share = {model.weight(name).name, true, std::string(name_of(model.type(name, precision))), cost.as_run};
    for (size_t i = 0; i + 1 < kCandidates.size() && model.is_matrix(name); ++i) {
      if (fits(kCandidates[i], model.shape(name)))
        share.kl_in.emplace_back(name_of(kCandidates[i]), cost.as_candidate[i]);
    }
    if (share.kl > 0 || !share.kl_in.empty()) report.shares.push_back(std::move(share));
  }
  for (const ActivationReport& activation : report.activations) {
    const auto cost = costs.of_activations.find(activation.name);
    if (cost != costs.of_activations.end() && cost->second > 0)
      report.shares.push_back({activation.name, false, activation.type, cost->second});
  }
  for (const ShareReport& share : report.shares) report.estimated_kl += share.kl;
  for (ShareReport& share : report.shares) share.share = share.kl == 0 ? 0 : share.kl / report.estimated_kl;
  // Where nothing is rounded yet, the tensors that would cost most come first.
  std::ranges::stable_sort(report.shares, std::greater(), [](const ShareReport& share) {
    return std::pair(share.kl, share.kl_in.empty() ? 0 : share.kl_in[0].second);
  });
  for (size_t i = 0; i + 1 < kCandidates.size(); ++i) {
    Precision uniform = model.all_in(Scalar::F32);
    double kl = 0;
    for (const auto& [name, cost] : costs.of_weights) {
      if (!model.is_matrix(name)) continue;
      const size_t own = fits(kCandidates[i], model.shape(name))
                             ? i
                             : std::ranges::find(kCandidates, StorageType(Scalar::F16)) - kCandidates.begin();
      uniform.types[name] = kCandidates[own];
      kl += cost.as_candidate[own];
    }
    report.uniform.push_back({std::string(name_of(kCandidates[i])), model.bytes(uniform), kl});
  }
}

// Each run shows how far the estimates are off, and the next aims by that, between the limits that have been tried.
Proposal propose(const Setup& setup, const Precision& precision, const Costs& costs, const Logits& ideal,
                 const LogitFigures& as_run, double budget) {
  const Model& model = setup.model;
  const Knapsack knapsack(model, precision, costs);
  Proposal best;
  const auto keep = [&](const Precision& tried, const LogitFigures& measured) {
    if (best.meets_budget && (measured.kl > budget || model.bytes(tried) >= best.bytes)) return;
    best = {{}, model.bytes(tried), measured, measured.kl <= budget, best.runs};
    for (const std::string& name : model.names)
      best.types.emplace_back(model.weight(name).name, name_of(model.type(name, tried)));
  };
  std::vector<std::map<std::string, StorageType>> seen;
  const auto run = [&](const Precision& tried) {
    setup.progress(fmt::format("running assignment {}", ++best.runs));
    seen.push_back(tried.types);
    const LogitFigures measured = compare(run_kernels(setup, tried), ideal);
    keep(tried, measured);
    return measured.kl;
  };
  keep(precision, as_run);
  Range tried = {0, kInfinity};
  for (double limit = kAim * budget; best.runs < kMostRuns;) {
    const auto [candidate, estimate] = knapsack.within(limit);
    if (std::ranges::count(seen, candidate.types) > 0) break;
    const double kl = run(candidate);
    if (kl <= budget && kl >= kNearEnough * budget) break;
    (kl <= budget ? tried.lo : tried.hi) = kl <= budget ? limit : std::min(limit, estimate);
    limit = estimate * kAim * budget / kl;
    if (!(limit > tried.lo && limit < tried.hi))
      limit = std::isinf(tried.hi) ? 2 * tried.lo : (tried.lo + tried.hi) / 2;
  }
  if (!best.meets_budget && std::ranges::count(seen, knapsack.widest().types) == 0) run(knapsack.widest());
  return best;
}

}  // namespace tpcheck::auditing
