#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

// The memory of grids. Faulting in a new page costs more than any pass over it, so large blocks are used again.
namespace tpcheck {

inline constexpr size_t kLeastStoredBlock = size_t{1} << 14;

// Aligned to a cache line.
std::shared_ptr<void> stored_block(size_t bytes);

template <class T>
std::shared_ptr<T[]> new_cells(int64_t count) {
  if (!std::is_trivially_destructible_v<T> || count * sizeof(T) < kLeastStoredBlock)
    return std::make_shared_for_overwrite<T[]>(count);
  const std::shared_ptr<void> block = stored_block(count * sizeof(T));
  std::uninitialized_default_construct_n(static_cast<T*>(block.get()), count);
  return {block, static_cast<T*>(block.get())};
}

}  // namespace tpcheck
