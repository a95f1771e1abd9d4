#include "checkers/prove/bounding.h"

#include "checkers/rules/rules.h"
#include "core/overloaded.h"
#include "numeric/random.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

constexpr double kMostCells = 0x1p20;
constexpr double kCellsPerNode = 40;

// The values of a type within a range whose ends it holds.
Enclosure values_in(Range range, Scalar type) {
  const Format& format = format_of(type);
  const int specials = (range.lo == -kInfinity ? kMinusInfinity : 0) | (range.hi == kInfinity ? kPlusInfinity : 0);
  // An i64 may lie beyond the double that stands for its range's end.
  const auto outward = [&](double end, double (*next)(double)) {
    return type == Scalar::I64 && std::abs(end) >= 0x1p53 ? next(end) : end;
  };
  const Enclosure reals = between(outward(std::max(range.lo, format.lowest), next_down),
                                  outward(std::min(range.hi, format.highest), next_up));
  return between(reals.lo, reals.hi, has_reals(reals) ? spacing_exponent(type, mignitude(reals)) : 0, specials);
}

bool is_random(const Data& data) {
  return std::holds_alternative<data::Uniform>(data) || std::holds_alternative<data::Normal>(data);
}

bool range_varies(const Program& program, const TensorDecl& tensor) {
  if (!tensor.range) return false;
  SizeBox box;
  for (const Dim& dim : program.dims) box.push_back({dim.size(0), dim.size(dim.count() - 1)});
  const auto varies = [&](const Formula& end) {
    const Range all = end.range(box);
    const Range one = end.range(box_of(program.largest_sizes()));
    return all.lo != one.lo || all.hi != one.hi;
  };
  return varies(tensor.range->lo) || varies(tensor.range->hi);
}

// Random data is clipped to the declared range.
Range data_range(const Data& data, Range declared, Scalar type, const Tensor& sample) {
  const auto clipped = [&](double lo, double hi) {
    return Range{std::clamp(round_to(lo, type, Direction::Down, true), declared.lo, declared.hi),
                 std::clamp(round_to(hi, type, Direction::Up, true), declared.lo, declared.hi)};
  };
  if (type == Scalar::Bool) return declared;
  return std::visit(Overloaded{
                        [&](const data::Constant&) {
                          return Range{sample.value(0), sample.value(0)};
                        },
                        [&](const data::Uniform& uniform) { return clipped(uniform.lo, uniform.hi); },
                        [&](const data::Normal& normal) {
                          const double reach = Random::kNormalLimit * normal.deviation;
                          return clipped(normal.mean - reach, normal.mean + reach);
                        },
                        [&](const auto&) { return declared; },
                    },
                    data);
}

Bound leaf_bound(const Program& program, int index, const Case& constants, const Region& region, const Scope& scope) {
  const TensorDecl& tensor = program.tensors[index];
  const Extents extents = scope.extents(tensor.shape);
  Range range = value_range(tensor, scope.box);
  if (!tensor.varies()) {
    const Tensor& values = constants.values.at(index);
    const auto is_its_length = [](Extent extent, int64_t length) { return extent == Extent{length, length}; };
    // Random values are clipped to their range, so they change with the sizes if it does.
    const bool is_steady = !is_random(*tensor.data) || !range_varies(program, tensor);
    if (is_steady && !std::holds_alternative<data::Constant>(*tensor.data) &&
        std::equal(extents.begin(), extents.end(), values.shape().begin(), is_its_length)) {
      const auto original = constants.ideals.find(index);
      if (original == constants.ideals.end()) return rules::leaf_bound(reference::enclose(values), std::nullopt);
      return rules::leaf_bound(reference::enclose(values), reference::enclose(original->second));
    }
    if (is_steady) range = data_range(*tensor.data, range, tensor.type.type, values);
  } else if (const auto part = region.inputs.find(index); part != region.inputs.end()) {
    // Where the part misses the range at these sizes, any of the range will do.
    range = {std::clamp(part->second.lo, range.lo, range.hi), std::clamp(part->second.hi, range.lo, range.hi)};
  }
  return rules::leaf_bound(Grid<Enclosure>::uniform(extents, values_in(range, tensor.type.type)), std::nullopt);
}

}  // namespace

Bounding bound_region(const Plan& plan, const Case& constants, const Region& region, const std::vector<NodeId>& nodes) {
  const Scope scope = {region.box(plan.program), kMostCells};
  Bounding result;
  result.bounds = walk<Bound>(plan.program, nodes, [&](NodeId id, const auto& bounds) {
    const auto* leaf = std::get_if<op::Leaf>(&plan.program.nodes[id].operation);
    Bound bound = leaf ? leaf_bound(plan.program, leaf->tensor, constants, region, scope)
                       : rules::apply(plan, id, bounds, scope, rules::Purpose::Proof);
    result.facts[id] = {hull_of(bound.computed.cells()), hull_of(bound.drift.cells()).absolute.value};
    result.costs[id] = kCellsPerNode + static_cast<double>(bound.computed.size());
    return bound;
  });
  return result;
}

}  // namespace tpcheck
