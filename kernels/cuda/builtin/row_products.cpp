#include "kernels/cuda/builtin/row_products.h"

#include "kernels/cuda/builtin/convert.h"
#include "kernels/cuda/builtin/kernel_choice.h"
#include "kernels/cuda/builtin/quantize.h"

namespace tpcheck::cuda {
namespace {

// One operand, as the rows that are multiplied: those of a, or the columns of b.
struct Side {
  NodeValue& value;
  std::optional<RowView> rows;
  int64_t count = 0;   // In each matrix.
  int64_t stride = 0;  // Between their results.

  const BlockFormat* blocks() const {
    return rows && rows->encoding() ? std::get_if<BlockFormat>(&*rows->encoding()) : nullptr;
  }
  bool is_encoded(bool (*suits)(const Encoding&)) const { return rows && rows->encoding() && suits(*rows->encoding()); }
  bool is_plain_in_groups() const {
    return rows && !rows->encoding() && has_whole_float_groups(value.type(), rows->length());
  }
};

auto encoded(const RowView& view) {
  return [view](Addresses addresses) { return encoded_rows(view, addresses); };
}

auto plain(const RowView& view) {
  return [view](Addresses addresses) {
    return PlainRows{view.stored.array(addresses), view.table_at(addresses), static_cast<int>(view.length())};
  };
}

class RowProduct {
 public:
  RowProduct(Step& step, const Side& weights, const Side& activations)
      : step_(step), weights_(weights), activations_(activations), batch_(step.shape.begin(), step.shape.end() - 2) {}

  std::optional<Value> by_integers() const {
    if (!weights_.is_encoded(has_integer_codes) || !activations_.is_encoded(is_int8_activation)) return std::nullopt;
    const auto weights = encoded(*weights_.rows);
    const auto activations = encoded(*activations_.rows);
    if (is_thin()) return matvec("matvec_integer", "matvec_integer", kMatvecRows, kSpan, weights, activations);
    return launch("matmul_integer", "matmul_integer",
                  shape_for_blocks(tiles(kIntegerTile, kIntegerTile), kIntegerTileThreads), 0, weights, activations);
  }

  std::optional<Value> by_floats() const {
    if (!is_thin() || !activations_.rows || !holds(Scalar::F32, activations_.value.type())) return std::nullopt;
    if (weights_.blocks() != nullptr) {
      return matvec("matvec_float", "matvec_decoded", 1, kSpan, encoded(*weights_.rows), plain(f32_activations()));
    }
    if (!weights_.is_plain_in_groups()) return std::nullopt;
    return matvec("matvec_float", "matvec_plain", 1, kGroup, plain(*weights_.rows), plain(f32_activations()));
  }

 private:
  bool is_thin() const { return is_matvec(weights_.count, activations_.count); }

  int64_t tiles(int weights, int activations) const {
    return element_count(batch_) * count_parts(weights_.count, weights) * count_parts(activations_.count, activations);
  }

  RowView f32_activations() const {
    const RowView& rows = *activations_.rows;
    const bool lines_are_last = rows.axis + 1 == std::ssize(rows.shape);
    Value lines = lines_are_last ? activations_.value.packed() : packed_lines(step_, rows);
    lines.shape = {rows.lines(), rows.length()};
    return RowView::of(cast(step_, lines, Scalar::F32));
  }

  // A thread takes `width` neighbours at a time.
  template <class Weights, class Activations>
  Value matvec(std::string_view family, std::string kernel, int rows, int width, const Weights& weights,
               const Activations& activations) const {
    const int team = matvec_team(weights_.rows->length(), width);
    return launch(family, std::move(kernel), shape_for_threads(tiles(rows, 1) * team), team, weights, activations);
  }

  template <class Weights, class Activations>
  Value launch(std::string_view family, std::string kernel, const ptx::LaunchShape& shape, int team,
               const Weights& weights, const Activations& activations) const {
    Value result = step_.allocate(Scalar::F32, step_.shape);
    const auto lines = [&](const Side& side) { return view_of({.shape = side.rows->line_shape()}, step_.shape); };
    const HostWalk batch(step_, batch_, {view_of(result), lines(weights_), lines(activations_)});
    using Products =
        RowProducts<std::invoke_result_t<Weights, Addresses>, std::invoke_result_t<Activations, Addresses>>;
    const Products sizes = {.weight_rows = static_cast<int>(weights_.count),
                            .activation_rows = static_cast<int>(activations_.count),
                            .weight_stride = static_cast<int>(weights_.stride),
                            .activation_stride = static_cast<int>(activations_.stride),
                            .team = team};
    step_.launch(family, std::move(kernel), shape, [=](Addresses addresses) {
      Products products = sizes;
      products.batch = batch.walk(addresses);
      products.result = result.pointer<float>(addresses);
      products.weights = weights(addresses);
      products.activations = activations(addresses);
      return products;
    });
    return result;
  }

  Step& step_;
  const Side& weights_;
  const Side& activations_;
  Shape batch_;
};

}  // namespace

std::optional<Value> multiply_rows(Step& step, NodeValue& a, NodeValue& b) {
  const int64_t n = step.shape.back();
  const Side left = {a, a.lines_along(static_cast<int>(a.shape().size()) - 1), step.shape.end()[-2], n};
  const Side right = {b, b.lines_along(static_cast<int>(b.shape().size()) - 2), n, 1};
  // The weights are what is read in place, so the longer side is tried first.
  const Side& longer = left.count > right.count ? left : right;
  const Side& shorter = left.count > right.count ? right : left;
  for (const auto method : {&RowProduct::by_integers, &RowProduct::by_floats}) {
    for (const RowProduct& product : {RowProduct(step, longer, shorter), RowProduct(step, shorter, longer)}) {
      if (std::optional<Value> result = (product.*method)()) return result;
    }
  }
  return std::nullopt;
}

}  // namespace tpcheck::cuda
