#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "device/arithmetic.h"

// Which kernel adds the terms of an operation. The launches and the error rules both ask here.
namespace tpcheck::cuda {

// How threads share one sum: see `Summation`.
struct Teamwork {
  int team = 1;
  bool pairwise = false;
};

// `side_by_side` sums have their terms next to each other's in memory.
Teamwork teamwork(const op::Accumulation& accumulation, int64_t length, int64_t side_by_side);

// Whether sheets.cu reduces the last axis of matrices of this size.
bool sums_by_sheets(const op::Reduce& reduce, Scalar type, int64_t rows, int64_t columns);

// How an operand of a product lies in memory.
struct ProductOperand {
  Scalar type = Scalar::F32;
  bool is_view = false;
  bool is_gathered = false;
  bool in_rows = false;  // Its terms are neighbours.
  bool has_codes = false;
};

struct Product {
  op::Accumulation accumulation;
  ProductOperand a;
  ProductOperand b;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
};

enum class ProductKernel { Rows, TensorCores, Outer, MatrixByVector, VectorByMatrix, Tiles, TilesInParts, Teams };

// For operands with codes, this is the kernel that is left if none of their own applies.
ProductKernel product_kernel(const Product& product);

// Whether the kernels that read rows in place are tried first.
bool prefers_rows(const Product& product);
bool is_matvec(int64_t m, int64_t n);
bool has_whole_float_groups(Scalar type, int64_t length);
// The threads for a row of which each takes `width` neighbours at a time.
int matvec_team(int64_t length, int width);

// The types in which the tensor cores can take the two operands, unchanged in value and inside the plan.
std::optional<std::pair<Scalar, Scalar>> tensor_core_types(const Product& product);

inline constexpr int64_t kMostSplits = 8;

// The type of the tensor cores for an online softmax with these types of q, k and v, if it takes them. More queries,
// or a smaller depth, never rule them out.
std::optional<Scalar> attention_tile_type(const op::Attention& attention, const std::array<Scalar, 3>& operands,
                                          int64_t queries, int64_t depth);
// Without tensor cores, the warps that share the keys of one query. A larger result never has more.
int64_t attention_splits(const Shape& result, int64_t keys);

// Sizes of one axis that stand for all in `extent`: whichever kernel some size selects, one of these selects too, and
// so does one that is no smaller if the axis is that of the terms.
std::vector<int64_t> telling_sizes(Extent extent);

}  // namespace tpcheck::cuda
