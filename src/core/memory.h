#pragma once

#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>

namespace tpcheck {

inline bool keeps_freed_memory = false;

// Each case allocates and frees large grids, and keeping their pages saves faulting them in again. It changes the
// whole process, so only a program's `main` calls it.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 1 << 30);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_MXFAST, 0);  // Every launch would have to merge those small blocks again.
  keeps_freed_memory = true;
}

inline constexpr size_t kHugePageBytes = size_t{1} << 21;

// For memory that is about to be filled. Faulting it in by huge pages is several times as fast.
inline void prefer_huge_pages(void* memory, size_t bytes) {
  const size_t head = (0 - reinterpret_cast<uintptr_t>(memory)) % kHugePageBytes;
  if (bytes >= head + kHugePageBytes)
    madvise(static_cast<char*>(memory) + head, (bytes - head) / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

}  // namespace tpcheck
