#pragma once

#include "kernels/cuda/device/arguments.h"

namespace tpcheck::cuda {

// Where the matrices of one head of queries start, in elements.
struct HeadOffsets {
  int64_t q;
  int64_t k;
  int64_t v;
  int64_t mask;
};

// Matrices whose rows are `pitch` elements apart.
struct PitchedArray {
  Array array;
  int64_t pitch;
};

struct AttentionArguments {
  const HeadOffsets* heads;
  float* result;
  PitchedArray q;
  PitchedArray k;
  PitchedArray v;
  PitchedArray mask;  // Bool or f32, and null if there is none. Its pitch is 0 where the queries share it,
  int mask_stride;    // and this where the keys do.
  const float* scale;
  int queries;
  int keys;
  int depth;      // Of q and k.
  int width;      // Of v.
  int lookahead;  // Query t sees no key after t + lookahead.
  Rounder probabilities;
  Summation summation;  // Of the kernel for declared sums.
  bool only_repairs;    // Whether to compute only the rows that are not finite in `result`.
};

// The kernels take keys in blocks of this many, and columns of v in slabs.
inline constexpr int kBlockKeys = kWarp;
inline constexpr int kSlabColumns = kGroup * kWarp;

// The types that the FMA kernels read in place.
using AttentionTypes = TypeSet<Scalar::BF16, Scalar::F16, Scalar::F32, Scalar::E4M3, Scalar::E5M2>;

// The shared memory of the tensor-core kernel: the block's queries, then two stages of keys and values. Each row is
// filled up to whole instructions, and skewed so that the 8 rows of an ldmatrix use all 32 banks.
struct AttentionTiles {
  static constexpr int kWarpQueries = 16;
  static constexpr int kMostWarps = 4;
  static constexpr int kMostDepth = 256;

  int key_pitch;  // In bytes, as the rest.
  int value_pitch;
  int first_stage;
  int stage_bytes;
};

struct TiledAttentionArguments {
  AttentionArguments attention;
  AttentionTiles tiles;
};

}  // namespace tpcheck::cuda
