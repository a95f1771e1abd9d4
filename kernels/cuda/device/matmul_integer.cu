// Quantized weights against many rows of quantized activations, on the int8 tensor cores. A block unpacks a slice of
// both to shared memory. Each span is one mma from zero, or two where its halves have their own scales, and each mma's
// exact result is scaled and added in f32: K / 16 + 1 additions for a term at most.
#include "kernels/cuda/device/mma.cuh"
#include "kernels/cuda/device/row_products.cuh"
#include "kernels/cuda/device/spans.cuh"

namespace tpcheck::cuda {
namespace {

constexpr int kSliceSpans = 4;
constexpr int kWarpSide = kIntegerTile / 2;  // The warps are two by two.
constexpr int kWeightFragments = kWarpSide / 16;
constexpr int kActivationFragments = kWarpSide / 8;

// Each array is skewed, so that neither the threads that fill it nor those that read it share banks.
struct Slice {
  using Codes = uint4[kIntegerTile][2 * kSliceSpans + 1];
  using Factors = float2[2 * kSliceSpans][kIntegerTile + 2];  // For each half of a span.

  Codes weights;
  Codes high;
  Codes low;
  Factors weight_factors;      // The scale and the offset.
  Factors activation_factors;  // The scale and the sum of the values.
};

__device__ void put_codes(Slice::Codes& to, int row, int span, const Words<kSpanWords>& codes) {
  for (int half = 0; half < 2; ++half) {
    const uint32_t* at = codes.at + 4 * half;
    to[row][2 * span + half] = {at[0], at[1], at[2], at[3]};
  }
}

class IntegerTile {
 public:
  __device__ IntegerTile(const IntegerProducts& products, Slice& slice)
      : products_(products), tile_(products, blockIdx.x), slice_(slice) {
    with_reader(products.weights, [&]<class Reader>(Reader) {
      stored_sums_ = Reader::kTraits & kStoredSum && ActivationSpan::has_sums(products.activations);
      halves_ = Reader::kTraits & kHalves;
      offsets_ = Reader::kTraits & kOffsets || stored_sums_;
    });
  }

  __device__ void run() {
    const int spans = products_.weights.length / kSpan;
#pragma unroll 1
    for (int word = 0; word < Int8Reader::words(products_.weights); ++word) {
#pragma unroll 1
      for (int first = 0; first < spans; first += kSliceSpans) {
        const int count = min(spans - first, kSliceSpans);
        const int span = thread() % kSliceSpans;
#pragma unroll 1
        for (int row = thread() / kSliceSpans; row < kIntegerTile && span < count; row += kRowsAtOnce) {
          fill_weights(row, span, first + span, word);
          fill_activations(row, span, first + span);
        }
        __syncthreads();
        if (first_weight() < tile_.weights && first_activation() < tile_.activations) multiply(count);
        __syncthreads();
      }
    }
    write();
  }

 private:
  static constexpr int kRowsAtOnce = kIntegerTileThreads / kSliceSpans;

  static __device__ int thread() { return static_cast<int>(threadIdx.x); }
  static __device__ int first_weight() { return static_cast<int>(threadIdx.x / kWarp / 2) * kWarpSide; }
  static __device__ int first_activation() { return static_cast<int>(threadIdx.x / kWarp % 2) * kWarpSide; }

  __device__ void fill_weights(int row, int place, int along, int word) {
    const uint64_t index = first_span(products_.weights, tile_.weight_row(row)) + along;
    Span span;
    with_reader(products_.weights, [&]<class Reader>(Reader) {
      span = Reader::read(products_.weights, index, word);
      if (Reader::kZero != 0 && Reader::kTraits & kStoredSum && stored_sums_) {
        span.offset[0] = span.scale[0] * -Reader::kZero;
      } else {
        span = centred<Reader>(span);
      }
    });
    put_codes(slice_.weights, row, place, span.codes);
    for (int half = 0; half < 2; ++half) {
      slice_.weight_factors[2 * place + half][row] = {span.scale[half], span.offset[half]};
    }
  }

  __device__ void fill_activations(int row, int place, int along) {
    const ActivationSpan x(products_.activations, first_span(products_.activations, tile_.activation_row(row)) + along);
    put_codes(slice_.high, row, place, x.high);
    if (x.two_words) put_codes(slice_.low, row, place, x.low);
    float sums[2] = {x.stored_sum, 0};
    if (offsets_ && !stored_sums_) {
      const int first = x.sum<kSpanWords / 2>(0);
      const int second = x.sum<kSpanWords / 2>(kSpanWords / 2);
      sums[0] = x.scale * (halves_ ? first : first + second);
      sums[1] = x.scale * second;
    }
    for (int half = 0; half < 2; ++half) slice_.activation_factors[2 * place + half][row] = {x.scale, sums[half]};
  }

  __device__ void multiply(int spans) {
#pragma unroll 1
    for (int half = 0; half < 2 * spans; half += halves_ ? 1 : 2) {
      int32_t dots[kWeightFragments][kActivationFragments][4] = {};
      halves_ ? integer_dots<1>(dots, half) : integer_dots<2>(dots, half);
      offsets_ ? add_scaled<true>(dots, half) : add_scaled<false>(dots, half);
    }
  }

  // Four matrices of 8 rows: this warp's 32 rows of one half of a span.
  static __device__ void load_half(uint32_t (&to)[4], const Slice::Codes& codes, int first_row, int half) {
    load_matrices<false>(to, static_cast<uint32_t>(__cvta_generic_to_shared(&codes[first_row + lane_index()][half])));
  }

  template <int kHalfCount>
  __device__ void integer_dots(int32_t (&dots)[kWeightFragments][kActivationFragments][4], int half) const {
    uint32_t a[kHalfCount][4];
    for (int h = 0; h < kHalfCount; ++h) load_half(a[h], slice_.weights, first_weight(), half + h);
    const auto add = [&](const Slice::Codes& codes) {
      uint32_t b[kHalfCount][4];
      for (int h = 0; h < kHalfCount; ++h) load_half(b[h], codes, first_activation(), half + h);
#pragma unroll
      for (int i = 0; i < kWeightFragments; ++i) {
#pragma unroll
        for (int j = 0; j < kActivationFragments; ++j) {
          if constexpr (kHalfCount == 1) {
            mma_i8_depth_16(dots[i][j], a[0][2 * i], a[0][2 * i + 1], b[0][j]);
          } else {
            I8I8Unit::mma(dots[i][j], {a[0][2 * i], a[0][2 * i + 1], a[1][2 * i], a[1][2 * i + 1]}, b[0][j], b[1][j]);
          }
        }
      }
    };
    add(slice_.high);
    if (products_.activations.low_words == nullptr) return;
    for_each_element([&](int i, int j, int e) { dots[i][j][e] *= Int8Reader::kLowSteps; });
    add(slice_.low);
  }

  // Element e of a lane's part of fragment (i, j) is in these rows.
  static __device__ int weight_of(int i, int e) { return first_weight() + lane_index() / 4 + i * 16 + e / 2 * 8; }
  static __device__ int activation_of(int j, int e) {
    return first_activation() + lane_index() % 4 * 2 + j * 8 + e % 2;
  }

  template <class Visit>
  static __device__ __forceinline__ void for_each_element(Visit visit) {
#pragma unroll
    for (int at = 0; at < kWeightFragments * kActivationFragments * 4; ++at) {
      visit(at / 4 / kActivationFragments, at / 4 % kActivationFragments, at % 4);
    }
  }

  template <bool kWithOffsets>
  __device__ void add_scaled(const int32_t (&dots)[kWeightFragments][kActivationFragments][4], int half) {
    const float2* weights = slice_.weight_factors[half] + weight_of(0, 0);
    const auto* pairs = reinterpret_cast<const float4*>(slice_.activation_factors[half] + activation_of(0, 0));
    for_each_element([&](int i, int j, int e) {
      const float2 w = weights[i * 16 + e / 2 * 8];
      const float4 pair = pairs[j * 4];
      const float2 x = e % 2 == 0 ? float2{pair.x, pair.y} : float2{pair.z, pair.w};
      const float product = w.x * dots[i][j][e];
      float& sum = sums_[i][j][e];
      sum = kWithOffsets ? sum + fmaf(x.x, product, w.y * x.y) : fmaf(x.x, product, sum);
    });
  }

  __device__ void write() const {
    for_each_element([&](int i, int j, int e) { tile_.put(weight_of(i, e), activation_of(j, e), sums_[i][j][e]); });
  }

  const IntegerProducts& products_;
  const RowTile<kIntegerTile, kIntegerTile, IntegerProducts> tile_;
  Slice& slice_;
  bool halves_;
  bool offsets_;
  bool stored_sums_;
  float sums_[kWeightFragments][kActivationFragments][4] = {};
};

}  // namespace

extern "C" __global__ void __launch_bounds__(kIntegerTileThreads) matmul_integer(const IntegerProducts products) {
  __shared__ Slice slice;
  IntegerTile(products, slice).run();
}

}  // namespace tpcheck::cuda
