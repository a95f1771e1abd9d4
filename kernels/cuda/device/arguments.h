#pragma once

#include <cstdint>

#include "numeric/format.h"
#include "program/operation.h"

// What the built-in kernels take: one struct each, filled by the host. Scalar types are arguments, not template
// parameters. A switch on them is uniform across the grid, so it costs little, and a few kernels serve all types.
namespace tpcheck::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlockThreads = 256;

// Device memory.
struct Array {
  void* data;
  Scalar type;
  int element_bytes;
};

template <Scalar... kTypes>
struct TypeSet {
  static constexpr bool has(Scalar type) { return ((type == kTypes) || ...); }
};

// What a kernel that computes in T reads and writes. The host converts any other type to and from the first.
template <class T>
struct NativeTypes;
template <>
struct NativeTypes<float> : TypeSet<Scalar::F32, Scalar::BF16, Scalar::F16, Scalar::Bool> {};
template <>
struct NativeTypes<double> : TypeSet<Scalar::F64, Scalar::F32> {};
template <>
struct NativeTypes<int64_t> : TypeSet<Scalar::I64, Scalar::I32, Scalar::Bool> {};

// A declared rounding, with the facts of its format.
struct Rounder {
  Rounding rounding;
  bool is_float;
  int precision;
  int min_exponent;
  double lowest;
  double highest;
  double overflow;  // Infinity, or NaN for a format that has none.
  uint64_t seed;    // For stochastic rounding.
};

// A walk visits an index space, and keeps an offset into the result and into each operand.
inline constexpr int kMaxOperands = 3;
inline constexpr int kStreams = 1 + kMaxOperands;

struct Axis {
  int64_t length;
  int64_t stride[kStreams];  // In elements: the result's, then each operand's. 0 broadcasts.
};

struct Walk {
  Axis inner;
  const Axis* outer;  // In device memory, so that any rank fits. From the inside out.
  int outer_count;
  int64_t rows;  // The product of the outer lengths.
};

// A thread of a map takes this many neighbours along the inner axis, in one vector access where it can.
inline constexpr int kGroup = 4;

// For kernels that compute each element of the result from one element of each operand.
struct MapArguments {
  Walk walk;
  Array result;
  Array operands[kMaxOperands];
  int operand_count;
  op::Function function;  // Of the elementwise kernels.
  Rounder rounder;        // Of the rounding kernels.
};

// How a sum is formed. Each is the work of a team: a power of two of neighbouring threads, up to a warp, or a block.
struct Summation {
  Rounder acc;
  int team;
  bool pairwise;  // Else each thread adds every team-th term in turn, and the threads' sums are added pairwise.
};

// For kernels that work along one axis: the operand is [lines / stride, length, stride].
struct LineArguments {
  Array result;
  Array operand;
  int64_t lines;
  int64_t length;
  int64_t stride;
  Summation summation;
};

struct ReduceArguments {
  LineArguments along;
  op::Reduce::Kind kind;
  int64_t terms;  // By which a mean divides. The operand may hold partial sums of them.
};

struct NormalizeArguments {
  LineArguments along;
  op::Normalize::Kind kind;
  double eps;
};

struct TopKArguments {
  LineArguments along;  // The result holds indices.
  int64_t count;
};

// The operand is [outer, length, inner], and the result [outer, picks, inner].
struct GatherArguments {
  Array result;
  Array operand;
  Array index;
  int64_t outer;
  int64_t length;
  int64_t picks;
  int64_t inner;
  int64_t index_stride;  // Between the indices of neighbouring outer slices; 0 where they share them.
};

// For each place of the batch, [rows, columns] to [columns, rows].
struct TransposeArguments {
  Walk batch;
  Array result;
  Array operand;
  int64_t rows;
  int64_t columns;
  int64_t result_pitch;  // Elements from one row to the next.
  int64_t operand_pitch;
};

struct IotaArguments {
  Array result;
  int64_t length;
};

// [M, K] by [K, N], for each place of the batch. Operands have the type that the kernel reads.
struct MatmulArguments {
  Walk batch;
  Array result;
  const void* a;
  const void* b;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t a_pitch;
  int64_t b_pitch;
  Summation summation;  // Of the dot kernels.
};

// A block of the FMA kernels computes a square of this side, and a thread some groups along each side of that.
inline constexpr int kFmaTile = 64;
inline constexpr int kFmaDepth = 16;  // Of a slice along K.
template <class T>
inline constexpr int kFmaGroups = sizeof(T) == sizeof(float) ? 2 : 1;
template <class T>
inline constexpr int kFmaThreads = kBlockThreads / (kFmaGroups<T> * kFmaGroups<T>);

// A block of a tensor-core kernel is a grid of warps, and each warp a grid of 16 x 8 fragments of the result.
template <int WarpsM, int WarpsN, int FragmentsM, int FragmentsN, int DepthBytes, int Stages>
struct MmaTile {
  static constexpr int kWarpsN = WarpsN;
  static constexpr int kFragmentsM = FragmentsM;
  static constexpr int kFragmentsN = FragmentsN;
  static constexpr int kThreads = WarpsM * WarpsN * kWarp;
  static constexpr int kRows = WarpsM * FragmentsM * 16;
  static constexpr int kColumns = WarpsN * FragmentsN * 8;

  static constexpr int kStages = Stages;          // Slices along K that are in shared memory or on their way.
  static constexpr int kDepthBytes = DepthBytes;  // Of one slice.
  static constexpr int kStageBytes = (kRows + kColumns) * kDepthBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static_assert(kSharedBytes <= 99 << 10, "sm_89 has no more for a block");
};

using LargeTile = MmaTile<2, 2, 4, 8, 64, 4>;   // 128 x 128
using ScaledTile = MmaTile<2, 4, 4, 4, 64, 3>;  // The same, with registers to spare for a second set of sums.
using SmallTile = MmaTile<1, 1, 1, 4, 64, 3>;   // 16 x 32
using DeepTile = MmaTile<1, 1, 1, 4, 256, 4>;   // The same, with enough on its way for few warps to keep memory busy.

// cp.async copies this many bytes, so each row of a tensor-core operand starts at a multiple of it.
inline constexpr int kCopyBytes = 16;

}  // namespace tpcheck::cuda
