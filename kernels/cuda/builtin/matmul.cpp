#include <fmt/core.h>

#include <numeric>
#include <optional>

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/quantize.h"
#include "kernels/cuda/builtin/row_products.h"
#include "kernels/cuda/builtin/sheets.h"
#include "kernels/cuda/builtin/sums.h"

namespace tpcheck::cuda {
namespace {

// An operand in a packed buffer, which holds each of its matrices or their transposes.
struct Matrices {
  Value stored;
  bool transposed = false;
};

// A view with no table, whose buffer starts with elements of this type.
std::optional<Matrices> matrices_of(const RowView& view, Scalar type) {
  const auto from_last = std::ssize(view.shape) - 1 - view.axis;
  if (view.table || from_last > 1) return std::nullopt;
  Shape shape = view.shape;
  std::swap(shape[view.axis], shape.back());
  return Matrices{{view.stored.buffer, type, shape}, from_last == 1};
}

Matrices matrices_of(Step& step, NodeValue& operand) {
  const std::optional<RowView>& view = operand.view();
  if (!view || view->encoding()) return {operand.packed()};
  return matrices_of({packed_lines(step, *view), view->shape, view->axis}, operand.type()).value();
}

// `axis` is that of K, counted from the end.
ProductOperand described(const NodeValue& operand, int axis) {
  return {.type = operand.type(),
          .is_view = operand.view().has_value(),
          .is_gathered = operand.view() && operand.view()->table,
          .in_rows = operand.lines_along(static_cast<int>(operand.shape().size()) + axis).has_value(),
          .has_codes = operand.stored().encoding.has_value()};
}

// An operand as fp8 codes, and their scales.
struct ScaledMatrices {
  RowView view;
  Matrices codes;
  Shape scale_shape;
  LineScales scales = {};
};

// K is the operand's last axis if it is the first operand, and else the one before.
std::optional<ScaledMatrices> scaled_matrices(const NodeValue& operand, bool is_first) {
  const std::optional<RowView>& view = operand.view();
  const ScaledCodes* fp8 = view ? fp8_codes(*view) : nullptr;
  if (fp8 == nullptr) return std::nullopt;
  const auto codes = matrices_of(*view, fp8->type());
  if (!codes) return std::nullopt;

  const ScaleTiles tiles = scale_tiles(*fp8, view->stored.shape);
  Shape shape = codes->stored.shape;
  const int64_t rows = shape.end()[-2];
  if (fp8->rows == ScaledCodes::kWholeTensor) {
    shape = {1, 1};
  } else if (tiles.rows == 1 || tiles.matrix_rows == rows) {
    shape.end()[-2] = count_parts(rows, tiles.rows);
    shape.back() = tiles.across;
  } else {
    return std::nullopt;  // A reshape has cut the matrices elsewhere.
  }
  const bool rows_run_along_k = is_first != codes->transposed;
  return ScaledMatrices{*view, *codes, shape,
                        rows_run_along_k ? LineScales{nullptr, tiles.rows, tiles.columns, tiles.across, 1}
                                         : LineScales{nullptr, tiles.columns, tiles.rows, 1, tiles.across}};
}

// A copy for the tensor cores, where the operand does not suit them as it is: in their type, transposed if asked, and
// with rows that start where cp.async can read. The gaps after the rows are never read.
Value for_tensor_cores(Step& step, const Matrices& matrices, Scalar type, bool wanted_transposed) {
  const Value& operand = matrices.stored;
  const bool transposed = wanted_transposed != matrices.transposed;
  const size_t last = operand.shape.size() - 1;
  Shape space = operand.shape;
  View from = view_of(operand);
  if (transposed) {
    std::swap(space[last - 1], space[last]);
    std::swap(from.strides[last - 1], from.strides[last]);
  }
  const int64_t multiple = kCopyBytes / format_of(type).bytes;
  Shape padded = space;
  padded[last] = count_parts(space[last], multiple) * multiple;
  if (!transposed && type == operand.type && padded == space) return operand;

  Value result = step.allocate(type, padded);
  copy(step, space, view_of(result), from);
  return result;
}

// The products of one Matmul node.
class Products {
 public:
  Products(Step& step, NodeValue& a, NodeValue& b)
      : step_(step),
        a_(a),
        b_(b),
        batch_(step.shape.begin(), step.shape.end() - 2),
        m_(step.shape.end()[-2]),
        n_(step.shape.back()),
        k_(a.shape().back()) {}

  Value on_tensor_cores(Scalar a_type, Scalar b_type) {
    const Value a = for_tensor_cores(step_, matrices_of(step_, a_), a_type, false);
    const Matrices stored = matrices_of(step_, b_);
    const bool transposed = stored.transposed || format_of(b_type).bytes != 2;
    const Value b = for_tensor_cores(step_, stored, b_type, transposed);
    const auto [size, shape] = plain_tiles(a_type);
    return launch(transposed ? "matmul_mma_transposed" : "matmul_mma",
                  fmt::format("{}_{}_{}", size, name_of(a_type), name_of(b_type)), shape, step_.type, a, b);
  }

  // Where both operands are scaled fp8, and their scales change only between slices of K.
  std::optional<Value> of_fp8_codes() {
    const std::optional<ScaledMatrices> a = scaled_matrices(a_, true);
    const std::optional<ScaledMatrices> b = scaled_matrices(b_, false);
    if (!a || !b) return std::nullopt;
    const auto period = [&](const LineScales& scales) { return scales.depth < k_ ? scales.depth : 0; };
    const int chunk = std::gcd(period(a->scales), period(b->scales));
    static_assert(ScaledTile::kDepthBytes == SmallTile::kDepthBytes);
    if (chunk % (SmallTile::kDepthBytes / format_of(Scalar::BF16).bytes) != 0) return std::nullopt;

    const Value a_codes = for_tensor_cores(step_, a->codes, Scalar::BF16, false);
    const Value b_codes = for_tensor_cores(step_, b->codes, Scalar::BF16, true);
    Value result = step_.allocate(Scalar::F32, step_.shape);
    const auto codes = arguments(result, a_codes, b_codes, {});
    const HostWalk scale_batch = walk(result, {.shape = a->scale_shape}, {.shape = b->scale_shape});
    const auto [size, shape] = scaled_tiles();
    const auto depth = static_cast<int>(k_);
    step_.launch("matmul_fp8", fmt::format("{}_scaled", size), shape, [=](Addresses addresses) {
      ScaledMatmulArguments scaled = {codes(addresses), scale_batch.walk(addresses), a->scales, b->scales,
                                      chunk == 0 ? depth : chunk};
      scaled.a.scales = encoded_rows(a->view, addresses).scales;
      scaled.b.scales = encoded_rows(b->view, addresses).scales;
      return scaled;
    });
    return result;
  }

  Value by_fma(const op::Accumulation& accumulation, ProductKernel kernel) {
    const Scalar arithmetic = arithmetic_for_sum(accumulation.acc, {step_.operands[0].type, step_.operands[1].type});
    const Value a = cast(step_, step_.operands[0], arithmetic);
    const Value b = cast(step_, step_.operands[1], arithmetic);
    if (kernel != ProductKernel::Teams) {
      const int threads = arithmetic == Scalar::F32 ? kFmaThreads<float> : kFmaThreads<double>;
      return launch("matmul_fma", kernel_name(kernel == ProductKernel::Tiles ? "tiled" : "tiled_in_parts", arithmetic),
                    shape_for_blocks(tiles(kFmaTile, kFmaTile), threads), arithmetic, a, b);
    }
    const Summation summation = plan_summation(step_, accumulation, k_, n_);
    return launch("matmul_fma", kernel_name("dot", arithmetic), shape_for_threads(tiles(1, 1) * summation.team),
                  native_type(arithmetic, step_.type), a, b, summation);
  }

 private:
  int64_t tiles(int rows, int columns) const {
    return element_count(batch_) * count_parts(m_, rows) * count_parts(n_, columns);
  }
  int64_t area(int rows, int columns) const { return tiles(rows, columns) * rows * columns; }

  template <class Tile>
  ptx::LaunchShape shape_for() const {
    return shape_for_blocks(tiles(Tile::kRows, Tile::kColumns), Tile::kThreads, Tile::kSharedBytes);
  }

  // The large tiles read less memory, unless much of them is empty.
  bool fills_large_tiles() const {
    return 2 * area(LargeTile::kRows, LargeTile::kColumns) <= 3 * area(SmallTile::kRows, SmallTile::kColumns);
  }

  // The start of the kernel's name, and its launch.
  using Tiling = std::pair<std::string_view, ptx::LaunchShape>;

  Tiling plain_tiles(Scalar type) const {
    if (fills_large_tiles()) return {"large", shape_for<LargeTile>()};
    const bool is_deep = k_ * format_of(type).bytes >= 2 * DeepTile::kStages * DeepTile::kDepthBytes;
    return is_deep ? Tiling{"deep", shape_for<DeepTile>()} : Tiling{"small", shape_for<SmallTile>()};
  }

  Tiling scaled_tiles() const {
    return fills_large_tiles() ? Tiling{"large", shape_for<ScaledTile>()} : Tiling{"small", shape_for<SmallTile>()};
  }

  HostWalk walk(const Value& result, const Value& a, const Value& b) {
    return {step_, batch_, {view_of(result), view_of(a, step_.shape), view_of(b, step_.shape)}};
  }

  std::function<MatmulArguments(Addresses)> arguments(const Value& result, const Value& a, const Value& b,
                                                      const Summation& summation) {
    return [batch = walk(result, a, b), result, a, b, summation, m = m_, n = n_, k = k_](Addresses addresses) {
      return MatmulArguments{.batch = batch.walk(addresses),
                             .result = result.array(addresses),
                             .a = a.array(addresses).data,
                             .b = b.array(addresses).data,
                             .m = m,
                             .n = n,
                             .k = k,
                             .a_pitch = a.shape.back(),
                             .b_pitch = b.shape.back(),
                             .summation = {at_step(summation.acc, addresses), summation.team, summation.pairwise}};
    };
  }

  Value launch(std::string_view family, std::string kernel, const ptx::LaunchShape& shape, Scalar type, const Value& a,
               const Value& b, const Summation& summation = {}) {
    Value result = step_.allocate(type, step_.shape);
    step_.launch(family, std::move(kernel), shape, arguments(result, a, b, summation));
    return result;
  }

  Step& step_;
  NodeValue& a_;
  NodeValue& b_;
  Shape batch_;
  int64_t m_;
  int64_t n_;
  int64_t k_;
};

}  // namespace

Value schedule(Step& step, const op::Matmul& matmul, NodeValue& a, NodeValue& b) {
  const Product product = {matmul.accumulation,  described(a, -1),  described(b, -2),
                           step.shape.end()[-2], step.shape.back(), a.shape().back()};
  Products products(step, a, b);
  if ((product.a.has_codes || product.b.has_codes) && prefers_rows(product)) {
    if (const std::optional<Value> result = products.of_fp8_codes()) return *result;
    if (const std::optional<Value> result = multiply_rows(step, a, b)) return *result;
  }
  const ProductKernel kernel = product_kernel(product);
  if (kernel == ProductKernel::Rows) return multiply_rows(step, a, b).value();
  if (kernel == ProductKernel::TensorCores) {
    const auto [a_type, b_type] = tensor_core_types(product).value();
    return products.on_tensor_cores(a_type, b_type);
  }
  step.operands = {a.packed(), b.packed()};
  if (kernel == ProductKernel::Outer) return schedule(step, op::Elementwise{op::Function::Multiply});
  if (kernel == ProductKernel::MatrixByVector) return vector_product(step, step.operands[0], step.operands[1], true);
  if (kernel == ProductKernel::VectorByMatrix) return vector_product(step, step.operands[1], step.operands[0], false);
  return products.by_fma(matmul.accumulation, kernel);
}

}  // namespace tpcheck::cuda
