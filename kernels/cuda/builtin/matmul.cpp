#include <fmt/core.h>

#include <optional>

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/families.h"
#include "kernels/cuda/builtin/sums.h"

namespace tpcheck::cuda {
namespace {

int64_t rows_of(const Value& matrices) { return matrices.shape[matrices.shape.size() - 2]; }

// A copy for the tensor cores, where the operand does not suit them as it is: in their type, transposed if asked, and
// with rows that start where cp.async can read. The gaps after the rows are never read.
Value for_tensor_cores(Step& step, const Value& operand, Scalar type, bool transposed) {
  const size_t last = operand.shape.size() - 1;
  Shape space = operand.shape;
  View from = view_of(operand);
  if (transposed) {
    std::swap(space[last - 1], space[last]);
    std::swap(from.strides[last - 1], from.strides[last]);
  }
  const int64_t multiple = kCopyBytes / format_of(type).bytes;
  Shape padded = space;
  padded[last] = ceil_div(space[last], multiple) * multiple;
  if (!transposed && type == operand.type && padded == space) return operand;

  Value result = step.allocate(type, padded);
  copy(step, space, view_of(result), from);
  return result;
}

// The types in which the tensor cores can take the two operands, unchanged in value and inside the plan. The fp8 unit
// is never used: its accumulator is coarser than f32.
std::optional<std::pair<Scalar, Scalar>> tensor_core_types(const op::Accumulation& accumulation, Scalar a, Scalar b) {
  using enum Scalar;
  if (accumulation.acc == Rounding{I32}) {  // Sums that wrap are the same in every order.
    const auto byte_type = [](Scalar type) { return type == I8 ? I8 : U8; };
    if (holds(byte_type(a), a) && holds(byte_type(b), b)) return {{byte_type(a), byte_type(b)}};
  }
  if (accumulation.acc == Rounding{F32} && accumulation.order == op::Order::Any) {
    for (const Scalar type : {BF16, F16, TF32}) {  // bf16 first: no fp8 value is subnormal in it.
      if (holds(type, a) && holds(type, b)) return {{type, type}};
    }
  }
  return std::nullopt;
}

// The products of one Matmul node.
class Products {
 public:
  explicit Products(Step& step)
      : step_(step),
        batch_(step.shape.begin(), step.shape.end() - 2),
        m_(rows_of(step.operands[0])),
        n_(step.shape.back()),
        k_(step.operands[0].shape.back()) {}

  Value on_tensor_cores(Scalar a_type, Scalar b_type) {
    const Value a = for_tensor_cores(step_, step_.operands[0], a_type, false);
    const Value b = for_tensor_cores(step_, step_.operands[1], b_type, format_of(b_type).bytes != 2);
    // The large tile reads less memory, unless much of it is empty.
    const bool large =
        2 * area(LargeTile::kRows, LargeTile::kColumns) <= 3 * area(SmallTile::kRows, SmallTile::kColumns);
    const std::string kernel = fmt::format("{}_{}_{}", large ? "large" : "small", name_of(a_type), name_of(b_type));
    return launch("matmul_mma", kernel, large ? shape_for<LargeTile>() : shape_for<SmallTile>(), step_.type, a, b);
  }

  Value by_fma(const op::Accumulation& accumulation) {
    const Scalar arithmetic = arithmetic_for_sum(accumulation.acc, {step_.operands[0].type, step_.operands[1].type});
    const Value a = cast(step_, step_.operands[0], arithmetic);
    const Value b = cast(step_, step_.operands[1], arithmetic);

    const bool native = is_float(arithmetic) && accumulation.acc == Rounding{arithmetic};
    const bool thin = area(kFmaTile, kFmaTile) > 8 * area(1, 1);
    if (native && !thin && accumulation.order != op::Order::Pairwise) {
      return launch("matmul_fma", kernel_name("tiled", arithmetic),
                    shape_for_blocks(tiles(kFmaTile, kFmaTile), kBlockThreads), arithmetic, a, b);
    }
    const Summation summation = plan_summation(step_, accumulation, k_, n_);
    return launch("matmul_fma", kernel_name("dot", arithmetic), shape_for_threads(tiles(1, 1) * summation.team),
                  native_type(arithmetic, step_.type), a, b, summation);
  }

 private:
  int64_t tiles(int rows, int columns) const {
    return element_count(batch_) * ceil_div(m_, rows) * ceil_div(n_, columns);
  }
  int64_t area(int rows, int columns) const { return tiles(rows, columns) * rows * columns; }

  template <class Tile>
  ptx::LaunchShape shape_for() const {
    return shape_for_blocks(tiles(Tile::kRows, Tile::kColumns), Tile::kThreads, Tile::kSharedBytes);
  }

  Value launch(std::string_view family, std::string kernel, const ptx::LaunchShape& shape, Scalar type, const Value& a,
               const Value& b, const Summation& summation = {}) {
    Value result = step_.allocate(type, step_.shape);
    const HostWalk batch(step_, batch_, {view_of(result), view_of(a, step_.shape), view_of(b, step_.shape)});
    step_.launch(family, std::move(kernel), shape,
                 [batch, result, a, b, summation, m = m_, n = n_, k = k_](Addresses addresses) {
                   return MatmulArguments{
                       .batch = batch.walk(addresses),
                       .result = result.array(addresses),
                       .a = a.array(addresses).data,
                       .b = b.array(addresses).data,
                       .m = m,
                       .n = n,
                       .k = k,
                       .a_pitch = a.shape.back(),
                       .b_pitch = b.shape.back(),
                       .summation = {at_step(summation.acc, addresses), summation.team, summation.pairwise}};
                 });
    return result;
  }

  Step& step_;
  Shape batch_;
  int64_t m_;
  int64_t n_;
  int64_t k_;
};

}  // namespace

Value schedule(Step& step, const op::Matmul& matmul) {
  Products products(step);
  const auto types = tensor_core_types(matmul.accumulation, step.operands[0].type, step.operands[1].type);
  return types ? products.on_tensor_cores(types->first, types->second) : products.by_fma(matmul.accumulation);
}

}  // namespace tpcheck::cuda
