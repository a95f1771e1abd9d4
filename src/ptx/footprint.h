#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/memory.h"
#include "ptx/row.h"

namespace tpcheck::ptx {

// Thrown when blocks that run on different threads might affect each other.
struct Conflict {};

// The bytes that one thread's blocks have read and written, in the regions that the launch is known to write.
class Footprint {
 public:
  explicit Footprint(std::span<Region* const> regions);

  // Notes an aligned access of `size` bytes at `base + offsets` in a region that is `written`.
  void record(const Region& region, int64_t base, const Row& offsets, Lanes lanes, uint32_t size, bool writes);
  // Notes a region that the launch had not read before the threads started.
  void note_read(Region& region);
  const std::vector<Region*>& newly_read() const { return newly_read_; }
  // Adds another thread's. Returns false if either wrote a byte that the other touched.
  bool merge(const Footprint& other);

 private:
  struct Marks {
    const Region* region;
    std::vector<uint64_t> read;  // A bit for each byte.
    std::vector<uint64_t> written;
  };
  std::vector<Marks> marks_;
  std::vector<Region*> newly_read_;
};

}  // namespace tpcheck::ptx
