#include "checkers/fuzz/weaker_plan.h"

#include <algorithm>
#include <utility>

#include "checkers/witness/cost.h"
#include "program/launch.h"

namespace tpcheck {
namespace {

// In the units of case_cost.
constexpr double kWeakeningWork = 4e7;
constexpr double kWorkOfGuessing = 3e8;  // Those kernels do not run on the executor.
constexpr double kWorkOfConfirming = 1.5e7;
constexpr double kCostOfReadingNode = 500;
constexpr int64_t kBatch = 16;
constexpr int kRepeats = 4;  // Of a kernel that may have a race.
constexpr size_t kMostPaired = 32;
constexpr size_t kMostDeclarations = 3;
constexpr double kOddsOfMilder = 2;   // As a logarithm.
constexpr size_t kMostRoundings = 8;  // To one type.

// The kernels of one program, with their results named as in an edited one.
class Relabelled final : public Target {
 public:
  Relabelled(const Target& target, const Program& from, const Program& to) : target_(target) {
    for (size_t i = 0; i < from.tensors.size(); ++i) nodes_[from.tensors[i].node] = to.tensors[i].node;
    for (size_t i = 0; i < from.launches.size(); ++i) {
      const std::vector<NodeId> before = from.launches[i].activations();
      const std::vector<NodeId> after = to.launches[i].activations();
      for (size_t j = 0; j < before.size(); ++j) nodes_[before[j]] = after[j];
    }
  }

  std::unique_ptr<Run> start(const Case& input) const override {
    return std::make_unique<Renaming>(target_.start(input), nodes_);
  }

  // For the nodes that the kernels give.
  NodeId to_edited(NodeId node) const { return nodes_.at(node); }
  NodeId to_original(NodeId node) const {
    return std::ranges::find(nodes_, node, &std::pair<const NodeId, NodeId>::second)->first;
  }

 private:
  struct Renaming final : Run {
    Renaming(std::unique_ptr<Run> run, const std::map<NodeId, NodeId>& nodes) : run(std::move(run)), nodes(nodes) {}

    RunResult step(const std::map<int, Tensor>& inputs, Detail detail) override {
      RunResult result = run->step(inputs, detail);
      for (auto& [node, values] : std::exchange(result.values, {})) result.values[nodes.at(node)] = std::move(values);
      return result;
    }

    std::unique_ptr<Run> run;
    const std::map<NodeId, NodeId>& nodes;
  };

  const Target& target_;
  std::map<NodeId, NodeId> nodes_;
};

// Whether the same cases and kernels fit both.
bool has_same_buffers(const Program& program, const Program& edited) {
  if (!std::ranges::equal(program.tensors, edited.tensors, {}, &TensorDecl::name, &TensorDecl::name)) return false;
  for (const Launch& launch : program.launches) {
    for (const int index : launch.tensors()) {
      if (program.tensors[index].type.type != edited.tensors[index].type.type) return false;
    }
  }
  return true;
}

enum class Fit { Invalid, Outside, Overflows, Passes };

using Weakenings = std::vector<Weakening>;

struct Fitting {
  Fit fit = Fit::Invalid;
  double room = 0;  // The logarithm of the volume of the results that are permitted.
  Sharpness sharpness;
  bool is_partial = false;  // Some case was judged only in part.

  void add(const Judgement& judgement) {
    fit = std::min(fit, !judgement.within_plan       ? Fit::Outside
                        : judgement.findings.empty() ? Fit::Passes
                                                     : Fit::Overflows);
    is_partial |= judgement.share < 1;
    for (const auto& entry : judgement.sharpness) {
      const auto values = static_cast<double>(entry.second.values);
      room += values * std::log(entry.second.width / values + kNegligible);
      sharpness += entry.second;
    }
  }
};

class Search {
 public:
  Search(const Departure& departure, const std::string& text)
      : departure_(departure), program_(departure.program), editor_(text, program_.path), faults_(departure.faults) {}

  WeakerPlan run() {
    for (int run = 0; run < kRepeats && !departure_.habits.were_seen; ++run) {
      if (fit_on_faults({}).fit != Fit::Outside) return {.is_erratic = true};
    }
    const Weakenings all = weakenings_of(editor_, departure_.habits);
    Weakenings valid = departure_.habits.were_seen ? try_in_order(all) : try_the_tightest(all);
    for (size_t second = 1; second < std::min(valid.size(), kMostPaired) && best_.declarations.empty(); ++second) {
      for (size_t first = 0; first < second && work_ > kWeakeningWork / 3 && !is_found(); ++first)
        consider({valid[first], valid[second]});
    }
    if (best_.declarations.empty()) combine(std::move(valid));
    if (best_.declarations.empty()) best_.is_exhaustive = work_ >= 0;
    return best_;
  }

 private:
  bool is_found() const { return !best_.declarations.empty() && !best_.overflows; }

  // Both return those that give a program.
  Weakenings try_in_order(const Weakenings& all) {
    Weakenings valid;
    for (const Weakening& one : all) {
      if (work_ < 0 || is_found()) break;
      if (consider({one}) != Fit::Invalid) valid.push_back(one);
    }
    return valid;
  }

  // A coarse accumulator has room for most other roundings, so the first plan that fits is seldom the kernel's. The
  // likeliest is the one that permits the fewest results. Code that rounds each operation needs several roundings.
  Weakenings try_the_tightest(const Weakenings& all) {
    Weakenings valid;
    std::vector<Weakenings> groups;
    for (const Weakening& one : all) {
      if (work_ < 0 || !edited({one})) continue;
      valid.push_back(one);
      auto group = std::ranges::find(groups, one.rounds, [](const Weakenings& some) { return some[0].rounds; });
      (one.rounds && group != groups.end() ? *group : groups.emplace_back()).push_back(one);
    }
    for (size_t known = 0; known < faults_.size() && !is_found() && work_ >= 0;) {
      known = faults_.size();
      std::erase_if(groups, [&](const Weakenings& group) { return !covers(group); });
      for (const auto& entry : ranked(groups)) {
        if (!is_found() && known == faults_.size()) consider(entry.second);
      }
    }
    return valid;
  }

  // The part of each group that is needed, the likeliest first. Where a few values tell little, that is the mildest.
  std::multimap<std::pair<bool, double>, Weakenings> ranked(const std::vector<Weakenings>& groups) {
    std::multimap<std::pair<bool, double>, Weakenings> plans;
    for (const Weakenings& group : groups) {
      Weakenings needed = fewest_of(group);
      const Fitting fitting = fit_on_faults(needed);
      const double unlikeliness = fitting.room + kOddsOfMilder * static_cast<double>(plans.size());
      if (needed.size() <= kMostRoundings)
        plans.emplace(std::pair(fitting.sharpness.vacuous(), unlikeliness), std::move(needed));
    }
    return plans;
  }

  std::optional<Program> edited(const Weakenings& weakenings) {
    work_ -= kCostOfReadingNode * static_cast<double>(program_.nodes.size());
    try {
      Program program = parse_program(weakened(editor_, weakenings), program_.path, departure_.parsing);
      if (has_same_buffers(program_, program)) return program;
    } catch (const LocatedError&) {
      // Not every change gives a program.
    }
    return std::nullopt;
  }

  // Of a large case, only the part around its wrong element is judged.
  Fitting fit_on_faults(const Weakenings& weakenings) {
    const std::optional<Program> program = edited(weakenings);
    if (!program) return {};
    const Plan plan(*program, Kernels::Any);
    const Relabelled target(departure_.target, program_, *program);
    Fitting fitting = {Fit::Passes};
    for (auto [input, wrong] : faults_) {
      if (wrong) wrong->node = target.to_edited(wrong->node);
      const Trial trial = assess(plan, target, std::move(input),
                                 {.allowance = usual_allowance(plan), .needs_errors = false, .only_around = wrong});
      work_ -= trial.work(*program);
      if (fitting.add(trial.judgement); fitting.fit == Fit::Outside) break;
    }
    return fitting;
  }

  // The rest of those cases, and the probes. One that leaves this plan becomes a fault, which later plans meet first.
  // A fault in execution is no plan's to explain.
  void confirm(const Program& program, std::span<const std::function<Case()>> cases, Fitting& fitting) {
    const Plan plan(program, Kernels::Any);
    const Relabelled target(departure_.target, program_, program);
    for (int64_t first = 0; first < std::ssize(cases); first += kBatch) {
      std::vector<Trial> trials(std::min(kBatch, std::ssize(cases) - first));
      parallel_for(std::ssize(trials), 1, [&](int64_t i, int64_t) {
        trials[i] =
            assess(plan, target, cases[first + i](), {.allowance = usual_allowance(plan), .needs_errors = false});
      });
      for (Trial& trial : trials) {
        work_ -= trial.work(program);
        if (fitting.add(trial.judgement); fitting.fit != Fit::Outside) continue;
        std::optional<WrongElement>& wrong = trial.judgement.wrong;
        if (wrong) wrong->node = target.to_original(wrong->node);
        return faults_.push_back({trial.input, wrong});
      }
    }
  }

  bool covers(const Weakenings& some) { return work_ >= 0 && fit_on_faults(some).fit >= Fit::Overflows; }

  // It drops each that the known faults do not need, the coarsest first.
  Weakenings fewest_of(Weakenings needed) {
    for (size_t i = needed.size(); i-- > 0 && needed.size() > 1;) {
      Weakenings fewer = needed;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
      if (covers(fewer)) needed = std::move(fewer);
    }
    return needed;
  }

  Fit consider(const Weakenings& weakenings) {
    Fitting fitting = fit_on_faults(weakenings);
    const Fit& fit = fitting.fit;
    const auto is_better = [&] { return fit == Fit::Passes || (fit == Fit::Overflows && best_.declarations.empty()); };
    if (!is_better()) return fit;
    std::vector<std::function<Case()>> cases;
    double cost = 0;
    for (const Probe& probe : departure_.probes) {
      const double own = case_cost(program_, probe.sizes) * static_cast<double>(probe.steps);
      if (cost + own > kWorkOfConfirming) continue;
      cost += own;
      cases.emplace_back([&probe] { return case_of(probe); });
    }
    const bool is_exhaustive = cases.size() == departure_.probes.size();
    if (fitting.is_partial) cases.emplace_back([this] { return departure_.faults[0].input; });
    confirm(edited(weakenings).value(), cases, fitting);
    if (!is_better()) return fit;
    best_ = {.overflows = fit == Fit::Overflows,
             .is_vacuous = !departure_.habits.were_seen && fit == Fit::Passes && fitting.sharpness.vacuous(),
             .is_exhaustive = is_exhaustive};
    for (const Weakening& weakening : weakenings) best_.declarations.push_back(weakening.name);
    return fit;
  }

  // All at once, with one value for each option.
  void combine(Weakenings all) {
    std::set<std::string> options;
    std::erase_if(all, [&](const Weakening& one) {
      const bool is_option = one.splices.size() == 1;
      const Splice& at = is_option ? one.splices[0] : Splice();
      const std::string place =
          std::to_string(at.statement) + " " + std::to_string(at.begin) + one.name.substr(0, one.name.find(' '));
      return is_option && !options.insert(place).second;
    });
    for (size_t known = 0; known < faults_.size() && best_.declarations.empty() && all.size() > 1 && covers(all);) {
      known = faults_.size();
      const Weakenings needed = fewest_of(all);
      if (needed.size() <= kMostDeclarations && work_ >= 0) consider(needed);
    }
  }

  const Departure& departure_;
  const Program& program_;
  const Editor editor_;
  std::vector<Fault> faults_;
  double work_ = departure_.habits.were_seen ? kWeakeningWork : kWorkOfGuessing;
  WeakerPlan best_;
};

}  // namespace

WeakerPlan weaker_plan(const Departure& departure) {
  try {
    const std::optional<std::string> text = text_of(departure.program, departure.parsing);
    return text ? Search(departure, *text).run() : WeakerPlan{.is_exhaustive = false};
  } catch (const LocatedError&) {
    return {.is_exhaustive = false};  // Some later case cannot be run at all.
  }
}

}  // namespace tpcheck
