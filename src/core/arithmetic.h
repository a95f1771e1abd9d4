#pragma once

#include <bit>
#include <cstdint>

namespace tpcheck {

// The parts of at most this size that hold `length` things.
constexpr int64_t count_parts(int64_t length, int64_t part) { return (length + part - 1) / part; }

// The least depth of a binary tree with `count` >= 1 leaves.
constexpr int ceil_log2(int64_t count) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))); }

}  // namespace tpcheck
