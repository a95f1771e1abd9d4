#pragma once

#include "kernels/cuda/device/sheet_arguments.h"
#include "kernels/cuda/device/walk.cuh"

// A thread that holds many values pays once for finding them, and has many loads in flight.
namespace tpcheck::cuda {

// Where a sheet lies in an array, and how much of it exists.
struct Patch {
  int64_t offset;
  int64_t pitch = 0;
  int rows = kSheetRows;
  int columns = kGroup;  // Perhaps none.
};

// The part of `size` that lies from `start` on, up to `most`.
__device__ inline int extent(int64_t size, int64_t start, int most) {
  return static_cast<int>(max(min(size - start, int64_t{most}), int64_t{0}));
}

// This lane's part of the rows from `row` and the columns from `column` of a packed matrix, which starts at `offset`.
__device__ inline Patch lane_patch(int64_t offset, int64_t rows, int64_t columns, int64_t row, int64_t column) {
  column += lane_index() * kGroup;
  return {offset + row * columns + column, columns, extent(rows, row, kSheetRows), extent(columns, column, kGroup)};
}

template <int kRows = kSheetRows>
struct Sheet {
  float at[kRows][kGroup];

  // Calls `use(row, column)` for each place.
  template <class Use>
  static __device__ __forceinline__ void each(Use use) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int column = 0; column < kGroup; ++column) use(row, column);
    }
  }

  // What does not exist is zero. With `kWhole`, the caller knows that all of it exists and is aligned.
  template <bool kWhole = false>
  static __device__ __forceinline__ Sheet load(const Array& array, const Patch& patch) {
    Sheet sheet;
    with_codec(SheetTypes{}, array.type, [&]<class C>(C) {
      using Word = typename C::Word;
      const Word* first = static_cast<const Word*>(array.data) + patch.offset;
      if (kWhole || is_whole(patch)) {
#pragma unroll
        for (int row = 0; row < kRows; ++row, first += patch.pitch) {
          const auto words = *reinterpret_cast<const Group<Word>*>(first);
          for (int column = 0; column < kGroup; ++column) sheet.at[row][column] = C::decode(words.at[column]);
        }
        return;
      }
      sheet = {};
      if (patch.columns == 0) return;
      each([&](int row, int column) {
        if (exists(patch, row, column)) sheet.at[row][column] = C::decode(first[row * patch.pitch + column]);
      });
    });
    return sheet;
  }

  // Rounds to nearest.
  template <bool kWhole = false>
  __device__ __forceinline__ void store(const Array& array, const Patch& patch) const {
    with_codec(SheetTypes{}, array.type, [&]<class C>(C) {
      using Word = typename C::Word;
      Word* first = static_cast<Word*>(array.data) + patch.offset;
      if (kWhole || is_whole(patch)) {
#pragma unroll
        for (int row = 0; row < kRows; ++row, first += patch.pitch) {
          Group<Word> words;
          for (int column = 0; column < kGroup; ++column) words.at[column] = C::encode(at[row][column]);
          *reinterpret_cast<Group<Word>*>(first) = words;
        }
      } else if (patch.columns > 0) {
        each([&](int row, int column) {
          if (exists(patch, row, column)) first[row * patch.pitch + column] = C::encode(at[row][column]);
        });
      }
    });
  }

 private:
  static __device__ bool is_whole(const Patch& patch) {
    return patch.rows >= kRows && patch.columns == kGroup && (patch.offset | patch.pitch) % kGroup == 0;
  }
  static __device__ bool exists(const Patch& patch, int row, int column) {
    return row < patch.rows && column < patch.columns;
  }
};

// One row, of neighbours in a vector.
using Quad = Sheet<1>;

// This lane's part of a vector that starts at `offset`, from element `start` on.
__device__ __forceinline__ Quad load_quad(const Array& vector, int64_t offset, int64_t length, int64_t start) {
  return Quad::load(vector, lane_patch(offset, 1, length, 0, start));
}

// A value for each row of a sheet.
struct Column {
  float at[kSheetRows];
};

// Adds each row's products with `vector` to `sums`, in order.
__device__ __forceinline__ void add_products(Column& sums, const Sheet<>& sheet, const Quad& vector) {
  Sheet<>::each(
      [&](int row, int column) { sums.at[row] = fmaf(sheet.at[row][column], vector.at[0][column], sums.at[row]); });
}

// The row of the warp's sheets that a lane stands for.
__device__ inline int own_row() { return lane_index() % kSheetRows; }

__device__ inline float warp_sum(float value, int first_distance = 1) {
#pragma unroll
  for (int distance = first_distance; distance < kWarp; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

// The warp's sum for this lane's own row, by a tree of depth 5. At each of the first levels a lane hands half of its
// rows to its partner, so all rows together take 9 shuffles, and not 40.
__device__ __forceinline__ float own_row_sum(Column sums) {
#pragma unroll
  for (int half = kSheetRows / 2; half > 0; half /= 2) {
    const bool upper = (lane_index() & half) != 0;
#pragma unroll
    for (int row = 0; row < half; ++row) {
      const float kept = upper ? sums.at[row + half] : sums.at[row];
      sums.at[row] = kept + __shfl_xor_sync(~0U, upper ? sums.at[row] : sums.at[row + half], half);
    }
  }
  return warp_sum(sums.at[0], kSheetRows);
}

// Gives every lane each row's value, from a lane that stands for it.
__device__ __forceinline__ Column spread(float own) {
  Column column;
#pragma unroll
  for (int row = 0; row < kSheetRows; ++row) column.at[row] = __shfl_sync(~0U, own, row);
  return column;
}

}  // namespace tpcheck::cuda
