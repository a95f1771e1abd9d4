#pragma once

#include "kernels/cuda/device/encoded_arguments.h"
#include "kernels/cuda/device/scalars.cuh"

// How each block format unpacks to int8 codes. Every kernel that reads blocks is written against these.
namespace tpcheck::cuda {

template <int kCount>
struct Words {
  uint32_t at[kCount];
};

inline constexpr int kSpanWords = kSpan / 4;
inline constexpr uint32_t kEachByte = 0x01010101;

// Value j is scale[j / 16] * (byte j of the codes - the format's zero) + offset[j / 16].
struct Span {
  Words<kSpanWords> codes;
  float scale[2];
  float offset[2] = {-0.0f, -0.0f};  // Adding this changes nothing, not even a zero's sign.
};

// A block whose address, and that of each array in it, is a multiple of kAlignment.
template <int kAlignment>
struct Block {
  const uint8_t* bytes;

  template <class T>
  __device__ T field(int at) const {
    return __ldg(reinterpret_cast<const T*>(bytes + at));
  }

  __device__ float half(int at) const { return Codec<Scalar::F16>::decode(field<uint16_t>(at)); }

  template <int kCount>
  __device__ Words<kCount> words(int at) const {
    if constexpr (kAlignment < 4) {
      return shifted_words<kCount>(at);
    } else {
      constexpr int kWidth = kAlignment / 4 < kCount ? kAlignment / 4 : kCount;
      using Vector = std::conditional_t<kWidth == 4, uint4, std::conditional_t<kWidth == 2, uint2, uint1>>;
      Words<kCount> result;
      for (int i = 0; i < kCount; i += kWidth) {
        const auto* from = reinterpret_cast<const Vector*>(bytes + at + 4 * i);
        if constexpr (kWidth == 1) {
          result.at[i] = __ldg(&from->x);
        } else {
          const Vector vector = __ldg(from);
          result.at[i] = vector.x;
          result.at[i + 1] = vector.y;
          if constexpr (kWidth == 4) {
            result.at[i + 2] = vector.z;
            result.at[i + 3] = vector.w;
          }
        }
      }
      return result;
    }
  }

 private:
  // Reads the aligned words around the array. The last of those may reach past the buffer, so it is read in parts.
  template <int kCount>
  __device__ Words<kCount> shifted_words(int at) const {
    const int before = static_cast<int>(reinterpret_cast<uintptr_t>(bytes + at) % 4);
    const int end = at + 4 * kCount;
    uint32_t aligned[kCount + 1];
    for (int i = 0; i < kCount; ++i) aligned[i] = field<uint32_t>(at - before + 4 * i);
    if constexpr (kAlignment == 2) {
      aligned[kCount] = field<uint16_t>(end - 2);
    } else {
      const uint32_t tail = field<uint8_t>(end - 3) | field<uint8_t>(end - 2) << 8 | field<uint8_t>(end - 1) << 16;
      aligned[kCount] = tail >> 8 * (3 - before);
    }
    Words<kCount> result;
    for (int i = 0; i < kCount; ++i) result.at[i] = __funnelshift_r(aligned[i], aligned[i + 1], 8 * before);
    return result;
  }
};

enum Traits : int {
  kHalves = 1,     // The two halves of a span have their own scales and offsets.
  kOffsets = 2,    // The offsets may be other than zero.
  kStoredSum = 4,  // Against Q8_1, the offset and the zero multiply that block's stored sum.
};

template <int Values, int Bytes, int Zero = 0, int Flags = 0>
struct BlockShape {
  static constexpr int kSpans = Values / kSpan;
  static constexpr int kBytes = Bytes;
  static constexpr int kAlignment = (Bytes | 16) & -(Bytes | 16);
  static constexpr int kZero = Zero;
  static constexpr int kTraits = Flags;
  using Stored = Block<kAlignment>;
};

namespace unpacking {

using Codes = Words<kSpanWords>;

__device__ inline float low_half(uint32_t word) { return Codec<Scalar::F16>::decode(word); }
__device__ inline float high_half(uint32_t word) { return Codec<Scalar::F16>::decode(word >> 16); }

__device__ inline Span scaled(const Codes& codes, float scale, float offset = -0.0f) {
  return {codes, {scale, scale}, {offset, offset}};
}

// `width` bits of each byte, from `shift` on.
__device__ inline Codes bits(Codes bytes, int shift, int width) {
  for (uint32_t& word : bytes.at) word = word >> shift & ((1 << width) - 1) * kEachByte;
  return bytes;
}

__device__ inline Codes joined(Codes low, int low_width, const Codes& high) {
  for (int i = 0; i < kSpanWords; ++i) low.at[i] |= high.at[i] << low_width;
  return low;
}

// All the low nibbles, then all the high ones.
__device__ inline Codes nibbles(const Words<4>& packed) {
  Codes codes;
  for (int i = 0; i < kSpanWords; ++i) codes.at[i] = packed.at[i % 4] >> i / 4 * 4 & 15 * kEachByte;
  return codes;
}

// Bit j becomes byte j. The product lays four copies of a nibble side by side, seven bits apart.
__device__ inline Codes spread(uint32_t bits) {
  Codes codes;
  for (int i = 0; i < kSpanWords; ++i) codes.at[i] = (bits >> 4 * i & 15) * 0x00204081 & kEachByte;
  return codes;
}

// The entries of a table of 16 bytes for `nibbles(packed)`. One permutation looks up four nibbles in half of it.
__device__ inline Codes looked_up(const Words<4>& packed, const Words<4>& table) {
  const auto four = [&](uint32_t indices) {
    return __byte_perm(__byte_perm(table.at[0], table.at[1], indices), __byte_perm(table.at[2], table.at[3], indices),
                       0x3210 | (indices >> 1 & 0x4444));
  };
  Codes codes;
  for (int i = 0; i < 4; ++i) {
    const uint32_t first = four(packed.at[i]);
    const uint32_t second = four(packed.at[i] >> 16);
    codes.at[i] = __byte_perm(first, second, 0x6420);
    codes.at[4 + i] = __byte_perm(first, second, 0x7531);
  }
  return codes;
}

// -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
__device__ inline Codes nonlinear(const Words<4>& packed) {
  return looked_up(packed, {0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535});
}

// Twice the E2M1 values: 0, 1, 2, 3, 4, 6, 8, 12, and their negations.
__device__ inline Codes doubled_e2m1(const Words<4>& packed) {
  return looked_up(packed, {0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc});
}

// Half of an E8M0 scale, 2^(e - 128), and half of a UE4M3 one, in which NaN counts as zero.
__device__ inline float half_e8m0(uint32_t e) { return __uint_as_float(e < 2 ? 0x00200000 << e : (e - 1) << 23); }
__device__ inline float half_ue4m3(uint32_t byte) { return byte == 0x7f ? 0 : low_half((byte & 0x7f) << 7) * 0x1p7f; }

// Q4_K and Q5_K start with two halves, and then 6-bit scales and minima for their eight spans.
__device__ inline Span with_six_bit_scales(const Codes& codes, const Words<4>& head, int span) {
  const auto byte = [&](int word) { return head.at[word] >> span % 4 * 8 & 0xff; };
  const uint32_t scale = span < 4 ? byte(1) & 63 : (byte(3) & 15) | byte(1) >> 6 << 4;
  const uint32_t minimum = span < 4 ? byte(2) & 63 : byte(3) >> 4 | byte(2) >> 6 << 4;
  return scaled(codes, low_half(head.at[0]) * scale, -(high_half(head.at[0]) * minimum));
}

// `unpack(block, span)` gives one span of a block.
template <BlockFormat>
struct Blocks;

template <>
struct Blocks<BlockFormat::Q4_0> : BlockShape<32, 18, 8, kStoredSum> {
  static __device__ Span unpack(Stored block, int) { return scaled(nibbles(block.words<4>(2)), block.half(0)); }
};

template <>
struct Blocks<BlockFormat::Q4_1> : BlockShape<32, 20, 0, kOffsets | kStoredSum> {
  static __device__ Span unpack(Stored block, int) {
    const auto halves = block.field<uint32_t>(0);
    return scaled(nibbles(block.words<4>(4)), low_half(halves), high_half(halves));
  }
};

template <>
struct Blocks<BlockFormat::Q5_0> : BlockShape<32, 22, 16, kStoredSum> {
  static __device__ Span unpack(Stored block, int) {
    const Words<5> words = block.words<5>(2);
    const Codes low = nibbles({words.at[1], words.at[2], words.at[3], words.at[4]});
    return scaled(joined(low, 4, spread(words.at[0])), block.half(0));
  }
};

template <>
struct Blocks<BlockFormat::Q5_1> : BlockShape<32, 24, 0, kOffsets | kStoredSum> {
  static __device__ Span unpack(Stored block, int) {
    const Words<2> head = block.words<2>(0);
    return scaled(joined(nibbles(block.words<4>(8)), 4, spread(head.at[1])), low_half(head.at[0]),
                  high_half(head.at[0]));
  }
};

template <>
struct Blocks<BlockFormat::Q8_0> : BlockShape<32, 34> {
  static __device__ Span unpack(Stored block, int) { return scaled(block.words<8>(2), block.half(0)); }
};

template <>
struct Blocks<BlockFormat::Q8_1> : BlockShape<32, 36> {
  static __device__ Span unpack(Stored block, int) { return scaled(block.words<8>(4), block.half(0)); }
  static __device__ float sum(Stored block) { return block.half(2); }
};

template <>
struct Blocks<BlockFormat::Q2_K> : BlockShape<256, 84, 0, kHalves | kOffsets> {
  static __device__ Span unpack(Stored block, int span) {
    const auto halves = block.field<uint32_t>(80);
    const uint32_t four = block.field<uint16_t>(2 * span);
    return {bits(block.words<8>(16 + span / 4 * 32), span % 4 * 2, 2),
            {low_half(halves) * (four & 15), low_half(halves) * (four >> 8 & 15)},
            {-(high_half(halves) * (four >> 4 & 15)), -(high_half(halves) * (four >> 12))}};
  }
};

template <>
struct Blocks<BlockFormat::Q3_K> : BlockShape<256, 110, 4, kHalves> {
  static __device__ Span unpack(Stored block, int span) {
    const Codes low = bits(block.words<8>(32 + span / 4 * 32), span % 4 * 2, 2);
    const int pair = (block.field<uint16_t>(96 + span % 4 * 2) >> span / 4 * 4 & 0x0f0f) |
                     (block.field<uint16_t>(104 + span % 2 * 2) >> span / 2 * 2 & 0x0303) << 4;
    const float scale = block.half(108);
    return {joined(low, 2, bits(block.words<8>(0), span, 1)), {scale * ((pair & 63) - 32), scale * ((pair >> 8) - 32)}};
  }
};

template <>
struct Blocks<BlockFormat::Q4_K> : BlockShape<256, 144, 0, kOffsets> {
  static __device__ Span unpack(Stored block, int span) {
    return with_six_bit_scales(bits(block.words<8>(16 + span / 2 * 32), span % 2 * 4, 4), block.words<4>(0), span);
  }
};

template <>
struct Blocks<BlockFormat::Q5_K> : BlockShape<256, 176, 0, kOffsets> {
  static __device__ Span unpack(Stored block, int span) {
    const Codes low = bits(block.words<8>(48 + span / 2 * 32), span % 2 * 4, 4);
    return with_six_bit_scales(joined(low, 4, bits(block.words<8>(16), span, 1)), block.words<4>(0), span);
  }
};

template <>
struct Blocks<BlockFormat::Q6_K> : BlockShape<256, 210, 32, kHalves> {
  static __device__ Span unpack(Stored block, int span) {
    const Codes low = bits(block.words<8>(span / 4 * 64 + span % 2 * 32), span % 4 / 2 * 4, 4);
    const Codes high = bits(block.words<8>(128 + span / 4 * 32), span % 4 * 2, 2);
    const char2 pair = block.field<char2>(192 + 2 * span);
    const float scale = block.half(208);
    return {joined(low, 4, high), {scale * pair.x, scale * pair.y}};
  }
};

template <>
struct Blocks<BlockFormat::Q8_K> : BlockShape<256, 292> {
  static __device__ Span unpack(Stored block, int span) {
    return scaled(block.words<8>(4 + 32 * span), block.field<float>(0));
  }
};

template <>
struct Blocks<BlockFormat::IQ4_NL> : BlockShape<32, 18> {
  static __device__ Span unpack(Stored block, int) { return scaled(nonlinear(block.words<4>(2)), block.half(0)); }
};

template <>
struct Blocks<BlockFormat::IQ4_XS> : BlockShape<256, 136> {
  static __device__ Span unpack(Stored block, int span) {
    const Words<2> head = block.words<2>(0);
    const int scale = (head.at[1] >> 4 * span & 15) | (head.at[0] >> (16 + 2 * span) & 3) << 4;
    return scaled(nonlinear(block.words<4>(8 + 16 * span)), low_half(head.at[0]) * (scale - 32));
  }
};

template <>
struct Blocks<BlockFormat::MXFP4> : BlockShape<32, 17> {
  static __device__ Span unpack(Stored block, int) {
    return scaled(doubled_e2m1(block.words<4>(1)), half_e8m0(block.field<uint8_t>(0)));
  }
};

template <>
struct Blocks<BlockFormat::NVFP4> : BlockShape<64, 36, 0, kHalves> {
  // Each half has 8 bytes: its low nibbles, then its high ones.
  static __device__ Span unpack(Stored block, int span) {
    const Codes codes = doubled_e2m1(block.words<4>(4 + 16 * span));
    const uchar2 pair = block.field<uchar2>(2 * span);
    const uint32_t* at = codes.at;
    return {{at[0], at[1], at[4], at[5], at[2], at[3], at[6], at[7]}, {half_ue4m3(pair.x), half_ue4m3(pair.y)}};
  }
};

}  // namespace unpacking

using unpacking::Blocks;

}  // namespace tpcheck::cuda
