#pragma once

#include "kernels/cuda/device/block_formats.cuh"

// Reading the spans of EncodedRows. An index counts spans from the start of the buffer.
namespace tpcheck::cuda {

template <class Rows>
__device__ int64_t stored_row(const Rows& rows, int64_t row) {
  return rows.table == nullptr ? row : __ldg(rows.table + row);
}

__device__ inline uint64_t first_span(const EncodedRows& rows, int64_t row) {
  return stored_row(rows, row) * (rows.length / kSpan);
}

template <BlockFormat kFormat>
struct BlockReader : Blocks<kFormat> {
  using Format = Blocks<kFormat>;

  static __device__ typename Format::Stored block(const EncodedRows& rows, uint64_t index) {
    return {rows.data + index / Format::kSpans * Format::kBytes};
  }
  static __device__ int words(const EncodedRows&) { return 1; }
  static __device__ Span read(const EncodedRows& rows, uint64_t index, int /*word*/ = 0) {
    return Format::unpack(block(rows, index), static_cast<int>(index % Format::kSpans));
  }
};

// The int8 ScaledCodes. With two words, a value is the sum of what each word gives.
struct Int8Reader : BlockShape<kSpan, kSpan> {
  static constexpr int kLowSteps = 128;  // Of the low word, in one of the high word.

  static __device__ int words(const EncodedRows& rows) { return rows.low_words == nullptr ? 1 : 2; }
  static __device__ Span read(const EncodedRows& rows, uint64_t index, int word = 0) {
    const Stored codes = {(word == 0 ? rows.data : rows.low_words) + index * kSpan};
    const float scale = __ldg(rows.scales + index);
    return unpacking::scaled(codes.words<kSpanWords>(0), word == 0 ? scale : scale * (1.0f / kLowSteps));
  }
};

// Calls `use` with the reader of these rows.
template <class Use>
__device__ __forceinline__ void with_reader(const EncodedRows& rows, Use use) {
  if (rows.scales != nullptr) return use(Int8Reader{});
  switch (rows.format) {
#define TPCHECK_READER_CASE(NAME) \
  case BlockFormat::NAME: return use(BlockReader<BlockFormat::NAME>{});
    TPCHECK_DEVICE_FORMATS(TPCHECK_READER_CASE)
#undef TPCHECK_READER_CASE
    default: __builtin_unreachable();
  }
}

// Subtracts the format's zero from each code. Adding 128 - zero carries out of no byte.
template <class Reader>
__device__ Span centred(Span span) {
  if constexpr (Reader::kZero != 0) {
    for (uint32_t& word : span.codes.at) word = word + (128 - Reader::kZero) * kEachByte ^ 128 * kEachByte;
  }
  return span;
}

// The span in any format, with signed codes.
__device__ __forceinline__ Span read_centred(const EncodedRows& rows, uint64_t index) {
  Span span;
  with_reader(rows, [&]<class Reader>(Reader) { span = centred<Reader>(Reader::read(rows, index)); });
  return span;
}

// The value of one byte of a word of signed codes, rounded as ggml's decoders round it.
__device__ inline float value_of(uint32_t word, int byte, float scale, float offset) {
  return scale * static_cast<int8_t>(word >> 8 * byte) + offset;
}

// The other side of an integer dot product: int8 ScaledCodes, Q8_0 or Q8_1.
struct ActivationSpan {
  Words<kSpanWords> high;
  Words<kSpanWords> low = {};
  float scale;  // Of the last word. A code is the high word, or with two words 128 * high + low.
  float stored_sum = 0;
  bool two_words;

  __device__ ActivationSpan(const EncodedRows& rows, uint64_t index) : two_words(rows.low_words != nullptr) {
    using Q8_1 = BlockReader<BlockFormat::Q8_1>;
    Span span;
    if (rows.scales != nullptr) {
      span = Int8Reader::read(rows, index);
    } else if (has_sums(rows)) {
      span = Q8_1::read(rows, index);
      stored_sum = Q8_1::sum(Q8_1::block(rows, index));
    } else {
      span = BlockReader<BlockFormat::Q8_0>::read(rows, index);
    }
    high = span.codes;
    if (two_words) {
      span = Int8Reader::read(rows, index, 1);
      low = span.codes;
    }
    scale = span.scale[0];
  }

  static __device__ bool has_sums(const EncodedRows& rows) {
    return rows.scales == nullptr && rows.format == BlockFormat::Q8_1;
  }

  // The exact dot product of the codes with `other`, over kCount words from `first`. It is below 2^27.
  template <int kCount>
  __device__ int dot(const Words<kSpanWords>& other, int first) const {
    const auto add = [&](const Words<kSpanWords>& own, int sum) {
      for (int i = first; i < first + kCount; ++i) {
        sum = __dp4a(static_cast<int>(own.at[i]), static_cast<int>(other.at[i]), sum);
      }
      return sum;
    };
    const int of_high = add(high, 0);
    return two_words ? add(low, of_high * Int8Reader::kLowSteps) : of_high;
  }

  template <int kCount>
  __device__ int sum(int first) const {
    Words<kSpanWords> ones;
    for (uint32_t& word : ones.at) word = kEachByte;
    return dot<kCount>(ones, first);
  }
};

}  // namespace tpcheck::cuda
