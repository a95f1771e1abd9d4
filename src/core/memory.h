#pragma once

#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>

namespace tpcheck {

// Each case allocates and frees large grids, and keeping their pages saves faulting them in again. It changes the
// whole process, so only a program's `main` calls it.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 1 << 30);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

// For memory that is about to be filled. Faulting it in by huge pages is several times as fast.
inline void prefer_huge_pages(void* memory, size_t bytes) {
  constexpr size_t kHugePage = size_t{1} << 21;
  const size_t head = (0 - reinterpret_cast<uintptr_t>(memory)) % kHugePage;
  if (bytes >= head + kHugePage)
    madvise(static_cast<char*>(memory) + head, (bytes - head) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace tpcheck
