// The work that is bound by memory, on large f32, bf16 and f16 tensors: simple maps, and products with a vector.
#include "kernels/cuda/device/sheet.cuh"

namespace tpcheck::cuda {
namespace {

__device__ __forceinline__ Sheet<> load_operand(const SheetMapArguments& arguments, const Place& place, int index) {
  const Array& array = arguments.map.operands[index];
  const Patch patch = {place.offset[1 + index], arguments.pitch[1 + index]};
  const bool broadcast = arguments.map.walk.inner.stride[1 + index] == 0;
  if (!broadcast && patch.pitch != 0) return Sheet<>::load<true>(array, patch);

  Sheet<> sheet;
  if (!broadcast) {
    const Quad quad = Quad::load<true>(array, patch);
    Sheet<>::each([&](int row, int column) { sheet.at[row][column] = quad.at[0][column]; });
    return sheet;
  }
  with_codec(SheetTypes{}, array.type, [&]<class C>(C) {
    const auto* first = static_cast<const typename C::Word*>(array.data) + patch.offset;
    Sheet<>::each([&](int row, int column) { sheet.at[row][column] = C::decode(first[row * patch.pitch]); });
  });
  return sheet;
}

// Adds the products of whole sheets with the vector, several at a time so that their loads are in flight together.
// Returns the column that it reached.
template <class C>
__device__ __forceinline__ int64_t add_long_stretches(Column& sums, const VectorProductArguments& product,
                                                      const Place& place, int64_t row) {
  using Words = Group<typename C::Word>;
  constexpr int kSheets = 32 / sizeof(Words);
  const int64_t pitch = product.columns / kGroup;
  const Words* first =
      static_cast<const Words*>(product.matrix.data) + place.offset[1] / kGroup + row * pitch + lane_index();
  int64_t start = 0;
#pragma unroll 1
  for (; start + kSheets * kSheetColumns <= product.columns;
       start += kSheets * kSheetColumns, first += kSheets * kWarp) {
    Words words[kSheetRows][kSheets];
#pragma unroll
    for (int at = 0; at < kSheetRows * kSheets; ++at)
      words[at / kSheets][at % kSheets] = first[at / kSheets * pitch + at % kSheets * kWarp];
    Sheet<kSheets> vector;
    vector.each([&](int sheet, int column) { vector.at[sheet][column] = 1; });
    if (product.vector.data != nullptr)
      vector = Sheet<kSheets>::template load<true>(product.vector,
                                                   {place.offset[2] + start + lane_index() * kGroup, kSheetColumns});
    vector.each([&](int sheet, int column) {
#pragma unroll
      for (int i = 0; i < kSheetRows; ++i)
        sums.at[i] = fmaf(C::decode(words[i][sheet].at[column]), vector.at[sheet][column], sums.at[i]);
    });
  }
  return start;
}

// The sum of the rows, by a tree that joins neighbours first.
template <int kRows>
__device__ __forceinline__ Quad pairwise_rows(const Sheet<kRows>& sheet) {
  if constexpr (kRows == 1) {
    return sheet;
  } else {
    Sheet<kRows / 2> pairs;
    pairs.each([&](int row, int column) {
      pairs.at[row][column] = sheet.at[2 * row][column] + sheet.at[2 * row + 1][column];
    });
    return pairwise_rows(pairs);
  }
}

}  // namespace

// With one operand, a conversion to nearest. With two, their sum, difference or product.
extern "C" __global__ void map_sheets(const SheetMapArguments arguments) {
  const Place place = locate(arguments.map.walk, thread_index(), kGroup);
  if (place.count == 0) return;
  Sheet<> a = load_operand(arguments, place, 0);
  if (arguments.map.operand_count == 2) {
    const Sheet<> b = load_operand(arguments, place, 1);
    if (arguments.map.function == op::Function::Add) {
      Sheet<>::each([&](int row, int column) { a.at[row][column] += b.at[row][column]; });
    } else if (arguments.map.function == op::Function::Subtract) {
      Sheet<>::each([&](int row, int column) { a.at[row][column] -= b.at[row][column]; });
    } else {
      Sheet<>::each([&](int row, int column) { a.at[row][column] *= b.at[row][column]; });
    }
  }
  a.store<true>(arguments.map.result, {place.offset[0], arguments.pitch[0]});
}

// A warp takes kSheetRows rows. A term passes through at most 4 ceil(n / 128) + 5 <= ceil(n / 32) + 8 additions.
extern "C" __global__ void matrix_by_vector(const VectorProductArguments product) {
  const auto [row, _, place] = locate_tile<kSheetRows, 1>(product.batch, product.rows, 1, thread_index() / kWarp);
  if (place.count == 0) return;
  Column sums = {};
  int64_t start = 0;
  if (product.columns >= 2 * kSheetColumns && product.columns % kGroup == 0 && row + kSheetRows <= product.rows)
    with_codec(SheetTypes{}, product.matrix.type,
               [&]<class C>(C) { start = add_long_stretches<C>(sums, product, place, row); });
#pragma unroll 1
  for (; start < product.columns; start += kSheetColumns) {
    const Quad vector = product.vector.data != nullptr
                            ? load_quad(product.vector, place.offset[2], product.columns, start)
                            : Quad{{{1, 1, 1, 1}}};
    const Patch patch = lane_patch(place.offset[1], product.rows, product.columns, row, start);
    add_products(sums, Sheet<>::load(product.matrix, patch), vector);
  }
  const float sum = own_row_sum(sums);
  if (lane_index() < extent(product.rows, row, kSheetRows)) {
    static_cast<float*>(product.result.data)[place.offset[0] + row + lane_index()] = sum;
  }
}

// A warp takes kSheetColumns columns of a band. Zeros stand for the rows that the last band lacks, and change no sum.
extern "C" __global__ void band_sums(const BandSumArguments bands) {
  const Walk batch = {.inner = {bands.count, {1}}, .rows = 1};
  const auto [first, start, matrix] =
      locate_tile<kBandRows, kSheetColumns>(batch, bands.rows, bands.columns, thread_index() / kWarp);
  if (matrix.count == 0) return;
  const auto sum_of_sheet = [&](int index) {
    const Patch patch = lane_patch(matrix.offset[0] * bands.rows * bands.columns, bands.rows, bands.columns,
                                   first + index * kSheetRows, start);
    return pairwise_rows(Sheet<>::load(bands.matrices, patch));
  };
  Sheet<kBandRows / kSheetRows> of_sheets;
#pragma unroll
  for (int index = 0; index < kBandRows / kSheetRows; ++index) {
    const Quad sums = sum_of_sheet(index);
    for (int column = 0; column < kGroup; ++column) of_sheets.at[index][column] = sums.at[0][column];
  }
  const int64_t band = matrix.offset[0] * ((bands.rows + kBandRows - 1) / kBandRows) + first / kBandRows;
  pairwise_rows(of_sheets).store(bands.result, lane_patch(band * bands.columns, 1, bands.columns, 0, start));
}

// A block takes kSheetColumns columns, and its warps take the rows by turns.
extern "C" __global__ void vector_by_matrix(const VectorProductArguments product) {
  constexpr int kWarps = kBlockThreads / kWarp;
  __shared__ Group<float> of_warp[kWarps][kWarp];
  const auto [_, start, place] = locate_tile<1, kSheetColumns>(product.batch, 1, product.columns, blockIdx.x);
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  Group<float> sums = {};
#pragma unroll 1
  for (int64_t first = warp * kSheetRows; first < product.rows; first += kWarps * kSheetRows) {
    const int64_t own = first + own_row();
    const Column factors = spread(own < product.rows ? load<float>(product.vector, place.offset[2] + own) : 0);
    const auto sheet =
        Sheet<>::load(product.matrix, lane_patch(place.offset[1], product.rows, product.columns, first, start));
    Sheet<>::each(
        [&](int row, int column) { sums.at[column] = fmaf(factors.at[row], sheet.at[row][column], sums.at[column]); });
  }
  of_warp[warp][lane_index()] = sums;
  __syncthreads();

  if (static_cast<int>(threadIdx.x) >= extent(product.columns, start, kSheetColumns)) return;
  float sum = 0;
  for (const auto& row : of_warp) sum += row[threadIdx.x / kGroup].at[threadIdx.x % kGroup];
  static_cast<float*>(product.result.data)[place.offset[0] + start + threadIdx.x] = sum;
}

}  // namespace tpcheck::cuda
