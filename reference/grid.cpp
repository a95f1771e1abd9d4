#include "reference/grid.h"

#include <numeric>

namespace tpcheck {

Extents extents_of(const Shape& shape) {
  Extents extents;
  for (const int64_t length : shape) extents.push_back({length, length});
  return extents;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  std::transform(other.rbegin(), other.rend(), result.rbegin(), result.rbegin(),
                 [](int64_t x, int64_t y) { return std::max(x, y); });
  return result;
}

Shape broadcast_strides(const Shape& from, const Shape& to) {
  Shape strides(to.size(), 0);
  int64_t stride = 1;
  for (size_t back = 1; back <= from.size(); ++back) {
    const int64_t length = from[from.size() - back];
    if (length > 1) strides[to.size() - back] = stride;
    stride *= length;
  }
  return strides;
}

std::vector<int64_t> broadcast_sources(const Shape& from, const Shape& to) {
  std::vector<int64_t> own(element_count(from));
  std::iota(own.begin(), own.end(), 0);
  if (from == to) return own;
  std::vector<int64_t> sources(element_count(to));
  copy_strided(own.data(), to, broadcast_strides(from, to), 0, std::ssize(sources), sources.data());
  return sources;
}

}  // namespace tpcheck
