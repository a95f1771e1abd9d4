#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace tpcheck::auditing {

inline constexpr int64_t kDefaultTokens = 64;
inline constexpr int64_t kMaxTokens = 4096;

// Ids between blanks or commas, perhaps in brackets. Throws InputError.
std::vector<int64_t> read_tokens(const std::filesystem::path& path);

// Drawn by Zipf's law, as tokenizers give frequent tokens low ids. The second half repeats the first, which a model
// can predict.
std::vector<int64_t> default_tokens(int64_t count, int64_t vocabulary, uint64_t seed);

}  // namespace tpcheck::auditing
