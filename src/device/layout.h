#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/tensor.h"

namespace tpcheck {

// The bytes from `begin` up to `end`.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

// Where a tensor lies in a buffer that is not packed. It counts in units: elements, or the blocks of a block format.
struct Layout {
  Shape shape;
  Shape steps;
  int64_t offset = 0;
  int64_t unit_bytes = 1;

  static Layout packed(Shape shape, int64_t unit_bytes);

  // Whether each axis steps over all those with smaller steps, so that no two units share a place. The rest needs it.
  bool is_nested() const;
  // Up to the end of the last unit.
  int64_t used_bytes() const;
  // With the padding of the last row too, as an allocation of whole rows has.
  int64_t bytes() const;
  int64_t place_of(const Shape& coordinates) const;
  // The row-major index of the unit that holds this byte, unless it is in a gap.
  std::optional<int64_t> index_at(int64_t byte) const;
  // Of a buffer of this size, in ascending order.
  std::vector<ByteRange> gaps(size_t buffer_bytes) const;

  // The buffer's bytes, with `kGapByte` between the units.
  std::vector<std::byte> spread(std::span<const std::byte> packed) const;
  std::vector<std::byte> gathered(std::span<const std::byte> buffer) const;

  // A NaN in every float type, for devices that cannot tell what is undefined.
  static constexpr std::byte kGapByte{0xff};
};

}  // namespace tpcheck
