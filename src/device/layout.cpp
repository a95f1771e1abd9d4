#include "device/layout.h"

#include <algorithm>
#include <numeric>

namespace tpcheck {
namespace {

struct Axis {
  int64_t length;
  int64_t step;
  int64_t packed_step;
};

// Those that are longer than 1, the largest step first.
std::vector<Axis> axes_in_memory(const Layout& layout) {
  const Shape packed = Layout::packed(layout.shape, 1).steps;
  std::vector<Axis> axes;
  for (size_t i = 0; i < layout.shape.size(); ++i) {
    if (layout.shape[i] > 1) axes.push_back({layout.shape[i], layout.steps[i], packed[i]});
  }
  std::ranges::sort(axes, std::greater(), &Axis::step);
  return axes;
}

// Calls `visit(place, index, count)` for each run of units that are neighbours both ways, in the order of their places.
template <class Visit>
void visit_runs(std::span<const Axis> axes, int64_t place, int64_t index, const Visit& visit) {
  if (axes.empty()) return visit(place, index, 1);
  const Axis& axis = axes[0];
  if (axes.size() == 1 && axis.step == 1 && axis.packed_step == 1) return visit(place, index, axis.length);
  for (int64_t i = 0; i < axis.length; ++i)
    visit_runs(axes.subspan(1), place + i * axis.step, index + i * axis.packed_step, visit);
}

// The same in bytes.
template <class Visit>
void visit_runs(const Layout& layout, const Visit& visit) {
  visit_runs(axes_in_memory(layout), layout.offset, 0, [&](int64_t place, int64_t index, int64_t count) {
    visit(place * layout.unit_bytes, index * layout.unit_bytes, count * layout.unit_bytes);
  });
}

}  // namespace

Layout Layout::packed(Shape shape, int64_t unit_bytes) {
  Shape steps(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), steps.rbegin(), int64_t{1}, std::multiplies());
  return {std::move(shape), std::move(steps), 0, unit_bytes};
}

bool Layout::is_nested() const {
  std::vector<Axis> axes = axes_in_memory(*this);
  std::ranges::reverse(axes);
  int64_t covered = 1;
  for (const Axis& axis : axes) {
    if (axis.step < covered) return false;
    covered += (axis.length - 1) * axis.step;
  }
  return true;
}

int64_t Layout::used_bytes() const {
  Shape last = shape;
  for (int64_t& length : last) --length;
  return (place_of(last) + 1) * unit_bytes;
}

int64_t Layout::bytes() const {
  int64_t whole_rows = 0;
  for (size_t i = 0; i < shape.size(); ++i) whole_rows = std::max(whole_rows, shape[i] * steps[i]);
  return std::max(used_bytes(), (offset + whole_rows) * unit_bytes);
}

int64_t Layout::place_of(const Shape& coordinates) const {
  return std::inner_product(coordinates.begin(), coordinates.end(), steps.begin(), offset);
}

std::optional<int64_t> Layout::index_at(int64_t byte) const {
  int64_t rest = byte / unit_bytes - offset;
  if (rest < 0) return std::nullopt;
  int64_t index = 0;
  for (const Axis& axis : axes_in_memory(*this)) {
    if (rest / axis.step >= axis.length) return std::nullopt;
    index += rest / axis.step * axis.packed_step;
    rest %= axis.step;
  }
  return rest == 0 ? std::optional(index) : std::nullopt;
}

std::vector<ByteRange> Layout::gaps(size_t buffer_bytes) const {
  std::vector<ByteRange> gaps;
  size_t done = 0;
  const auto skip_to = [&](size_t place, size_t, size_t count) {
    if (done < place) gaps.push_back({done, place});
    done = place + count;
  };
  visit_runs(*this, skip_to);
  skip_to(buffer_bytes, 0, 0);
  return gaps;
}

std::vector<std::byte> Layout::spread(std::span<const std::byte> packed) const {
  std::vector<std::byte> buffer(bytes(), kGapByte);
  visit_runs(*this,
             [&](int64_t place, int64_t index, int64_t count) { std::copy_n(&packed[index], count, &buffer[place]); });
  return buffer;
}

std::vector<std::byte> Layout::gathered(std::span<const std::byte> buffer) const {
  std::vector<std::byte> packed(element_count(shape) * unit_bytes);
  visit_runs(*this,
             [&](int64_t place, int64_t index, int64_t count) { std::copy_n(&buffer[place], count, &packed[index]); });
  return packed;
}

}  // namespace tpcheck
