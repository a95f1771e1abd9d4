#include "checkers/fuzz/weaker_plan.h"

#include <algorithm>
#include <utility>

#include "checkers/witness/cost.h"
#include "program/launch.h"

namespace tpcheck {
namespace {

// In the units of case_cost.
constexpr double kWork = 4e7;
constexpr double kWorkOfConfirming = 1.5e7;
constexpr double kCostOfReadingNode = 500;
constexpr int64_t kBatch = 16;
constexpr size_t kMostPaired = 32;
constexpr size_t kMostDeclarations = 3;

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

class Search {
 public:
  Search(const Departure& departure, const std::string& text)
      : departure_(departure), program_(departure.program), editor_(text, program_.path), faults_(departure.faults) {}

  WeakerPlan run() {
    std::vector<Weakening> valid;
    for (const Weakening& one : weakenings_of(editor_, departure_.habits)) {
      if (work_ < 0 || is_found()) break;
      if (consider({one}) != Fit::Invalid) valid.push_back(one);
    }
    for (size_t second = 1; second < std::min(valid.size(), kMostPaired) && best_.declarations.empty(); ++second) {
      for (size_t first = 0; first < second && work_ > kWork / 3 && !is_found(); ++first)
        consider({valid[first], valid[second]});
    }
    if (best_.declarations.empty()) combine(std::move(valid));
    if (best_.declarations.empty()) best_.is_exhaustive = work_ >= 0;
    return best_;
  }

 private:
  bool is_found() const { return !best_.declarations.empty() && !best_.overflows; }

  std::optional<Program> edited(const std::vector<Weakening>& weakenings) {
    work_ -= kCostOfReadingNode * static_cast<double>(program_.nodes.size());
    try {
      Program program = parse_program(weakened(editor_, weakenings), program_.path, departure_.parsing);
      if (has_same_buffers(program_, program)) return program;
    } catch (const LocatedError&) {
      // Not every change gives a program.
    }
    return std::nullopt;
  }

  // A case that leaves this plan is tried first on later ones. A fault in execution is no plan's to explain.
  Fit fit_on(const Program& program, const std::vector<std::function<Case()>>& cases, bool are_known) {
    const Plan plan(program, Kernels::Any);
    const Relabelled target(departure_.target, program_, program);
    const int64_t batch = are_known ? 1 : kBatch;
    Fit fit = Fit::Passes;
    for (int64_t first = 0; first < std::ssize(cases); first += batch) {
      std::vector<Trial> trials(std::min(batch, std::ssize(cases) - first));
      parallel_for(std::ssize(trials), 1, [&](int64_t i, int64_t) {
        trials[i] =
            assess(plan, target, cases[first + i](), {.allowance = usual_allowance(plan), .needs_errors = false});
      });
      for (const Trial& trial : trials) {
        work_ -= trial.work(program);
        if (trial.judgement.within_plan && !trial.judgement.findings.empty()) fit = Fit::Overflows;
        if (trial.judgement.within_plan) continue;
        if (!are_known) faults_.push_back(trial.input);
        return Fit::Outside;
      }
    }
    return fit;
  }

  Fit fit_on_faults(const Program& program) {
    std::vector<std::function<Case()>> cases;
    cases.reserve(faults_.size());
    for (const Case& fault : faults_) cases.emplace_back([fault] { return fault; });
    return fit_on(program, cases, true);
  }

  Fit consider(const std::vector<Weakening>& weakenings) {
    const std::optional<Program> program = edited(weakenings);
    Fit fit = program ? fit_on_faults(*program) : Fit::Invalid;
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
    fit = std::min(fit, fit_on(*program, cases, false));
    if (!is_better()) return fit;
    best_ = {.overflows = fit == Fit::Overflows, .is_exhaustive = cases.size() == departure_.probes.size()};
    for (const Weakening& weakening : weakenings) best_.declarations.push_back(weakening.name);
    return fit;
  }

  // From all at once, it drops each that the known faults do not need, the coarsest first.
  void combine(std::vector<Weakening> all) {
    std::set<std::string> options;
    std::erase_if(all, [&](const Weakening& one) {
      const bool is_option = one.splices.size() == 1;
      const Splice& at = is_option ? one.splices[0] : Splice();
      const std::string place =
          std::to_string(at.statement) + " " + std::to_string(at.begin) + one.name.substr(0, one.name.find(' '));
      return is_option && !options.insert(place).second;
    });
    const auto covers = [&](const std::vector<Weakening>& some) {
      const std::optional<Program> program = work_ >= 0 ? edited(some) : std::nullopt;
      return program && fit_on_faults(*program) >= Fit::Overflows;
    };
    for (size_t known = 0; known < faults_.size() && best_.declarations.empty() && all.size() > 1 && covers(all);) {
      known = faults_.size();
      std::vector<Weakening> needed = all;
      for (size_t i = needed.size(); i-- > 0;) {
        std::vector<Weakening> fewer = needed;
        fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
        if (covers(fewer)) needed = std::move(fewer);
      }
      if (needed.size() <= kMostDeclarations && work_ >= 0) consider(needed);
    }
  }

  const Departure& departure_;
  const Program& program_;
  const Editor editor_;
  std::vector<Case> faults_;
  double work_ = kWork;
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
