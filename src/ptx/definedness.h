#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "ptx/warp.h"

// Correct kernels load undefined bytes that never reach a result. So an undefined value is followed through registers
// and memory, and is a fault only when it is stored to global memory, or steers an access or a branch.
namespace tpcheck::ptx {

// Where an undefined value entered the registers.
struct Origin {
  const Instruction* instruction = nullptr;
  const Instruction* blamed = nullptr;
  std::string description;
  std::string tensor;
  std::optional<Finding> race;        // That spoilt the value.
  const Region* unwritten = nullptr;  // The shared or global memory that it was read from, if nothing had written it.
};

// Gives the warp's registers shadows, from now on.
void start_tracking(Warp& warp);

// Starts tracking in the warp, and returns the shadow byte for undefined values that `instruction` reads.
// `describe` is called the first time in a block, to fill in the description and the tensor.
uint8_t note_origin(Warp& warp, const Instruction& instruction, int lane, const std::function<void(Origin&)>& describe,
                    bool of_race = false);

// `shadow` has a byte that is not defined. `use` and `object` complete "the value ...". Returns if the finding is
// waived, or has become the launch's Suspect.
void report_undefined(const Warp& warp, const Instruction& instruction, int lane, uint32_t shadow, std::string_view use,
                      std::string_view object = {});
void require_defined(const Warp& warp, const Instruction& instruction, Slot slot, Lanes lanes, const char* use);

// Those of `lanes` whose guard is undefined. That makes the results of arithmetic undefined, and is a fault for any
// other instruction.
Lanes lanes_with_undefined_guard(Warp& warp, const Instruction& instruction, Lanes lanes);

// A branch whose ways only compute until they meet is a selection. This sends those of `lanes` whose guard is undefined
// on to where they meet, with all that either way computes undefined, and returns them.
Lanes skip_undefined_fork(Warp& warp, const Instruction& branch, Lanes lanes);

// A word whose bytes are all the largest byte of `shadow`.
inline uint32_t spread(uint32_t shadow) {
  const uint32_t even = std::max(shadow & 0xff, shadow >> 16 & 0xff);
  return std::max(even, std::max(shadow >> 8 & 0xff, shadow >> 24)) * 0x01010101;
}

}  // namespace tpcheck::ptx
