#pragma once

#include "kernels/cuda/device/arguments.h"

// What the kernels take whose threads each hold a sheet: kGroup neighbours in each of kSheetRows rows.
namespace tpcheck::cuda {

inline constexpr int kSheetRows = 8;
inline constexpr int kSheetColumns = kWarp * kGroup;  // Of a warp's sheets, side by side.

// They compute in f32, and read and write these.
using SheetTypes = TypeSet<Scalar::F32, Scalar::BF16, Scalar::F16>;

// A map whose walk visits the first row of each sheet. Every group is whole, and aligned or one broadcast value.
struct SheetMapArguments {
  MapArguments map;
  int64_t pitch[kStreams];  // From one row of a sheet to the next.
};

// For each place of the batch, a packed matrix times a vector, from the right or the left. The batch's streams are the
// three arrays, in order.
struct VectorProductArguments {
  Walk batch;
  Array result;
  Array matrix;
  Array vector;  // Without data, it is all ones.
  int64_t rows;
  int64_t columns;
};

// For packed matrices, the pairwise sum down each column of each band of kBandRows rows.
struct BandSumArguments {
  Array result;  // In f32, with a row for each band.
  Array matrices;
  int64_t count;
  int64_t rows;
  int64_t columns;
};

inline constexpr int kBandRows = 4 * kSheetRows;

}  // namespace tpcheck::cuda
