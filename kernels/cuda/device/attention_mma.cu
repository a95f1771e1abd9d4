// Fused attention on tensor cores, after FlashAttention-2. Each warp has 16 queries, and keeps their running maxima,
// divisors and sums in registers. Blocks of keys and values stream through two stages of shared memory by cp.async. The
// fragments of the scores become those of the probabilities without leaving the registers.
//
// f32 probabilities are split into 16-bit terms, which are multiplied from the smallest up. Each block of keys starts
// from zero, so the tensor cores' truncation never touches the running sums.
#include "kernels/cuda/device/attention.cuh"
#include "kernels/cuda/device/mma.cuh"

namespace tpcheck::cuda {
namespace {

constexpr int kCopyElements = kCopyBytes / 2;
constexpr int kFragmentDepth = kMmaDepthBytes / 2;
constexpr int kAcross = 8;      // Threads that copy a row together.
constexpr int kRunBytes = 128;  // Of a row, with no branch between their steps, so that loads overlap products.
constexpr int kKeyFragments = kBlockKeys / 8;
constexpr int kKeySteps = kBlockKeys / kFragmentDepth;

// Three bf16 terms hold all of an f32.
struct Bf16Format : Bf16Unit {
  static constexpr Scalar kType = Scalar::BF16;
  static constexpr int kSplitTerms = 3;
  static constexpr float kSplitScale = 1;
  static __device__ uint32_t pack(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
};

// Two f16 terms hold 22 bits, once they are scaled clear of the subnormals.
struct F16Format : F16Unit {
  static constexpr Scalar kType = Scalar::F16;
  static constexpr int kSplitTerms = 2;
  static constexpr float kSplitScale = 0x1p14f;
  static __device__ uint32_t pack(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
};

__device__ uint32_t shared_address(const char* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy `rows` rows to shared memory, from a matrix that has `rows_left` x `length` elements from `first` on.
// The rest is filled with zeros. Rows of fp8, which are whole copies long, are widened on the way.
template <class Format, bool kMayWiden>
__device__ void copy_rows(char* to, int pitch, int rows, const PitchedArray& from, int64_t first, int rows_left,
                          int length) {
#pragma unroll 1
  for (int row = threadIdx.x / kAcross; row < rows; row += blockDim.x / kAcross) {
#pragma unroll 1
    for (int at = threadIdx.x % kAcross * kCopyElements; 2 * at + kCopyBytes < pitch; at += kAcross * kCopyElements) {
      const int count = row < rows_left ? min(max(length - at, 0), kCopyElements) : 0;
      const int64_t index = count > 0 ? first + row * from.pitch + at : 0;
      char* place = to + row * pitch + 2 * at;
      if (!kMayWiden || from.array.type == Format::kType) {
        copy_async(shared_address(place), __cvta_generic_to_global(from.array.data) + 2 * index, 2 * count);
        continue;
      }
      const uint64_t codes = count > 0 ? static_cast<const uint64_t*>(from.array.data)[index / kCopyElements] : 0;
      with_codec(TypeSet<Scalar::E4M3, Scalar::E5M2>{}, from.array.type, [&]<class C>(C) {
        const auto pair = [&](int i) {
          return Format::pack(C::decode(codes >> 16 * i), C::decode(codes >> (16 * i + 8)));
        };
        *reinterpret_cast<uint4*>(place) = {pair(0), pair(1), pair(2), pair(3)};
      });
    }
  }
}

// The same for a block of keys or values that is all there, in the kernel's type, where the block has all its warps.
__device__ void copy_whole_rows(uint32_t to, int pitch, const PitchedArray& from, int64_t first, int length) {
  constexpr int kRowsAtOnce = AttentionTiles::kMostWarps * kWarp / kAcross;
  const int row = static_cast<int>(threadIdx.x / kAcross);
  const int byte = static_cast<int>(threadIdx.x % kAcross) * kCopyBytes;
  uint64_t source = __cvta_generic_to_global(from.array.data) + 2 * (first + row * from.pitch) + byte;
  to += row * pitch + byte;
#pragma unroll
  for (int down = 0; down < kBlockKeys;
       down += kRowsAtOnce, to += kRowsAtOnce * pitch, source += 2 * kRowsAtOnce * from.pitch) {
#pragma unroll
    for (int at = 0; at < 2 * kSlabColumns; at += kAcross * kCopyBytes) {
      if (byte + at < 2 * length) copy_async(to + at, source + at, kCopyBytes);
    }
  }
}

// Of each 16 x 8 fragment, a lane holds two neighbours in row lane / 4, and the two that are 8 rows below. So it has a
// part in two queries, its halves.
template <class Format, bool kSplits>
class FlashAttention {
 public:
  __device__ FlashAttention(const AttentionArguments& attention, const AttentionTiles& tiles)
      : attention_(attention),
        tiles_(tiles),
        part_(attention, block_queries(), kSlabColumns),
        columns_(min(attention.width - part_.first_column, kSlabColumns)),
        first_query_(part_.first_query + warp_row()),
        scale_(*attention.scale) {}

  __device__ void run() {
    extern __shared__ __align__(128) char shared[];
    const int queries_left = attention_.queries - part_.first_query;
    copy_rows<Format, false>(shared, tiles_.key_pitch, block_queries(), attention_.q,
                             part_.offsets.q + part_.first_query * attention_.q.pitch, queries_left, attention_.depth);
    const int keys = part_.keys_for(part_.first_query + min(block_queries(), queries_left) - 1);
    const auto stage = [&](int first) {
      return shared + tiles_.first_stage + first / kBlockKeys % 2 * tiles_.stage_bytes;
    };
#pragma unroll 1
    for (int first = -kBlockKeys; first < keys; first += kBlockKeys) {
      if (first + kBlockKeys < keys) fetch(stage(first + kBlockKeys), first + kBlockKeys);
      if (first >= 0 && first_query_ < attention_.queries)
        attend(shared_address(shared), shared_address(stage(first)), first);
      asm volatile("cp.async.wait_all;" : : : "memory");
      __syncthreads();  // The next block has arrived, and every warp is done with this one.
    }
    write();
  }

 private:
  static constexpr int kTerms = kSplits ? Format::kSplitTerms : 1;
  static constexpr float kScale = kSplits ? Format::kSplitScale : 1;
  using Scores = float[kKeyFragments][4];

  static __device__ int block_queries() { return static_cast<int>(blockDim.x) / kWarp * AttentionTiles::kWarpQueries; }
  static __device__ int warp_row() { return static_cast<int>(threadIdx.x) / kWarp * AttentionTiles::kWarpQueries; }
  __device__ int query(int half) const { return first_query_ + lane_index() / 4 + 8 * half; }

  __device__ void fetch(char* stage, int first) const {
    const int left = attention_.keys - first;
    const auto copy = [&](char* to, int pitch, const PitchedArray& from, int64_t start, int length) {
      const bool is_simple = blockDim.x == AttentionTiles::kMostWarps * kWarp && from.array.type == Format::kType &&
                             length % kFragmentDepth == 0 && length <= kSlabColumns;
      if (is_simple && left >= kBlockKeys) return copy_whole_rows(shared_address(to), pitch, from, start, length);
      copy_rows<Format, true>(to, pitch, kBlockKeys, from, start, left, length);
    };
    copy(stage, tiles_.key_pitch, attention_.k, part_.offsets.k + first * attention_.k.pitch, attention_.depth);
    copy(stage + kBlockKeys * tiles_.key_pitch, tiles_.value_pitch, attention_.v,
         part_.offsets.v + first * attention_.v.pitch + part_.first_column, columns_);
  }

  __device__ void attend(uint32_t queries, uint32_t stage, int first) {
    const bool has_biases = attention_.mask.array.data || first + kBlockKeys > part_.keys_for(first_query_);
    Scores scores = {};
    if (has_biases) {
      Scores biases;
      if (!find_biases(biases, first)) return;
      multiply_keys(scores, queries, stage);
      for (int j = 0; j < kKeyFragments; ++j) {
        for (int i = 0; i < 4; ++i)
          scores[j][i] = biases[j][i] == -INFINITY ? -INFINITY : fmaf(scores[j][i], scale_, biases[j][i]);
      }
    } else {
      multiply_keys(scores, queries, stage);
      for (auto& fragment : scores) {
        for (float& score : fragment) score = fmaf(score, scale_, 0);
      }
    }
    const float rescale[2] = {exponentiate(scores, 0), exponentiate(scores, 1)};
    multiply_values(scores, rescale, stage + kBlockKeys * tiles_.key_pitch);
  }

  // Returns whether any of the warp's queries sees any of the keys.
  __device__ bool find_biases(Scores& biases, int first) const {
    bool sees = false;
#pragma unroll
    for (int i = 0; i < 4 * kKeyFragments; ++i) {
      const int key = first + i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
      biases[i / 4][i % 4] = part_.bias(min(query(i / 2 % 2), attention_.queries - 1), key);
      sees |= biases[i / 4][i % 4] != -INFINITY;
    }
    return __any_sync(~0U, sees);
  }

  __device__ void multiply_keys(Scores& scores, uint32_t queries, uint32_t keys) const {
    const uint32_t query_row = queries + (warp_row() + lane_index() % 16) * tiles_.key_pitch + lane_index() / 16 * 16;
    const uint32_t key_row =
        keys + (lane_index() / 16 * 8 + lane_index() % 8) * tiles_.key_pitch + lane_index() / 8 % 2 * 16;
    const auto step = [&](int byte) {
      uint32_t q[4];
      load_matrices<false>(q, query_row + byte);
#pragma unroll
      for (int j = 0; j < kKeyFragments; j += 2) {
        uint32_t k[4];
        load_matrices<false>(k, key_row + j * 8 * tiles_.key_pitch + byte);
        Format::mma(scores[j], q, k[0], k[1]);
        Format::mma(scores[j + 1], q, k[2], k[3]);
      }
    };
    int byte = 0;
#pragma unroll 1
    for (; byte + kRunBytes <= 2 * attention_.depth; byte += kRunBytes) {
#pragma unroll
      for (int at = 0; at < kRunBytes; at += kMmaDepthBytes) step(byte + at);
    }
#pragma unroll 1
    for (; byte < 2 * attention_.depth; byte += kMmaDepthBytes) step(byte);
  }

  // Turns one half's logits into probabilities, and returns the factor for what was added before.
  __device__ float exponentiate(Scores& scores, int half) {
    float top = top_[half];
    for (int j = 0; j < kKeyFragments; ++j) top = fmaxf(top, fmaxf(scores[j][2 * half], scores[j][2 * half + 1]));
    top = lanes_maximum<4>(top);
    float sum = 0;
    for (int j = 0; j < kKeyFragments; ++j) {
      for (int i = 2 * half; i < 2 * half + 2; ++i) sum += scores[j][i] = exponential(scores[j][i], top);
    }
    const float rescale = exponential(top_[half], top);
    divisor_[half] = fmaf(divisor_[half], rescale, sum);
    top_[half] = top;
    return rescale;
  }

  __device__ void multiply_values(const Scores& probabilities, const float (&rescale)[2], uint32_t values) {
    uint32_t p[kTerms][kKeySteps][4];
#pragma unroll
    for (int i = 0; i < 4 * kKeySteps; ++i) {
      float low = probabilities[i / 2][i % 2 * 2] * kScale;
      float high = probabilities[i / 2][i % 2 * 2 + 1] * kScale;
      for (int term = 0; term < kTerms; ++term) {
        const uint32_t pair = p[term][i / 4][i % 4] = Format::pack(low, high);
        low -= Codec<Format::kType>::decode(pair);
        high -= Codec<Format::kType>::decode(pair >> 16);
      }
    }
    const uint32_t value_row = values + lane_index() % 16 * tiles_.value_pitch + lane_index() / 16 * 16;
    const auto sixteen_columns = [&](int n) {
      uint32_t v[kKeySteps][4];
      for (int step = 0; step < kKeySteps; ++step) {
        load_matrices<true>(v[step], value_row + step * kFragmentDepth * tiles_.value_pitch + n * 16);
      }
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        float sums[4] = {};
        for (int term = kTerms - 1; term >= 0; --term) {
          for (int step = 0; step < kKeySteps; ++step)
            Format::mma(sums, p[term][step], v[step][2 * side], v[step][2 * side + 1]);
        }
        for (int i = 0; i < 4; ++i) sums_[n + side][i] = fmaf(sums_[n + side][i], rescale[i / 2], sums[i]);
      }
    };
    constexpr int kRunFragments = kRunBytes / 16;
#pragma unroll
    for (int first = 0; first < kSlabColumns / 8; first += kRunFragments) {
      if ((first + kRunFragments) * 8 <= columns_) {
#pragma unroll
        for (int n = first; n < first + kRunFragments; n += 2) sixteen_columns(n);
        continue;
      }
#pragma unroll
      for (int n = first; n < first + kRunFragments; n += 2) {
        if (n * 8 >= columns_) return;
        sixteen_columns(n);
      }
    }
  }

  __device__ void write() const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float inverse = normalised(1.0f, lanes_sum<4>(divisor_[half]) * kScale);
      const int columns = query(half) < attention_.queries ? columns_ - lane_index() % 4 * 2 : 0;
      float* row = part_.result_row(query(half)) + part_.first_column + lane_index() % 4 * 2;
#pragma unroll
      for (int i = 0; i < kSlabColumns / 4; ++i) {
        const int column = i / 2 * 8 + i % 2;
        if (column < columns) row[column] = sums_[i / 2][2 * half + i % 2] * inverse;
      }
    }
  }

  const AttentionArguments& attention_;
  const AttentionTiles& tiles_;
  const AttentionPart part_;
  const int columns_;
  const int first_query_;  // Of the warp.
  const float scale_;
  float top_[2] = {-INFINITY, -INFINITY};
  float divisor_[2] = {};  // Of this lane's keys.
  float sums_[kSlabColumns / 8][4] = {};
};

}  // namespace

#define TPCHECK_ATTENTION_KERNEL(name, Format, splits)                            \
  extern "C" __global__ void __launch_bounds__(AttentionTiles::kMostWarps* kWarp) \
      name(const TiledAttentionArguments tiled) {                                 \
    FlashAttention<Format, splits>(tiled.attention, tiled.tiles).run();           \
  }

TPCHECK_ATTENTION_KERNEL(rounded_bf16, Bf16Format, false)
TPCHECK_ATTENTION_KERNEL(rounded_f16, F16Format, false)
TPCHECK_ATTENTION_KERNEL(split_bf16, Bf16Format, true)
TPCHECK_ATTENTION_KERNEL(split_f16, F16Format, true)

}  // namespace tpcheck::cuda
