#include "data/rearranged.h"

#include <algorithm>

#include "data/encoded.h"

namespace tpcheck {
namespace {

Tensor stored_like(const Tensor& model, const Shape& shape, std::vector<std::byte> bytes) {
  if (model.encoded() == nullptr) return {model.type(), shape, std::move(bytes)};
  const Encoding& encoding = model.encoded()->encoding;
  return decoded(encoding, shape, Tensor(Scalar::U8, byte_shape(encoding, shape), std::move(bytes)));
}

int64_t bytes_of(const Tensor& tensor, int64_t values) {
  const int64_t units = tensor.size() / unit_of(tensor);
  return values / unit_of(tensor) * (std::ssize(tensor.in_memory().bytes()) / units);
}

}  // namespace

Tensor transposed(const Tensor& matrices) {
  Shape shape = matrices.shape();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  std::swap(shape[shape.size() - 2], shape.back());
  const int width = format_of(matrices.type()).bytes;
  std::vector<std::byte> bytes(matrices.bytes().size());
  constexpr int64_t kBand = 16;
  for (int64_t start = 0; start < matrices.size(); start += rows * columns) {
    for (int64_t top = 0; top < rows; top += kBand) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = top; row < std::min(top + kBand, rows); ++row)
          store_bits(&bytes[(start + column * rows + row) * width], width,
                     matrices.bits(start + row * columns + column));
      }
    }
  }
  return {matrices.type(), std::move(shape), std::move(bytes)};
}

int64_t unit_of(const Tensor& tensor) {
  return tensor.encoded() != nullptr ? layout_of(std::get<BlockFormat>(tensor.encoded()->encoding)).values : 1;
}

Tensor window(const Tensor& source, const Shape& shape, const Shape& first) {
  if (shape.empty()) return source;
  const Shape& from = source.shape();
  const int64_t from_row = bytes_of(source, from.back());
  const int64_t to_row = bytes_of(source, shape.back());
  const Shape rows(shape.begin(), shape.end() - 1);
  std::vector<std::byte> bytes(element_count(rows) * to_row);
  for (int64_t row = 0; row < element_count(rows); ++row) {
    const Shape at = coordinates(rows, row);
    int64_t source_row = 0;
    for (size_t axis = 0; axis < at.size(); ++axis)
      source_row = source_row * from[axis] + (first[axis] + at[axis]) % from[axis];
    const std::byte* start = &source.in_memory().bytes()[source_row * from_row];
    for (int64_t done = 0, column = bytes_of(source, first.back()) % from_row; done < to_row; column = 0) {
      const int64_t count = std::min(to_row - done, from_row - column);
      std::copy_n(start + column, count, &bytes[row * to_row + done]);
      done += count;
    }
  }
  return stored_like(source, shape, std::move(bytes));
}

Tensor assembled(const Tensor& model, int64_t length, const std::function<RunSource(int64_t run)>& source_of) {
  const int64_t size = bytes_of(model, length);
  std::vector<std::byte> bytes(model.in_memory().bytes().size());
  for (int64_t run = 0; run < model.size() / length; ++run) {
    const auto [tensor, place] = source_of(run);
    std::copy_n(&tensor->in_memory().bytes()[place * size], size, &bytes[run * size]);
  }
  return stored_like(model, model.shape(), std::move(bytes));
}

Tensor mapped(const Tensor& tensor, const std::function<double(double)>& change) {
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = change(tensor.value(i));
  return Tensor::rounded(tensor.type(), tensor.shape(), values);
}

Tensor overlaid(const Tensor& below, const Tensor& above, double background) {
  std::vector<double> values(below.size());
  for (int64_t i = 0; i < below.size(); ++i) values[i] = (above.value(i) == background ? below : above).value(i);
  return Tensor::rounded(below.type(), below.shape(), values);
}

}  // namespace tpcheck
