#pragma once

#include <map>
#include <vector>

#include "program/case.h"

namespace tpcheck {

// A case as values that can be changed one by one.
struct Script {
  // Keeps the inputs of the first `most_steps` steps.
  Script(const Program& program, const Case& input, int64_t most_steps);

  Case to_case(const Program& program) const;
  int64_t bytes() const;

  // The values from `first(index, axis, old length, new length)` on along each axis, repeated where it grows, and moved
  // into the ranges at the new sizes. Nothing if some block is then not valid.
  using Start = std::function<int64_t(int index, int axis, int64_t from, int64_t to)>;
  std::optional<Script> resized(const Program& program, const Sizes& wanted, const Start& first) const;

  Sizes sizes;
  std::optional<Sizes> far_sizes;
  // The tensors that a case chooses, by index into `Program::tensors`: first the params and states, and then the inputs
  // of each step. After the last, those of the first come again.
  std::vector<std::map<int, Tensor>> values;
  int64_t steps;
  uint64_t choice_seed;
  std::string origin;
};

}  // namespace tpcheck
