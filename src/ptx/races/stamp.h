#pragma once

#include <cstdint>

#include "ptx/races/clock.h"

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

}  // namespace tpcheck::ptx
