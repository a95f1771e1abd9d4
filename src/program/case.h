#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "data/tensor.h"
#include "program/program.h"

namespace tpcheck {

inline constexpr std::string_view kDataOrigin = "the program's data";

using StepValues = std::function<std::map<int, Tensor>(int64_t step)>;

// Everything that one run depends on. With state, `values` are those at the start of one step.
struct Case {
  Sizes sizes;
  std::map<int, Tensor> values;  // By index into `Program::tensors`: each input, param, state, and scratch with data.
  std::map<int, Tensor> ideals;  // Where the ideal differs from the value: before `load` or a record.
  uint64_t choice_seed = 0;      // Picks among the results that PTX permits.
  std::string origin;            // How the case was made, in a few words.
  int64_t steps = 1;
  // Sizes too large to hold, which these values fill by repeating along each axis. Only some blocks then run.
  std::optional<Sizes> far_sizes;
  // The inputs of each step from 0. They are made on demand, so that memory does not grow with the steps.
  StepValues inputs_at;

  // Those that replace the inputs of the step before: none at step 0, where `values` has them.
  std::map<int, Tensor> new_inputs_at(int64_t step) const {
    return step == 0 ? std::map<int, Tensor>() : inputs_at(step);
  }
};

// Makes `input` that of a later step.
void take_inputs(Case& input, const std::map<int, Tensor>& inputs);

// The least and greatest values that a tensor of this declaration may hold at some size in the box, in its type.
// An end is infinite only where the declared one is and the type has infinity.
Range value_range(const TensorDecl& tensor, const SizeBox& box);

SizeBox box_of(const Sizes& sizes);
// Every size that the dims permit.
SizeBox whole_box(const Program& program);

// The seed of a step's random inputs.
uint64_t seed_at_step(uint64_t seed, int64_t step);

// A case of the declared number of steps, with the tensors that do not vary.
// Their random data depends on name and index alone, never on a seed.
Case constant_part(const Program& program, const Sizes& sizes);

// The program's own data: a tensor that varies and has none is drawn uniformly from its range.
Case data_case(const Program& program, const Sizes& sizes, uint64_t seed);

void write_case(const Program& program, const Case& input, const std::filesystem::path& path);

}  // namespace tpcheck
