#include "program/loading.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "data/encoded.h"
#include "program/values.h"

namespace tpcheck {
namespace {

constexpr Range kFiniteFloats = {format_of(Scalar::F32).lowest, format_of(Scalar::F32).highest};

std::string_view type_name(const TensorDecl& tensor) {
  return tensor.blocks ? name_of(*tensor.blocks) : name_of(tensor.type.type);
}

Shape without_leading_ones(const Shape& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](int64_t length) { return length != 1; }), shape.end()};
}

// Each row's bytes are along one axis, or along two with one block to the last.
bool holds_blocks(const Tensor& bytes, BlockFormat format, const Shape& shape) {
  const BlockLayout& layout = layout_of(format);
  if (bytes.type() != Scalar::U8 || shape.empty() || shape.back() % layout.values != 0) return false;
  Shape by_block = shape;
  by_block.back() /= layout.values;
  by_block.push_back(layout.bytes);
  return bytes.shape() == byte_shape(format, shape) || bytes.shape() == by_block;
}

std::string shape_advice(const StoredTensor& stored, const TensorDecl& tensor, const Shape& shape) {
  Shape swapped = shape;
  if (shape.size() >= 2) std::swap(swapped.back(), swapped[shape.size() - 2]);
  if (stored.shape == swapped)
    return tensor.transposed ? ": leave out `transposed`"
                             : ": declare it as stored, and transpose it, or use rows(..., transposed = true)";
  if (!tensor.blocks || stored.blocks || stored.bytes.type() != Scalar::U8 || shape.empty()) return "";
  const BlockLayout& layout = layout_of(*tensor.blocks);
  if (shape.back() % layout.values != 0)
    return fmt::format(": rows of {} values are not whole blocks of {}", shape.back(), layout.values);
  return fmt::format(": as bytes of whole {} blocks it would have {}", layout.name,
                     to_string(byte_shape(layout.format, shape)));
}

std::string value_name(const std::string& name, const Tensor& values, int64_t index) {
  return fmt::format("the value {} of `{}`", values.value(index), element_name(name, values.shape(), index));
}

Tensor decoded_blocks(const std::string& name, const StoredTensor& stored) {
  Tensor values = decoded(*stored.blocks, stored.shape, stored.bytes);
  if (const auto bad = first_bad_block(values)) throw InputError({}, *bad);
  if (const auto index = first_outside(values, kFiniteFloats))
    throw InputError({}, fmt::format("`{}` overflows f32 as it is decoded", element_name(name, stored.shape, *index)));
  return values;
}

void require_numbers(const std::string& name, const Tensor& values, const TensorDecl& tensor) {
  const Format& format = format_of(tensor.type.type);
  const int64_t count = values.size();
  for (int64_t i = 0; i < count; ++i) {
    const double x = values.value(i);
    if (x >= format.lowest && x <= format.highest) continue;
    if (std::isnan(x)) throw InputError({}, fmt::format("`{}` is NaN", element_name(name, values.shape(), i)));
    if (tensor.blocks)
      throw InputError({}, fmt::format("{} does not fit {}", value_name(name, values, i), type_name(tensor)));
    if (values.type() != tensor.type.type && overflows(x, tensor.type))
      throw InputError({}, overflow_cause(value_name(name, values, i), tensor.type.type));
  }
}

Tensor quantized_blocks(const std::string& name, const Tensor& values, BlockFormat format) {
  Tensor blocks = quantized(format, values);
  // Every value of a block whose scale overflows is infinite or NaN.
  if (const auto first = first_outside(blocks, kFiniteFloats)) {
    const int length = layout_of(format).values;
    const int64_t start = *first / length * length;
    int64_t largest = start;
    for (int64_t i = start; i < start + length; ++i) {
      if (std::abs(values.value(i)) > std::abs(values.value(largest))) largest = i;
    }
    throw InputError(
        {}, fmt::format("{} needs a {} scale that overflows f16", value_name(name, values, largest), name_of(format)));
  }
  if (const auto bad = first_bad_block(blocks)) throw InputError({}, fmt::format("in {}, {}", name_of(format), *bad));
  return blocks;
}

}  // namespace

StoredTensor as_declared(StoredTensor stored, const TensorDecl& tensor, const Shape& shape, bool omits_leading_ones) {
  if (tensor.blocks && !stored.blocks && holds_blocks(stored.bytes, *tensor.blocks, shape))
    return {shape, tensor.blocks, stored.bytes};
  if (omits_leading_ones ? without_leading_ones(stored.shape) != without_leading_ones(shape) : stored.shape != shape)
    throw InputError({}, fmt::format("the declaration {}needs the shape {}, and it has {}{}",
                                     tensor.transposed ? "is transposed, so it " : "", to_string(shape),
                                     to_string(stored.shape), shape_advice(stored, tensor, shape)));
  stored.shape = shape;
  if (!stored.blocks) stored.bytes = stored.bytes.reshaped(shape);
  return stored;
}

data::Load read_in_place(const std::string& name, const StoredTensor& stored, const TensorDecl& tensor) {
  if (stored.type_name() != type_name(tensor)) {
    const bool can_load = !tensor.blocks || layout_of(*tensor.blocks).has_quantizer;
    throw InputError(
        {}, fmt::format("its format is {0}, and the declared one is {1}: declare it as {0}{2}", stored.type_name(),
                        type_name(tensor), can_load ? ", or convert it with `load`" : ""));
  }
  if (!stored.blocks) require_numbers(name, stored.bytes, tensor);
  const Tensor values = stored.blocks ? decoded_blocks(name, stored) : stored.bytes;
  return {name, values, values};
}

data::Load read_converted(const std::string& name, const StoredTensor& stored, const TensorDecl& tensor) {
  if (tensor.blocks && stored.blocks == tensor.blocks) return read_in_place(name, stored, tensor);
  if (tensor.blocks && !layout_of(*tensor.blocks).has_quantizer)
    throw InputError(
        {}, fmt::format(
                "its format is {}, and `load` cannot quantize to {}: quantize the checkpoint, and read it with `rows`",
                stored.type_name(), type_name(tensor)));
  const Tensor original = stored.blocks ? decoded_blocks(name, stored).without_encoding() : stored.bytes;
  require_numbers(name, original, tensor);
  return {name, original,
          tensor.blocks ? quantized_blocks(name, original, *tensor.blocks) : stored_values(original, tensor)};
}

}  // namespace tpcheck
