#include "ptx/tensor_map_limits.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/instructions/swizzle.h"

namespace tpcheck::ptx {
namespace {

// From the description of cuTensorMapEncodeTiled in cuda.h.
constexpr uint32_t kAlignment = 16;
constexpr uint32_t kMostBox = 256;
constexpr uint32_t kMostStep = 8;
constexpr uint64_t kStrideLimit = uint64_t{1} << 40;

}  // namespace

const Type& type_of(TensorMap::Element element) {
  constexpr std::array<std::string_view, 13> kNames = {"u8",  "u16", "u32", "s32",  "u64", "s64", "f16",
                                                       "f32", "f32", "f64", "bf16", "f32", "f32"};
  return *std::ranges::find(kTypes, kNames[static_cast<size_t>(element)], &Type::name);
}

std::string fault_of(const TensorMap& map) {
  if (map.last_axis >= TensorMap::kMaxRank || map.element > TensorMap::Element::Tf32Ftz ||
      map.swizzle > TensorMap::Swizzle::Bytes128 || map.fills_with_nan > 1)
    return "its rank, type, swizzle or fill is unknown";
  if (map.address % kAlignment != 0)
    return fmt::format("it starts at an offset of {} bytes from a multiple of 16", map.address % kAlignment);
  for (int axis = 0; axis <= map.last_axis; ++axis) {
    if (map.box[axis] - 1 >= kMostBox) return "each length of the box must be from 1 to 256";
    if (map.steps[axis] - 1 >= kMostStep) return "each step must be from 1 to 8";
    const uint64_t stride = axis > 0 ? map.strides[axis - 1] : 0;
    if (stride % kAlignment != 0 || stride >= kStrideLimit)
      return fmt::format("it has a stride of {} bytes, which must be a multiple of 16 and below 2^40",
                         static_cast<int64_t>(stride));
  }
  const uint32_t row = map.box[0] * type_of(map.element).bytes();
  if (row % kAlignment != 0) return fmt::format("a row of the box has {} bytes, which is not a multiple of 16", row);
  if (map.swizzle != TensorMap::Swizzle::None && row > span_of(map.swizzle))
    return fmt::format("a row of the box has {} bytes, which is more than the swizzle's {}", row, span_of(map.swizzle));
  return {};
}

}  // namespace tpcheck::ptx
