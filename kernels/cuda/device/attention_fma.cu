// Fused attention without tensor cores, for any head size. A block has one query. In each block of keys a lane first
// scores one key, and then takes its own columns of every visible key's value. A hidden key is never read.
#include "kernels/cuda/device/attention.cuh"
#include "kernels/cuda/device/sums.cuh"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {
namespace {

constexpr int kMostWarps = kBlockThreads / kWarp;

// A lane loads this much of a key, or of the values of several keys, before it uses any.
constexpr int kBatchBytes = 128;

template <class C>
__device__ __forceinline__ Group<float> decoded(const Group<typename C::Word>& words) {
  Group<float> values;
  for (int i = 0; i < kGroup; ++i) values.at[i] = C::decode(words.at[i]);
  return values;
}

// Elements [at, at + kGroup) of a row of `length`, and zeros past its end. Rows of whole groups are aligned.
template <class C>
__device__ __forceinline__ Group<float> read_group(const Array& array, int64_t row, int at, int length) {
  const auto* first = static_cast<const typename C::Word*>(array.data) + row + at;
  Group<typename C::Word> words = {};
  if (length % kGroup != 0) {
    for (int i = 0; i < kGroup; ++i) words.at[i] = at + i < length ? first[i] : 0;
  } else if (at < length) {
    words = *reinterpret_cast<const Group<typename C::Word>*>(first);
  }
  return decoded<C>(words);
}

__device__ float read_element(const Array& array, int64_t index) {
  float value;
  with_codec(AttentionTypes{}, array.type,
             [&]<class C>(C) { value = C::decode(static_cast<const typename C::Word*>(array.data)[index]); });
  return value;
}

// The block's query, which it keeps in shared memory.
class Query {
 public:
  __device__ Query(const AttentionArguments& attention, const AttentionPart& part)
      : attention_(attention), part_(part), scale_(*attention.scale) {
    extern __shared__ Group<float> query[];
    query_ = query;
    const int64_t row = part.offsets.q + part.first_query * attention.q.pitch;
#pragma unroll 1
    for (int d = threadIdx.x; d / kGroup * kGroup < attention.depth; d += blockDim.x) {
      query[d / kGroup].at[d % kGroup] = d < attention.depth ? read_element(attention.q.array, row + d) : 0;
    }
    __syncthreads();
  }

  struct Score {
    float logit;
    unsigned visible;  // A bit for each lane.
  };

  // Of the lane's key in the block that starts at `first`.
  __device__ __forceinline__ Score score(int first) const {
    const float bias = part_.bias(part_.first_query, first + lane_index());
    const float logit = bias == -INFINITY ? bias : fmaf(dot(first + lane_index()), scale_, bias);
    return {logit, __ballot_sync(~0U, bias != -INFINITY)};
  }

 private:
  __device__ __forceinline__ float dot(int key) const {
    const int64_t row = part_.offsets.k + key * attention_.k.pitch;
    float sum = 0;
    with_codec(AttentionTypes{}, attention_.k.array.type, [&]<class C>(C) {
      using Word = typename C::Word;
      constexpr int kCount = kBatchBytes / sizeof(Word) < 64 ? kBatchBytes / sizeof(Word) : 64;
      const auto add = [&](int d, const Group<float>& k) {
        const Group<float> q = query_[d / kGroup];
        for (int i = 0; i < kGroup; ++i) sum = fmaf(q.at[i], k.at[i], sum);
      };
      const int batched = attention_.depth * sizeof(Word) % kCopyBytes == 0 ? attention_.depth / kCount * kCount : 0;
      int d = 0;
#pragma unroll 1
      for (; d < batched; d += kCount) {
        uint4 pieces[kCount * sizeof(Word) / kCopyBytes];
        const auto* first = reinterpret_cast<const uint4*>(static_cast<const Word*>(attention_.k.array.data) + row + d);
        for (int i = 0; i < sizeof(pieces) / kCopyBytes; ++i) pieces[i] = __ldg(first + i);
        Group<Word> groups[kCount / kGroup];
        memcpy(groups, pieces, sizeof(groups));
#pragma unroll
        for (int i = 0; i < kCount / kGroup; ++i) add(d + i * kGroup, decoded<C>(groups[i]));
      }
#pragma unroll 1
      for (; d < attention_.depth; d += kGroup) add(d, read_group<C>(attention_.k.array, row, d, attention_.depth));
    });
    return sum;
  }

  const AttentionArguments& attention_;
  const AttentionPart& part_;
  const float scale_;
  const Group<float>* query_;
};

// Calls `use(key, weight)` for each visible key of a block, in order. Each lane has one key's weight.
template <class T, class Use>
__device__ __forceinline__ void for_each_visible(int first, unsigned visible, T weight, Use use) {
#pragma unroll 1
  for (; visible != 0; visible &= visible - 1) {
    const int owner = __ffs(static_cast<int>(visible)) - 1;
    use(first + owner, __shfl_sync(~0U, weight, owner));
  }
}

__device__ float rounded_probability(float p, Scalar type) {
  if (type == Scalar::BF16) return __bfloat162float(__float2bfloat16_rn(p));
  return type == Scalar::F16 ? __half2float(__float2half_rn(p)) : p;
}

// An online softmax over some keys, and one lane's columns of the values that it weights.
struct Partial {
  Group<float> sums = {};
  float top = -INFINITY;
  float divisor = 0;
};

// A lane's columns of the sum of the visible values of a block, in order. Each lane has one key's weight.
template <class C>
__device__ __forceinline__ Group<float> weighted_values(const AttentionArguments& attention, const AttentionPart& part,
                                                        int column, int first, unsigned visible, float weight) {
  using Words = Group<typename C::Word>;
  constexpr int kKeys = sizeof(Words) > 8 ? 8 : 16;
  Group<float> sums = {};
  const auto add = [&](float of_key, const Group<float>& v) {
    for (int i = 0; i < kGroup; ++i) sums.at[i] = fmaf(of_key, v.at[i], sums.at[i]);
  };
  if (visible != ~0U || attention.width % kGroup != 0) {
    for_each_visible(first, visible, weight, [&](int key, float of_key) {
      add(of_key, read_group<C>(attention.v.array, part.offsets.v + key * attention.v.pitch, column, attention.width));
    });
    return sums;
  }
  // A lane past the last column repeats it, and stores nothing.
  const auto* row = static_cast<const typename C::Word*>(attention.v.array.data) + part.offsets.v +
                    first * attention.v.pitch + min(column, attention.width - kGroup);
#pragma unroll 1
  for (int owner = 0; owner < kBlockKeys; owner += kKeys) {
    Words values[kKeys];
#pragma unroll
    for (int i = 0; i < kKeys; ++i, row += attention.v.pitch) values[i] = *reinterpret_cast<const Words*>(row);
#pragma unroll
    for (int i = 0; i < kKeys; ++i) add(__shfl_sync(~0U, weight, owner + i), decoded<C>(values[i]));
  }
  return sums;
}

__device__ Partial over_keys(const AttentionArguments& attention, const AttentionPart& part, int column) {
  const Query query(attention, part);
  Partial partial;
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x) - lane_index(); first < part.keys_for(part.first_query);
       first += blockDim.x) {
    const auto [logit, visible] = query.score(first);
    const float top = fmaxf(partial.top, lanes_maximum<kWarp>(logit));
    const float rescale = exponential(partial.top, top);
    const float p = exponential(logit, top);
    const float weight = rounded_probability(p, attention.probabilities.rounding.type);
    Group<float> sums = {};
    with_codec(AttentionTypes{}, attention.v.array.type, [&, visible = visible]<class C>(C) {
      sums = weighted_values<C>(attention, part, column, first, visible, weight);
    });
    for (int i = 0; i < kGroup; ++i) partial.sums.at[i] = fmaf(partial.sums.at[i], rescale, sums.at[i]);
    partial.divisor = fmaf(partial.divisor, rescale, p);
    partial.top = top;
  }
  partial.divisor = lanes_sum<kWarp>(partial.divisor);
  return partial;
}

// Of the warps' partial results, for the first warp.
__device__ Partial merged(const Partial& own) {
  __shared__ Group<float> sums[kBlockThreads];
  __shared__ float tops[kMostWarps];
  __shared__ float divisors[kMostWarps];
  sums[threadIdx.x] = own.sums;
  if (lane_index() == 0) {
    tops[threadIdx.x / kWarp] = own.top;
    divisors[threadIdx.x / kWarp] = own.divisor;
  }
  __syncthreads();
  const int warps = static_cast<int>(blockDim.x) / kWarp;
  Partial all = {.top = lanes_maximum<kMostWarps>(tops[min(lane_index() % kMostWarps, warps - 1)])};
#pragma unroll 1
  for (int warp = 0; warp < warps && threadIdx.x < kWarp; ++warp) {
    const float rescale = exponential(tops[warp], all.top);
    const Group<float> other = sums[warp * kWarp + lane_index()];
    for (int i = 0; i < kGroup; ++i) all.sums.at[i] = fmaf(other.at[i], rescale, all.sums.at[i]);
    all.divisor = fmaf(divisors[warp], rescale, all.divisor);
  }
  return all;
}

}  // namespace

// The warps of a block take the blocks of keys in turn, so one query of a long cache keeps them all busy.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 3) online(const AttentionArguments attention) {
  const AttentionPart part(attention, 1, kSlabColumns);
  const int column = part.first_column + lane_index() * kGroup;
  float* result = part.result_row(part.first_query) + column;
  const int count = min(attention.width - column, kGroup);
  if (attention.only_repairs) {
    bool is_spoiled = false;
    for (int i = 0; i < kGroup; ++i) is_spoiled |= i < count && !isfinite(result[i]);
    if (!__syncthreads_or(is_spoiled)) return;
  }
  Partial partial = over_keys(attention, part, column);
  if (blockDim.x > kWarp) partial = merged(partial);
  for (int i = 0; i < kGroup; ++i) {
    if (i < count && threadIdx.x < kWarp) result[i] = normalised(partial.sums.at[i], partial.divisor);
  }
}

// For any rounding of the probabilities and any accumulator. A first pass finds the maximum, so nothing is rescaled
// and the keys are added in order or pairwise. A block is one warp, with a column for each lane.
extern "C" __global__ void __launch_bounds__(kWarp) declared(const AttentionArguments attention) {
  const AttentionPart part(attention, 1, kWarp);
  const Query query(attention, part);
  const int keys = part.keys_for(part.first_query);
  const int column = min(part.first_column + lane_index(), attention.width - 1);
  float top = -INFINITY;
#pragma unroll 1
  for (int first = 0; first < keys; first += kBlockKeys) top = fmaxf(top, query.score(first).logit);
  top = lanes_maximum<kWarp>(top);

  Round round(attention.probabilities);
  RoundedAccumulator acc(attention.summation.acc);
  Cascade<RoundedAccumulator> cascade;
  uint64_t pushed = 0;
  double sum = 0;
  float divisor = 0;
#pragma unroll 1
  for (int first = 0; first < keys; first += kBlockKeys) {
    const auto [logit, visible] = query.score(first);
    const float p = exponential(logit, top);
    divisor += p;
    for_each_visible(first, visible, round.real(p), [&](int key, double weight) {
      sum = acc.fma(weight, read_element(attention.v.array, part.offsets.v + key * attention.v.pitch + column), sum);
      if (!attention.summation.pairwise) return;
      cascade.push(acc, pushed++, sum);
      sum = 0;
    });
  }
  const double result = normalised(cascade.total(acc, pushed, sum), lanes_sum<kWarp>(divisor));
  if (column == part.first_column + lane_index())
    part.result_row(part.first_query)[column] = static_cast<float>(result);
}

}  // namespace tpcheck::cuda
