#include "kernels/cuda/user/binding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "kernels/cuda/user/arguments.h"
#include "kernels/cuda/user/stored_maps.h"
#include "kernels/cuda/user/tensor_maps.h"

namespace tpcheck::cuda {
namespace {

using Bytes = std::vector<std::byte>;
using Converter = std::function<Bytes(const Tensor&)>;

constexpr size_t kPointerBytes = 8;
// CUDA 12 aligns a CUtensorMap to the first, and CUDA 13 to the second.
constexpr size_t kLeastMapAlignment = 64;
constexpr size_t kMostMapAlignment = 128;

size_t rounded_up(size_t bytes, size_t alignment) { return count_parts(bytes, alignment) * alignment; }

// An argument, or a member of one.
struct Piece {
  struct Scalar {
    size_t offset;
    int tensor;
    Converter convert;
  };

  Bytes bytes;
  size_t alignment = 1;
  std::vector<std::pair<size_t, Pointer>> pointers;
  std::vector<Scalar> inputs;  // That go by value.
  std::vector<size_t> tensor_maps;

  void append(Piece member) {
    const size_t start = rounded_up(bytes.size(), member.alignment);
    bytes.resize(start);
    bytes.insert(bytes.end(), member.bytes.begin(), member.bytes.end());
    alignment = std::max(alignment, member.alignment);
    for (const auto& [offset, pointer] : member.pointers) pointers.emplace_back(start + offset, pointer);
    for (Scalar& input : member.inputs)
      inputs.push_back({start + input.offset, input.tensor, std::move(input.convert)});
    for (const size_t offset : member.tensor_maps) tensor_maps.push_back(start + offset);
  }
};

Piece number_piece(Bytes bytes) {
  const size_t alignment = bytes.size();
  return {std::move(bytes), alignment};
}

Piece pointer_piece(const Pointer& pointer) { return {Bytes(kPointerBytes), kPointerBytes, {{0, pointer}}}; }

// Makes the piece for one parameter.
class Binder {
 public:
  Binder(const Program& program, const Case& input, const Launch& launch, Buffers& buffers, Parameter parameter)
      : program_(program), input_(input), launch_(launch), buffers_(buffers), parameter_(std::move(parameter)) {}

  Piece operator()(const Launch::TensorArgument& argument) const {
    const TensorDecl& tensor = program_.tensors[argument.tensor];
    if (argument.value && !parameter_.is_pointer()) return (*this)(*argument.value);
    if (may_go_by_value(program_, argument) && !parameter_.is_pointer()) {
      parameter_.require_number(fmt::format("the scalar `{}`", tensor.name));
      return by_value(argument.tensor,
                      [parameter = parameter_](const Tensor& scalar) { return parameter.bytes_for(scalar); });
    }
    parameter_.require_pointer(fmt::format("the tensor `{}`", tensor.name));
    return pointer_piece(buffers_.pointer_for(argument, launch_));
  }

  Piece operator()(const Formula& formula) const {
    parameter_.require_number(fmt::format("the number `{}`", formula.text()));
    return number_piece(parameter_.bytes_for(formula.value(input_.sizes)));
  }

  Piece operator()(const Launch::QuantArgument& argument) const {
    parameter_.require_pointer("a quantized activation");
    return pointer_piece(buffers_.pointer_for(argument));
  }

  Piece operator()(const Launch::NullArgument&) const {
    parameter_.require_pointer("`null`");
    return number_piece(Bytes(kPointerBytes));
  }

  // It is rounded to its own type, and from there to the parameter's if that is known.
  Piece operator()(const Launch::TypedArgument& argument) const {
    const Parameter own = parameter_.with_type(argument.type);
    if (parameter_.takes_bits_of(argument.type)) return typed(argument, own, [](Bytes bytes) { return bytes; });
    parameter_.require_number(fmt::format("a number of the type {}", name_of(argument.type)));
    return typed(argument, own, [type = argument.type, parameter = parameter_](Bytes bytes) {
      return parameter.bytes_for(Tensor(type, {}, std::move(bytes)));
    });
  }

  Piece operator()(const Launch::TensorMapArgument& argument) const {
    parameter_.require_struct("a tensor map", sizeof(ptx::TensorMap));
    return member(argument);
  }

  Piece operator()(const Launch::StructArgument& argument) const {
    const auto size = static_cast<size_t>(parameter_.type().bytes);
    Piece piece = members(argument, vector_type_named(parameter_.type().spelling));
    // As in C++, `{}` is all zeros. The parameter's alignment may be more than its members ask for.
    piece.bytes.resize(argument.members.empty() ? size : rounded_up(piece.bytes.size(), parameter_.type().alignment));
    parameter_.require_struct("a struct", piece.bytes.size());
    return piece;
  }

 private:
  Piece by_value(int tensor, Converter convert) const {
    Piece piece = number_piece(convert(input_.values.at(tensor)));
    if (program_.tensors[tensor].role == Role::Input) piece.inputs.push_back({0, tensor, std::move(convert)});
    return piece;
  }

  Piece typed(const Launch::TypedArgument& argument, const Parameter& own,
              const std::function<Bytes(Bytes)>& then) const {
    if (const auto* formula = std::get_if<Formula>(&argument.value))
      return number_piece(then(own.bytes_for(formula->value(input_.sizes))));
    return by_value(std::get<int>(argument.value),
                    [own, then](const Tensor& scalar) { return then(own.bytes_for(scalar)); });
  }

  // Nothing tells the types of a struct's members, unless it is one of CUDA's vectors.
  Piece members(const Launch::StructArgument& argument, const std::optional<VectorType>& vector) const {
    Piece piece = {.alignment = static_cast<size_t>(argument.alignment)};
    for (const Launch::Argument& one : argument.members) {
      const auto* formula = std::get_if<Formula>(&one);
      piece.append(formula != nullptr && vector ? member(Launch::TypedArgument{vector->element, *formula})
                                                : std::visit([&](const auto& value) { return member(value); }, one));
    }
    piece.bytes.resize(rounded_up(std::max<size_t>(piece.bytes.size(), 1), piece.alignment));
    return piece;
  }

  Piece member(const Launch::StructArgument& argument) const { return members(argument, std::nullopt); }
  Piece member(const Launch::NullArgument&) const { return number_piece(Bytes(kPointerBytes)); }
  Piece member(const Launch::QuantArgument& argument) const { return pointer_piece(buffers_.pointer_for(argument)); }

  Piece member(const Launch::TypedArgument& argument) const {
    return typed(argument, parameter_.with_type(argument.type), [](Bytes bytes) { return bytes; });
  }

  Piece member(const Formula& formula) const {
    throw InputError(
        launch_.location,
        fmt::format("a number in a struct needs its type: write i32({0}), i64({0}) or f32({0})", formula.text()));
  }

  Piece member(const Launch::TensorArgument& argument) const {
    if (argument.value) return member(*argument.value);
    if (!may_go_by_value(program_, argument)) return pointer_piece(buffers_.pointer_for(argument, launch_));
    return member(Launch::TypedArgument{program_.tensors[argument.tensor].type.type, argument.tensor});
  }

  Piece member(const Launch::TensorMapArgument& argument) const {
    const ptx::TensorMap map =
        tensor_map_of(argument, program_.tensors[argument.tensor], input_.sizes, launch_.location);
    static_assert(offsetof(ptx::TensorMap, address) == 0);
    return {.bytes = bytes_of(map),
            .alignment = std::clamp<size_t>(parameter_.type().alignment, kLeastMapAlignment, kMostMapAlignment),
            .pointers = {{0, buffers_.pointer_for({argument.tensor}, launch_)}},
            .tensor_maps = {0}};
  }

  const Program& program_;
  const Case& input_;
  const Launch& launch_;
  Buffers& buffers_;
  Parameter parameter_;
};

}  // namespace

KernelArguments Binding::operator()(Addresses addresses) const {
  KernelArguments result = arguments;
  for (const Slot& slot : pointers) {
    const uint64_t address = addresses[slot.pointer.buffer] + slot.pointer.byte;
    std::memcpy(&result[slot.argument][slot.offset], &address, sizeof address);
  }
  return result;
}

KernelCall Binding::call(const ptx::Module& module, const KernelDeclaration& kernel, const ptx::LaunchShape& shape,
                         const Location& launch) const {
  return {.module = &module,
          .kernel = kernel.entry,
          .shape = shape,
          .arguments = *this,
          .location = launch,
          .title = kernel.name,
          .tensor_maps = tensor_maps};
}

Binding bind_arguments(const Program& program, const Case& input, const Launch& launch, const KernelDeclaration& kernel,
                       Buffers& buffers, Schedule& schedule) {
  if (launch.arguments.size() != kernel.parameters.size()) {
    throw InputError(launch.location, fmt::format("`{}` takes {} argument{}, and the launch gives {}", kernel.text(),
                                                  kernel.parameters.size(), kernel.parameters.size() == 1 ? "" : "s",
                                                  launch.arguments.size()));
  }
  // These add calls, so they come before all that counts on the index of this one.
  std::map<size_t, Pointer> stored_maps;
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto* map = std::get_if<Launch::TensorMapArgument>(&launch.arguments[i]);
    if (map != nullptr && points_to_tensor_map(kernel.parameters[i]))
      stored_maps[i] = store_tensor_map(program, input, launch, *map, buffers, schedule);
  }
  Binding binding;
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const Binder binder(program, input, launch, buffers, {kernel, i, launch.location});
    Piece piece = stored_maps.contains(i) ? pointer_piece(stored_maps[i]) : std::visit(binder, launch.arguments[i]);
    binding.arguments.push_back(std::move(piece.bytes));
    for (const auto& [offset, pointer] : piece.pointers) binding.pointers.push_back({i, offset, pointer});
    for (const size_t offset : piece.tensor_maps) binding.tensor_maps.emplace_back(i, offset);
    for (const Piece::Scalar& scalar : piece.inputs) {
      if (runs_steps_at_once(program, input.sizes))
        throw InputError(launch.location, fmt::format("the input `{}` is new at each step, so with `once` it cannot go "
                                                      "by value: pass a pointer, or make it a `param`",
                                                      program.tensors[scalar.tensor].name));
      const std::tuple place(schedule.job.calls.size(), i, scalar.offset);
      schedule.feeds.push_back(
          {scalar.tensor, [place, convert = scalar.convert](const Tensor& values, StepRequest& request) {
             request.arguments[place] = convert(values);
           }});
    }
  }
  return binding;
}

}  // namespace tpcheck::cuda
