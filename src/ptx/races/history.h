#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/races/clock.h"

// Who last wrote and read each part of a region.
namespace tpcheck::ptx {

// Two accesses that are both strong, in scopes that hold each other's threads, do not race.
enum class Strength : uint8_t {
  Weak,
  Grid,    // Atomic, volatile or relaxed.
  Block,   // The same, in the scope `.cta`.
  Agreed,  // Only in stamps: weak writes of one value in no order, or of the old one. A read need not follow them.
};

// One thread's access. All zeros is none.
class Stamp {
 public:
  static constexpr uint32_t kSites = 1 << 14;
  static constexpr Agent kAgents = 1 << 10;

  Stamp() = default;
  explicit Stamp(uint64_t bits) : bits_(bits) {}
  Stamp(Time time, uint32_t site, bool writes, Strength strength, Agent agent)
      : bits_(uint64_t{time} << 32 | site << 18 | (writes ? 1 << 17 : 0) | static_cast<uint32_t>(strength) << 15 |
              agent << 5) {}

  uint64_t bits() const { return bits_; }
  Time time() const { return bits_ >> 32; }
  uint32_t site() const { return bits_ >> 18 & (kSites - 1); }
  bool writes() const { return (bits_ >> 17 & 1) != 0; }
  Strength strength() const { return static_cast<Strength>(strength_bits()); }
  uint32_t strength_bits() const { return static_cast<uint32_t>(bits_) >> 15 & 3; }
  bool is_strong() const { return strength() == Strength::Grid || strength() == Strength::Block; }
  Agent agent() const { return thread() >> 5; }
  int lane() const { return static_cast<int>(bits_ & 31); }
  // Its agent and lane.
  uint32_t thread() const { return static_cast<uint32_t>(bits_) & (kAgents * 32 - 1); }

  bool operator==(const Stamp&) const = default;

  Stamp by(int lane) const { return Stamp((bits_ & ~uint64_t{31}) | lane); }
  Stamp agreed() const { return Stamp(bits_ | 3 << 15); }

 private:
  uint64_t bits_ = 0;
};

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

 private:
  void refine(size_t index, uint32_t shift);

  std::vector<Page> pages_;
  const History* earlier_ = nullptr;
};

}  // namespace tpcheck::ptx
