#include "kernels/rdu/machine/transfer.h"

#include "numeric/vectorized.h"

namespace tpcheck::rdu {
namespace {

using enum Scalar;

template <class T>
T value_of(uint64_t bits, Scalar type) {
  return type == I64 ? static_cast<T>(static_cast<int64_t>(bits)) : static_cast<T>(decode(bits, type));
}

template <class T>
uint64_t bits_of(T value, Scalar type) {
  if (std::is_integral_v<T> && !is_float(type)) return static_cast<uint64_t>(value);
  return encode(static_cast<double>(value), type);
}

// For a type that the machine's own word holds.
template <class T, class Word>
void load_words(const View& from, const Window& window, Tile<T>& to) {
  const auto at = [](const std::byte* row, int64_t index) {
    Word word;
    std::memcpy(&word, row + index * static_cast<int64_t>(sizeof word), sizeof word);
    if constexpr (std::same_as<Word, uint16_t>) {
      return static_cast<T>(std::bit_cast<float>(uint32_t{word} << 16));
    } else {
      return static_cast<T>(+word);
    }
  };
  const int64_t stride = from.layout.column_stride();
  const int columns = window.columns;
  for (int row = 0; row < window.rows; ++row) {
    const std::byte* first =
        from.buffer->bytes().data() +
        (from.layout.row_start(window.row + row) + window.column * stride) * static_cast<int64_t>(sizeof(Word));
    T* __restrict cells = to[row];
    if (stride == 1) {
      for (int column = 0; column < columns; ++column) cells[column] = at(first, column);
    } else {
      for (int column = 0; column < columns; ++column) cells[column] = at(first, column * stride);
    }
  }
}

}  // namespace

template <class T>
void load(const View& from, const Window& window, Tile<T>& to) {
  to.resize(window.rows, window.columns);
  const Scalar type = from.buffer->type();
  if constexpr (std::same_as<T, float>) {
    if (type == F32) return vectorized<load_words<T, float>>()(from, window, to);
    if (type == BF16) return vectorized<load_words<T, uint16_t>>()(from, window, to);
  } else if constexpr (std::same_as<T, int32_t>) {
    if (type == I8) return vectorized<load_words<T, int8_t>>()(from, window, to);
  }
  const int64_t stride = from.layout.column_stride();
  for (int row = 0; row < window.rows; ++row) {
    const int64_t first = from.layout.row_start(window.row + row) + window.column * stride;
    for (int column = 0; column < window.columns; ++column)
      to[row][column] = value_of<T>(from.buffer->bits(first + column * stride), type);
  }
}

template <class T>
void load_indirect(const View& from, const Window& window, const Tile<int64_t>& indices, int64_t stride, int64_t length,
                   Tile<T>& to) {
  to.resize(window.rows, window.columns);
  for (int row = 0; row < window.rows; ++row) {
    const int64_t first = from.layout.row_start(window.row + row);
    for (int column = 0; column < window.columns; ++column) {
      const int64_t index = indices[row][column] + (indices[row][column] < 0 ? length : 0);
      to[row][column] = 0;
      if (index < 0 || index >= length) continue;
      const int64_t at = first + (window.column + column) * from.layout.column_stride() + index * stride;
      to[row][column] = value_of<T>(from.buffer->bits(at), from.buffer->type());
    }
  }
}

template <class T>
void store(const Tile<T>& from, const Window& window, const Sink& to) {
  const int width = format_of(to.type).bytes;
  const int64_t stride = to.layout.column_stride();
  for (int row = 0; row < window.rows; ++row) {
    std::byte* first = to.buffer + (to.layout.row_start(window.row + row) + window.column * stride) * width;
    if (std::same_as<T, float> && to.type == F32 && stride == 1) {
      std::memcpy(first, from[row], window.columns * sizeof(T));
      continue;
    }
    for (int column = 0; column < window.columns; ++column)
      store_bits(first + column * stride * width, width, bits_of(from[row][column], to.type));
  }
}

template void load(const View&, const Window&, Tile<float>&);
template void load(const View&, const Window&, Tile<double>&);
template void load(const View&, const Window&, Tile<int32_t>&);
template void load(const View&, const Window&, Tile<int64_t>&);
template void load_indirect(const View&, const Window&, const Tile<int64_t>&, int64_t, int64_t, Tile<float>&);
template void load_indirect(const View&, const Window&, const Tile<int64_t>&, int64_t, int64_t, Tile<double>&);
template void load_indirect(const View&, const Window&, const Tile<int64_t>&, int64_t, int64_t, Tile<int64_t>&);
template void store(const Tile<float>&, const Window&, const Sink&);
template void store(const Tile<double>&, const Window&, const Sink&);
template void store(const Tile<int32_t>&, const Window&, const Sink&);
template void store(const Tile<int64_t>&, const Window&, const Sink&);

}  // namespace tpcheck::rdu
