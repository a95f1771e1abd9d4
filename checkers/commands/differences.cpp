#include "checkers/commands/differences.h"

#include <algorithm>

#include "checkers/fuzz/trial.h"
#include "checkers/witness/cost.h"

namespace tpcheck {
namespace {

// For the worst inputs together, in the units of case_cost.
constexpr double kWork = 2e8;

// By contender and tensor.
using Distances = std::map<std::pair<size_t, int>, double>;

// NaN is at no distance from itself, and infinitely far from any number.
double largest_distance(const Tensor& a, const Tensor& b) {
  double largest = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double x = a.value(i);
    const double y = b.value(i);
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    largest = std::isnan(x - y) ? kInfinity : std::max(largest, std::abs(x - y));
  }
  return largest;
}

Distances distances_in(const Program& program, std::span<const Contender> contenders, const Case& original) {
  Trial trial = {.input = original};
  trial.input.far_sizes.reset();
  const std::optional<Case> input = case_as_run(program, trial);
  if (!input) return {};
  std::vector<std::unique_ptr<Run>> runs;
  for (const Contender& contender : contenders) runs.push_back(contender.target->start(*input));
  const std::vector<int> subjects = program.subjects();
  Distances distances;
  for (int64_t step = 0; step < input->steps; ++step) {
    const std::map<int, Tensor> inputs = input->new_inputs_at(step);
    std::vector<RunResult> results;
    for (const auto& run : runs) {
      if (!results.emplace_back(run->step(inputs, Detail::Subjects)).findings.empty()) return distances;
    }
    for (size_t other = 1; other < results.size(); ++other) {
      for (const int tensor : subjects) {
        const NodeId node = program.tensors[tensor].node;
        if (!results[0].values.contains(node) || !results[other].values.contains(node)) continue;
        double& distance = distances[{other, tensor}];
        distance = std::max(distance, largest_distance(results[0].values.at(node), results[other].values.at(node)));
      }
    }
  }
  return distances;
}

bool is_same(const Case& a, const Case& b) {
  const auto shares_bytes = [](const auto& x, const auto& y) {
    return x.second.bytes().data() == y.second.bytes().data();
  };
  return a.steps == b.steps && std::ranges::equal(a.values, b.values, shares_bytes);
}

}  // namespace

std::vector<DifferenceReport> differences_between(const Program& program, std::span<const Contender> contenders) {
  if (contenders.size() < 2) return {};
  const Distances measured = contenders[0].data ? distances_in(program, contenders, *contenders[0].data) : Distances();
  Distances largest = measured;
  std::vector<const Case*> done;
  double work = kWork;
  for (const Contender& contender : contenders) {
    for (const Case& input : contender.worst_inputs) {
      const double cost = case_cost(program, input.sizes) * static_cast<double>(input.steps * std::ssize(contenders));
      if (cost > work || std::ranges::any_of(done, [&](const Case* other) { return is_same(input, *other); })) continue;
      work -= cost;
      done.push_back(&input);
      for (const auto& [key, distance] : distances_in(program, contenders, input))
        largest[key] = std::max(largest[key], distance);
    }
  }
  std::vector<DifferenceReport> reports;
  for (const auto& [key, distance] : largest) {
    reports.push_back({program.tensors[key.second].name, contenders[key.first].name, contenders[0].name, distance,
                       measured.contains(key) ? std::optional(measured.at(key)) : std::nullopt});
  }
  return reports;
}

}  // namespace tpcheck
