// Weights, read in place, against a few rows of f32 activations. A thread keeps four sums, so a term passes through at
// most K / 128 + 15 additions.
#include "kernels/cuda/device/row_products.cuh"
#include "kernels/cuda/device/spans.cuh"

namespace tpcheck::cuda {
namespace {

template <class Word>
__device__ const Group<Word>* groups_of(const PlainRows& rows, int64_t row) {
  const Word* first = static_cast<const Word*>(rows.array.data) + stored_row(rows, row) * rows.length;
  return reinterpret_cast<const Group<Word>*>(first);
}

__device__ float total_of(const Group<float>& sums) { return (sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]); }

}  // namespace

// Blocks, decoded in registers.
extern "C" __global__ void matvec_decoded(const DecodedProducts products) {
  const MatvecTeam<1, DecodedProducts> job(products);
  const uint64_t weights = first_span(products.weights, job.tile.weight_row(0));
  const Group<float>* activations = groups_of<float>(products.activations, job.tile.activation_row(0));
  Group<float> sums = {};
#pragma unroll 1
  for (int index = job.team.lane; index < products.weights.length / kSpan; index += job.team.width) {
    const Span span = read_centred(products.weights, weights + index);
#pragma unroll
    for (int word = 0; word < kSpanWords; ++word) {
      const Group<float> x = activations[index * kSpanWords + word];
      for (int i = 0; i < kGroup; ++i) {
        const float weight = value_of(span.codes.at[word], i, span.scale[word / 4], span.offset[word / 4]);
        sums.at[i] = fmaf(weight, x.at[i], sums.at[i]);
      }
    }
  }
  job.finish(0, total_of(sums));
}

// Rows of whole groups, in f32, f16 or bf16.
extern "C" __global__ void matvec_plain(const PlainProducts products) {
  using enum Scalar;
  const MatvecTeam<1, PlainProducts> job(products);
  const Group<float>* activations = groups_of<float>(products.activations, job.tile.activation_row(0));
  Group<float> sums = {};
  with_codec(TypeSet<F32, F16, BF16>{}, products.weights.array.type, [&]<class C>(C) {
    const auto* weights = groups_of<typename C::Word>(products.weights, job.tile.weight_row(0));
#pragma unroll 2
    for (int group = job.team.lane; group < products.weights.length / kGroup; group += job.team.width) {
      const auto words = weights[group];
      const Group<float> x = activations[group];
      for (int i = 0; i < kGroup; ++i) sums.at[i] = fmaf(C::decode(words.at[i]), x.at[i], sums.at[i]);
    }
  });
  job.finish(0, total_of(sums));
}

}  // namespace tpcheck::cuda
