#pragma once

#include "reference/second_tier.h"

namespace tpcheck::reference {

// The states of one case in the second tier. Intervals lose a few bits at each step of most recurrences, so more bits
// last for more steps.
template <class Real>
class PreciseStates {
 public:
  PreciseStates(const Program& program, Case input, int64_t& effort, int64_t cost)
      : program_(program), input_(std::move(input)), effort_(effort), cost_(cost) {}

  // The states after this many steps, which is no fewer than before. Throws EffortSpent.
  const std::map<int, Row<Real>>& after(int64_t steps) {
    for (; taken_ < steps; ++taken_) {
      if (taken_ > 0) take_inputs(input_, input_.inputs_at(taken_));
      const auto state = [&](int tensor, int64_t index) {
        return taken_ == 0 ? enclose<Real>(ideal_leaf(input_, tensor), index) : states_.at(tensor)[index];
      };
      SecondTier<Real> tier(program_, input_, state, effort_, cost_);
      std::map<int, Row<Real>> next;
      for (int i = 0; i < std::ssize(program_.tensors); ++i) {
        if (program_.tensors[i].role != Role::State) continue;
        for (int64_t index = 0; index < input_.values.at(i).size(); ++index)
          next[i].push_back(tier.value(program_.tensors[i].node, index));
      }
      states_ = std::move(next);
    }
    return states_;
  }

 private:
  const Program& program_;
  Case input_;
  int64_t& effort_;
  int64_t cost_;
  int64_t taken_ = 0;
  std::map<int, Row<Real>> states_;
};

}  // namespace tpcheck::reference
