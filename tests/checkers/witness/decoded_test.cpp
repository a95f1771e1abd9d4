// A product of one encoded operand is a plain sum, in the order of its kernel.
#include <fmt/core.h>

#include "tests/checkers/witness/tightness.h"

namespace tpcheck::test {
namespace {

TEST_CASE("block weights against plain activations are tight in each kernel", "[decoded]") {
  const auto [rows, columns] = GENERATE(std::pair(1, 2), std::pair(2, 1), std::pair(9, 9));
  for (const char* weights : {"q4_0[{}, 768] in [-0.25, 0.3]", "q6_k[{}, 768] = normal(0, 0.05)"}) {
    require_tight(fmt::format("input x : f32[{}, 768] in [-8, 8]\nparam w : {}\n"
                              "output y : f32 = matmul(x, transpose(w))\n",
                              rows, fmt::format(fmt::runtime(weights), columns)),
                  2);
  }
}

TEST_CASE("two words against weights that are not read as codes are tight", "[decoded]") {
  const std::string type = GENERATE("bf16", "iq2_xs");
  require_tight("input x : f32[1, 4096] in [-8, 8]\nparam w : " + type +
                    "[2, 4096] in [-1, 1]\noutput y : f32 = matmul(quant(x, words = 2), transpose(w))\n",
                1.2);
}

}  // namespace
}  // namespace tpcheck::test
