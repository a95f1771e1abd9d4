#include "reference/cell_store.h"

#include <algorithm>
#include <atomic>
#include <vector>

namespace tpcheck {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kMostSpareBlocks = 32;              // Of one thread.
constexpr size_t kMostSpareBytes = size_t{1} << 28;  // Of all.

std::atomic<size_t> spare_bytes = 0;

struct Block {
  void* memory;
  size_t bytes;

  void* first_line() const {
    return static_cast<char*>(memory) + (0 - reinterpret_cast<uintptr_t>(memory)) % kCacheLine;
  }
};

// A thread's freed blocks, the latest last, which is the likeliest to be in its cache.
class Spares {
 public:
  ~Spares() {
    while (!blocks_.empty()) drop_oldest();
    has_ended = true;
  }

  Block take(size_t bytes) {
    const auto fits = [&](const Block& block) { return block.bytes >= bytes && block.bytes / 2 < bytes; };
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), fits);
    if (found == blocks_.rend()) return {::operator new(bytes), bytes};
    const Block block = *found;
    blocks_.erase(std::prev(found.base()));
    spare_bytes -= block.bytes;
    return block;
  }

  void keep(Block block) {
    blocks_.push_back(block);
    spare_bytes += block.bytes;
    while (!blocks_.empty() && (blocks_.size() > kMostSpareBlocks || spare_bytes > kMostSpareBytes)) drop_oldest();
  }

  // A static grid outlives its thread's spares.
  static inline thread_local bool has_ended = false;

 private:
  void drop_oldest() {
    spare_bytes -= blocks_.front().bytes;
    ::operator delete(blocks_.front().memory);
    blocks_.erase(blocks_.begin());
  }

  std::vector<Block> blocks_;
};

thread_local Spares spares;

}  // namespace

std::shared_ptr<void> stored_block(size_t bytes) {
  const Block block = spares.take(bytes + kCacheLine);
  return {block.first_line(), [block](void*) {
            if (Spares::has_ended || block.bytes > kMostSpareBytes / 2) return ::operator delete(block.memory);
            spares.keep(block);
          }};
}

}  // namespace tpcheck
