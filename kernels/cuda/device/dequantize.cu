// From codes and scales to f32.
#include "kernels/cuda/device/scale_tiles.cuh"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {

// Each thread unpacks a span. They are passed through shared memory, so that a warp writes neighbours.
extern "C" __global__ void dequantize_blocks(const DequantizeArguments arguments) {
  __shared__ uint32_t codes[kSpanWords][kBlockThreads + 4];  // Skewed, so that four spans use all 32 banks.
  __shared__ float2 factors[2 * kBlockThreads];
  const int thread = static_cast<int>(threadIdx.x);
  const int first = static_cast<int>(blockIdx.x * blockDim.x);
  const int count = min(arguments.spans - first, static_cast<int>(blockDim.x));
  if (thread < count) {
    const int per_row = arguments.operand.length / kSpan;
    const int row = (first + thread) / per_row;
    const Span span =
        read_centred(arguments.operand, first_span(arguments.operand, row) + (first + thread - row * per_row));
    for (int word = 0; word < kSpanWords; ++word) codes[word][thread] = span.codes.at[word];
    for (int half = 0; half < 2; ++half) factors[2 * thread + half] = {span.scale[half], span.offset[half]};
  }
  __syncthreads();
  auto* result = reinterpret_cast<Group<float>*>(arguments.result) + int64_t{first} * kSpanWords;
#pragma unroll 1
  for (unsigned group = thread; group < count * kSpanWords; group += blockDim.x) {
    const uint32_t word = codes[group % kSpanWords][group / kSpanWords];
    const float2 factor = factors[group / 4];
    Group<float> values;
    for (int i = 0; i < kGroup; ++i) values.at[i] = value_of(word, i, factor.x, factor.y);
    result[group] = values;
  }
}

// The sum of two words is exact in f32, so each value is rounded once.
extern "C" __global__ void dequantize_scaled(const ScaledArguments scaled) {
  using enum ScaledCodes::Code;
  visit_scaled(scaled, [&](int64_t to, int64_t from, float scale) {
    const uint8_t byte = scaled.codes.data[from];
    float code = scaled.code == E4M3   ? Codec<Scalar::E4M3>::decode(byte)
                 : scaled.code == E5M2 ? Codec<Scalar::E5M2>::decode(byte)
                                       : static_cast<int8_t>(byte);
    if (scaled.code == TwoInt8) {
      code += static_cast<int8_t>(scaled.codes.low_words[from]) * (1.0f / Int8Reader::kLowSteps);
    }
    static_cast<float*>(scaled.values.data)[to] = scale * code;
  });
}

}  // namespace tpcheck::cuda
