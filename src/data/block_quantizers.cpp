#include "data/block_quantizers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/error.h"
#include "numeric/vectorized.h"

// All arithmetic is in f32 and in ggml's order, which the codes depend on.
namespace tpcheck {
namespace {

using Values = std::span<const float>;

uint16_t half_bits(float x) { return encode(round_to(x, Scalar::F16), Scalar::F16); }

float inverse(float scale) { return scale != 0 ? 1 / scale : 0; }

// The first value with the greatest key above that of `start`, or else `start`. Keys are integers, whose maximum a
// compiler may find in any order. NaN has none.
template <class Key>
float first_best(Values values, float start, const Key& key) {
  const auto count = static_cast<int>(values.size());
  std::array<int32_t, kMaxBlockValues> keys;
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<int32_t>(values[i]);
    keys[i] = (bits & INT32_MAX) > 0x7f800000 ? INT32_MIN : key(bits);
  }
  int32_t best = INT32_MIN;
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i) best = std::max(best, keys[i]);
  int first = count;
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i) first = std::min(first, i | (keys[i] != best) << 16);
  return best > key(std::bit_cast<int32_t>(start)) ? values[first] : start;
}

// In the order of the values, with both zeros alike.
int32_t signed_key(int32_t bits) { return bits < 0 ? -(bits & INT32_MAX) : bits; }

// The first value of the largest magnitude.
float extreme(Values values) {
  return first_best(values, 0, [](int32_t bits) { return bits & INT32_MAX; });
}

// Truncates.
uint8_t stored_code(float code, int least, int greatest) {
  const float finite = std::abs(code) <= std::numeric_limits<float>::max() ? code : 0;
  const float above = finite < static_cast<float>(least) ? static_cast<float>(least) : finite;
  return static_cast<int>(above > static_cast<float>(greatest) ? static_cast<float>(greatest) : above);
}

// Q4_0 and Q5_0 give the extreme value the least code; Q4_1 and Q5_1 span the values. Ties go up.
void quantize_unsigned(const BlockCoding& coding, Values values, bool ties_to_even, BlockFields& fields) {
  float least = 0;
  float scale = 0;
  if (coding.counts == 0) {
    scale = extreme(values) / static_cast<float>(coding.least_code);
  } else {
    least = first_best(values, std::numeric_limits<float>::max(), [](int32_t bits) { return -signed_key(bits); });
    const float greatest = first_best(values, std::numeric_limits<float>::lowest(), signed_key);
    scale = (greatest - least) / static_cast<float>(coding.greatest_code);
    fields.minimum = half_bits(least);
  }
  fields.scale = half_bits(scale);
  const float factor = inverse(scale);
  const auto bias = static_cast<float>(coding.bias);
#pragma GCC unroll 1
  for (size_t i = 0; i < values.size(); ++i) {
    const float x = (values[i] - least) * factor;
    fields.codes[i] = stored_code(ties_to_even ? std::rint(x) + bias : x + (bias + 0.5F), 0, coding.codes - 1);
  }
}

void set_signed_codes(Values values, float factor, bool ties_to_even, BlockFields& fields) {
#pragma GCC unroll 1
  for (size_t i = 0; i < values.size(); ++i) {
    const float x = values[i] * factor;
    // The float below 1/2 carries a tie, and nothing less, to the next integer.
    fields.codes[i] = stored_code(ties_to_even ? std::rint(x) : x + std::copysign(0x1.fffffep-2F, x), -127, 127);
  }
}

// In the order of a warp's butterfly.
float pairwise_sum(Values values) {
  std::array<float, 32> sums{};
  std::copy(values.begin(), values.end(), sums.begin());
  for (size_t half = sums.size() / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  return sums[0];
}

// Ties go toward zero, and zero has no sign.
void set_e2m1_codes(Values values, float scale, bool ties_to_even, uint8_t* codes) {
  const auto count = static_cast<int>(values.size());
  std::array<int32_t, 32> best{};
  std::array<float, 32> least_error;
  for (int i = 0; i < count; ++i) least_error[i] = std::abs(values[i]);
#pragma GCC unroll 7
  for (int code = 1; code < 8; ++code) {
    const float level = static_cast<float>(BlockCoding::kTwiceE2M1[code]) * scale;
    const int yielding = ties_to_even && code % 2 == 0 ? code - 1 : -1;
#pragma GCC unroll 1
    for (int i = 0; i < count; ++i) {
      const float error = std::abs(level - std::abs(values[i]));
      const bool is_better = (error < least_error[i]) | ((error == least_error[i]) & (best[i] == yielding));
      best[i] = is_better ? code : best[i];
      least_error[i] = is_better ? error : least_error[i];
    }
  }
#pragma GCC unroll 1
  for (int i = 0; i < count; ++i) codes[i] = best[i] + 8 * static_cast<int>((best[i] != 0) & (values[i] < 0));
}

// The largest value gets the exponent of 4, by a logarithm that is rounded to f32.
uint32_t mxfp4_scale(float largest) {
  const auto logarithm = static_cast<float>(std::log2(static_cast<double>(largest)));
  return static_cast<uint32_t>(std::clamp(std::floor(logarithm) + 125, 0.0F, 255.0F));
}

// To e4m3 with ties going up, except that a subnormal stays one, and that the whole top binade becomes 448.
uint8_t nvfp4_scale(float largest) {
  const float scale = largest / 6;
  if (scale < 0x1p-6F) return static_cast<uint8_t>(std::min(std::floor(scale * 512 + 0.5F), 7.0F));
  const uint32_t rounded = ((std::bit_cast<uint32_t>(scale) + (1 << 19)) >> 20) - (120 << 3);
  return rounded >= 15 << 3 ? 0x7e : rounded;
}

void quantize_fp4(const BlockCoding& coding, Values values, bool ties_to_even, BlockFields& fields) {
#pragma GCC unroll 4
  for (int group = 0; group < coding.groups(); ++group) {
    const int first = group * coding.group_length;
    const Values own = values.subspan(first, coding.group_length);
    const float largest = std::abs(extreme(own));
    if (coding.scale_kind == BlockCoding::Scale::PowerOfTwo) {
      fields.scale = mxfp4_scale(largest);
    } else {
      fields.multipliers[group] = nvfp4_scale(largest);
    }
    set_e2m1_codes(own, coding.group_scale(fields, group), ties_to_even, &fields.codes[first]);
  }
}

template <BlockFormat kFormat>
BlockFields quantize_as(const float* __restrict values, QuantizerChoices choices) {
  using enum BlockFormat;
  constexpr BlockCoding kCoding = coding_of(kFormat);
  const Values block(values, kCoding.values);
  BlockFields fields;
  switch (kFormat) {
    case Q4_0:
    case Q4_1:
    case Q5_0:
    case Q5_1: quantize_unsigned(kCoding, block, choices.other_tie_rule, fields); break;
    case Q8_0:
    case Q8_1: {
      const float scale = std::abs(extreme(block)) / 127;
      fields.scale = half_bits(scale);
      set_signed_codes(block, inverse(scale), choices.other_tie_rule, fields);
      set_block_sums(kFormat, scale, fields);
      if (kFormat == Q8_1 && choices.sum_of_inputs) fields.sum = half_bits(pairwise_sum(block));
      break;
    }
    case Q8_K: {
      const float largest = extreme(block);
      if (largest == 0) break;
      const float factor = -127 / largest;
      fields.scale = std::bit_cast<uint32_t>(1 / factor);
      set_signed_codes(block, factor, !choices.other_tie_rule, fields);
      set_block_sums(kFormat, 1 / factor, fields);
      break;
    }
    case MXFP4:
    case NVFP4: quantize_fp4(kCoding, block, choices.other_tie_rule, fields); break;
    default: TPCHECK_UNREACHABLE();
  }
  return fields;
}

template <BlockFormat... kAll>
auto quantizer_among(BlockFormat format) {
  decltype(&quantize_as<BlockFormat::Q8_0>) quantizer = nullptr;
  ((quantizer = format == kAll ? vectorized<quantize_as<kAll>>() : quantizer), ...);
  TPCHECK_ASSERT(quantizer != nullptr);
  return quantizer;
}

}  // namespace

void set_block_sums(BlockFormat format, float scale, BlockFields& fields) {
  const auto sum = [&](int first, int count) {
    const auto* codes = reinterpret_cast<const int8_t*>(fields.codes.data()) + first;
    return std::accumulate(codes, codes + count, 0);
  };
  if (format == BlockFormat::Q8_1) fields.sum = half_bits(static_cast<float>(sum(0, 32)) * scale);
  if (format != BlockFormat::Q8_K) return;
  for (int i = 0; i < kMaxBlockGroups; ++i) fields.code_sums[i] = sum(16 * i, 16);
}

BlockFields quantize_block(BlockFormat format, const float* values, QuantizerChoices choices) {
  using enum BlockFormat;
  return quantizer_among<Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1, Q8_K, MXFP4, NVFP4>(format)(values, choices);
}

}  // namespace tpcheck
