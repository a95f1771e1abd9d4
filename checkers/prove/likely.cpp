// The rules bound the stochastic errors of each element of a sum, and of a state, but for a probability of
// 2 e^-surprise, given that no earlier one has left its bound. A run has so many such elements in all its steps, and
// the probabilities of being the first to fail add up.
#include "checkers/prove/likely.h"

#include <algorithm>

#include "checkers/prove/knowledge.h"
#include "device/arithmetic.h"
#include "reference/walk.h"

namespace tpcheck {

std::map<int, double> likely_errors(const Plan& plan, const Constants& constants, const Proofs& certain) {
  if (!plan.rdu) return {};
  const Program& program = plan.program;
  const SizeBox box = whole_box(program);
  const auto is_drawn = [&](NodeId id) {
    return draws(program.nodes[id].operation) || plan.nodes[id].partials.value_or(Rounding{}).is_stochastic();
  };
  Mag elements;
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    Mag count = is_drawn(id) ? 1 : 0;
    for (const Formula& length : program.nodes[id].shape) count = count * static_cast<double>(length.extent(box).hi);
    elements += count;
  }
  if (elements == 0) return {};
  const std::optional<int64_t> steps = program.steps ? std::optional(program.steps->extent(box).hi) : std::nullopt;
  Plan likely = plan;
  likely.surprise =
      std::log((elements * 2 * static_cast<double>(steps.value_or(1)) / (1 - kLikelihood)).value) * (1 + 1e-9);

  std::map<int, double> errors;
  for (const auto& [tensor, error] : quick_errors(likely, constants, steps)) {
    if (std::ranges::any_of(schedule(program, with_next_states(program, program.tensors[tensor].node)), is_drawn))
      errors[tensor] = std::min(error, certain.bounds.at(tensor).error);
  }
  return errors;
}

}  // namespace tpcheck
