#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>

#include "ptx/races/stamp.h"

namespace tpcheck::ptx {

// Writes to shared memory that another thread overwrote in no order. Each may yet land last, so until a write follows
// it, a byte is undefined wherever it holds another value. The latest one to each byte is kept.
class LostWrites {
 public:
  // `origin` is the shadow byte that names the race.
  void add(uint64_t offset, std::span<const uint8_t> bytes, Stamp stamp, uint8_t origin, Time now);
  // Drops those to these bytes that a new write follows.
  void forget(uint64_t offset, uint32_t size, const std::function<bool(Stamp)>& is_followed);
  // After a write to these bytes. `data` and `shadow` are the region's.
  void spoil(uint64_t offset, uint32_t size, const uint8_t* data, uint8_t* shadow) const;

  // Whether any was lost after `settled`, up to which every thread follows all others.
  bool matter_after(Time settled) const { return latest_ > settled; }
  void clear();

 private:
  struct Lost {
    Stamp stamp;
    uint8_t byte;
    uint8_t origin;
  };

  std::map<uint64_t, Lost> bytes_;
  Time latest_ = 0;
};

}  // namespace tpcheck::ptx
