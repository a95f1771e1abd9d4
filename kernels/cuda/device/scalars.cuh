#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "kernels/cuda/device/arguments.h"

// Reading and writing the scalar types. A codec maps a stored Word to a Value that holds it exactly, and back. The
// way back rounds to nearest for f16 and bf16; the other codecs must be given a value that their type holds.
namespace tpcheck::cuda {

template <Scalar kType>
struct Codec;

template <class T>
struct PlainCodec {
  using Word = T;
  using Value = T;
  static __device__ Value decode(Word word) { return word; }
  static __device__ Word encode(Value value) { return value; }
};

template <>
struct Codec<Scalar::F64> : PlainCodec<double> {};
template <>
struct Codec<Scalar::F32> : PlainCodec<float> {};
template <>
struct Codec<Scalar::I8> : PlainCodec<int8_t> {};
template <>
struct Codec<Scalar::U8> : PlainCodec<uint8_t> {};
template <>
struct Codec<Scalar::I16> : PlainCodec<int16_t> {};
template <>
struct Codec<Scalar::I32> : PlainCodec<int32_t> {};
template <>
struct Codec<Scalar::I64> : PlainCodec<int64_t> {};

template <>
struct Codec<Scalar::Bool> {
  using Word = uint8_t;
  using Value = bool;
  static __device__ Value decode(Word word) { return word != 0; }
  static __device__ Word encode(Value value) { return value; }
};

template <>
struct Codec<Scalar::TF32> {
  using Word = uint32_t;
  using Value = float;
  static __device__ Value decode(Word word) { return __uint_as_float(word & 0xffffe000); }
  static __device__ Word encode(Value value) { return __float_as_uint(value) & 0xffffe000; }
};

template <>
struct Codec<Scalar::F16> {
  using Word = uint16_t;
  using Value = float;
  static __device__ Value decode(Word word) { return __half2float(__ushort_as_half(word)); }
  static __device__ Word encode(Value value) { return __half_as_ushort(__float2half_rn(value)); }
};

template <>
struct Codec<Scalar::BF16> {
  using Word = uint16_t;
  using Value = float;
  static __device__ Value decode(Word word) { return __uint_as_float(uint32_t{word} << 16); }
  static __device__ Word encode(Value value) { return __bfloat16_as_ushort(__float2bfloat16_rn(value)); }
};

// e5m2 is the upper byte of an f16.
template <>
struct Codec<Scalar::E5M2> {
  using Word = uint8_t;
  using Value = float;
  static __device__ Value decode(Word word) { return Codec<Scalar::F16>::decode(word << 8); }
  static __device__ Word encode(Value value) { return Codec<Scalar::F16>::encode(value) >> 8; }
};

// The magnitude bits of an e4m3 are bits 7 to 13 of the f16 that is 2^8 times smaller, subnormals included.
template <>
struct Codec<Scalar::E4M3> {
  using Word = uint8_t;
  using Value = float;
  static __device__ Value decode(Word word) {
    return (word & 0x7f) == 0x7f ? NAN : Codec<Scalar::F16>::decode((word & 0x80) << 8 | (word & 0x7f) << 7) * 0x1p8f;
  }
  static __device__ Word encode(Value value) {
    const uint16_t half = Codec<Scalar::F16>::encode(value * 0x1p-8f);
    return (half >> 8 & 0x80) | (half >> 7 & 0x7f);
  }
};

// Calls `use` with the codec of `type`, which is in the set.
template <Scalar kFirst, Scalar... kRest, class Use>
__device__ __forceinline__ void with_codec(TypeSet<kFirst, kRest...>, Scalar type, Use use) {
  if constexpr (sizeof...(kRest) > 0) {
    if (type != kFirst) return with_codec(TypeSet<kRest...>{}, type, use);
  }
  use(Codec<kFirst>{});
}

// Calls `use` with an unsigned integer as wide as an element, for a kernel that only moves bits.
template <class Use>
__device__ __forceinline__ void with_word(const Array& array, Use use) {
  switch (array.element_bytes) {
    case 1: return use(uint8_t{});
    case 2: return use(uint16_t{});
    case 4: return use(uint32_t{});
    default: return use(uint64_t{});
  }
}

// Elements that are `spacing` apart, from `index` on.
template <class T, int kCount>
__device__ __forceinline__ void load_spaced(const Array& array, int64_t index, int64_t spacing, T (&values)[kCount]) {
  with_codec(NativeTypes<T>{}, array.type, [&]<class C>(C) {
    const auto* word = static_cast<const typename C::Word*>(array.data) + index;
#pragma unroll
    for (int i = 0; i < kCount; ++i, word += spacing) values[i] = static_cast<T>(C::decode(*word));
  });
}

// An integer that does not fit wraps.
template <class T, int kCount>
__device__ __forceinline__ void store_spaced(const Array& array, int64_t index, int64_t spacing,
                                             const T (&values)[kCount]) {
  with_codec(NativeTypes<T>{}, array.type, [&]<class C>(C) {
    auto* word = static_cast<typename C::Word*>(array.data) + index;
#pragma unroll
    for (int i = 0; i < kCount; ++i, word += spacing) *word = C::encode(static_cast<typename C::Value>(values[i]));
  });
}

template <class T>
__device__ __forceinline__ T load(const Array& array, int64_t index) {
  T value[1];
  load_spaced(array, index, 0, value);
  return value[0];
}

template <class T>
__device__ __forceinline__ void store(const Array& array, int64_t index, T value) {
  store_spaced<T, 1>(array, index, 0, {value});
}

__device__ inline int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x) % kWarp; }

// As in NumPy, these keep a NaN.
template <class T>
__device__ T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
__device__ T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

}  // namespace tpcheck::cuda
