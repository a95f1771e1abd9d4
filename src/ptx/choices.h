#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// What PTX leaves open, and how a seed settles it.
namespace tpcheck::ptx {

enum class Choice { Fusing, AtomicOrder, Ex2, Lg2, Rcp, Rsqrt, Sqrt, Sin, Cos, Tanh, Div, DivFull, Clock };

inline constexpr std::array<std::string_view, 13> kChoiceNames = {
    "fused mul and add", "order of atomics", "ex2.approx",  "lg2.approx", "rcp.approx", "rsqrt.approx", "sqrt.approx",
    "sin.approx",        "cos.approx",       "tanh.approx", "div.approx", "div.full",   "clock"};

// Which unmarked product an unmarked sum absorbs, when both of its terms are such products.
enum class Fusing : uint8_t { First, Second, Never };

struct Choices {
  // `approximation` is one of these, or else the key of a hash that picks a neighbour for each true value.
  static constexpr uint32_t kNearest = 0;
  static constexpr uint32_t kBelow = 1;
  static constexpr uint32_t kAbove = 2;

  // The orders and the hash differ from step to step. Fusing does not, as a kernel is compiled once, and neither do
  // errors of one sign, which must be able to add up over the steps. Seed 0 makes the plainest choices at every step.
  explicit Choices(uint64_t seed, uint64_t step = 0);

  // The index of the warp or block that takes this turn, of `count`.
  uint64_t in_turn(uint64_t turn, uint64_t count) const;

  Fusing fusing = Fusing::First;
  uint32_t approximation = kNearest;
  bool reversed = false;
  uint32_t rotation = 0;
};

}  // namespace tpcheck::ptx
