#include "kernels/cuda/user/launches.h"

#include <fmt/core.h>

#include "core/overloaded.h"
#include "data/encoded.h"
#include "data/rearranged.h"
#include "kernels/cuda/user/arguments.h"
#include "kernels/cuda/user/launch_shape.h"
#include "numeric/random.h"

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

// Seed 0 keeps to the definition's ties, and to the block sum of ggml's CUDA code.
QuantizerChoices quantizer_choices(uint64_t seed) {
  if (seed == 0) return {.sum_of_inputs = true};
  Random random(seed, "quantizer");
  return {.other_tie_rule = random.below(2) == 0, .sum_of_inputs = random.below(2) == 0};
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
                         arguments[i] = by_value(argument.tensor, parameter, i);
                       } else {
                         pointers[i] = buffer_of(argument.tensor);
                       }
                     },
                     [&](const Formula& formula) { arguments[i] = parameter.bytes_for(formula.value(input_.sizes)); },
                     [&](const Launch::QuantArgument& argument) {
                       Activation& activation = activation_of(argument);
                       activation.calls.push_back(schedule_.job.calls.size());
                       pointers[i] = activation.buffer;
                     },
                     [&](const Launch::NullArgument&) { arguments[i] = bytes_of(uint64_t{0}); },
                 },
                 launch.arguments[i]);
    }
    const auto with_addresses = [arguments, pointers](Addresses addresses) {
      KernelArguments result = arguments;
      for (const auto& [index, buffer] : pointers) result[index] = bytes_of(addresses[buffer]);
      return result;
    };
    schedule_.job.calls.push_back({.module = kernel.module.get(),
                                   .kernel = kernel.declaration.entry,
                                   .shape = shape,
                                   .arguments = with_addresses,
                                   .location = launch.location,
                                   .title = kernel.declaration.name});
  }

  Schedule finish() && {
    // An output or state that no launch takes gets an undefined buffer, which is then found unwritten.
    for (int index = 0; index < std::ssize(program_.tensors); ++index) {
      if (program_.tensors[index].is_result() && !buffers_.contains(index)) add_buffer(index, false);
    }
    for (auto& [node, activation] : activations_) {
      if (const auto plain = buffers_.find(activation.tensor); plain != buffers_.end()) {
        activation.plain = plain->second;
        Buffer& buffer = schedule_.job.buffers[plain->second];
        buffer.traced = schedule_.job.buffers[activation.buffer].traced = !buffer.read_only;
      }
      schedule_.activations.push_back(std::move(activation));
    }
    return std::move(schedule_);
  }

 private:
  std::vector<std::byte> by_value(int index, const Parameter& parameter, size_t position) {
    if (program_.tensors[index].role == Role::Input) {
      const std::pair place(schedule_.job.calls.size(), position);
      schedule_.feeds.push_back({index, [=](const Tensor& scalar, StepRequest& request) {
                                   request.arguments[place] = parameter.bytes_for(scalar);
                                 }});
    }
    return parameter.bytes_for(input_.values.at(index));
  }

  BufferId buffer_of(int index) {
    const auto found = buffers_.find(index);
    return found != buffers_.end() ? found->second : add_buffer(index, input_.values.contains(index));
  }

  BufferId add_buffer(int index, bool filled) {
    const TensorDecl& tensor = program_.tensors[index];
    const Shape shape = shape_at(tensor.shape, input_.sizes);
    const std::optional<Encoding> encoding = tensor.blocks;
    Buffer buffer = encoding ? encoded_buffer(tensor.name, tensor.location, *encoding, shape)
                             : Buffer{tensor.name, tensor.location, tensor.type.type, shape};
    if (filled) buffer.contents = input_.values.at(index).in_memory();
    buffer.read_only = is_given(tensor);
    buffer.result = tensor.is_result() || tensor.role == Role::Computed;
    buffer.lasting = tensor.role == Role::Scratch;

    const BufferId id = schedule_.job.add(buffer);
    if (buffer.result) schedule_.nodes[tensor.node] = {id, shape, encoding};
    if (tensor.role == Role::Input) schedule_.upload_each_step(index, id);
    return buffers_[index] = id;
  }

  Activation& activation_of(const Launch::QuantArgument& argument) {
    if (const auto found = activations_.find(argument.node); found != activations_.end()) return found->second;
    const TensorDecl& tensor = program_.tensors[argument.tensor];
    const Node& node = program_.nodes[argument.node];
    const Encoding encoding = std::get<op::Quantize>(node.operation).encoding;
    const Shape shape = shape_at(node.shape, input_.sizes);
    const auto fill = [encoding, &tensor, choices = quantizer_choices(input_.choice_seed)](const Tensor& values) {
      return quantized(encoding, tensor.transposed ? transposed(values) : values, choices).in_memory();
    };

    // Launches may update a state's in part, and nothing says which step's values it ends with.
    const bool of_state = tensor.role == Role::State;
    Buffer buffer = encoded_buffer(fmt::format("quant({})", tensor.name), tensor.location, encoding, shape);
    buffer.lasting = buffer.may_stay_empty = true;
    buffer.result = !of_state;
    if (of_state) buffer.contents = fill(input_.values.at(argument.tensor));
    const BufferId id = schedule_.job.add(std::move(buffer));
    if (!of_state) schedule_.nodes[argument.node] = {id, shape, encoding};

    if (is_given(tensor)) {
      schedule_.feeds.push_back({argument.tensor, [id, fill](const Tensor& values, StepRequest& request) {
                                   request.uploads[id] = fill(values);
                                 }});
    }
    return activations_[argument.node] = {
               .tensor = argument.tensor, .buffer = id, .encoding = encoding, .shape = shape};
  }

  const Program& program_;
  const Case& input_;
  Schedule schedule_;
  std::map<int, BufferId> buffers_;  // By index into `Program::tensors`.
  std::map<NodeId, Activation> activations_;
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
