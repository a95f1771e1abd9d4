#include "kernels/cuda/user/tensor_maps.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cuda/user/buffers.h"
#include "ptx/tensor_map_limits.h"

namespace tpcheck::cuda {
namespace {

using Element = ptx::TensorMap::Element;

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
  const int64_t span = argument.swizzle.integer(sizes);
  const auto* swizzle = std::ranges::find(kSwizzleBytes, span);
  require(swizzle != kSwizzleBytes.end(), "the swizzle is {}, and must be 0, 32, 64 or 128", span);
  require(!argument.fills_with_nan || (is_float(tensor.type.type) && width > 1), "a map has no NaN for {}",
          name_of(tensor.type.type));

  ptx::TensorMap map = {.address = static_cast<uint64_t>(layout.offset * width),
                        .last_axis = static_cast<uint8_t>(rank - 1),
                        .element = element_of(tensor.type.type),
                        .swizzle = static_cast<ptx::TensorMap::Swizzle>(swizzle - kSwizzleBytes.begin()),
                        .fills_with_nan = argument.fills_with_nan};
  for (size_t inner = 0; inner < rank; ++inner) {
    const size_t axis = rank - 1 - inner;
    require(layout.shape[axis] <= UINT32_MAX, "axis {} has 2^32 elements or more", axis);
    map.sizes[inner] = static_cast<uint32_t>(layout.shape[axis]);
    map.box[inner] = static_cast<uint32_t>(std::clamp<int64_t>(box[axis], 0, UINT32_MAX));
    map.steps[inner] = 1;
    if (inner > 0) map.strides[inner - 1] = layout.steps[axis] * width;
  }
  const std::string fault = ptx::fault_of(map);
  require(fault.empty(), "{}", fault);
  map.address = 0;  // Each launch fills it in.
  return map;
}

}  // namespace tpcheck::cuda
