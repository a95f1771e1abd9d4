#include "numeric/random.h"

#include <cmath>

#include "tests/support/test.h"

namespace tpcheck {
namespace {

TEST_CASE("random draws follow their seed, stream and part, and their distributions", "[random]") {
  const uint64_t first = Random(1, "x", 0).bits();
  CHECK(Random(1, "x", 0).bits() == first);
  for (Random other : {Random(2, "x", 0), Random(1, "y", 0), Random(1, "x", 1)}) CHECK(other.bits() != first);
  // Random123's known answer for Philox4x64-10 with a zero counter and key.
  CHECK(Random(0).bits() == 0x16554d9eca36314c);

  Random random(3);
  constexpr int kDraws = 100000;
  double squares = 0;
  int below_one = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double x = random.normal();
    squares += x * x;
    below_one += x < 1 ? 1 : 0;
  }
  // Within five standard errors.
  CHECK(std::abs(squares / kDraws - 1) < 5 * std::sqrt(2.0 / kDraws));
  CHECK(std::abs(below_one / double{kDraws} - 0.841345) < 5 * std::sqrt(0.134 / kDraws));
}

}  // namespace
}  // namespace tpcheck
