#include "checkers/prove/region.h"

#include <algorithm>
#include <cmath>

#include "checkers/rules/chain/chain.h"
#include "checkers/rules/chain/source.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using rules::ordinal;
using rules::value_at;

double steps_in(Range range, Scalar type) {
  // Doubles do not tell neighbouring i64 values apart.
  if (type == Scalar::I64 && range.hi - range.lo < 0x1p-50 * std::max(-range.lo, range.hi)) return 0;
  return rules::steps_between(range.lo, range.hi, type);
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

Sizes Region::largest_sizes(const Program& program) const {
  Sizes sizes;
  for (const Extent extent : box(program)) sizes.push_back(extent.hi);
  return sizes;
}

Region at_largest_sizes(Region region) {
  for (Extent& indices : region.dims) indices.lo = indices.hi;
  return region;
}

Region whole_region(const Program& program) {
  Region region;
  for (const Dim& dim : program.dims) region.dims.push_back({0, dim.count() - 1});
  return region;
}

Region whole_region(const Program& program, NodeId node) {
  Region region = whole_region(program);
  const SizeBox box = whole_box(program);
  std::vector<NodeId> inner;
  for (const NodeId id : rules::pointwise_reach(program, node)) {
    if (!rules::is_pointwise(program.nodes[id]) && !program.nodes[id].operands.empty()) inner.push_back(id);
  }
  for (const NodeId id : schedule(program, inner)) {
    const Node& own = program.nodes[id];
    const auto* leaf = std::get_if<op::Leaf>(&own.operation);
    if (!leaf) continue;
    const TensorDecl& tensor = program.tensors[leaf->tensor];
    if (!tensor.is_chosen() || tensor.role == Role::State || tensor.blocks) continue;
    if (std::ranges::all_of(own.shape, [&](const Formula& length) { return length.extent(box).hi == 1; }))
      region.inputs[leaf->tensor] = value_range(tensor, box);
  }
  return region;
}

std::optional<std::pair<Region, Region>> split(const Program& program, const Region& region,
                                               const std::set<size_t>& idle_dims) {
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
    if (idle_dims.contains(i) || static_cast<double>(indices.hi - indices.lo) <= most) continue;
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
