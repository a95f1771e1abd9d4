#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tpcheck {

// "; did you mean `x`?" for the names nearest to `word`, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& names);

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

}  // namespace tpcheck
