#pragma once

#include <cstdint>

// The limits of the language. docs/language.md states each.
namespace tpcheck {

inline constexpr int64_t kMaxProgramBytes = 1 << 20;
inline constexpr int kMaxNesting = 1000;  // Of operators and brackets in one expression.
inline constexpr int kMaxNodes = 100'000;
inline constexpr int kMaxBlockDepth = 100;             // Of calls, loops, branches and imports within each other.
inline constexpr int64_t kMaxIterations = 1 << 16;     // Of one loop.
inline constexpr int64_t kMaxExpandedBytes = 8 << 20;  // Of a program with its loops and calls written out.
inline constexpr int kMaxDims = 256;
inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;        // Of a tensor, and the largest size of a dim.
inline constexpr int64_t kMaxCaseElements = int64_t{1} << 31;    // Of a tensor whose values are made.
inline constexpr int64_t kMaxLoadedElements = int64_t{1} << 26;  // Of a tensor from a checkpoint.
inline constexpr int64_t kMaxSteps = int64_t{1} << 31;
inline constexpr int kMaxLiteralDigits = 1100;  // Every double can be written out in full.
inline constexpr int kMaxLiteralExponent = 1100;
inline constexpr int kMaxFormulaTerms = 256;
inline constexpr int64_t kMaxSizeTrials = 1 << 22;   // Ranges of sizes tried for one program or case file.
inline constexpr int64_t kMaxJsonBytes = 256 << 20;  // Of a file of tensor declarations, or of a machine.
inline constexpr int64_t kMaxJsonObjects = 200'000;  // And lists.
inline constexpr int kMaxJsonKeys = 1000;            // Of one object.
inline constexpr int kMaxChips = 256;

}  // namespace tpcheck
