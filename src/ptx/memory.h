#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/byte_array.h"
#include "ptx/byte_marks.h"
#include "ptx/races/history.h"

namespace tpcheck::ptx {

// The top 24 bits of a generic address name a window. A buffer starts in the middle of its own, so that an access on
// either side of it is still known to be meant for it.
inline constexpr int kWindowBits = 40;
inline constexpr uint64_t kSharedWindow = 1;
inline constexpr uint64_t kLocalWindow = 2;
inline constexpr uint64_t kParameterWindow = 3;
inline constexpr uint64_t kFunctionWindow = 4;
inline constexpr uint64_t kFirstBufferWindow = 16;
inline constexpr uint64_t kFirstVariableWindow = 1 << 22;

constexpr uint64_t window_address(uint64_t window) {
  return (window << kWindowBits) + (uint64_t{1} << (kWindowBits - 1));
}
constexpr uint64_t function_address(uint32_t index) { return window_address(kFunctionWindow) + uint64_t{16} * index; }

// In the shared window, each of these has its own stretch, so that an overrun of one cannot land in another: dynamic
// memory, the zeroed memory that CUDA reserves for cooperative groups, and then each static variable.
inline constexpr uint32_t kSharedStretch = 1 << 20;
inline constexpr uint32_t kDynamicSharedAddress = 1024;
inline constexpr uint32_t kReservedSharedAddress = kSharedStretch;
inline constexpr uint32_t kReservedSharedBytes = 1024;
inline constexpr uint32_t kStaticSharedAddress = 2 * kSharedStretch;
inline constexpr uint32_t kMaxSharedVariables = 2000;

// Where addresses must be as short as the hardware's, for a matrix descriptor or to leave room for a block's rank, the
// static variables are packed below the reserved memory, which ends at 256 KiB.
inline constexpr uint32_t kPackedReservedAddress = (1 << 18) - kReservedSharedBytes;
// An address in another block of the cluster has one more than that block's rank from this bit up.
inline constexpr int kRankShift = 24;
constexpr uint32_t in_block(uint32_t address, uint32_t rank) {
  return (rank + 1) << kRankShift | address % (1 << kRankShift);
}

// For the variables of a kernel, and likewise for its blocks that run at once.
inline constexpr uint64_t kMostMemory = uint64_t{1} << 31;

inline constexpr uint32_t kMaxLocalBytes = 512 * 1024;  // For each thread, as in CUDA.

constexpr uint64_t align_up(uint64_t offset, uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

// Each byte of memory and of a register has a shadow byte, which says whether it is defined, and if not, why.
enum Shadow : uint8_t {
  kDefined,
  kNeverWritten,
  kGap,          // It lies between the elements of a strided buffer.
  kCopied,       // An undefined value was stored here.
  kFirstOrigin,  // From here on: the block's record of the instruction that first read the undefined value.
};

class SparseMemory;

// A buffer or variable.
struct Region {
  Region() = default;
  // Memory of its own, filled with zeros.
  Region(std::string name, uint64_t address, size_t size, Shadow state);
  Region(Region&&) = default;
  Region& operator=(Region&&) = default;

  bool is_global() const { return address >> kWindowBits != 0; }
  // The name of a buffer, and nothing for any other region.
  std::string tensor() const;
  // Makes all but its gaps undefined.
  void forget();

  std::string name;  // As findings give it.
  uint64_t address = 0;
  size_t size = 0;
  uint8_t* data = nullptr;
  bool writable = false;
  bool holds_undefined = false;  // Storing an undefined value here is no fault.
  bool provisional = false;      // The next write makes the rest undefined.
  bool has_gaps = false;
  bool read = false;  // In this launch.
  bool written = false;
  ByteArray storage;                     // Empty where `data` views the caller's memory.
  ByteArray shadow;                      // Empty where every byte is always defined.
  std::optional<ByteMarks> trace;        // Of this launch, where it was asked for.
  std::shared_ptr<SparseMemory> sparse;  // In place of `data` and `shadow`.
  History history;                       // Of shared memory. Each worker has its own of global memory.
};

// What a launch can reach through global addresses.
struct GlobalMemory {
  std::vector<Region>& buffers;
  std::vector<Region>& variables;  // By their index in the module. One that is not in use has no address.
  Region parameters;
  std::vector<Region*>& touched;  // Those that are `read` or `written`, but for the parameters.

  // Lighter than a Snapshot, since every launch pays for it: it has no pieces, and keeps nothing of a blank region.
  struct Saved {
    Region* region;
    ByteArray storage;  // Empty if nothing had been written.
    ByteArray shadow;
    bool provisional;
  };
  std::vector<Saved> saved;  // Each region that is written, as it was.

  // Puts memory back as it was before the launch.
  void undo();

  // Not while blocks run on several threads.
  void note_read(Region& region);
  void note_write(Region& region);

  // The region whose window holds `address`, if any.
  Region* find(uint64_t address) {
    const uint64_t window = address >> kWindowBits;
    if (window - kFirstBufferWindow < buffers.size()) return &buffers[window - kFirstBufferWindow];
    if (window == kParameterWindow) return &parameters;
    const uint64_t index = window - kFirstVariableWindow;
    return index < variables.size() && variables[index].address != 0 ? &variables[index] : nullptr;
  }
};

// The local memory of a warp's threads, interleaved in pieces of the largest access so that it can grow at its end.
struct LocalMemory {
  static constexpr uint32_t kPiece = 16;
  static constexpr uint32_t index(uint32_t offset, int lane) {
    return offset / kPiece * (32 * kPiece) + lane * kPiece + offset % kPiece;
  }

  std::vector<uint8_t> data;
  std::vector<uint8_t> shadow;
};

}  // namespace tpcheck::ptx
