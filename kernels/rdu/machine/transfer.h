#pragma once

#include "kernels/rdu/machine/layout.h"
#include "kernels/rdu/machine/unit.h"

// Loads and stores, between a tensor's space and the tiles of a unit. T is float, double, int32_t or int64_t.
namespace tpcheck::rdu {

// A tensor to load from.
struct View {
  const Tensor* buffer = nullptr;  // Null in a rehearsal.
  Scalar type = Scalar::F32;       // Its node's. The buffer is f64 where it holds codes times f32 scales.
  Layout layout;

  View with(Layout other) const { return {buffer, type, std::move(other)}; }
};

// A tensor to store to.
struct Sink {
  std::byte* buffer = nullptr;
  Scalar type = Scalar::F32;
  Layout layout;

  Sink with(Layout other) const { return {buffer, type, std::move(other)}; }
};

// Pads the tile with zeros. A float T takes the nearest value.
template <class T>
void load(const View& from, const Window& window, Tile<T>& to);

// Each element is `stride` times its index further on. A negative index counts back from `length`, and one that is out
// of range gives zero.
template <class T>
void load_indirect(const View& from, const Window& window, const Tile<int64_t>& indices, int64_t stride, int64_t length,
                   Tile<T>& to);

// Drops the padding. An integer wraps, and a double is rounded to the nearest f32. Any other type holds the value.
template <class T>
void store(const Tile<T>& from, const Window& window, const Sink& to);

}  // namespace tpcheck::rdu
