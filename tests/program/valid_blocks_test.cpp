#include <algorithm>
#include <cmath>
#include <set>

#include "data/block_groups.h"
#include "data/encoded.h"
#include "program/block_values.h"
#include "program/case.h"
#include "program/values.h"
#include "tests/program/parsing.h"
#include "tests/support/gguf.h"

namespace tpcheck {
namespace {

Tensor drawn_blocks(const std::string& role, BlockFormat format, const std::string& rest, uint64_t seed = 1) {
  const Program program =
      test::parse(role + " w : " + std::string(name_of(format)) + "[32, 256] " + rest + "\noutput y : f32 = w");
  return data_case(program, {}, seed).values.at(0);
}

// The least and the greatest value that the scales can encode.
Range reach_of(const Tensor& blocks) {
  const BlockGroups groups = groups_of(blocks);
  Range reach = {kInfinity, -kInfinity};
  for (size_t i = 0; i < groups.scales.size(); ++i) {
    for (const double code : {groups.form.least_code, groups.form.greatest_code}) {
      const double value = round_to(groups.scales[i] * code - groups.offsets[i], Scalar::F32);
      reach = {std::min(reach.lo, value), std::max(reach.hi, value)};
    }
  }
  return reach;
}

TEST_CASE("a param with only a range varies over valid blocks, and uses the range", "[blocks]") {
  for (const BlockFormat format : test::block_formats()) {
    INFO(name_of(format));
    for (const double end : {0.25, 1000.0}) {
      const std::string range = "in [-" + std::to_string(end) + ", " + std::to_string(end) + "]";
      const Tensor blocks = drawn_blocks("param", format, range);
      const Range reach = reach_of(blocks);
      CHECK((reach.lo >= -end && reach.hi <= end));
      CHECK(reach.hi - reach.lo > end);
      CHECK(!first_outside(blocks, {-end, end}));
      CHECK(!first_invalid_block(blocks, {-end, end}));
      CHECK(first_invalid_block(blocks, {-end / 4, end / 4}));
      const BlockGroups groups = groups_of(blocks);
      CHECK(std::set(groups.scales.begin(), groups.scales.end()).size() > 2);
      CHECK(groups.codes != groups_of(drawn_blocks("param", format, range, 2)).codes);
    }
    CHECK(!first_invalid_block(drawn_blocks("param", format, ""), {-0x1.fffffep127, 0x1.fffffep127}));
    CHECK(!first_outside(drawn_blocks("param", format, "in [-1e-6, 2e-6]"), {-1e-6, 2e-6}));
  }
}

TEST_CASE("only a format with a minimum fits a range without zero", "[blocks]") {
  for (const BlockFormat format : test::block_formats()) {
    INFO(name_of(format));
    if (group_form(format).has_minimum) {
      const Range reach = reach_of(drawn_blocks("param", format, "in [2, 3]"));
      CHECK((reach.lo >= 2 && reach.hi <= 3 && reach.hi - reach.lo > 0.5));
    } else {
      CHECK(test::contains(test::error_from([&] { drawn_blocks("param", format, "in [2, 3]"); }),
                           "the range [2, 3] is empty"));
    }
  }
}

TEST_CASE("data in a block format comes near its distribution, inside the range", "[blocks]") {
  for (const BlockFormat format : test::block_formats()) {
    INFO(name_of(format));
    for (const char* role : {"param", "input"}) {
      const Tensor blocks = drawn_blocks(role, format, "in [-3, 3] = normal(0, 1)");
      CHECK(!first_outside(blocks, {-3, 3}));
      double squares = 0;
      for (int64_t i = 0; i < blocks.size(); ++i) squares += blocks.value(i) * blocks.value(i);
      CHECK(std::abs(std::sqrt(squares / static_cast<double>(blocks.size())) - 1) < 0.25);
    }
    CHECK(!first_invalid_block(drawn_blocks("input", format, "in [-3, 3] = normal(0, 1)"), {-3, 3}));
    CHECK(!first_outside(drawn_blocks("param", format, "= zeros"), {0, 0}));
  }
}

}  // namespace
}  // namespace tpcheck
