#include "checkers/audit/storage.h"

#include <algorithm>

#include "core/parallel.h"
#include "data/encoded.h"
#include "data/for_each_value.h"
#include "numeric/vectorized.h"

namespace tpcheck::auditing {
namespace {

constexpr int64_t kValuesPerTask = 1 << 16;

Shape shape_of_bytes(const StoredTensor& like, const Shape& shape) {
  return like.blocks ? byte_shape(*like.blocks, shape) : shape;
}

StoredTensor view_of(const StoredTensor& tensor, int64_t first, const Shape& shape) {
  const StorageType type = type_of(tensor);
  const auto bytes = tensor.bytes.bytes().subspan(bytes_in(type, first), bytes_in(type, element_count(shape)));
  return {shape,
          tensor.blocks,
          {tensor.bytes.type(), shape_of_bytes(tensor, shape), bytes, std::make_shared<Tensor>(tensor.bytes)}};
}

// Adding 2^52 times the type's spacing drops the bits below that spacing, with ties to even.
void round_each(const float* values, int64_t count, Scalar type, double scale, float* __restrict result) {
  const Format& format = format_of(type);
  const double least = power_of_two(format.min_exponent);
  const double lift = power_of_two(53 - format.precision);
  const double highest = format.highest;
  const double beyond = format.bytes == 1 ? highest : kInfinity;
  const double inverse = 1 / scale;
  for (int64_t i = 0; i < count; ++i) {
    const double size = std::abs(values[i] * inverse);
    const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(size) & 0x7ff0000000000000);
    const double shift = (binade > least ? binade : least) * lift;
    const double rounded = (size + shift) - shift;
    result[i] = std::copysign(static_cast<float>((rounded > highest ? beyond : rounded) * scale), values[i]);
  }
}

}  // namespace

StorageType type_of(const StoredTensor& tensor) {
  return tensor.blocks ? StorageType(*tensor.blocks) : tensor.bytes.type();
}

std::string_view name_of(const StorageType& type) {
  return std::visit([](auto own) { return tpcheck::name_of(own); }, type);
}

bool is_real(const StorageType& type) {
  return std::holds_alternative<BlockFormat>(type) || is_float(std::get<Scalar>(type));
}

bool fits(const StorageType& type, const Shape& shape) {
  const auto* format = std::get_if<BlockFormat>(&type);
  return format == nullptr || (!shape.empty() && shape.back() % layout_of(*format).values == 0);
}

int64_t bytes_in(const StorageType& type, int64_t values) {
  const auto* format = std::get_if<BlockFormat>(&type);
  if (format == nullptr) return values * format_of(std::get<Scalar>(type)).bytes;
  return values / layout_of(*format).values * layout_of(*format).bytes;
}

StoredTensor run_of(const StoredTensor& tensor, int64_t first, int64_t count) {
  return view_of(tensor, first, {count});
}

StoredTensor rows_of(const StoredTensor& tensor, int64_t first, int64_t count) {
  Shape shape = tensor.shape;
  shape[0] = count;
  return view_of(tensor, first * (element_count(tensor.shape) / tensor.shape[0]), shape);
}

StoredTensor rows_at(const StoredTensor& tensor, std::span<const int64_t> rows) {
  const size_t width = tensor.bytes.bytes().size() / tensor.shape[0];
  std::vector<std::byte> bytes(rows.size() * width);
  for (size_t i = 0; i < rows.size(); ++i)
    std::ranges::copy(tensor.bytes.bytes().subspan(rows[i] * width, width), &bytes[i * width]);
  Shape shape = tensor.shape;
  shape[0] = std::ssize(rows);
  return {shape, tensor.blocks, {tensor.bytes.type(), shape_of_bytes(tensor, shape), std::move(bytes)}};
}

Tensor values_of(const StoredTensor& tensor) {
  if (tensor.blocks) return decoded(*tensor.blocks, tensor.shape, tensor.bytes).without_encoding();
  return is_float(tensor.bytes.type()) && tensor.bytes.type() != Scalar::F64 ? as_floats(tensor.bytes) : tensor.bytes;
}

std::span<const float> floats_in(const Tensor& values) {
  return {reinterpret_cast<const float*>(values.bytes().data()), static_cast<size_t>(values.size())};
}

StoredTensor converted(const StoredTensor& tensor, const StorageType& type) {
  if (type == type_of(tensor)) return tensor;
  const Tensor values = as_floats(values_of(tensor));
  if (const auto* format = std::get_if<BlockFormat>(&type))
    return {tensor.shape, *format, quantized(*format, values).in_memory()};
  const Scalar scalar = std::get<Scalar>(type);
  if (scalar == Scalar::F32) return {tensor.shape, std::nullopt, values};
  const int width = format_of(scalar).bytes;
  std::vector<std::byte> bytes(values.size() * width);
  parallel_for(values.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
    for_each_value(values, begin, end, [&](int64_t i, double x) {
      store_bits(&bytes[i * width], width, encode(round_to(x, scalar), scalar));
    });
  });
  return {tensor.shape, std::nullopt, {scalar, tensor.shape, std::move(bytes)}};
}

Tensor after_rounding(const Tensor& values, const StorageType& type, double scale) {
  if (const auto* format = std::get_if<BlockFormat>(&type)) return quantized(*format, values).without_encoding();
  if (type == StorageType(Scalar::F32)) return values;
  std::vector<std::byte> bytes(values.bytes().size());
  vectorized<round_each>()(floats_in(values).data(), values.size(), std::get<Scalar>(type), scale,
                           reinterpret_cast<float*>(bytes.data()));
  return {Scalar::F32, values.shape(), std::move(bytes)};
}

}  // namespace tpcheck::auditing
