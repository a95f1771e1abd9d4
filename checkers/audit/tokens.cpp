#include "checkers/audit/tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/files.h"
#include "core/stray_text.h"
#include "numeric/random.h"

namespace tpcheck::auditing {

std::vector<int64_t> read_tokens(const std::filesystem::path& path) {
  constexpr std::string_view kBetween = " \t\r\n,[]";
  const std::string whole = read_file(path, "a file of tokens", 1 << 20);
  const std::string_view text = std::string_view(whole).substr(whole.starts_with("\xef\xbb\xbf") ? 3 : 0);
  const bool has_nul = text.find('\0') != std::string::npos;
  std::vector<int64_t> tokens;
  for (size_t at = text.find_first_not_of(kBetween), end = 0; at != std::string::npos;
       at = text.find_first_not_of(kBetween, end)) {
    const auto refuse = [&](const std::string& cause) {
      throw InputError({path.string(), 1 + static_cast<int>(std::ranges::count(text.substr(0, at), '\n'))}, cause);
    };
    if (text.substr(end, at - end).find(']') != std::string::npos)
      refuse("there are several lists, and an audit takes one prompt");
    end = std::min(text.find_first_of(kBetween, at), text.size());
    const auto [stop, error] = std::from_chars(text.data() + at, text.data() + end, tokens.emplace_back());
    if (has_nul) refuse("the file is not UTF-8 text");
    if (error != std::errc() || stop != text.data() + end || tokens.back() < 0)
      refuse(fmt::format("`{:.40}` is not a token id: give whole numbers from 0, between blanks or commas{}",
                         text.substr(at, end - at), stray_remark({stop, text.data() + end})));
    if (std::ssize(tokens) > kMaxTokens) refuse(fmt::format("an audit is limited to {} tokens", kMaxTokens));
  }
  if (tokens.empty()) throw InputError({path.string()}, "the file has no token ids");
  return tokens;
}

std::vector<int64_t> default_tokens(int64_t count, int64_t vocabulary, uint64_t seed) {
  // The first ids are often bytes and control tokens.
  const int64_t first = std::min<int64_t>(256, vocabulary / 8);
  Random random(seed, "tokens");
  std::vector<int64_t> tokens(count);
  for (int64_t i = 0, half = (count + 1) / 2; i < count; ++i) {
    const int64_t reach = int64_t{1} << random.below(std::bit_width(static_cast<uint64_t>(vocabulary - first)));
    tokens[i] = i < half ? first + (reach - 1 + random.below(reach)) % (vocabulary - first) : tokens[i - half];
  }
  return tokens;
}

}  // namespace tpcheck::auditing
