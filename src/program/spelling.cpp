#include "program/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace tpcheck {
namespace {

constexpr size_t kMaxSuggestions = 3;
constexpr size_t kMaxWordLength = 256;

// Levenshtein's, ignoring case, with a swap of neighbours as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) == std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> previous = row;
  std::vector<size_t> before = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

// Checkpoints of one model often differ by a prefix such as "transformer.".
bool adds_prefix(std::string_view longer, std::string_view shorter) {
  return longer.ends_with("." + std::string(shorter));
}

}  // namespace

std::string suggestion(std::string_view word, const std::vector<std::string>& names) {
  if (word.size() > kMaxWordLength) return "";
  size_t least = (word.size() + 1) / 3;
  std::vector<std::string> nearest;
  for (const std::string& name : names) {
    const size_t distance = adds_prefix(name, word) || adds_prefix(word, name) ? 0 : edit_distance(word, name);
    if (distance > least) continue;
    if (distance < least) nearest.clear();
    least = distance;
    if (nearest.size() < kMaxSuggestions && (nearest.empty() || nearest.back() != name)) nearest.push_back(name);
  }
  return nearest.empty() ? "" : fmt::format("; did you mean `{}`?", fmt::join(nearest, "` or `"));
}

}  // namespace tpcheck
