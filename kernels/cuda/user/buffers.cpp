#include "kernels/cuda/user/buffers.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/encoded.h"
#include "data/rearranged.h"
#include "numeric/random.h"

namespace tpcheck::cuda {
namespace {

constexpr double kMostSpanned = 0x1p48;
constexpr int64_t kMostHeldBytes = int64_t{1} << 30;

// Seed 0 keeps to the definition's ties, and to the block sum of ggml's CUDA code.
QuantizerChoices quantizer_choices(uint64_t seed) {
  if (seed == 0) return {.sum_of_inputs = true};
  Random random(seed, "quantizer");
  return {.other_tie_rule = random.below(2) == 0, .sum_of_inputs = random.below(2) == 0};
}

Shape flat_shape(const Layout& layout, Scalar type) { return {layout.bytes() / format_of(type).bytes}; }

Tensor as_held(const Tensor& values, const std::optional<Layout>& layout) {
  const Tensor& packed = values.in_memory();
  return layout ? Tensor(packed.type(), flat_shape(*layout, packed.type()), layout->spread(packed.bytes())) : packed;
}

}  // namespace

Layout layout_at(const TensorDecl& tensor, const Sizes& sizes) {
  Shape shape = shape_at(tensor.shape, sizes);
  if (tensor.blocks) shape.back() /= layout_of(*tensor.blocks).values;
  Layout layout =
      Layout::packed(shape, tensor.blocks ? layout_of(*tensor.blocks).bytes : format_of(tensor.type.type).bytes);
  if (!tensor.strides) return layout;
  layout.offset = tensor.strides->offset.integer(sizes);
  if (!tensor.strides->steps.empty()) layout.steps = shape_at(tensor.strides->steps, sizes);
  const auto fail = [&](std::string_view cause) {
    throw InputError(tensor.location, fmt::format("`{}` has {} {} with the strides {} and the offset {}, {}",
                                                  tensor.name, to_string(shape), tensor.blocks ? "blocks" : "elements",
                                                  to_string(layout.steps), layout.offset, cause));
  };
  auto spanned = static_cast<double>(layout.offset);
  for (size_t i = 0; i < shape.size(); ++i)
    spanned += static_cast<double>(shape[i]) * static_cast<double>(layout.steps[i]);
  if (spanned > kMostSpanned) fail("which no memory holds");
  if (!layout.is_nested()) fail("so they overlap: each stride must span the axes with smaller ones");
  return layout;
}

Pointer Buffers::pointer_for(const Launch::TensorArgument& argument, const Launch& launch) {
  const TensorDecl& tensor = program_.tensors[argument.tensor];
  const BufferId buffer = buffer_of(argument.tensor);
  const Layout layout = layout_at(tensor, input_.sizes);
  const Shape first = shape_at(argument.first, input_.sizes);
  for (size_t axis = 0; axis < first.size(); ++axis) {
    if (first[axis] < 0 || first[axis] > layout.shape[axis])
      throw InputError(launch.location, fmt::format("the subscript {} is outside `{}`, whose shape is {}",
                                                    to_string(first), tensor.name, to_string(layout.shape)));
  }
  const int64_t shift = argument.shift ? argument.shift->integer(input_.sizes) : 0;
  const int64_t place = layout.place_of(first) + shift;
  if (argument.shift && (place < 0 || place > layout.bytes() / layout.unit_bytes))
    throw InputError(launch.location, fmt::format("`{} + {}` points outside its buffer", tensor.name, shift));
  return {buffer, place * layout.unit_bytes};
}

Pointer Buffers::pointer_for(const Launch::QuantArgument& argument) {
  Activation& activation = activation_of(argument);
  activation.calls.push_back(schedule_.job.calls.size());
  return {activation.buffer};
}

void Buffers::finish() {
  // An output or state that no launch takes gets an undefined buffer, which is then found unwritten.
  for (int index = 0; index < std::ssize(program_.tensors); ++index) {
    if (program_.tensors[index].is_result() && !buffers_.contains(index)) add_buffer(index, false);
  }
  for (auto& [node, activation] : activations_) {
    const auto plain = buffers_.find(activation.tensor);
    if (plain != buffers_.end()) {
      activation.plain = plain->second;
      Buffer& buffer = schedule_.job.buffers[plain->second];
      buffer.traced = schedule_.job.buffers[activation.buffer].traced = !buffer.read_only;
    }
    schedule_.activations.push_back(std::move(activation));
  }
}

BufferId Buffers::buffer_of(int index) {
  if (const int host = program_.tensors[index].into; host >= 0) return buffer_of(host);
  const auto found = buffers_.find(index);
  return found != buffers_.end() ? found->second : add_buffer(index, input_.values.contains(index));
}

BufferId Buffers::add_buffer(int index, bool filled) {
  const TensorDecl& tensor = program_.tensors[index];
  const Shape shape = shape_at(tensor.shape, input_.sizes);
  Buffer buffer = tensor.blocks ? encoded_buffer(tensor.name, tensor.location, *tensor.blocks, shape)
                                : Buffer{tensor.name, tensor.location, tensor.type.type, shape};
  if (tensor.strides) {
    buffer.layout = layout_at(tensor, input_.sizes);
    buffer.shape = flat_shape(*buffer.layout, buffer.type);
  }
  const std::optional<Layout> spread = is_far_ ? std::nullopt : buffer.layout;
  if (spread) {
    if (spread->bytes() > kMostHeldBytes)
      throw Unsupported(tensor.location, fmt::format("`{}` and its gaps take {} bytes, which is more than a run can "
                                                     "hold; pass smaller sizes with --dim",
                                                     tensor.name, spread->bytes()));
    buffer.gaps = spread->gaps(buffer.bytes());
    buffer.poisoned_gaps = true;
  }
  if (filled) buffer.contents = as_held(input_.values.at(index), spread);
  const auto guest = std::ranges::find(program_.tensors, index, &TensorDecl::into);
  buffer.read_only = tensor.is_input_or_param() && guest == program_.tensors.end();
  buffer.result = tensor.is_result() || tensor.role == Role::Computed;
  buffer.lasting = tensor.role == Role::Scratch;

  const BufferId id = buffers_[index] = schedule_.job.add(buffer);
  if (buffer.result) schedule_.nodes[tensor.node] = placement_in(id, tensor);
  if (tensor.role == Role::Input) {
    schedule_.feeds.push_back({index, [id, spread](const Tensor& values, StepRequest& request) {
                                 request.uploads[id] = as_held(values, spread);
                               }});
  }
  if (tensor.role == Role::Input || tensor.role == Role::Output || tensor.role == Role::Computed)
    schedule_.of_each_step.insert(id);
  if (guest != program_.tensors.end()) place_output(static_cast<int>(guest - program_.tensors.begin()), id);
  return id;
}

void Buffers::place_output(int index, BufferId host) {
  const TensorDecl& output = program_.tensors[index];
  Buffer& buffer = schedule_.job.buffers[host];
  const Layout layout = layout_at(output, input_.sizes);
  if (layout.used_bytes() > static_cast<int64_t>(buffer.bytes()))
    throw InputError(output.location, fmt::format("`{}` takes {} bytes, so it does not fit into the {} of `{}`",
                                                  output.name, layout.used_bytes(), buffer.bytes(), buffer.name));
  if (buffer.layout && (layout.steps != buffer.layout->steps || layout.offset != buffer.layout->offset))
    throw InputError(output.location,
                     fmt::format("`{}` needs the strides and offset of `{}`", output.name, buffer.name));
  buffers_[index] = host;
  (schedule_.nodes[output.node] = placement_in(host, output)).layout = layout;
  schedule_.of_each_step.insert(host);
  if (buffer.contents) return;
  // Only the output's part of undefined scratch must be written.
  if (!buffer.layout && !is_far_) buffer.gaps = layout.gaps(buffer.bytes());
  std::tie(buffer.name, buffer.location, buffer.layout, buffer.result) =
      std::tuple(output.name, output.location, layout, true);
}

Schedule::Placement Buffers::placement_in(BufferId buffer, const TensorDecl& tensor) const {
  return {buffer, shape_at(tensor.shape, input_.sizes), tensor.blocks, schedule_.job.buffers[buffer].layout,
          tensor.type.type};
}

Activation& Buffers::activation_of(const Launch::QuantArgument& argument) {
  if (const auto found = activations_.find(argument.node); found != activations_.end()) return found->second;
  const TensorDecl& tensor = program_.tensors[argument.tensor];
  const Node& node = program_.nodes[argument.node];
  const Encoding encoding = std::get<op::Quantize>(node.operation).encoding;
  const Shape shape = shape_at(node.shape, input_.sizes);
  // An axis with the stride 0 repeats.
  const auto fill = [encoding, shape, &tensor, repeats = tensor.strides && !is_far_,
                     choices = quantizer_choices(input_.choice_seed)](const Tensor& values) {
    const Tensor named = tensor.transposed ? transposed(values) : values;
    return quantized(encoding, repeats ? window(named, shape, Shape(shape.size())) : named, choices).in_memory();
  };

  // Launches may update a state's in part, and nothing says which step's values it ends with.
  const bool of_state = tensor.role == Role::State;
  Buffer buffer = encoded_buffer(fmt::format("quant({})", tensor.name), tensor.location, encoding, shape);
  buffer.lasting = buffer.may_stay_empty = true;
  buffer.result = !of_state;
  if (of_state) buffer.contents = fill(input_.values.at(argument.tensor));
  const BufferId id = schedule_.job.add(std::move(buffer));
  if (!of_state) schedule_.nodes[argument.node] = {id, shape, encoding};
  if (!of_state && tensor.role != Role::Param) schedule_.of_each_step.insert(id);

  if (tensor.is_input_or_param()) {
    schedule_.feeds.push_back({argument.tensor, [id, fill](const Tensor& values, StepRequest& request) {
                                 request.uploads[id] = fill(values);
                               }});
  }
  return activations_[argument.node] = {.tensor = argument.tensor, .buffer = id, .encoding = encoding, .shape = shape};
}

}  // namespace tpcheck::cuda
