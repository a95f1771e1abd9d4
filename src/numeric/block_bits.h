#pragma once

#include "numeric/block_coding.h"

namespace tpcheck {

// Where each field of a block lies, after ggml's block structs. One description serves to read and to write: `io` has
//   word(field, byte)                        the field, little-endian, from that byte;
//   stripes<kWidth, kRun>(items, count, byte, low)
//                                            kWidth bits of each item, from its bit `low`. The items fill the lowest
//                                            bits of kRun bytes, then the next bits of the same bytes, and so on;
//   bits<kWidth>(items, count, position, low)  the same, with item i at the bit `position(i)` of the block;
//   trits<kRun>(items, depth, byte)          `depth` stripes of base-3 digits in kRun bytes.
// An item's lowest bits come first.
template <BlockFormat kFormat, class Io, class Fields>
void place_fields(Io io, Fields& fields) {
  using enum BlockFormat;
  auto* const codes = fields.codes.data();
  auto* const multipliers = fields.multipliers.data();
  auto* const entries = fields.entries.data();
  auto* const signs = fields.signs.data();
  const auto every = [](int step, int first) { return [=](int i) { return first + step * i; }; };
  // `run` items `step` bits apart, and then the same again `period` bits on.
  const auto runs = [](int run, int step, int period, int first) {
    return [=](int i) { return first + i % run * step + i / run * period; };
  };
  const auto half_scale = [&](int byte) { io.template bits<16>(&fields.scale, 1, every(0, 8 * byte)); };

  if constexpr (kFormat == Q1_0) {
    half_scale(0);
    io.template stripes<1, 1>(codes, 128, 2);
  } else if constexpr (kFormat == Q2_0) {
    half_scale(0);
    io.template stripes<2, 1>(codes, 64, 2);
  } else if constexpr (kFormat == Q4_0 || kFormat == IQ4_NL) {
    half_scale(0);
    io.template stripes<4, 16>(codes, 32, 2);
  } else if constexpr (kFormat == Q4_1) {
    half_scale(0);
    io.word(fields.minimum, 2);
    io.template stripes<4, 16>(codes, 32, 4);
  } else if constexpr (kFormat == Q5_0) {
    half_scale(0);
    io.template stripes<4, 16>(codes, 32, 6);
    io.template stripes<1, 1>(codes, 32, 2, 4);
  } else if constexpr (kFormat == Q5_1) {
    half_scale(0);
    io.word(fields.minimum, 2);
    io.template stripes<4, 16>(codes, 32, 8);
    io.template stripes<1, 1>(codes, 32, 4, 4);
  } else if constexpr (kFormat == Q8_0) {
    half_scale(0);
    io.template stripes<8, 32>(codes, 32, 2);
  } else if constexpr (kFormat == Q8_1) {
    half_scale(0);
    io.word(fields.sum, 2);
    io.template stripes<8, 32>(codes, 32, 4);
  } else if constexpr (kFormat == Q2_K) {
    io.template bits<4>(multipliers, 16, every(8, 0));
    io.template bits<4>(fields.counts.data(), 16, every(8, 4));
    io.template stripes<2, 32>(codes, 256, 16);
    half_scale(80);
    io.word(fields.minimum, 82);
  } else if constexpr (kFormat == Q3_K) {
    io.template stripes<2, 32>(codes, 256, 32);
    io.template stripes<1, 32>(codes, 256, 0, 2);
    io.template stripes<4, 8>(multipliers, 16, 96);
    io.template stripes<2, 4>(multipliers, 16, 104, 4);
    half_scale(108);
  } else if constexpr (kFormat == Q4_K || kFormat == Q5_K) {
    half_scale(0);
    io.word(fields.minimum, 2);
    const auto six_bits = [&](auto* items, int byte, int nibble) {
      io.template bits<6>(items, 4, every(8, 8 * byte));
      io.template bits<4>(items + 4, 4, every(8, 8 * 12 + 4 * nibble));
      io.template bits<2>(items + 4, 4, every(8, 8 * byte + 6), 4);
    };
    six_bits(multipliers, 4, 0);
    six_bits(fields.counts.data(), 8, 1);
    io.template stripes<4, 32>(codes, 256, kFormat == Q4_K ? 16 : 48);
    if constexpr (kFormat == Q5_K) io.template stripes<1, 32>(codes, 256, 16, 4);
  } else if constexpr (kFormat == Q6_K) {
    io.template stripes<4, 64>(codes, 256, 0);
    io.template stripes<2, 32>(codes, 256, 128, 4);
    io.word(fields.multipliers, 192);
    half_scale(208);
  } else if constexpr (kFormat == Q8_K) {
    io.word(fields.scale, 0);
    io.word(fields.codes, 4);
    io.word(fields.code_sums, 260);
  } else if constexpr (kFormat == TQ1_0) {
    io.template trits<32>(codes, 5, 0);
    io.template trits<16>(codes + 160, 5, 32);
    io.template trits<4>(codes + 240, 4, 48);
    half_scale(52);
  } else if constexpr (kFormat == TQ2_0) {
    io.template stripes<2, 32>(codes, 256, 0);
    half_scale(64);
  } else if constexpr (kFormat == IQ4_XS) {
    half_scale(0);
    io.template bits<4>(multipliers, 8, every(4, 8 * 4));
    io.template bits<2>(multipliers, 8, every(2, 8 * 2), 4);
    io.template stripes<4, 16>(codes, 256, 8);
  } else if constexpr (kFormat == MXFP4) {
    io.template bits<8>(&fields.scale, 1, every(0, 0));
    io.template stripes<4, 16>(codes, 32, 1);
  } else if constexpr (kFormat == NVFP4) {
    io.template bits<8>(multipliers, 4, every(8, 0));
    io.template stripes<4, 8>(codes, 64, 4);
  } else if constexpr (kFormat == IQ1_S) {
    half_scale(0);
    io.template bits<8>(entries, 32, every(8, 8 * 2));
    io.template bits<3>(entries, 32, runs(4, 3, 16, 8 * 34), 8);
    io.template bits<3>(multipliers, 8, every(16, 8 * 34 + 12));
    io.template bits<1>(signs, 8, every(16, 8 * 34 + 15));
  } else if constexpr (kFormat == IQ1_M) {
    io.template bits<8>(entries, 32, every(8, 0));
    io.template bits<3>(entries, 32, every(4, 8 * 32), 8);
    io.template bits<1>(signs, 32, every(4, 8 * 32 + 3));
    io.template bits<3>(multipliers, 16, runs(4, 3, 16, 8 * 48));
    for (int i = 0; i < 4; ++i) io.template bits<4>(&fields.scale, 1, every(0, 8 * 48 + 16 * i + 12), 4 * i);
  } else if constexpr (kFormat == IQ2_XXS) {
    half_scale(0);
    io.template bits<8>(entries, 32, runs(4, 8, 64, 8 * 2));
    io.template bits<7>(signs, 32, runs(4, 7, 64, 8 * 6));
    io.template bits<4>(multipliers, 8, every(64, 8 * 6 + 28));
  } else if constexpr (kFormat == IQ2_XS) {
    half_scale(0);
    io.template bits<9>(entries, 32, every(16, 8 * 2));
    io.template bits<7>(signs, 32, every(16, 8 * 2 + 9));
    io.template bits<4>(multipliers, 16, every(4, 8 * 66));
  } else if constexpr (kFormat == IQ2_S) {
    half_scale(0);
    io.template bits<8>(entries, 32, every(8, 8 * 2));
    io.word(fields.signs, 34);
    io.template bits<2>(entries, 32, every(2, 8 * 66), 8);
    io.template bits<4>(multipliers, 16, every(4, 8 * 74));
  } else if constexpr (kFormat == IQ3_XXS) {
    half_scale(0);
    io.template bits<8>(entries, 64, every(8, 8 * 2));
    io.template bits<7>(signs, 32, runs(4, 7, 32, 8 * 66));
    io.template bits<4>(multipliers, 8, every(32, 8 * 66 + 28));
  } else {
    static_assert(kFormat == IQ3_S);
    half_scale(0);
    io.template bits<8>(entries, 64, every(8, 8 * 2));
    io.template bits<1>(entries, 64, every(1, 8 * 66), 8);
    io.word(fields.signs, 74);
    io.template bits<4>(multipliers, 8, every(4, 8 * 106));
  }
}

}  // namespace tpcheck
