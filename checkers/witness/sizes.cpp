#include "checkers/witness/sizes.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "checkers/witness/cost.h"
#include "program/dim_index.h"
#include "program/launch.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

constexpr double kOrdinaryCase = 1e5;
constexpr double kLongCase = 1e6;
constexpr double kCostOfUnseenStep = 4;

// On both sides of the sizes of vectors, warps and tiles.
constexpr std::array<int64_t, 6> kSmallSizes = {2, 3, 4, 5, 7, 8};
constexpr std::array<int64_t, 16> kRaggedSizes = {15, 17, 31, 32, 33, 47, 63, 64, 65, 96, 127, 128, 129, 200, 255, 257};

// One index into each dim's sizes.
using Choice = std::vector<int64_t>;

Sizes sizes_of(const Program& program, const Choice& choice) {
  Sizes sizes;
  for (size_t i = 0; i < choice.size(); ++i) sizes.push_back(program.dims[i].size(choice[i]));
  return sizes;
}

// A launch that ends in `once` cannot stop early, and each of its steps is judged from a state that is not seen.
double least_cost(const Program& program, const Sizes& sizes) {
  const double steps = runs_steps_at_once(program, sizes) ? kCostOfUnseenStep * program.steps->value(sizes).nearest : 1;
  return case_cost(program, sizes) * steps;
}

// Halves the largest dim, and `spared` last, until the case costs at most `limit` or nothing can shrink.
Sizes within_cost(const Program& program, Choice choice, double limit, int spared = -1) {
  Sizes sizes = sizes_of(program, choice);
  for (; least_cost(program, sizes) > limit; sizes = sizes_of(program, choice)) {
    const auto weight = [&](int dim) { return choice[dim] == 0 ? 0 : dim == spared ? 1 : 1 + sizes[dim]; };
    int largest = -1;
    for (int dim = 0; dim < std::ssize(choice); ++dim)
      largest = weight(dim) > (largest < 0 ? 0 : weight(largest)) ? dim : largest;
    if (largest < 0) break;
    choice[largest] /= 2;
  }
  return sizes;
}

Choice last_choice(const Program& program) {
  Choice choice;
  for (const Dim& dim : program.dims) choice.push_back(dim.count() - 1);
  return choice;
}

// The sizes that the error of `root` depends on: the lengths of its sums, and the dims that it reads as numbers.
std::vector<double> lengths_that_matter(const Program& program, NodeId root, const Sizes& sizes) {
  std::vector<double> lengths;
  for (const NodeId id : schedule(program, {root})) {
    const Node& node = program.nodes[id];
    const auto add = [&](const Formula& length) { lengths.push_back(length.value(sizes).lo); };
    const auto shape = [&](int operand) { return program.nodes[node.operands[operand]].shape; };
    const auto of_node = [&]<class Op>(const Op& operation) {
      if constexpr (std::same_as<Op, op::Reduce>) add(shape(0)[operation.axis]);
      if constexpr (std::same_as<Op, op::Matmul> || std::same_as<Op, op::Normalize>) add(shape(0).back());
      if constexpr (std::same_as<Op, op::Attention>) std::for_each_n(shape(1).rbegin(), 2, add);
      if constexpr (std::same_as<Op, op::Iota>) add(node.shape[0]);
      if constexpr (std::same_as<Op, op::DimValue>) add(sizes[operation.dim]);
      if constexpr (std::same_as<Op, op::Leaf>) {
        if (const auto& range = program.tensors[operation.tensor].range)
          std::ranges::for_each(std::array{range->lo, range->hi}, add);
      }
    };
    std::visit(of_node, node.operation);
  }
  return lengths;
}

}  // namespace

std::vector<Sizes> worst_sizes(const Program& program, NodeId node, double limit) {
  constexpr std::array<int64_t, 2> kOtherSizes = {16, 1};  // Each selects other kernels.
  const std::vector<double> longest = lengths_that_matter(program, node, program.largest_sizes());
  std::vector<Sizes> all;
  for (const int64_t small : kOtherSizes) {
    Choice choice = last_choice(program);
    for (size_t dim = 0; dim < choice.size(); ++dim) {
      Choice smaller = choice;
      smaller[dim] = index_near(program.dims[dim], small);
      if (lengths_that_matter(program, node, sizes_of(program, smaller)) == longest) choice = smaller;
    }
    all.push_back(within_cost(program, choice, limit));
  }
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

Sizes draw_sizes(const Program& program, SizeClass scale, int turn, Random& random) {
  if (scale == SizeClass::Smallest) return sizes_of(program, Choice(program.dims.size()));
  if (scale == SizeClass::Largest) return within_cost(program, last_choice(program), kLargestCase / 4);
  Choice choice;
  std::vector<int> ranged;
  for (const Dim& dim : program.dims) {
    if (dim.count() > 1) ranged.push_back(static_cast<int>(choice.size()));
    const int64_t wanted = scale == SizeClass::Ragged ? kRaggedSizes[random.below(kRaggedSizes.size())]
                                                      : kSmallSizes[random.below(kSmallSizes.size())];
    // Where the wanted size is out of a dim's range, any size near that end will do.
    const int64_t stray = wanted < dim.size(0) ? random.below(4) : wanted > dim.largest() ? -random.below(4) : 0;
    choice.push_back(std::clamp<int64_t>(index_near(dim, wanted) + stray, 0, dim.count() - 1));
  }
  if (scale != SizeClass::Long || ranged.empty()) return within_cost(program, choice, kOrdinaryCase);
  const int focus = ranged[turn % ranged.size()];
  const int64_t last = program.dims[focus].count() - 1;
  const int64_t lap = turn / std::ssize(ranged) % 3;
  choice[focus] = lap == 0 ? last : lap == 1 ? last - 1 : last - random.below(last / 2 + 1);
  return within_cost(program, choice, kLongCase, focus);
}

std::vector<int64_t> edges_up_to(int64_t last) {
  std::vector<int64_t> edges(16);
  std::iota(edges.begin(), edges.end(), 1);
  for (int64_t power = 16; power <= last; power *= 2) {
    for (const int64_t offset : {-1, 0, 1, 2, 4, 8, 16}) edges.push_back(power + offset);
    edges.push_back(power + power / 2);
  }
  return edges;
}

std::vector<Sizes> size_sweep(const Program& program, Random& random) {
  constexpr int kJointCases = 42;
  constexpr size_t kMostSweptDims = 8;
  std::vector<int> ranged;
  for (int dim = 0; dim < std::ssize(program.dims) && ranged.size() < kMostSweptDims; ++dim) {
    if (program.dims[dim].count() > 1) ranged.push_back(dim);
  }
  std::set<std::pair<double, Sizes>> by_cost;
  const auto add = [&](const auto& wanted, int spared) {
    Choice choice;
    for (int dim = 0; dim < std::ssize(program.dims); ++dim)
      choice.push_back(index_near(program.dims[dim], wanted(dim)));
    const Sizes sizes = within_cost(program, choice, kLongCase, spared);
    by_cost.emplace(case_cost(program, sizes), sizes);
  };
  for (const int focus : ranged) {
    for (const int64_t edge : edges_up_to(program.dims[focus].largest())) {
      add([&](int dim) { return dim == focus ? edge : 2 + random.below(2); }, focus);
    }
  }
  for (int turn = 0; turn < kJointCases && ranged.size() > 1; ++turn) {
    add([&](int) { return (int64_t{2} << turn % 7) * (1 + random.below(turn % 7 < 4 ? 9 : 3)); }, -1);
  }
  std::vector<Sizes> sweep;
  sweep.reserve(by_cost.size());
  for (const auto& entry : by_cost) sweep.push_back(entry.second);
  return sweep;
}

Sizes sizes_near(const Program& program, const Sizes& wanted, double limit) {
  Choice choice;
  for (size_t dim = 0; dim < wanted.size(); ++dim) choice.push_back(index_near(program.dims[dim], wanted[dim]));
  return within_cost(program, choice, limit);
}

Sizes largest_within(const Program& program, double limit) { return within_cost(program, last_choice(program), limit); }

}  // namespace tpcheck
