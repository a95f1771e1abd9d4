#include "checkers/witness/search.h"

#include "checkers/witness/constructed.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/mutation.h"
#include "checkers/witness/sizes.h"
#include "core/parallel.h"

namespace tpcheck {
namespace {

// In the units of case_cost. A case that is dearer than a search is still replayed, up to a product of 4096^3.
constexpr double kWorkOfEffort = 2e7;
constexpr double kDearestWitness = 1e9;
constexpr double kDearestOfUsers = 1e8;  // Theirs are judged too.

// A round makes this many tries side by side, whatever the threads.
constexpr int64_t kTries = 4;
constexpr int kPatience = 40;  // Rounds that gain next to nothing.
constexpr size_t kLeaders = 3;

struct Candidate {
  Case input;
  Score score;
};

// The same inputs at each step.
Case steady(const Program& program, Case input) {
  std::map<int, Tensor> inputs = input.values;
  std::erase_if(inputs, [&](const auto& entry) { return program.tensors[entry.first].role != Role::Input; });
  input.inputs_at = [inputs](int64_t) { return inputs; };
  return input;
}

class Searcher {
 public:
  Searcher(const Plan& plan, const Target& target, const Search& search)
      : plan_(plan),
        program_(plan.program),
        target_(target),
        search_(search),
        root_(program_.tensors[search.aim.subject].node),
        work_(search.effort * kWorkOfEffort) {}

  std::optional<Case> run() {
    std::vector<Probe> probes;
    const double dearest = plan_.any_kernel() ? kDearestOfUsers : kDearestWitness;
    std::vector<Sizes> all_sizes = worst_sizes(program_, root_, dearest);
    if (search_.peak && is_affordable(program_, *search_.peak)) {
      std::erase(all_sizes, *search_.peak);
      all_sizes.insert(all_sizes.begin(), *search_.peak);
      all_sizes.resize(std::min<size_t>(all_sizes.size(), 2));
    }
    for (const Sizes& sizes : all_sizes) {
      const double effort = search_.effort / static_cast<double>(all_sizes.size());
      std::ranges::move(constructed_probes(plan_, search_.aim.subject, sizes, search_.seed, effort),
                        std::back_inserter(probes));
    }
    for (Probe& probe : probes) probe.steps = std::min(probe.steps, most_steps(probe.sizes));
    std::erase_if(probes, [&](const Probe& probe) {
      return !is_runnable(program_, probe.sizes, probe.steps) || cost_of(probe) > dearest;
    });
    if (probes.empty() && !search_.best_so_far) return std::nullopt;
    const auto is_dear = [&](const Probe& probe) { return cost_of(probe) > work_; };
    if (!probes.empty() && std::ranges::all_of(probes, is_dear))
      return case_of(*std::ranges::min_element(probes, {}, [&](const Probe& probe) { return probe.sizes; }));

    if (search_.best_so_far) consider({*search_.best_so_far});
    // Constructions are worth more than the climb, so they may take all the work, and more.
    for (size_t next = 0; next < probes.size() && work_ > -search_.effort * kWorkOfEffort && !is_done();) {
      std::vector<Case> batch;
      for (double cost = 0; next < probes.size() && batch.size() < kTries && cost <= std::max(work_ / 2, 0.0); ++next) {
        batch.push_back(case_of(probes[next]));
        cost += cost_of(probes[next]);
      }
      consider(batch);
    }
    cross_leaders();
    // The second may be of another kind, from which more can be gained.
    const std::vector<Candidate> starts = leaders_;
    for (size_t i = 0; i < std::min<size_t>(starts.size(), 2); ++i) climb(starts[i].input, i == 0 ? work_ / 3 : 0, i);
    return leaders_.front().input;
  }

 private:
  int64_t most_steps(const Sizes& sizes) const {
    if (search_.may_outlast || !program_.steps) return std::numeric_limits<int64_t>::max();
    const Claim* claim = search_.aim.claim;
    return (claim && claim->steps ? *claim->steps : *program_.steps).integer(sizes);
  }

  // As the last run of these sizes had it, if there was one.
  double cost_of(const auto& run) const {
    const auto known = step_costs_.find(run.sizes);
    return known == step_costs_.end() ? scoring_cost(program_, run.sizes, run.steps)
                                      : known->second * static_cast<double>(run.steps);
  }

  bool is_done() const { return !leaders_.empty() && leaders_.front().score.value > search_.enough; }

  // Scores the cases, keeps the leaders, and returns the best of these. The earlier of equals leads.
  Candidate consider(const std::vector<Case>& cases) {
    std::vector<Candidate> scored(cases.size());
    parallel_for(std::ssize(cases), 1, [&](int64_t i, int64_t) {
      scored[i] = {cases[i], score_of(program_, target_, search_.aim, cases[i])};
    });
    for (const Candidate& candidate : scored) {
      work_ -= candidate.score.cost;
      step_costs_[candidate.input.sizes] = candidate.score.cost / static_cast<double>(candidate.input.steps);
    }
    const auto value = [](const Candidate& candidate) { return candidate.score.value; };
    leaders_.insert(leaders_.end(), scored.begin(), scored.end());
    std::ranges::stable_sort(leaders_, std::greater<>(), value);
    leaders_.resize(std::min(leaders_.size(), kLeaders));
    return *std::ranges::max_element(scored, {}, value);
  }

  // Constructions for different operations may choose different tensors, and their errors then add.
  void cross_leaders() {
    const std::vector<Candidate> donors(leaders_.begin() + 1, leaders_.end());
    for (const Candidate& donor : donors) {
      for (const auto& [tensor, values] : donor.input.values) {
        Case input = leaders_.front().input;
        if (is_done() || program_.steps || donor.input.sizes != input.sizes || cost_of(input) > work_ / 4) break;
        if (std::ranges::equal(values.bytes(), input.values.at(tensor).bytes())) continue;
        input.values[tensor] = values;
        consider({input});
      }
    }
  }

  // Copies the worst lane over the others, changes each copy, and goes on from the worst of them.
  void climb(const Case& start, double reserve, size_t turn) {
    std::map<int, LaneAxes> lanes = lane_axes(program_, root_, start.sizes);
    std::erase_if(lanes, [&](const auto& entry) { return program_.tensors[entry.first].blocks.has_value(); });
    const auto can_go_on = [&] { return !is_done() && work_ - reserve >= cost_of(start) * kTries; };
    if (lanes.empty() || !can_go_on()) return;
    const Shape shape = shape_at(program_.nodes[root_].shape, start.sizes);
    Candidate now = consider({steady(program_, start)});
    now.input.origin += ", improved by search";
    const std::vector<Scalar> roundings = narrow_roundings(program_);
    Random random(search_.seed, "search", turn);
    for (int idle = 0; idle < kPatience && can_go_on(); ++idle) {
      Case parent = now.input;
      for (const auto& [tensor, axes] : lanes)
        parent.values[tensor] = cloned(parent.values.at(tensor), axes, coordinates(shape, now.score.element));
      std::vector<Case> tries(kTries, parent);
      for (Case& input : tries) {
        const int64_t chosen = random.below(std::ssize(lanes));
        for (int64_t i = 0; const auto& [tensor, axes] : lanes) {
          if (i++ != chosen && random.below(2 * std::ssize(lanes)) > 0) continue;
          const Range range = value_range(program_.tensors[tensor], box_of(input.sizes));
          input.values[tensor] = mutated(input.values.at(tensor), axes, range, roundings, random);
        }
        input = steady(program_, input);
      }
      const Candidate next = consider(tries);
      if (next.score.value > now.score.value + 0.002 * std::abs(now.score.value)) idle = 0;
      if (next.score.value >= now.score.value) now = next;
    }
  }

  const Plan& plan_;
  const Program& program_;
  const Target& target_;
  const Search& search_;
  const NodeId root_;
  double work_;
  std::map<Sizes, double> step_costs_;
  std::vector<Candidate> leaders_;  // The best first.
};

}  // namespace

std::optional<Case> worst_case(const Plan& plan, const Target& target, const Search& search) {
  return Searcher(plan, target, search).run();
}

}  // namespace tpcheck
