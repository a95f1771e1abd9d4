#include "core/byte_array.h"

#include <algorithm>
#include <vector>

#include "tests/support/test.h"

namespace tpcheck {
namespace {

TEST_CASE("an array of any size is filled and copied to its last byte", "[core]") {
  const size_t size = GENERATE(0, 1, 1 << 18, (1 << 18) + 1, 5'000'003);
  const ByteArray filled(size, 7);
  CHECK(static_cast<size_t>(std::ranges::count(filled, 7)) == size);
  CHECK(holds_only(filled, 7));

  std::vector<std::byte> counting(size);
  for (size_t i = 0; i < size; ++i) counting[i] = static_cast<std::byte>(i % 251);
  CHECK(std::ranges::equal(ByteArray(counting).view(), counting));
}

TEST_CASE("one other byte is seen, at either end of a thread's part", "[core]") {
  const ByteArray bytes((1 << 19) + 1, 7);
  bytes.data()[GENERATE(0, (1 << 18) - 1, 1 << 18, 1 << 19)] = 8;
  CHECK_FALSE(holds_only(bytes, 7));
}

}  // namespace
}  // namespace tpcheck
