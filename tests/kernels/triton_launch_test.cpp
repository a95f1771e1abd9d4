// The parameters that a Triton launch passes.
#include "tests/kernels/project.h"

namespace tpcheck::test {
namespace {

TEST_CASE("a Python float reaches a Triton kernel rounded once, with its sign", "[triton]") {
  const Project project;
  project.add("k.py", R"py(import triton
import triton.language as tl

@triton.jit
def k(y, zero=-0.0, undefined=float("nan"), lowest=float("-inf"), tie=1 + 2**-24):
    tl.store(y, zero)
    tl.store(y + 1, undefined)
    tl.store(y + 2, lowest)
    tl.store(y + 3, tie)
)py");
  const Trial trial = project.run("output y : f32 = iota(4)\nsource \"k.py\"\nlaunch k[1](y)");
  require_close(trial["y"], {0, kNaN, -kInfinity, 1});
  CHECK(std::signbit(trial["y"].value(0)));
}

}  // namespace
}  // namespace tpcheck::test
