#pragma once

#include <array>
#include <cstdint>

namespace tpcheck::ptx {

// What the executor keeps in the 128 opaque bytes of a CUtensorMap. Axis 0 is the innermost. The enumerators have the
// numbers that `tensormap.replace` gives them, and all zeros is the blank map that such instructions start from.
// A kernel may write any bytes here, so no field is a `bool`.
struct TensorMap {
  enum class Element : uint8_t { U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz };
  enum class Swizzle : uint8_t { None, Bytes32, Bytes64, Bytes128 };
  static constexpr int kMaxRank = 5;

  uint64_t address = 0;
  std::array<uint64_t, kMaxRank - 1> strides{};  // In bytes, of axes 1 and up.
  std::array<uint32_t, kMaxRank> sizes{};
  std::array<uint32_t, kMaxRank> box{};
  std::array<uint32_t, kMaxRank> steps{};  // Between the elements that are copied; 1 takes them all.
  uint8_t last_axis = 0;                   // The rank, less one.
  Element element = Element::U8;
  Swizzle swizzle = Swizzle::None;
  uint8_t interleave = 0;
  uint8_t fills_with_nan = 0;  // If 1. Elements outside the tensor are otherwise read as zeros.
  std::array<uint8_t, 23> unused{};
};
static_assert(sizeof(TensorMap) == 128);

}  // namespace tpcheck::ptx
