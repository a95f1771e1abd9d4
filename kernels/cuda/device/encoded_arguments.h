#pragma once

#include "kernels/cuda/device/arguments.h"
#include "numeric/encoding.h"

// What the kernels on codes and scales take.
namespace tpcheck::cuda {

// A thread unpacks this many neighbours of a row at once: a span. Every block is a whole number of them.
inline constexpr int kSpan = 32;

// The block formats that the device unpacks. The host decodes the others.
// clang-format off
#define TPCHECK_DEVICE_FORMATS(X) \
  X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q8_1) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) X(Q8_K) \
  X(IQ4_NL) X(IQ4_XS) X(MXFP4) X(NVFP4)
// clang-format on

// The rows of a tensor in a block format, or of ScaledCodes.
struct EncodedRows {
  uint8_t* data;
  uint8_t* low_words;  // Null unless there are two.
  float* scales;       // Null for a block format.
  BlockFormat format;
  const int32_t* table;  // The stored row for each row that is read. Null where they are the same.
  int length;            // Values in a row.
};

// The tiles of a batch of matrices, each of which has a scale.
struct ScaleTiles {
  int matrix_rows;
  int rows;  // Of a tile.
  int columns;
  int down;  // Tiles in a matrix.
  int across;
};

struct QuantizeArguments {
  Array operand;
  EncodedRows result;
  int64_t count;
};

// The largest magnitude in each tile. The tiles are one row high, or one column wide.
struct TileMaximaArguments {
  Array operand;
  float* result;
  ScaleTiles tiles;
  int length;  // Of a row.
  int count;   // Of all the tiles.
  int team;
  float highest;  // Unless this is 0, the result is the scale that maps each maximum to it.
};

// A warp takes this many neighbours of a row.
inline constexpr int kScaledStretch = 8 * kWarp;

// For the kernels between values and ScaledCodes whose scales are known.
struct ScaledArguments {
  Array values;
  EncodedRows codes;
  ScaledCodes::Code code;
  ScaleTiles tiles;
  int rows;
};

struct DequantizeArguments {
  float* result;
  EncodedRows operand;
  int spans;  // In all.
};

// The dot product of each row of `weights` with each row of `activations`, for each place of a batch.
template <class Weights, class Activations>
struct RowProducts {
  Walk batch;  // The operands' offsets count rows.
  float* result;
  Weights weights;
  Activations activations;
  int weight_rows;
  int activation_rows;
  int weight_stride;  // In the result.
  int activation_stride;
  int team;  // Threads for a dot product, in a matvec.
};

struct PlainRows {
  Array array;
  const int32_t* table;  // As in EncodedRows.
  int length;
};

using IntegerProducts = RowProducts<EncodedRows, EncodedRows>;
using DecodedProducts = RowProducts<EncodedRows, PlainRows>;
using PlainProducts = RowProducts<PlainRows, PlainRows>;

// A team of the integer matvec takes this many rows of weights against one of activations.
inline constexpr int kMatvecRows = 2;

// A block of the integer matmul computes a square of this side.
inline constexpr int kIntegerTile = 64;
inline constexpr int kIntegerTileThreads = 4 * kWarp;

// The scales of an fp8 operand, by line (a row of a, or a column of b) and by depth along K.
struct LineScales {
  const float* scales;
  int lines;  // That share a scale.
  int depth;
  int line_stride;  // Between scales.
  int depth_stride;
};

struct ScaledMatmulArguments {
  MatmulArguments codes;
  Walk scale_batch;  // The same batch, with the offsets of the two operands' scales.
  LineScales a;
  LineScales b;
  int chunk;  // Both scales are constant over each run of this many terms.
};

}  // namespace tpcheck::cuda
