#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>

#include "ptx/races/stamp.h"

namespace tpcheck::ptx {

// Writes to shared memory that another thread overwrote in no order. Each may yet land last, so it races with that
// thread's later writes too, unless they leave the same bytes. The latest one to each byte is kept.
class LostWrites {
 public:
  void add(uint64_t offset, std::span<const uint8_t> bytes, Stamp stamp);
  // Drops those to these bytes that a new write follows.
  void forget(uint64_t offset, uint32_t size, const std::function<bool(Stamp)>& is_followed);
  // One that left other bytes than `values`, which are null if they are not known.
  std::optional<Stamp> rival(uint64_t offset, uint32_t size, const uint8_t* values) const;

  // Whether any is later than `settled`, up to which every thread follows them.
  bool matter_after(Time settled) const { return latest_ > settled; }
  void clear();

 private:
  struct Lost {
    Stamp stamp;
    uint8_t byte;
  };

  std::map<uint64_t, Lost> bytes_;
  Time latest_ = 0;
};

}  // namespace tpcheck::ptx
