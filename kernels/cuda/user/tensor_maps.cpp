#include "kernels/cuda/user/tensor_maps.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cuda/user/buffers.h"

namespace tpcheck::cuda {
namespace {

using Element = ptx::TensorMap::Element;

// From the description of cuTensorMapEncodeTiled in cuda.h.
constexpr int64_t kAlignment = 16;
constexpr int64_t kMostBox = 256;
constexpr int64_t kStrideLimit = int64_t{1} << 40;
constexpr std::array<int64_t, 4> kSwizzleBytes = {0, 32, 64, 128};

// There are no signed types of one or two bytes, and none for fp8.
Element element_of(Scalar type) {
  switch (type) {
    case Scalar::F64: return Element::F64;
    case Scalar::F16: return Element::F16;
    case Scalar::BF16: return Element::Bf16;
    case Scalar::I16: return Element::U16;
    case Scalar::I32: return Element::S32;
    case Scalar::I64: return Element::S64;
    default: return format_of(type).bytes == 1 ? Element::U8 : Element::F32;
  }
}

}  // namespace

ptx::TensorMap tensor_map_of(const Launch::TensorMapArgument& argument, const TensorDecl& tensor, const Sizes& sizes,
                             const Location& launch) {
  const auto require = [&]<class... Values>(bool holds, fmt::format_string<Values...> cause, Values&&... values) {
    if (!holds)
      throw InputError(launch, fmt::format("the tensor map of `{}` cannot be made: {}", tensor.name,
                                           fmt::format(cause, std::forward<Values>(values)...)));
  };
  const Layout layout = layout_at(tensor, sizes);
  const Shape box = shape_at(argument.box, sizes);
  const size_t rank = layout.shape.size();
  const int64_t width = layout.unit_bytes;
  require(!tensor.blocks, "it is in a block format");
  require(rank >= 1 && rank <= ptx::TensorMap::kMaxRank, "it has {} axes, and a map takes 1 to 5", rank);
  require(box.size() == rank, "it has {} axes, and the box has {}", rank, box.size());
  require(layout.steps.back() == 1, "its last stride is {}, and must be 1", layout.steps.back());
  require(layout.offset * width % kAlignment == 0, "its offset of {} bytes is not a multiple of 16",
          layout.offset * width);
  require(std::ranges::all_of(box, [](int64_t length) { return length >= 1 && length <= kMostBox; }),
          "the box is {}, and each length must be from 1 to 256", to_string(box));
  const int64_t row = box.back() * width;
  require(row % kAlignment == 0, "a row of the box has {} bytes, which is not a multiple of 16", row);
  const int64_t span = argument.swizzle.integer(sizes);
  const auto* swizzle = std::ranges::find(kSwizzleBytes, span);
  require(swizzle != kSwizzleBytes.end(), "the swizzle is {}, and must be 0, 32, 64 or 128", span);
  require(span == 0 || row <= span, "a row of the box has {} bytes, which is more than the swizzle's {}", row, span);
  require(!argument.fills_with_nan || (is_float(tensor.type.type) && width > 1), "a map has no NaN for {}",
          name_of(tensor.type.type));

  ptx::TensorMap map = {.last_axis = static_cast<uint8_t>(rank - 1),
                        .element = element_of(tensor.type.type),
                        .swizzle = static_cast<ptx::TensorMap::Swizzle>(swizzle - kSwizzleBytes.begin()),
                        .fills_with_nan = argument.fills_with_nan};
  for (size_t inner = 0; inner < rank; ++inner) {
    const size_t axis = rank - 1 - inner;
    require(layout.shape[axis] <= UINT32_MAX, "axis {} has 2^32 elements or more", axis);
    map.sizes[inner] = static_cast<uint32_t>(layout.shape[axis]);
    map.box[inner] = static_cast<uint32_t>(box[axis]);
    map.steps[inner] = 1;
    if (inner == 0) continue;
    const int64_t stride = layout.steps[axis] * width;
    require(stride % kAlignment == 0 && stride < kStrideLimit,
            "axis {} has a stride of {} bytes, which must be a multiple of 16 and below 2^40", axis, stride);
    map.strides[inner - 1] = stride;
  }
  return map;
}

}  // namespace tpcheck::cuda
