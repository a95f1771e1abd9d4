#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/races/lost_writes.h"
#include "ptx/races/stamp.h"

// Who last wrote and read each part of a region.
namespace tpcheck::ptx {

// The latest read, and the latest of those whose threads have least in common with it. Barriers of a whole warp or
// block need no more. With narrower ones, a write that races only with a third read is missed.
struct Readers {
  Stamp latest;
  Stamp farthest;
};

// One access of a warp.
struct Visit {
  // Without a constructor, all of it would first be cleared.
  explicit Visit(const Row& accessed) { assign(offsets, accessed); }

  Row offsets;
  uint64_t base = 0;
  Stamp stamp;
  Lanes lanes = 0;
  uint32_t size = 0;
  bool has_one_thread = false;    // The stamp's lane made all of it.
  std::optional<int64_t> origin;  // Of lanes that are in step.
};

class History {
 public:
  static constexpr uint32_t kPageBytes = 1024;

  // Its cells are as large as every access to it so far allows.
  struct Page {
    static constexpr uint32_t kUnused = 32;

    uint32_t shift = kUnused;  // A cell has 2^shift bytes.
    std::vector<Stamp> writes;
    std::vector<Readers> readers;  // Empty until a read is entered.
  };

  // Each agent's latest accesses to a page of shared memory, or near it. A warp that follows them all need not look
  // at the cells.
  struct Summary {
    Times writes;
    Times reads;
    Time thread_write = 0;  // The latest that is not asynchronous.
  };

  History() = default;
  static History of_shared(size_t bytes);
  // It starts as `earlier` is, which must stay unchanged.
  static History of_global(size_t bytes, const History* earlier);

  // The page that holds a byte, with cells of at most 2^shift bytes.
  Page& page(uint64_t offset, uint32_t shift) {
    Page& found = pages_[offset / kPageBytes];
    if (found.shift > shift) [[unlikely]]
      refine(offset / kPageBytes, shift);
    return found;
  }
  static void make_readable(Page& page);

  void clear();

  std::vector<Summary> summaries;
  // Most reads are followed by a barrier, or by no write at all, so they wait here until a write needs them.
  std::vector<Visit> pending_reads;
  bool lacks_reads = false;  // Too many came before its first write.
  LostWrites lost_writes;

 private:
  void refine(size_t index, uint32_t shift);

  std::vector<Page> pages_;
  const History* earlier_ = nullptr;
};

}  // namespace tpcheck::ptx
