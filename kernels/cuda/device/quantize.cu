// From values to int8 ScaledCodes and to ggml's blocks, with the arithmetic of the host's quantizers. A few
// neighbouring threads share a block, and each makes one word of its codes.
#include <cfloat>
#include <numbers>

#include "kernels/cuda/device/spans.cuh"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {
namespace {

constexpr float kInt8Limit = 127;

// One thread's neighbours among kValues values that share a scale.
template <int kValues>
class Share {
 public:
  static constexpr int kLanes = kValues / kGroup < kWarp ? kValues / kGroup : kWarp;
  static constexpr int kCount = kValues / kLanes;

  static __device__ bool is_idle(const QuantizeArguments& arguments) {
    return thread_index() * kCount >= arguments.count;
  }

  __device__ explicit Share(const QuantizeArguments& arguments)
      : lane(static_cast<int>(threadIdx.x % kLanes)), index(static_cast<uint64_t>(thread_index()) / kLanes) {
    with_codec(NativeTypes<float>{}, arguments.operand.type, [&]<class C>(C) {
      const auto* groups = static_cast<const Group<typename C::Word>*>(arguments.operand.data);
      for (int group = 0; group < kCount / kGroup; ++group) {
        const auto words = groups[thread_index() * (kCount / kGroup) + group];
        for (int i = 0; i < kGroup; ++i) values_[group * kGroup + i] = C::decode(words.at[i]);
      }
    });
  }

  // Joins the threads' parts in order, for an associative `join(earlier, later)`.
  template <class T, class Join>
  __device__ T joined(T part, Join join, int lanes = kLanes) const {
    for (int distance = 1; distance < lanes; distance *= 2) {
      const T other = __shfl_xor_sync(~0U, part, distance);
      part = lane & distance ? join(other, part) : join(part, other);
    }
    return part;
  }

  // The first value that no other `beats`, unless none beats `start`. NaN beats nothing.
  template <class Beats>
  __device__ float best(float start, Beats beats) const {
    const auto better = [&](float earlier, float later) { return beats(later, earlier) ? later : earlier; };
    for (const float value : values_) start = better(start, value);
    return joined(start, better);
  }

  __device__ float extreme() const {
    return best(0, [](float a, float b) { return fabsf(a) > fabsf(b); });
  }

  // The low bytes of `code(value)` for a group of values.
  template <class Code>
  __device__ uint32_t codes(Code code, int group = 0) const {
    uint32_t word = 0;
    for (int i = 0; i < kGroup; ++i) word |= (static_cast<uint32_t>(code(values_[group * kGroup + i])) & 0xff) << 8 * i;
    return word;
  }

  __device__ int sum_of_codes(int own, int lanes = kLanes) const {
    return joined(
        own, [](int a, int b) { return a + b; }, lanes);
  }

  const int lane;
  const uint64_t index;

 private:
  float values_[kCount];
};

__device__ int sum_of_bytes(uint32_t word, int sum = 0) {
  return __dp4a(static_cast<int>(word), static_cast<int>(kEachByte), sum);
}

// The whole part of x, within limits. NaN gives 0.
__device__ int clamped(float x, int least, int most) { return min(max(__float2int_rz(x), least), most); }

// In a block, a ratio that is not finite gives 0.
__device__ int block_code(float x, int least, int most) { return isfinite(x) ? clamped(x, least, most) : 0; }

__device__ float inverse_of(float scale) { return scale == 0 ? 0 : 1 / scale; }

// The block that a thread helps to write.
template <BlockFormat kFormat>
class BlockWriter {
 public:
  __device__ BlockWriter(const QuantizeArguments& arguments, uint64_t index)
      : bytes_(arguments.result.data + index * Blocks<kFormat>::kBytes) {}

  template <class T>
  __device__ void put(int at, T field) const {
    *reinterpret_cast<T*>(bytes_ + at) = field;
  }

  __device__ void put_half(int at, float value) const { put(at, Codec<Scalar::F16>::encode(value)); }

  __device__ void put_word(int at, uint32_t word) const {
    constexpr int kWidth = Blocks<kFormat>::kAlignment < 4 ? Blocks<kFormat>::kAlignment : 4;
    using Piece = std::conditional_t<kWidth == 1, uint8_t, std::conditional_t<kWidth == 2, uint16_t, uint32_t>>;
    for (int byte = 0; byte < 4; byte += kWidth) put(at + byte, static_cast<Piece>(word >> 8 * byte));
  }

  // The first half of the codes are the low nibbles, and the second half the high ones.
  template <int kValues>
  __device__ void put_nibbles(int at, const Share<kValues>& share, uint32_t codes) const {
    constexpr int kHalf = Share<kValues>::kLanes / 2;
    const uint32_t own = codes & 15 * kEachByte;
    const uint32_t word = own | __shfl_xor_sync(~0U, own, kHalf) << 4;
    if (share.lane < kHalf) put_word(at + 4 * share.lane, word);
  }

 private:
  uint8_t* bytes_;
};

// Q4_0 and Q5_0 map the extreme to code 0; Q4_1 and Q5_1 map the least value there, and the greatest to the last code.
template <BlockFormat kFormat, int kBits>
__device__ void quantize_few_bits(const QuantizeArguments& arguments) {
  constexpr int kZero = Blocks<kFormat>::kZero;
  constexpr int kLast = (1 << kBits) - 1;
  if (Share<kSpan>::is_idle(arguments)) return;
  const Share<kSpan> share(arguments);
  const BlockWriter<kFormat> block(arguments, share.index);
  float least = 0;
  float scale;
  if constexpr (kZero != 0) {
    scale = share.extreme() / -kZero;
  } else {
    least = share.best(FLT_MAX, [](float a, float b) { return a < b; });
    scale = (share.best(-FLT_MAX, [](float a, float b) { return a > b; }) - least) / kLast;
    if (share.lane == 0) block.put_half(2, least);
  }
  if (share.lane == 0) block.put_half(0, scale);

  const float inverse = inverse_of(scale);
  const uint32_t codes =
      share.codes([&](float x) { return block_code((x - least) * inverse + (kZero + 0.5f), 0, kLast); });
  constexpr int kNibblesAt = Blocks<kFormat>::kBytes - kSpan / 2;
  block.put_nibbles(kNibblesAt, share, codes);
  if constexpr (kBits == 5) {
    // The product brings the low bits of the four bytes together at the top.
    const uint32_t own = (codes >> 4 & kEachByte) * 0x10204080 >> 28;
    const uint32_t fifth_bits = share.joined(own << 4 * share.lane, [](uint32_t a, uint32_t b) { return a | b; });
    if (share.lane == 0) block.put_word(kNibblesAt - 4, fifth_bits);
  }
}

template <BlockFormat kFormat>
__device__ void quantize_bytes(const QuantizeArguments& arguments) {
  if (Share<kSpan>::is_idle(arguments)) return;
  const Share<kSpan> share(arguments);
  const BlockWriter<kFormat> block(arguments, share.index);
  const float scale = fabsf(share.extreme()) / kInt8Limit;
  const float inverse = inverse_of(scale);
  const uint32_t codes = share.codes([&](float x) { return block_code(roundf(x * inverse), -INT8_MAX, INT8_MAX); });
  block.put_word(Blocks<kFormat>::kBytes - kSpan + 4 * share.lane, codes);
  if (share.lane == 0) block.put_half(0, scale);
  if constexpr (kFormat == BlockFormat::Q8_1) {
    const int sum = share.sum_of_codes(sum_of_bytes(codes));
    if (share.lane == 0) block.put_half(2, scale * sum);
  }
}

// The first of the nearest E2M1 values, with each distance rounded to f32. `unit` is half their scale.
__device__ int nearest_e2m1(float x, float unit) {
  constexpr float kDoubled[] = {0, 1, 2, 3, 4, 6, 8, 12};
  int nearest = 0;
  float least = fabsf(x);
#pragma unroll
  for (int code = 1; code < 8; ++code) {
    const float distance = fabsf(kDoubled[code] * unit - fabsf(x));
    if (distance < least) nearest = code;
    if (distance < least) least = distance;
  }
  return nearest != 0 && x < 0 ? nearest + 8 : nearest;
}

// floor(log2 x) - 2, biased, where the logarithm is first rounded to f32. That rounding matters only just below a power
// of two, where the tangent is close enough.
__device__ int to_e8m0(float x) {
  if (x == 0) return 0;
  int above = 0;
  const float fraction = frexpf(x, &above);
  return clamped(floorf(fmaf(fraction - 1, std::numbers::log2e_v<float>, above)) + (127 - 2), 0, UINT8_MAX);
}

// ggml's rounding: ties go up, a subnormal stays one, and all of the last binade becomes its largest value.
__device__ uint32_t to_ue4m3(float x) {
  if (x < 0x1p-6f) return clamped(x * 0x1p9f + 0.5f, 0, 7);
  const uint32_t code = ((__float_as_uint(x) >> 19) + 1 >> 1) - ((127 - 7) << 3);
  return code >= 15 << 3 ? 0x7e : code;
}

}  // namespace

extern "C" __global__ void quantize_int8(const QuantizeArguments arguments) {
  if (Share<kSpan>::is_idle(arguments)) return;
  const Share<kSpan> share(arguments);
  const bool two_words = arguments.result.low_words != nullptr;
  const float size = fabsf(share.extreme());
  const float scale = two_words ? fmaxf(size, 1e-30f) / kInt8Limit : size == 0 ? 1 : size / kInt8Limit;
  const auto code = [](float x, float step) { return step == 0 ? 0 : clamped(rintf(x / step), INT8_MIN, INT8_MAX); };
  const auto put = [](uint8_t* words, uint32_t word) { reinterpret_cast<uint32_t*>(words)[thread_index()] = word; };
  if (share.lane == 0) arguments.result.scales[share.index] = scale;
  put(arguments.result.data, share.codes([&](float x) { return code(x, scale); }));
  if (!two_words) return;
  const float low_step = scale * (1.0f / Int8Reader::kLowSteps);
  put(arguments.result.low_words,
      share.codes([&](float x) { return code(fmaf(-code(x, scale), scale, x), low_step); }));
}

extern "C" __global__ void quantize_q4_0(const QuantizeArguments arguments) {
  quantize_few_bits<BlockFormat::Q4_0, 4>(arguments);
}
extern "C" __global__ void quantize_q4_1(const QuantizeArguments arguments) {
  quantize_few_bits<BlockFormat::Q4_1, 4>(arguments);
}
extern "C" __global__ void quantize_q5_0(const QuantizeArguments arguments) {
  quantize_few_bits<BlockFormat::Q5_0, 5>(arguments);
}
extern "C" __global__ void quantize_q5_1(const QuantizeArguments arguments) {
  quantize_few_bits<BlockFormat::Q5_1, 5>(arguments);
}
extern "C" __global__ void quantize_q8_0(const QuantizeArguments arguments) {
  quantize_bytes<BlockFormat::Q8_0>(arguments);
}
extern "C" __global__ void quantize_q8_1(const QuantizeArguments arguments) {
  quantize_bytes<BlockFormat::Q8_1>(arguments);
}

// The extreme becomes -127. The sums of each 16 codes follow the codes.
extern "C" __global__ void quantize_q8_k(const QuantizeArguments arguments) {
  constexpr int kValues = Blocks<BlockFormat::Q8_K>::kSpans * kSpan;
  if (Share<kValues>::is_idle(arguments)) return;
  const Share<kValues> share(arguments);
  const BlockWriter<BlockFormat::Q8_K> block(arguments, share.index);
  const float extreme = share.extreme();
  const float inverse = extreme == 0 ? 0 : -kInt8Limit / extreme;
  int sum = 0;
  for (int group = 0; group < 2; ++group) {
    const uint32_t codes =
        share.codes([&](float x) { return block_code(rintf(x * inverse), -INT8_MAX, INT8_MAX); }, group);
    block.put_word(4 + 8 * share.lane + 4 * group, codes);
    sum = sum_of_bytes(codes, sum);
  }
  sum = share.sum_of_codes(sum, 2);
  if (share.lane % 2 == 0) block.put(4 + kValues + share.lane, static_cast<int16_t>(sum));
  if (share.lane == 0) block.put(0, extreme == 0 ? 0 : 1 / inverse);
}

extern "C" __global__ void quantize_mxfp4(const QuantizeArguments arguments) {
  if (Share<kSpan>::is_idle(arguments)) return;
  const Share<kSpan> share(arguments);
  const BlockWriter<BlockFormat::MXFP4> block(arguments, share.index);
  const int exponent = to_e8m0(fabsf(share.extreme()));
  const float unit = unpacking::half_e8m0(exponent);
  if (share.lane == 0) block.put(0, static_cast<uint8_t>(exponent));
  block.put_nibbles(1, share, share.codes([&](float x) { return nearest_e2m1(x, unit); }));
}

// Each quarter of a block has its own scale.
extern "C" __global__ void quantize_nvfp4(const QuantizeArguments arguments) {
  if (Share<16>::is_idle(arguments)) return;
  const Share<16> share(arguments);
  const BlockWriter<BlockFormat::NVFP4> block(arguments, share.index / 4);
  const auto quarter = static_cast<int>(share.index % 4);
  const uint32_t scale = to_ue4m3(fabsf(share.extreme()) / 6);
  const float unit = unpacking::half_ue4m3(scale);
  if (share.lane == 0) block.put(quarter, static_cast<uint8_t>(scale));
  block.put_nibbles(4 + 8 * quarter, share, share.codes([&](float x) { return nearest_e2m1(x, unit); }));
}

}  // namespace tpcheck::cuda
