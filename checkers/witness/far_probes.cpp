#include "checkers/witness/far_probes.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "checkers/solver/bisection.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/probes.h"
#include "data/encoded.h"
#include "program/axes.h"
#include "program/dim_index.h"
#include "program/launch.h"
#include "program/size_space.h"

namespace tpcheck {
namespace {

constexpr int64_t kSigned = int64_t{1} << 31;
constexpr size_t kMostProbes = 12;
constexpr double kNearCase = 1e6;

// With strides, that of the rows that are longest in memory, gaps included.
Shape stored_shape(const TensorDecl& tensor, const Sizes& sizes) {
  Shape shape = shape_at(tensor.shape, sizes);
  if (tensor.strides && !tensor.strides->steps.empty()) {
    const int64_t unit = tensor.blocks ? layout_of(*tensor.blocks).values : 1;
    const Shape steps = shape_at(tensor.strides->steps, sizes);
    const auto outer = std::ranges::max_element(steps) - steps.begin();
    if (shape[outer] > 1 && steps[outer] > 1 && steps[outer] < kSigned / unit && shape[outer] < kSigned)
      shape = {shape[outer], steps[outer] * unit};
  }
  return tensor.blocks ? byte_shape(*tensor.blocks, shape) : shape;
}

// The offset of the last slice along the outermost axis, where a product of an index and a stride is largest.
int64_t last_start(const Shape& shape) {
  const auto outer = std::ranges::find_if(shape, [](int64_t length) { return length > 1; });
  return outer == shape.end() ? 0 : element_count(shape) / *outer * (*outer - 1);
}

// Short rows make short blocks, and long ones a grid that CUDA accepts, so the dims are lowered in both orders.
void add_far_sizes(const Program& program, const TensorDecl& tensor, std::set<std::pair<int64_t, Sizes>>& all) {
  const int64_t width = tensor.blocks ? 1 : format_of(tensor.type.type).bytes;
  const auto add = [&](const Sizes& sizes) { all.emplace(element_count(stored_shape(tensor, sizes)) * width, sizes); };
  const Sizes largest = program.largest_sizes();
  if (element_count(stored_shape(tensor, largest)) * width <= kSigned) return;
  add(largest);
  std::vector<int> order(program.dims.size());
  std::iota(order.begin(), order.end(), 0);
  const std::vector<int> of_rows = dims_in({tensor.shape.back()});
  std::stable_partition(order.begin(), order.end(), [&](int dim) { return std::ranges::binary_search(of_rows, dim); });
  for (const int64_t offset : {kSigned / width, 2 * kSigned / width, kSigned, 2 * kSigned}) {
    const auto is_far = [&](const Sizes& sizes) { return last_start(stored_shape(tensor, sizes)) >= offset; };
    if (!is_far(largest)) continue;
    add(least_passing_sizes(program, order, is_far));
    if (offset >= kSigned) add(least_passing_sizes(program, {order.rbegin(), order.rend()}, is_far));
  }
}

// An offset that wraps must land on other values, so a period is no power of two if that can be helped.
int64_t period_of(const Dim& dim) {
  const int64_t first = index_near(dim, 3);
  for (int64_t index = first; index < dim.count() && dim.size(index) <= 3 * dim.size(first); ++index) {
    if (!std::has_single_bit(static_cast<uint64_t>(dim.size(index)))) return dim.size(index);
  }
  return dim.size(first);
}

// The dims along which the outputs repeat are folded first. Folding any other leaves only the accesses to be checked.
Sizes near_sizes(const Program& program, const Sizes& far) {
  Sizes near = far;
  for (const bool must_repeat : {true, false}) {
    for (size_t dim = 0; dim < far.size() && (must_repeat || case_cost(program, near) > kNearCase); ++dim) {
      Sizes smaller = near;
      smaller[dim] = std::min(near[dim], period_of(program.dims[dim]));
      const std::vector<bool> repeats = repeating_nodes(program, smaller, far);
      const auto is_judged = [&](const TensorDecl& tensor) {
        return tensor.role == Role::Output && repeats[tensor.node];
      };
      if (!must_repeat || std::ranges::any_of(program.tensors, is_judged)) near = smaller;
    }
  }
  return near;
}

}  // namespace

FarProbes far_probes(const Program& program, uint64_t seed) {
  std::set<std::pair<int64_t, Sizes>> all;
  for (const Launch& launch : program.launches) {
    for (const int index : launch.tensors()) add_far_sizes(program, program.tensors[index], all);
  }
  FarProbes result;
  std::vector<Probe>& probes = result.probes;
  std::set<Sizes> seen;
  for (const auto& entry : all) {
    const Sizes& far = entry.second;
    Recipe recipe = {.sizes = near_sizes(program, far), .seed = seed};
    const bool has_period = is_affordable(program, recipe.sizes);
    result.has_dropped_some |= !has_period;
    if (!seen.insert(far).second || !has_period) continue;
    for (int index = 0; index < std::ssize(program.tensors); ++index) {
      if (program.tensors[index].is_chosen()) recipe.fills[index] = {Pattern::Moderate};
    }
    if (probes.size() == kMostProbes) probes.pop_back();
    probes.push_back({recipe.sizes, 1, [near = probe_of(program, recipe), far] {
                        Case input = near.make();
                        input.far_sizes = far;
                        return input;
                      }});
  }
  return result;
}

}  // namespace tpcheck
