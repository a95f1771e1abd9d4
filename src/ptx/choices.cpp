#include "ptx/choices.h"

#include <algorithm>

#include "numeric/random.h"

namespace tpcheck::ptx {

Choices::Choices(uint64_t seed, uint64_t step) {
  if (seed == 0) return;
  Random random(seed, "executor");
  fusing = random.below(2) == 0 ? Fusing::Never : random.below(2) == 0 ? Fusing::First : Fusing::Second;
  // Errors of one sign add up, so they get half of the seeds.
  approximation = random.below(2) == 0 ? kBelow + random.below(2) : random.bits() | 4;
  if (step != 0) {
    random = Random(seed, "executor", step);
    if (approximation > kAbove) approximation = random.bits() | 4;
  }
  reversed = random.below(2) == 0;
  rotation = random.below(2) == 0 ? 0 : random.bits();
}

// The order changes only within a window. A device starts blocks roughly in order, and kernels rely on that.
uint64_t Choices::in_turn(uint64_t turn, uint64_t count) const {
  constexpr uint64_t kWindow = 64;
  const uint64_t start = turn / kWindow * kWindow;
  const uint64_t size = std::min(kWindow, count - start);
  const uint64_t place = (turn - start + rotation) % size;
  return start + (reversed ? size - 1 - place : place);
}

}  // namespace tpcheck::ptx
