#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ptx/memory.h"
#include "ptx/row.h"

namespace tpcheck::ptx {

// Thrown when blocks that run on different threads might affect each other.
struct Conflict {};

// Notes an aligned access of `size` bytes at `base + offsets`.
void mark(ByteMarks& marks, int64_t base, const Row& offsets, Lanes lanes, uint32_t size, bool writes);
void mark_run(ByteMarks& marks, uint64_t first, uint32_t bytes, bool writes);

// The bytes that one thread's blocks have read and written, in the regions that are traced or that the launch is known
// to write.
class Footprint {
 public:
  Footprint(std::span<Region> buffers, std::span<Region* const> written);

  static bool covers(const Region& region) { return region.written || region.trace; }
  ByteMarks& marks_of(const Region& region);
  // Notes a region that the launch had not read before the threads started.
  void note_read(Region& region);
  // Adds another thread's. Returns false if either wrote a byte that the other touched.
  bool merge(const Footprint& other);
  // Adds it to the touches and traces of the launch.
  void commit(GlobalMemory& memory) const;

 private:
  std::vector<std::pair<Region*, ByteMarks>> marks_;
  std::vector<Region*> newly_read_;
};

}  // namespace tpcheck::ptx
