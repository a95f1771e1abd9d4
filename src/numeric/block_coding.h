#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "numeric/codebooks.h"
#include "numeric/encoding.h"
#include "numeric/format.h"

// What the fields of a block mean. In every format, a value of group g is, in f32,
//   (scale * multiplier[g]) * (code + delta) - minimum * count[g].
// The products are exact, except Q8_K's and those of MXFP4 that overflow.
namespace tpcheck {

inline constexpr int kMaxBlockValues = 256;
inline constexpr int kMaxBlockGroups = 16;

// The fields of a block as they are stored, each in a number of its own. A format uses only some of them.
struct BlockFields {
  uint32_t scale = 0;
  uint16_t minimum = 0;  // f16.
  uint16_t sum = 0;      // f16: Q8_1's, of its values.
  std::array<uint8_t, kMaxBlockGroups> multipliers{};
  std::array<uint8_t, kMaxBlockGroups> counts{};
  std::array<uint16_t, kMaxBlockGroups> code_sums{};  // i16: Q8_K's, of 16 codes each.
  std::array<uint8_t, kMaxBlockValues> codes{};
  // In place of codes: the codebook's entries, and the signs of each 8 values or of each delta.
  std::array<uint16_t, kMaxBlockValues / 4> entries{};
  std::array<uint8_t, kMaxBlockValues / 8> signs{};
};

// Exact for every f16, and free of branches: a subnormal is a difference of two normal numbers.
inline float float_of_half(uint32_t bits) {
  const uint32_t size = (bits & 0x7fff) << 13;
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size + (113 << 23)) - 0x1p-14F);
  const uint32_t normal = size + (size >= 31 << 23 ? 224 << 23 : 112 << 23);
  return std::bit_cast<float>((size < 1 << 23 ? subnormal : normal) | (bits & 0x8000) << 16);
}

struct BlockCoding {
  enum class Scale : uint8_t { F16, F32, PowerOfTwo, One };
  enum class Multiplier : uint8_t { One, Unsigned, Signed, Less32, Odd, HalfE4M3 };
  enum class Code : uint8_t { Biased, Signed, Sign, NonLinear, TwiceE2M1, Entry };
  // How `signs` applies to a codebook's entries: a bit for each of 8 values; the same with the eighth bit making their
  // number even; or one bit for the delta of `delta_length` values.
  enum class Signs : uint8_t { None, Each, Even, Delta };

  static constexpr std::array<int8_t, 16> kNonLinear = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                        1,    13,   25,  38,  53,  69,  89,  113};
  static constexpr std::array<int8_t, 16> kTwiceE2M1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  static constexpr float kDelta = 0.125;

  int values = 32;
  int group_length = 32;
  Scale scale_kind = Scale::F16;
  Multiplier multiplier_kind = Multiplier::One;
  int multipliers = 1;  // Like `codes` and `counts`, the number of stored values that are in use, from 0 up.
  float unit = 1;       // Of an odd multiplier.
  int counts = 0;       // 0 without a minimum, and 1 where the minimum is simply added: the count is then -1.
  Code code_kind = Code::Biased;
  int codes = 0;
  int bias = 0;  // What integer kernels add to a code to make it unsigned.
  int least_code = 0;
  int greatest_code = 0;
  const Codebook& (*codebook)() = nullptr;
  Signs signs = Signs::None;
  int delta_length = 0;

  constexpr int groups() const { return values / group_length; }

  float scale(uint32_t stored) const {
    switch (scale_kind) {
      case Scale::F16: return float_of_half(stored);
      case Scale::F32: return std::bit_cast<float>(stored);
      case Scale::PowerOfTwo: return static_cast<float>(power_of_two(static_cast<int>(stored) - 128));
      case Scale::One: break;
    }
    return 1;
  }

  float multiplier(uint8_t stored) const {
    switch (multiplier_kind) {
      case Multiplier::Unsigned: return stored;
      case Multiplier::Signed: return static_cast<int8_t>(stored);
      case Multiplier::Less32: return static_cast<float>(stored - 32);
      case Multiplier::Odd: return static_cast<float>(2 * stored + 1) * unit;
      // ggml ignores the sign bit, and reads the positive NaN as 0. e4m3 is the top of f16, with a bias 8 lower.
      case Multiplier::HalfE4M3: return stored == 0x7f ? 0 : float_of_half((stored & 0x7f) << 7) * 128;
      case Multiplier::One: break;
    }
    return 1;
  }

  constexpr int8_t code(uint8_t stored) const {
    switch (code_kind) {
      case Code::Sign: return static_cast<int8_t>(2 * stored - 1);
      case Code::NonLinear: return kNonLinear[stored];
      case Code::TwiceE2M1: return kTwiceE2M1[stored];
      default: return static_cast<int8_t>(stored - bias);
    }
  }

  float group_scale(const BlockFields& fields, int group) const {
    const float whole = scale(fields.scale);
    return multiplier_kind == Multiplier::One ? whole : whole * multiplier(fields.multipliers[group]);
  }

  // What is subtracted from each value of the group.
  float group_offset(const BlockFields& fields, int group) const {
    if (counts == 0) return 0;
    return float_of_half(fields.minimum) * (counts == 1 ? -1.0F : static_cast<float>(fields.counts[group]));
  }

  // What is added to the code of the value at `index`.
  constexpr float delta(const BlockFields& fields, int index) const {
    if (signs != Signs::Delta) return 0;
    return kDelta - 2 * kDelta * static_cast<float>(fields.signs[index / delta_length]);
  }
};

constexpr BlockCoding coding_of(BlockFormat format) {
  using enum BlockFormat;
  using Code = BlockCoding::Code;
  using Multiplier = BlockCoding::Multiplier;
  using Signs = BlockCoding::Signs;
  BlockCoding coding;
  const auto codes = [&](int values, int count, int bias, Code kind = Code::Biased) {
    coding.values = coding.group_length = values;
    coding.codes = count;
    coding.bias = bias;
    coding.code_kind = kind;
    // Each kind has its ends among these.
    for (const int stored : {0, count / 2 - 1, count / 2, count - 1}) {
      const int code = coding.code(stored);  // NOLINT(bugprone-signed-char-misuse): a number.
      coding.least_code = code < coding.least_code ? code : coding.least_code;
      coding.greatest_code = code > coding.greatest_code ? code : coding.greatest_code;
    }
  };
  const auto groups = [&](int length, Multiplier kind, int multipliers, int counts = 0) {
    coding.group_length = length;
    coding.multiplier_kind = kind;
    coding.multipliers = multipliers;
    coding.counts = counts;
  };
  const auto entries = [&](const Codebook& (*codebook)(), int largest, Signs signs, int length, float unit) {
    groups(length, Multiplier::Odd, signs == Signs::Delta ? 8 : 16);
    coding.values = kMaxBlockValues;
    coding.unit = unit;
    coding.code_kind = Code::Entry;
    coding.bias = signs == Signs::Delta ? 1 : 0;
    coding.least_code = -largest;
    coding.greatest_code = largest;
    coding.codebook = codebook;
    coding.signs = signs;
  };
  // clang-format off
  switch (format) {
    case Q1_0: codes(128, 2, 1, Code::Sign); break;
    case Q2_0: codes(64, 4, 1); break;
    case Q4_0: codes(32, 16, 8); break;
    case Q4_1: codes(32, 16, 0); coding.counts = 1; break;
    case Q5_0: codes(32, 32, 16); break;
    case Q5_1: codes(32, 32, 0); coding.counts = 1; break;
    case Q8_0:
    case Q8_1: codes(32, 256, 0, Code::Signed); break;
    case Q2_K: codes(256, 4, 0); groups(16, Multiplier::Unsigned, 16, 16); break;
    case Q3_K: codes(256, 8, 4); groups(16, Multiplier::Less32, 64); break;
    case Q4_K: codes(256, 16, 0); groups(32, Multiplier::Unsigned, 64, 64); break;
    case Q5_K: codes(256, 32, 0); groups(32, Multiplier::Unsigned, 64, 64); break;
    case Q6_K: codes(256, 64, 32); groups(16, Multiplier::Signed, 256); break;
    case Q8_K: codes(256, 256, 0, Code::Signed); coding.scale_kind = BlockCoding::Scale::F32; break;
    case TQ1_0: codes(256, 3, 1); break;
    case TQ2_0: codes(256, 4, 1); break;
    case IQ4_NL: codes(32, 16, 0, Code::NonLinear); break;
    case IQ4_XS: codes(256, 16, 0, Code::NonLinear); groups(32, Multiplier::Less32, 64); break;
    case MXFP4: codes(32, 16, 0, Code::TwiceE2M1); coding.scale_kind = BlockCoding::Scale::PowerOfTwo; break;
    case NVFP4: codes(64, 16, 0, Code::TwiceE2M1); groups(16, Multiplier::HalfE4M3, 127);
                coding.scale_kind = BlockCoding::Scale::One; break;
    case IQ1_S: entries(iq1_codebook, 1, Signs::Delta, 32, 1); coding.delta_length = 32; break;
    case IQ1_M: entries(iq1_codebook, 1, Signs::Delta, 16, 1); coding.delta_length = 8; break;
    case IQ2_XXS: entries(iq2_xxs_codebook, 43, Signs::Even, 32, 0.125); break;
    case IQ2_XS: entries(iq2_xs_codebook, 43, Signs::Even, 16, 0.125); break;
    case IQ2_S: entries(iq2_s_codebook, 43, Signs::Each, 16, 0.125); break;
    case IQ3_XXS: entries(iq3_xxs_codebook, 62, Signs::Even, 32, 0.25); break;
    case IQ3_S: entries(iq3_s_codebook, 15, Signs::Each, 32, 1); break;
  }
  // clang-format on
  return coding;
}

}  // namespace tpcheck
