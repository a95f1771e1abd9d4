// Kernels that move elements without changing their bits, and those that make indices.
#include "kernels/cuda/device/line.cuh"
#include "kernels/cuda/device/walk.cuh"

namespace tpcheck::cuda {
namespace {

// Keys are ordered as their values are. Both zeros have one key, and NaN is above infinity, as NumPy sorts it.
__device__ int64_t key_of(int64_t x) { return x; }

template <class Real>
__device__ int64_t key_of(Real x) {
  if (isnan(x)) return INT64_MAX;
  const int64_t size = __double_as_longlong(fabs(x));
  return x < 0 ? -size : size;
}

// Each pass finds the first element, by descending key and then ascending index, that follows the last one found.
template <class Accumulator>
__device__ void top_indices(const TopKArguments& arguments) {
  const Line<Accumulator> row(arguments.along);
  int64_t last_key = INT64_MAX;
  int64_t last_index = -1;
#pragma unroll 1
  for (int64_t rank = 0; rank < arguments.count; ++rank) {
    int64_t best_key = INT64_MIN;
    int64_t best_index = INT64_MAX;
#pragma unroll 1
    for (int64_t i = row.team.lane; i < arguments.along.length; i += row.team.width) {
      const int64_t key = key_of(row[i]);
      const bool follows = key < last_key || (key == last_key && i > last_index);
      if (follows && (key > best_key || best_index == INT64_MAX)) {
        best_key = key;
        best_index = i;
      }
    }
    last_key = row.team.join(best_key, [](int64_t a, int64_t b) { return max(a, b); });
    last_index =
        row.team.join(best_key == last_key ? best_index : INT64_MAX, [](int64_t a, int64_t b) { return min(a, b); });
    row.put_shared(last_index, rank, arguments.count);
  }
}

}  // namespace

// Slices, repeats, concatenations and thin transposes are all copies between strided views.
extern "C" __global__ void copy_strided(const MapArguments map) {
  const MapThread thread(map);
  if (thread.idle()) return;
  with_word(map.result, [&]<class Word>(Word) { thread.result<Word>().write(thread.operand<Word>(0).read()); });
}

// A copy whose views are contiguous along different axes. A block turns a square in shared memory, so that a warp
// both reads and writes neighbours.
extern "C" __global__ void transpose(const TransposeArguments arguments) {
  __shared__ uint64_t memory[kWarp * (kWarp + 1)];
  const BatchTile tile = locate_tile<kWarp, kWarp>(arguments.batch, arguments.rows, arguments.columns, blockIdx.x);
  const auto rows = static_cast<int>(min(arguments.rows - tile.row, int64_t{kWarp}));
  const auto columns = static_cast<int>(min(arguments.columns - tile.column, int64_t{kWarp}));
  const int lane = lane_index();
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  with_word(arguments.result, [&]<class Word>(Word) {
    auto* square = reinterpret_cast<Word(*)[kWarp + 1]>(memory);  // Skewed, against bank conflicts down a column.
    const Word* from = static_cast<const Word*>(arguments.operand.data) + tile.matrix.offset[1] + tile.column + lane;
    Word* to = static_cast<Word*>(arguments.result.data) + tile.matrix.offset[0] + tile.row + lane;
#pragma unroll 1
    for (int row = warp; row < rows; row += kBlockThreads / kWarp) {
      if (lane < columns) square[row][lane] = from[(tile.row + row) * arguments.operand_pitch];
    }
    __syncthreads();
#pragma unroll 1
    for (int column = warp; column < columns; column += kBlockThreads / kWarp) {
      if (lane < rows) to[(tile.column + column) * arguments.result_pitch] = square[lane][column];
    }
  });
}

// An index out of range gives zero.
extern "C" __global__ void gather(const GatherArguments arguments) {
  const int64_t at = thread_index();
  const int64_t slice = at / arguments.inner;
  const int64_t outer = slice / arguments.picks;
  if (outer >= arguments.outer) return;
  int64_t index = load<int64_t>(arguments.index, outer * arguments.index_stride + (slice - outer * arguments.picks));
  if (index < 0) index += arguments.length;
  const bool exists = index >= 0 && index < arguments.length;
  with_word(arguments.result, [&]<class Word>(Word) {
    const Word* from = static_cast<const Word*>(arguments.operand.data) + (at - slice * arguments.inner);
    static_cast<Word*>(arguments.result.data)[at] =
        exists ? from[(outer * arguments.length + index) * arguments.inner] : 0;
  });
}

extern "C" __global__ void iota(const IotaArguments arguments) {
  const int64_t at = thread_index();
  if (at < arguments.length) store(arguments.result, at, at);
}

extern "C" __global__ void top_indices_f32(const TopKArguments arguments) { top_indices<FloatAccumulator>(arguments); }
extern "C" __global__ void top_indices_f64(const TopKArguments arguments) {
  top_indices<RoundedAccumulator>(arguments);
}
extern "C" __global__ void top_indices_i64(const TopKArguments arguments) {
  top_indices<IntegerAccumulator>(arguments);
}

}  // namespace tpcheck::cuda
