// Quantized weights against a few rows of quantized activations, by dp4a. The threads of a team take neighbouring
// spans, and each span's integer dot product is scaled and added in f32: K / 256 + 10 additions for a term at most.
#include "kernels/cuda/device/row_products.cuh"
#include "kernels/cuda/device/spans.cuh"

namespace tpcheck::cuda {
namespace {

// `total` plus the dot product of two spans.
template <class Reader>
__device__ float add_span(float total, const Span& weights, const ActivationSpan& x, bool has_sums) {
  constexpr int kParts = Reader::kTraits & kHalves ? 2 : 1;
  constexpr int kWords = kSpanWords / kParts;
  const bool stored = Reader::kTraits & kStoredSum && has_sums;
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    const int sum = Reader::kZero != 0 || Reader::kTraits & kOffsets ? x.sum<kWords>(part * kWords) : 0;
    const int dot = x.dot<kWords>(weights.codes, part * kWords) - (stored ? 0 : Reader::kZero * sum);
    total = fmaf(x.scale, weights.scale[part] * dot, total);
    if constexpr (Reader::kTraits & kOffsets) {
      total = fmaf(weights.offset[part], stored ? x.stored_sum : x.scale * sum, total);
    } else if (stored) {
      total = fmaf(weights.scale[part] * -Reader::kZero, x.stored_sum, total);
    }
  }
  return total;
}

}  // namespace

extern "C" __global__ void matvec_integer(const IntegerProducts products) {
  const MatvecTeam<kMatvecRows, IntegerProducts> job(products);
  const uint64_t activations = first_span(products.activations, job.tile.activation_row(0));
  const bool has_sums = ActivationSpan::has_sums(products.activations);
  uint64_t weights[kMatvecRows];
  for (int i = 0; i < kMatvecRows; ++i) weights[i] = first_span(products.weights, job.tile.weight_row(i));

  float totals[kMatvecRows] = {};
#pragma unroll 1
  for (int span = job.team.lane; span < products.weights.length / kSpan; span += job.team.width) {
    const ActivationSpan x(products.activations, activations + span);
    with_reader(products.weights, [&]<class Reader>(Reader) {
#pragma unroll 1
      for (int word = 0; word < Reader::words(products.weights); ++word) {
        Span spans[kMatvecRows];
#pragma unroll
        for (int i = 0; i < kMatvecRows; ++i) spans[i] = Reader::read(products.weights, weights[i] + span, word);
#pragma unroll
        for (int i = 0; i < kMatvecRows; ++i) totals[i] = add_span<Reader>(totals[i], spans[i], x, has_sums);
      }
    });
  }
#pragma unroll
  for (int i = 0; i < kMatvecRows; ++i) job.finish(i, totals[i]);
}

}  // namespace tpcheck::cuda
