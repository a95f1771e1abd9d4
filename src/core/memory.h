#pragma once

#include <malloc.h>

namespace tpcheck {

// Each case allocates and frees large grids, and keeping their pages saves faulting them in again. It changes the
// whole process, so only a program's `main` calls it.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 1 << 30);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

}  // namespace tpcheck
