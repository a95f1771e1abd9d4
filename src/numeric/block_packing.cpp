#include "numeric/block_packing.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "numeric/block_bits.h"
#include "numeric/vectorized.h"

namespace tpcheck {
namespace {

static_assert(std::endian::native == std::endian::little);

// For each byte, its fields of kWidth bits, each in a byte of its own.
template <int kWidth>
constexpr auto kSpread = [] {
  std::array<std::array<uint8_t, 8 / kWidth>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int i = 0; i < 8 / kWidth; ++i) table[byte][i] = byte >> i * kWidth & ((1 << kWidth) - 1);
  }
  return table;
}();

// The two sides of `place_fields`.
struct FieldReader {
  const uint8_t* block;

  template <class Word>
  void word(Word& field, int byte) const {
    std::memcpy(&field, block + byte, sizeof field);
  }

  template <int kWidth, int kRun>
  void stripes(uint8_t* __restrict items, int count, int byte, int low = 0) const {
    constexpr int kDepth = 8 / kWidth;
    for (const uint8_t* from = block + byte; count > 0; count -= kRun * kDepth, from += kRun, items += kRun * kDepth) {
      if constexpr (kRun == 1) {
        uint64_t spread = 0;
        uint64_t earlier = 0;
        std::memcpy(&spread, &kSpread<kWidth>[*from], kDepth);
        if (low != 0) std::memcpy(&earlier, items, kDepth);
        spread = spread << low | earlier;
        std::memcpy(items, &spread, kDepth);
      } else {
#pragma GCC unroll 8
        for (int layer = 0; layer < kDepth; ++layer) {
#pragma GCC unroll 1
          for (int i = 0; i < kRun; ++i) put<kWidth>(items[layer * kRun + i], from[i] >> layer * kWidth, low);
        }
      }
    }
  }

  template <int kWidth, class Item, class Position>
  void bits(Item* __restrict items, int count, Position position, int low = 0) const {
#pragma GCC unroll 64
    for (int i = 0; i < count; ++i) {
      const int at = position(i);
      const int second = at % 8 + kWidth > 8 ? block[at / 8 + 1] : 0;
      put<kWidth>(items[i], (block[at / 8] | second << 8) >> at % 8, low);
    }
  }

  // A byte is a fraction of 256, and its digits come out at the top as it is tripled.
  template <int kRun>
  void trits(uint8_t* __restrict items, int depth, int byte) const {
    for (int layer = 0, power = 1; layer < depth; ++layer, power *= 3) {
      for (int i = 0; i < kRun; ++i) items[layer * kRun + i] = static_cast<uint8_t>(block[byte + i] * power) * 3 >> 8;
    }
  }

  template <int kWidth, class Item>
  static void put(Item& item, int bits, int low) {
    item = (low == 0 ? 0 : item) | (bits & ((1 << kWidth) - 1)) << low;
  }
};

struct FieldWriter {
  uint8_t* block;  // Zeros at the start.

  template <class Word>
  void word(const Word& field, int byte) const {
    std::memcpy(block + byte, &field, sizeof field);
  }

  template <int kWidth, int kRun>
  void stripes(const uint8_t* __restrict items, int count, int byte, int low = 0) const {
    for (uint8_t* to = block + byte; count > 0; count -= kRun * 8 / kWidth, to += kRun) {
      for (int shift = 0; shift < 8; shift += kWidth, items += kRun) {
        for (int i = 0; i < kRun; ++i) to[i] |= (items[i] >> low & ((1 << kWidth) - 1)) << shift;
      }
    }
  }

  template <int kWidth, class Item, class Position>
  void bits(const Item* items, int count, Position position, int low = 0) const {
    for (int i = 0; i < count; ++i) {
      const int at = position(i);
      const uint32_t piece = (items[i] >> low & ((1U << kWidth) - 1)) << at % 8;
      block[at / 8] |= piece;
      if (at % 8 + kWidth > 8) block[at / 8 + 1] |= piece >> 8;
    }
  }

  // Five digits over 3^5, rounded up so that no digit falls short.
  template <int kRun>
  void trits(const uint8_t* items, int depth, int byte) const {
    for (int i = 0; i < kRun; ++i) {
      int number = 0;
      for (int layer = 0; layer < 5; ++layer) number = 3 * number + (layer < depth ? items[layer * kRun + i] : 0);
      block[byte + i] = (256 * number + 242) / 243;
    }
  }
};

template <BlockFormat kFormat>
struct Codec {
  static constexpr BlockCoding kCoding = coding_of(kFormat);
  static constexpr int kEntryWidth = kFormat == BlockFormat::IQ3_XXS || kFormat == BlockFormat::IQ3_S ? 4 : 8;

  static void unpack(const std::byte* block, BlockFields& fields) {
    place_fields<kFormat>(FieldReader{reinterpret_cast<const uint8_t*>(block)}, fields);
  }

  static void pack(const BlockFields& fields, std::byte* block) {
    place_fields<kFormat>(FieldWriter{reinterpret_cast<uint8_t*>(block)}, fields);
  }

  static void codes(const BlockFields& fields, const int8_t* book, int8_t* __restrict result) {
    if constexpr (kCoding.code_kind != BlockCoding::Code::Entry) {
      for (int i = 0; i < kCoding.values; ++i) result[i] = kCoding.code(fields.codes[i]);
    } else {
      for (int i = 0; i < kCoding.values / 8; ++i) {
        uint64_t run = 0;
        for (int part = 0; part < 8 / kEntryWidth; ++part) {
          uint64_t entry = 0;
          std::memcpy(&entry, book + fields.entries[i * 8 / kEntryWidth + part] * kEntryWidth, kEntryWidth);
          run |= entry << 32 * part;
        }
        if constexpr (kCoding.signs != BlockCoding::Signs::Delta) {
          const uint8_t signs = fields.signs[i];
          const int eighth = kCoding.signs == BlockCoding::Signs::Even ? __builtin_parity(signs) << 7 : 0;
          // -x is ~x + 1, which carries out of no byte, as none is zero.
          const auto negative = std::bit_cast<uint64_t>(kSpread<1>[signs | eighth]);
          run = (run ^ negative * 0xff) + negative;
        }
        std::memcpy(result + 8 * i, &run, 8);
      }
    }
  }

  static void values_of(const BlockFields& fields, const int8_t* book, float* __restrict values) {
    constexpr int kLength = kCoding.delta_length != 0 ? kCoding.delta_length : kCoding.group_length;
    alignas(64) std::array<int8_t, kCoding.values> code;
    codes(fields, book, code.data());
    for (int first = 0; first < kCoding.values; first += kLength, values += kLength) {
      const float scale = kCoding.group_scale(fields, first / kCoding.group_length);
      const float offset = kCoding.group_offset(fields, first / kCoding.group_length);
      const float delta = kCoding.delta(fields, first);
#pragma GCC unroll 1
      for (int i = 0; i < kLength; ++i) {
        const float level = code[first + i];
        values[i] = scale * (kCoding.delta_length != 0 ? level + delta : level) - offset;
      }
    }
  }

  // Several blocks are unpacked ahead, since a wide load stalls on the narrow stores just before it.
  static void decode(const std::byte* blocks, int64_t count, int bytes, const int8_t* book, float* __restrict values) {
    std::array<BlockFields, 8> fields;
    for (; count > 0; count -= std::ssize(fields)) {
      const int64_t used = std::min(count, std::ssize(fields));
      for (int64_t i = 0; i < used; ++i, blocks += bytes) unpack(blocks, fields[i]);
      for (int64_t i = 0; i < used; ++i, values += kCoding.values) values_of(fields[i], book, values);
    }
  }
};

// Its codes lie in the block as they are used. Unpacking them first would add half to the time.
template <>
void Codec<BlockFormat::Q8_0>::decode(const std::byte* blocks, int64_t count, int bytes, const int8_t*,
                                      float* __restrict values) {
  for (; count > 0; --count, blocks += bytes, values += kCoding.values) {
    uint16_t half = 0;
    std::memcpy(&half, blocks, sizeof half);
    const float scale = float_of_half(half);
    const auto* const code = reinterpret_cast<const int8_t*>(blocks + sizeof half);
#pragma GCC unroll 1
    for (int i = 0; i < kCoding.values; ++i) values[i] = scale * static_cast<float>(code[i]);
  }
}

struct Functions {
  void (*unpack)(const std::byte*, BlockFields&);
  void (*pack)(const BlockFields&, std::byte*);
  void (*codes)(const BlockFields&, const int8_t*, int8_t*);
  void (*(*decoder)())(const std::byte*, int64_t, int, const int8_t*, float*);
  const Codebook& (*codebook)();

  const int8_t* book() const { return codebook != nullptr ? codebook().codes.data() : nullptr; }
};

template <BlockFormat... kAll>
constexpr auto functions_by_id() {
  std::array<Functions, static_cast<size_t>(std::max({kAll...})) + 1> table{};
  ((table[static_cast<size_t>(kAll)] = {Codec<kAll>::unpack, Codec<kAll>::pack, Codec<kAll>::codes,
                                        vectorized<Codec<kAll>::decode>, Codec<kAll>::kCoding.codebook}),
   ...);
  return table;
}

const Functions& functions_of(BlockFormat format) {
  using enum BlockFormat;
  static constexpr auto kTable =
      functions_by_id<Q1_0, Q2_0, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, Q8_K, TQ1_0, TQ2_0,
                      IQ4_NL, IQ4_XS, MXFP4, NVFP4, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S>();
  const auto id = static_cast<size_t>(format);
  TPCHECK_ASSERT(id < kTable.size() && kTable[id].unpack != nullptr);
  return kTable[id];
}

}  // namespace

BlockFields unpack_block(BlockFormat format, const std::byte* block) {
  BlockFields fields;
  functions_of(format).unpack(block, fields);
  return fields;
}

void pack_block(BlockFormat format, const BlockFields& fields, std::byte* block) {
  std::memset(block, 0, layout_of(format).bytes);
  functions_of(format).pack(fields, block);
}

void block_codes(BlockFormat format, const BlockFields& fields, int8_t* codes) {
  const Functions& functions = functions_of(format);
  functions.codes(fields, functions.book(), codes);
}

void decode_blocks(BlockFormat format, const std::byte* blocks, int64_t count, float* values) {
  const Functions& functions = functions_of(format);
  functions.decoder()(blocks, count, layout_of(format).bytes, functions.book(), values);
}

}  // namespace tpcheck
