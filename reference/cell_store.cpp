#include "reference/cell_store.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/memory.h"

namespace tpcheck {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kMostSpareBlocks = 64;
// A thread keeps the small blocks, which are likely to be in its cache. All share the others.
constexpr size_t kLargestOwnBlock = size_t{1} << 20;
constexpr size_t kMostOwnBytes = size_t{1} << 22;
constexpr size_t kMostSharedBytes = size_t{1} << 28;

struct Block {
  void* memory;
  size_t bytes;

  void* first_line() const {
    return static_cast<char*>(memory) + (0 - reinterpret_cast<uintptr_t>(memory)) % kCacheLine;
  }
};

Block new_block(size_t bytes) {
  const Block block = {::operator new(bytes), bytes};
  prefer_huge_pages(block.memory, bytes);
  return block;
}

// Freed blocks, the latest last. A static grid may outlive them, and so asks whether they have ended.
class Spares {
 public:
  Spares(size_t most_bytes, bool& has_ended) : most_bytes_(most_bytes), has_ended_(has_ended) {}

  ~Spares() {
    while (!blocks_.empty()) drop_oldest();
    has_ended_ = true;
  }

  Block take(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto fits = [&](const Block& block) { return block.bytes >= bytes && block.bytes - bytes <= bytes / 4; };
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), fits);
    if (found == blocks_.rend()) return new_block(bytes);
    const Block block = *found;
    blocks_.erase(std::prev(found.base()));
    bytes_ -= block.bytes;
    return block;
  }

  void keep(Block block) {
    const std::scoped_lock lock(mutex_);
    blocks_.insert(block.bytes > most_bytes_ / 2 ? blocks_.begin() : blocks_.end(), block);
    bytes_ += block.bytes;
    while (blocks_.size() > kMostSpareBlocks || bytes_ > most_bytes_) drop_oldest();
  }

 private:
  void drop_oldest() {
    bytes_ -= blocks_.front().bytes;
    ::operator delete(blocks_.front().memory);
    blocks_.erase(blocks_.begin());
  }

  size_t most_bytes_;
  bool& has_ended_;
  std::mutex mutex_;
  std::vector<Block> blocks_;
  size_t bytes_ = 0;
};

// Null once they have ended. Where malloc keeps large blocks itself, it can also split and join them.
Spares* spares_for(size_t bytes) {
  if (bytes > kLargestOwnBlock && keeps_freed_memory) return nullptr;
  static bool shared_have_ended = false;
  thread_local bool own_have_ended = false;
  if (bytes > kLargestOwnBlock ? shared_have_ended : own_have_ended) return nullptr;
  static Spares shared(kMostSharedBytes, shared_have_ended);
  if (bytes > kLargestOwnBlock) return &shared;
  thread_local Spares own(kMostOwnBytes, own_have_ended);
  return &own;
}

}  // namespace

std::shared_ptr<void> stored_block(size_t bytes) {
  bytes += kCacheLine;
  Spares* const source = spares_for(bytes);
  const Block block = source != nullptr ? source->take(bytes) : new_block(bytes);
  return {block.first_line(), [block](void*) {
            Spares* const spares = spares_for(block.bytes);
            spares != nullptr ? spares->keep(block) : ::operator delete(block.memory);
          }};
}

}  // namespace tpcheck
