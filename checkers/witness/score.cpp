#include "checkers/witness/score.h"

#include "checkers/conform/measure.h"
#include "checkers/witness/cost.h"
#include "data/for_each_value.h"
#include "numeric/interval.h"
#include "program/record.h"
#include "reference/givens.h"

namespace tpcheck {
namespace {

// Of starting a run, and of a step's launch.
constexpr double kCostOfStart = 3000;
constexpr double kCostOfLaunch = 200;
constexpr double kCostOfInstruction = 0.3;

class Scorer {
 public:
  Scorer(const Claim* claim, const Sizes& sizes)
      : kind_(claim ? claim->kind : Claim::Kind::Exact),
        first_(claim ? claim->first.value(sizes).nearest : 0),
        second_(claim ? claim->second.value(sizes).nearest : 0),
        has_claim_(claim != nullptr) {}

  double operator()(double value, const Enclosure& ideal) const {
    if (!may_be_defined(ideal)) return has_claim_ ? kInfinity : -kInfinity;
    if (may_be(ideal, kNotANumber)) return -kInfinity;
    if (kind_ == Claim::Kind::Finite) return std::isfinite(value) ? -1 / std::abs(value) : kInfinity;
    if (kind_ == Claim::Kind::InRange) return std::isnan(value) ? kInfinity : std::max(first_ - value, value - second_);
    const double error = std::isfinite(value) && is_finite(ideal) ? std::max({value - ideal.hi, ideal.lo - value, 0.0})
                                                                  : least(distance(point(value), ideal));
    if (kind_ != Claim::Kind::Error) return error;
    // As a ratio, or small values, whose errors are all just below their limits, would always lead.
    return error / std::max(first_ + second_ * magnitude(ideal), std::numeric_limits<double>::min()) - 1;
  }

 private:
  Claim::Kind kind_;
  double first_;
  double second_;
  bool has_claim_;
};

}  // namespace

Score score_of(const Program& program, const Target& target, const Aim& aim, Case input) {
  const NodeId node = program.tensors[aim.subject].node;
  input = reference::with_givens(program, std::move(input));
  pass_through_record(program, input);
  if (aim.claim && aim.claim->steps) input.steps = std::min(input.steps, aim.claim->steps->integer(input.sizes));
  const Scorer scorer(aim.claim, input.sizes);
  std::vector<NodeId> nodes = {node};
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role == Role::State && tensor.node != node) nodes.push_back(tensor.node);
  }
  const std::unique_ptr<Run> run = target.start(input);
  reference::Ideal ideal(program, input, nodes, 0);
  Score best;
  uint64_t instructions = 0;
  for (int64_t step = 0; step < input.steps; ++step) {
    const std::map<int, Tensor> inputs = input.new_inputs_at(step);
    if (step > 0) ideal.advance(inputs);
    const RunResult result = run->step(inputs, Detail::Subjects);
    if (!result.findings.empty()) return {kInfinity};
    instructions = result.instructions;
    const auto seen = result.values.find(node);
    if (seen == result.values.end()) break;
    const Grid<Enclosure>& exact = ideal[node];
    for_each_value(seen->second, 0, seen->second.size(), [&](int64_t i, double value) {
      if (const double score = scorer(value, exact[i]); score > best.value) best = {score, i};
    });
  }
  best.cost =
      std::max(scoring_cost(program, input.sizes, input.steps), kCostOfInstruction * static_cast<double>(instructions));
  return best;
}

double scoring_cost(const Program& program, const Sizes& sizes, int64_t steps) {
  const auto nodes = static_cast<double>(program.nodes.size());
  return kCostOfStart + (case_cost(program, sizes) + kCostOfLaunch * nodes) * static_cast<double>(steps);
}

}  // namespace tpcheck
