#pragma once

#include "kernels/cuda/device/sheet_arguments.h"

// What the kernels take that each run one step of a recurrence of the standard library. Their arrays are packed and of
// the SheetTypes, and `result` is f32.
namespace tpcheck::cuda {

// A value for each head, or one for all.
struct Gate {
  Array values;
  int stride;
};

// The memories are [heads, rows, depth].
struct DeltaRuleArguments {
  float* result;
  Array next;
  Array memory;
  Array q;
  Array k;
  Array v;
  Gate alpha;
  Gate beta;
  int64_t heads;
  uint32_t own_heads;  // Along the last axis of heads, where q and k may have fewer.
  uint32_t key_heads;
  int64_t rows;
  int64_t depth;
};

// The rings and the weights are [taps, channels].
struct ConvRingArguments {
  float* result;
  Array next;
  Array next_slot;
  Array ring;
  Array slot;
  Array x;
  Array weights;
  int64_t taps;
  int64_t channels;
};

// The memories and `a` are [channels, depth].
struct SsmScanArguments {
  float* result;
  Array next;
  Array memory;
  Array x;
  Array dt;
  Array a;
  Array b;
  Array c;
  int64_t channels;
  int64_t depth;
  int team;  // The threads for each channel: a power of two, up to a warp.
};

}  // namespace tpcheck::cuda
