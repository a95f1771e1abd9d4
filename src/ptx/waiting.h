#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace tpcheck::ptx {

// Tells a warp that waits from one that works: it polls the same few places, and touches no others. Its registers
// cannot tell, since a wait may count its tries or read the clock, as those of libcu++ do.
class Waiting {
 public:
  void note_poll(bool of_mbarrier) {
    ++polls_;
    only_for_mbarrier_ = of_mbarrier && (polls_ == 1 || only_for_mbarrier_);
  }
  bool has_polled() const { return polls_ != 0; }
  // Only once it has polled.
  [[gnu::noinline]] void note_access(const uint8_t* place, bool is_global) {
    only_for_mbarrier_ &= !is_global;
    if (std::ranges::find(places_, place) != places_.end()) return;
    if (known_places_ == places_.size()) {
      *this = {};
    } else {
      places_[known_places_++] = place;
    }
  }
  // Memory has changed, so the polls so far may not have been in vain.
  void note_change() { polls_at_change_ = polls_; }

  bool is_likely() const { return polls_ >= kPollsOfAWait; }
  bool is_in_vain() const { return polls_ - polls_at_change_ >= kPatience; }
  // Then no other cluster can end it.
  bool is_only_for_mbarrier() const { return only_for_mbarrier_; }

 private:
  static constexpr uint64_t kPollsOfAWait = 16;
  static constexpr uint64_t kPatience = 2048;

  uint64_t polls_ = 0;
  uint64_t polls_at_change_ = 0;
  std::array<const uint8_t*, 4> places_{};
  size_t known_places_ = 0;
  bool only_for_mbarrier_ = false;
};

}  // namespace tpcheck::ptx
