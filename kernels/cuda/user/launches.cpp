#include "kernels/cuda/user/launches.h"

#include <fmt/core.h>

#include "kernels/cuda/user/binding.h"
#include "kernels/cuda/user/launch_shape.h"

namespace tpcheck::cuda {
namespace {

// Launches of one step that follow each other take all steps before the next `once` starts. So a state that they
// shared with it would be from another step.
void refuse_shared_states(const Program& program, const Sizes& sizes) {
  // By state, of the first launch that takes it: its place among those of `once`, and whether it is one.
  std::map<int, std::pair<int, bool>> takers;
  int place = 0;
  for (const Launch& launch : program.launches) {
    if (!launch.runs_at(sizes)) continue;
    place += launch.once ? 1 : 0;
    for (const int index : launch.tensors()) {
      if (program.tensors[index].role != Role::State) continue;
      const std::pair own(place, launch.once);
      const auto [first, is_new] = takers.emplace(index, own);
      if (is_new || first->second == own || (first->second.second && launch.once)) continue;
      throw InputError(launch.location,
                       fmt::format("a launch of one step cannot share the state `{}` with or across a launch that ends "
                                   "in `once`",
                                   program.tensors[index].name));
    }
  }
}

}  // namespace

Schedule UserLaunches::schedule(const Case& input, bool is_far) const {
  const std::vector<const UserKernel*> kernels = kernels_.at(input.sizes);
  if (runs_steps_at_once(program_, input.sizes)) refuse_shared_states(program_, input.sizes);
  Schedule schedule = {.job = {.choice_seed = input.choice_seed}};
  Buffers buffers(program_, input, schedule, is_far);
  const auto call = [&](const Launch& launch, const UserKernel& kernel) -> KernelCall {
    const Binding binding = bind_arguments(program_, input, launch, kernel.declaration, buffers, schedule);
    return binding.call(*kernel.module, kernel.declaration, launch_shape(launch, input.sizes, device_),
                        launch.location);
  };
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Launch& launch = program_.launches[i];
    if (!launch.runs_at(input.sizes)) continue;
    const size_t first = schedule.job.calls.size();
    schedule.job.calls.push_back(launch.triton ? triton_.call(launch, input, buffers, schedule)
                                               : call(launch, *kernels[i]));
    for (size_t index = first; launch.once && program_.steps && index < schedule.job.calls.size(); ++index)
      schedule.calls_of_all_steps.insert(index);
  }
  buffers.finish();
  return schedule;
}

}  // namespace tpcheck::cuda
