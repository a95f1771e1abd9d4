#include "checkers/prove/region.h"

#include <algorithm>
#include <cmath>

namespace tpcheck {
namespace {

// Numbers the values of a type in order, from 0 at zero.
int64_t ordinal(double value, Scalar type) {
  if (!is_float(type)) return static_cast<int64_t>(value);
  const auto steps = static_cast<int64_t>(encode(std::abs(value), type) >> (type == Scalar::TF32 ? 13 : 0));
  return value < 0 ? -steps : steps;
}

double value_at(int64_t ordinal, Scalar type) {
  if (!is_float(type)) return static_cast<double>(ordinal);
  const double size = decode(static_cast<uint64_t>(std::abs(ordinal)) << (type == Scalar::TF32 ? 13 : 0), type);
  return ordinal < 0 ? -size : size;
}

double steps_in(Range range, Scalar type) {
  // Doubles do not tell neighbouring i64 values apart.
  if (type == Scalar::I64 && range.hi - range.lo < 0x1p-50 * std::max(-range.lo, range.hi)) return 0;
  return static_cast<double>(static_cast<uint64_t>(ordinal(range.hi, type)) -
                             static_cast<uint64_t>(ordinal(range.lo, type)));
}

// Zero first gets a part of its own; other cuts halve the number of values.
std::pair<Range, Range> halves(Range range, Scalar type) {
  const int64_t lo = ordinal(range.lo, type);
  const int64_t hi = ordinal(range.hi, type);
  const int64_t last = lo < 0 && hi >= 0 ? -1 : lo == 0 ? 0 : lo + (hi - lo) / 2;
  return {{range.lo, value_at(last, type)}, {value_at(last + 1, type), range.hi}};
}

}  // namespace

SizeBox Region::box(const Program& program) const {
  SizeBox result;
  for (size_t i = 0; i < dims.size(); ++i)
    result.push_back({program.dims[i].size(dims[i].lo), program.dims[i].size(dims[i].hi)});
  return result;
}

SizeBox whole_box(const Program& program) {
  SizeBox box;
  for (const Dim& dim : program.dims) box.push_back({dim.size(0), dim.largest()});
  return box;
}

Region whole_region(const Program& program) {
  Region region;
  for (const Dim& dim : program.dims) region.dims.push_back({0, dim.count() - 1});
  return region;
}

Region whole_region(const Program& program, NodeId node) {
  Region region = whole_region(program);
  const SizeBox box = whole_box(program);

  enum class Reach : uint8_t { None, SameElement, AnyElement };
  std::vector<Reach> reach(program.nodes.size(), Reach::None);
  reach[node] = Reach::SameElement;
  for (NodeId id = node; id >= 0; --id) {
    const Node& own = program.nodes[id];
    if (reach[id] == Reach::None) continue;
    const bool pointwise =
        std::holds_alternative<op::Elementwise>(own.operation) || std::holds_alternative<op::Convert>(own.operation);
    for (const NodeId operand : own.operands)
      reach[operand] = std::max(reach[operand], pointwise ? reach[id] : Reach::AnyElement);
    const auto* leaf = std::get_if<op::Leaf>(&own.operation);
    if (!leaf) continue;
    const TensorDecl& tensor = program.tensors[leaf->tensor];
    if (!tensor.varies() || tensor.role == Role::State || tensor.blocks) continue;
    const bool single = std::all_of(own.shape.begin(), own.shape.end(),
                                    [&](const Formula& length) { return length.extent(box).hi == 1; });
    if (single || reach[id] == Reach::SameElement) region.inputs[leaf->tensor] = value_range(tensor, box);
  }
  return region;
}

std::optional<std::pair<Region, Region>> split(const Program& program, const Region& region) {
  std::optional<std::pair<Region, Region>> parts;
  double most = 0;
  for (const auto& [tensor, range] : region.inputs) {
    const Scalar type = program.tensors[tensor].type.type;
    if (steps_in(range, type) <= most) continue;
    most = steps_in(range, type);
    parts.emplace(region, region);
    std::tie(parts->first.inputs[tensor], parts->second.inputs[tensor]) = halves(range, type);
  }
  for (size_t i = 0; i < region.dims.size(); ++i) {
    const Extent indices = region.dims[i];
    if (static_cast<double>(indices.hi - indices.lo) <= most) continue;
    most = static_cast<double>(indices.hi - indices.lo);
    // Bounds depend on the ratio of a dim's ends.
    const auto middle =
        static_cast<int64_t>(std::sqrt(static_cast<double>(indices.lo + 1) * static_cast<double>(indices.hi + 1)));
    const int64_t last = std::clamp(middle - 1, indices.lo, indices.hi - 1);
    parts.emplace(region, region);
    parts->first.dims[i].hi = last;
    parts->second.dims[i].lo = last + 1;
  }
  return parts;
}

}  // namespace tpcheck
