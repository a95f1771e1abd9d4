#include "kernels/cuda/user/launches.h"

#include <fmt/core.h>

#include "core/overloaded.h"
#include "kernels/cuda/user/arguments.h"
#include "kernels/cuda/user/launch_shape.h"

namespace tpcheck::cuda {
namespace {

bool is_given(const TensorDecl& tensor) { return tensor.role == Role::Input || tensor.role == Role::Param; }

bool goes_by_value(const TensorDecl& tensor, const Parameter& parameter) {
  return is_given(tensor) && tensor.shape.empty() && !parameter.is_pointer();
}

void check_arguments(const Program& program, const Launch& launch, const KernelDeclaration& kernel) {
  if (launch.arguments.size() != kernel.parameters.size()) {
    throw InputError(launch.location, fmt::format("`{}` takes {} argument{}, and the launch gives {}", kernel.text(),
                                                  kernel.parameters.size(), kernel.parameters.size() == 1 ? "" : "s",
                                                  launch.arguments.size()));
  }
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const Parameter parameter(kernel, i, launch.location);
    std::visit(
        Overloaded{
            [&](const Launch::TensorArgument& argument) {
              const TensorDecl& tensor = program.tensors[argument.tensor];
              if (goes_by_value(tensor, parameter)) {
                parameter.require_number(fmt::format("the scalar `{}`", tensor.name));
              } else {
                parameter.require_pointer(fmt::format("the tensor `{}`", tensor.name));
              }
            },
            [&](const Formula& formula) { parameter.require_number(fmt::format("the number `{}`", formula.text())); },
            [&](const Launch::QuantArgument&) { parameter.require_pointer("a quantized activation"); },
            [&](const Launch::NullArgument&) { parameter.require_pointer("`null`"); },
        },
        launch.arguments[i]);
  }
}

bool runs(const Launch& launch, const Sizes& sizes) {
  if (!launch.when) return true;
  const Number condition = launch.when->value(sizes);
  return condition.lo != 0 || condition.hi != 0;
}

// Makes the schedule of one case. A tensor gets its buffer when it is first needed.
class Scheduler {
 public:
  Scheduler(const Program& program, const Case& input) : program_(program), input_(input) {
    schedule_.job.choice_seed = input.choice_seed;
  }

  void add(const Launch& launch, const UserKernel& kernel, const ptx::LaunchShape& shape) {
    KernelArguments arguments(launch.arguments.size());
    std::map<size_t, BufferId> pointers;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Parameter parameter(kernel.declaration, i, launch.location);
      std::visit(Overloaded{
                     [&](const Launch::TensorArgument& argument) {
                       if (goes_by_value(program_.tensors[argument.tensor], parameter)) {
                         arguments[i] = parameter.bytes_for(input_.values.at(argument.tensor));
                       } else {
                         pointers[i] = buffer_of(argument.tensor);
                       }
                     },
                     [&](const Formula& formula) { arguments[i] = parameter.bytes_for(formula.value(input_.sizes)); },
                     [&](const Launch::QuantArgument&) { TPCHECK_UNREACHABLE(); },
                     [&](const Launch::NullArgument&) { arguments[i] = bytes_of(uint64_t{0}); },
                 },
                 launch.arguments[i]);
    }
    const auto with_addresses = [arguments, pointers](Addresses addresses) {
      KernelArguments result = arguments;
      for (const auto& [index, buffer] : pointers) result[index] = bytes_of(addresses[buffer]);
      return result;
    };
    schedule_.job.calls.push_back(
        {kernel.module.get(), kernel.declaration.entry, shape, with_addresses, launch.location});
  }

  // An output that no launch takes still has a buffer, which is then found unwritten.
  Schedule finish() && {
    for (int index = 0; index < std::ssize(program_.tensors); ++index) {
      if (program_.tensors[index].role == Role::Output) buffer_of(index);
    }
    return std::move(schedule_);
  }

 private:
  BufferId buffer_of(int index) {
    if (const auto found = buffers_.find(index); found != buffers_.end()) return found->second;
    const TensorDecl& tensor = program_.tensors[index];
    Buffer buffer = {.name = tensor.name,
                     .location = tensor.location,
                     .type = tensor.type.type,
                     .shape = shape_at(tensor.shape, input_.sizes),
                     .read_only = is_given(tensor),
                     .result = tensor.role == Role::Output || tensor.role == Role::Computed};
    if (is_given(tensor) || tensor.data) buffer.contents = input_.values.at(index);
    const BufferId id = schedule_.job.add(buffer);
    if (buffer.result) schedule_.nodes[tensor.node] = {id, buffer.shape};
    return buffers_[index] = id;
  }

  const Program& program_;
  const Case& input_;
  Schedule schedule_;
  std::map<int, BufferId> buffers_;  // By index into `Program::tensors`.
};

}  // namespace

UserLaunches::UserLaunches(const Program& program, const Device::Properties& device)
    : program_(program), device_(device) {
  const std::vector<UserKernel> kernels = load_kernels(program, device.architecture);
  for (const Launch& launch : program.launches) {
    kernels_.push_back(find_kernel(kernels, launch));
    check_arguments(program, launch, kernels_.back().declaration);
  }
}

Schedule UserLaunches::schedule(const Case& input) const {
  Scheduler scheduler(program_, input);
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const Launch& launch = program_.launches[i];
    if (runs(launch, input.sizes)) scheduler.add(launch, kernels_[i], launch_shape(launch, input.sizes, device_));
  }
  return std::move(scheduler).finish();
}

}  // namespace tpcheck::cuda
