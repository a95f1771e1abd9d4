#include "data/block_quantizers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/error.h"

// All arithmetic is in f32 and in ggml's order, which the codes depend on.
namespace tpcheck {
namespace {

using Values = std::span<const float>;

uint16_t half_bits(float x) { return encode(round_to(x, Scalar::F16), Scalar::F16); }

float inverse(float scale) { return scale != 0 ? 1 / scale : 0; }

// The first value of the largest magnitude.
float extreme(Values values) {
  float result = 0;
  for (const float x : values) result = std::abs(x) > std::abs(result) ? x : result;
  return result;
}

// Truncates.
uint8_t stored_code(float code, int least, int greatest) {
  if (!std::isfinite(code)) return 0;
  return static_cast<int>(std::clamp(code, static_cast<float>(least), static_cast<float>(greatest)));
}

// Q4_0 and Q5_0 give the extreme value the least code; Q4_1 and Q5_1 span the values. Ties go up.
void quantize_unsigned(const BlockCoding& coding, Values values, bool ties_to_even, BlockFields& fields) {
  float least = 0;
  float scale = 0;
  if (coding.counts == 0) {
    scale = extreme(values) / static_cast<float>(coding.least_code);
  } else {
    least = std::numeric_limits<float>::max();
    float greatest = -least;
    for (const float x : values) {
      least = std::min(least, x);
      greatest = std::max(greatest, x);
    }
    scale = (greatest - least) / static_cast<float>(coding.greatest_code);
    fields.minimum = half_bits(least);
  }
  fields.scale = half_bits(scale);
  const float factor = inverse(scale);
  const auto bias = static_cast<float>(coding.bias);
  for (size_t i = 0; i < values.size(); ++i) {
    const float x = (values[i] - least) * factor;
    fields.codes[i] = stored_code(ties_to_even ? std::rint(x) + bias : x + (bias + 0.5F), 0, coding.codes - 1);
  }
}

void set_signed_codes(Values values, float factor, bool ties_to_even, BlockFields& fields) {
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
uint8_t nearest_e2m1(float x, float scale, bool ties_to_even) {
  int best = 0;
  float least_error = std::abs(x);
  for (int code = 1; code < 8; ++code) {
    const float error = std::abs(static_cast<float>(BlockCoding::kTwiceE2M1[code]) * scale - std::abs(x));
    if (error < least_error || (ties_to_even && error == least_error && code % 2 == 0 && best == code - 1)) {
      best = code;
      least_error = error;
    }
  }
  return best != 0 && x < 0 ? best + 8 : best;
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
  for (int group = 0; group < coding.groups(); ++group) {
    const int first = group * coding.group_length;
    const float largest = std::abs(extreme(values.subspan(first, coding.group_length)));
    if (coding.scale_kind == BlockCoding::Scale::PowerOfTwo) {
      fields.scale = mxfp4_scale(largest);
    } else {
      fields.multipliers[group] = nvfp4_scale(largest);
    }
    const float scale = coding.group_scale(fields, group);
    for (int i = first; i < first + coding.group_length; ++i)
      fields.codes[i] = nearest_e2m1(values[i], scale, ties_to_even);
  }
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
  const BlockCoding coding = coding_of(format);
  const Values block(values, coding.values);
  BlockFields fields;
  switch (format) {
    case Q4_0:
    case Q4_1:
    case Q5_0:
    case Q5_1: quantize_unsigned(coding, block, choices.other_tie_rule, fields); break;
    case Q8_0:
    case Q8_1: {
      const float scale = std::abs(extreme(block)) / 127;
      fields.scale = half_bits(scale);
      set_signed_codes(block, inverse(scale), choices.other_tie_rule, fields);
      set_block_sums(format, scale, fields);
      if (format == Q8_1 && choices.sum_of_inputs) fields.sum = half_bits(pairwise_sum(block));
      break;
    }
    case Q8_K: {
      const float largest = extreme(block);
      if (largest == 0) break;
      const float factor = -127 / largest;
      fields.scale = std::bit_cast<uint32_t>(1 / factor);
      set_signed_codes(block, factor, !choices.other_tie_rule, fields);
      set_block_sums(format, 1 / factor, fields);
      break;
    }
    case MXFP4:
    case NVFP4: quantize_fp4(coding, block, choices.other_tie_rule, fields); break;
    default: TPCHECK_UNREACHABLE();
  }
  return fields;
}

}  // namespace tpcheck
