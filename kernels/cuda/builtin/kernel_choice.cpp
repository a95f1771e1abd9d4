#include "kernels/cuda/builtin/kernel_choice.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/device/attention_arguments.h"
#include "kernels/cuda/device/sheet_arguments.h"

namespace tpcheck::cuda {
namespace {

constexpr int64_t kLongEnoughForBlock = 16 * kBlockThreads;
// With more rows on both sides, tiles pay.
constexpr int64_t kMostMatvecRows = 8;
// Enough to fill half of a warp's sheets.
constexpr int64_t kFewestSheetRows = kSheetRows / 2;
constexpr int64_t kFewestSheetColumns = kSheetColumns / 2;
// Fewer queries than this leave the tensor cores' 16 rows nearly empty.
constexpr int64_t kFewestTiledQueries = 4;
// Enough warps to fill a device.
constexpr int64_t kManyWarps = 4096;
static_assert(kMostSplits * kWarp == kBlockThreads);

bool fills_sheets(int64_t rows, int64_t columns) { return rows >= kFewestSheetRows && columns >= kFewestSheetColumns; }

bool suits_plain_rows(const Product& product) {
  const auto suits = [&](Scalar weights, Scalar activations) {
    return has_whole_float_groups(weights, product.k) && holds(Scalar::F32, activations);
  };
  return prefers_rows(product) && product.a.in_rows && product.b.in_rows && is_matvec(product.m, product.n) &&
         (suits(product.a.type, product.b.type) || suits(product.b.type, product.a.type));
}

std::optional<ProductKernel> sheet_kernel(const Product& product) {
  const auto& [accumulation, a, b, m, n, k] = product;
  if (accumulation.acc != Rounding{Scalar::F32} || !SheetTypes::has(a.type) || !SheetTypes::has(b.type))
    return std::nullopt;
  if (k == 1) return ProductKernel::Outer;
  if (accumulation.order != op::Order::Any) return std::nullopt;
  if (n == 1 && fills_sheets(m, k)) return ProductKernel::MatrixByVector;
  if (m == 1 && fills_sheets(k, n)) return ProductKernel::VectorByMatrix;
  return std::nullopt;
}

bool leaves_tiles_empty(int64_t m, int64_t n) {
  return count_parts(m, kFmaTile) * count_parts(n, kFmaTile) * kFmaTile * kFmaTile > 8 * m * n;
}

}  // namespace

Teamwork teamwork(const op::Accumulation& accumulation, int64_t length, int64_t side_by_side) {
  if (accumulation.order == op::Order::Sequential) return {1, false};
  // With a thread for each sum, a warp reads neighbours.
  if (side_by_side >= kWarp) return {1, true};

  const bool pairwise = accumulation.order == op::Order::Pairwise;
  // The warps of a block each finish the sum for themselves, and stochastic rounding would let them disagree.
  const bool repeatable = accumulation.acc.mode != Rounding::Mode::Stochastic;
  if (length >= kLongEnoughForBlock && !pairwise && repeatable) return {kBlockThreads, false};
  return {matvec_team(length, 1), pairwise};
}

bool sums_by_sheets(const op::Reduce& reduce, Scalar type, int64_t rows, int64_t columns) {
  return reduce.kind == op::Reduce::Kind::Sum && may_regroup(reduce.accumulation) && SheetTypes::has(type) &&
         fills_sheets(rows, columns);
}

ProductKernel product_kernel(const Product& product) {
  const auto& [accumulation, a, b, m, n, k] = product;
  // A product of codes must keep the depth of sums that its proof relies on.
  const bool is_plain = !a.has_codes && !b.has_codes;
  if (is_plain && suits_plain_rows(product)) return ProductKernel::Rows;
  if (tensor_core_types(product)) return ProductKernel::TensorCores;
  if (const auto kernel = is_plain ? sheet_kernel(product) : std::nullopt) return *kernel;

  const Scalar arithmetic = arithmetic_for_sum(accumulation.acc, {a.type, b.type});
  const bool native = is_float(arithmetic) && accumulation.acc == Rounding{arithmetic};
  if (!native || leaves_tiles_empty(m, n) || accumulation.order == op::Order::Pairwise) return ProductKernel::Teams;
  return may_regroup(accumulation) ? ProductKernel::TilesInParts : ProductKernel::Tiles;
}

// The tensor cores would need a copy of gathered matrices.
bool prefers_rows(const Product& product) {
  return may_regroup(product.accumulation) && (product.a.is_view || product.b.is_view) &&
         (product.a.is_gathered || product.b.is_gathered || !tensor_core_types(product));
}

bool is_matvec(int64_t m, int64_t n) { return std::min(m, n) <= kMostMatvecRows; }

bool has_whole_float_groups(Scalar type, int64_t length) {
  return is_float(type) && NativeTypes<float>::has(type) && length % kGroup == 0;
}

int matvec_team(int64_t length, int width) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(length / width, kWarp)));
}

// The fp8 unit is never used: its accumulator is coarser than f32.
std::optional<std::pair<Scalar, Scalar>> tensor_core_types(const Product& product) {
  using enum Scalar;
  const Scalar a = product.a.type;
  const Scalar b = product.b.type;
  if (product.accumulation.acc == Rounding{I32}) {  // Sums that wrap are the same in every order.
    const auto byte_type = [](Scalar type) { return type == I8 ? I8 : U8; };
    if (holds(byte_type(a), a) && holds(byte_type(b), b)) return {{byte_type(a), byte_type(b)}};
  }
  if (may_regroup(product.accumulation)) {
    for (const Scalar type : {BF16, F16, TF32}) {  // bf16 first: no fp8 value is subnormal in it.
      if (holds(type, a) && holds(type, b)) return {{type, type}};
    }
  }
  return std::nullopt;
}

std::optional<Scalar> attention_tile_type(const op::Attention& attention, const std::array<Scalar, 3>& operands,
                                          int64_t queries, int64_t depth) {
  if (queries < kFewestTiledQueries || depth > AttentionTiles::kMostDepth) return std::nullopt;
  const Scalar probabilities = attention.probabilities.type;
  for (const Scalar type : {Scalar::F16, Scalar::BF16}) {  // f16 first: its split has fewer terms.
    const bool holds_operands = std::ranges::all_of(operands, [&](Scalar own) { return holds(type, own); });
    if (holds_operands && (probabilities == Scalar::F32 || probabilities == type)) return type;
  }
  return std::nullopt;
}

// Few rows are each split among more warps, as long as a warp has two blocks.
int64_t attention_splits(const Shape& result, int64_t keys) {
  int64_t wanted = count_parts(kManyWarps, count_parts(result.back(), kSlabColumns));
  for (size_t axis = 0; axis + 1 < result.size(); ++axis) wanted = count_parts(wanted, result[axis]);
  return std::min({wanted, count_parts(keys, int64_t{2} * kBlockKeys), kMostSplits});
}

// The choices for sums and products compare a size with a threshold, ask whether it is a multiple of kGroup, or ask how
// well it fills tiles. Between two thresholds it fills them worst at the start or just past a whole tile, and best at
// the end or at a whole tile.
std::vector<int64_t> telling_sizes(Extent extent) {
  if (extent.fixed()) return {extent.hi};
  std::vector<int64_t> sizes;
  int64_t first = extent.lo;
  for (const int64_t threshold : {int64_t{2}, kFewestSheetRows, kMostMatvecRows + 1, int64_t{kWarp},
                                  kFewestSheetColumns, kLongEnoughForBlock, extent.hi + 1}) {
    const int64_t last = std::min(threshold - 1, extent.hi);
    const int64_t whole_tiles = count_parts(first, kFmaTile) * kFmaTile;
    for (const int64_t size : {first, whole_tiles, whole_tiles + 1, last / kGroup * kGroup, last - 1, last}) {
      if (size >= first && size <= last && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
    first = std::max(first, last + 1);
  }
  return sizes;
}

}  // namespace tpcheck::cuda
