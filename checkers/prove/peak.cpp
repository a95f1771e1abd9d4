#include "checkers/prove/peak.h"

#include <set>

#include "checkers/prove/bounding.h"
#include "program/dim_index.h"

namespace tpcheck {
namespace {

constexpr double kPeakEffort = 3e5;  // In cells.
constexpr int kPasses = 2;
constexpr double kNearlyThePeak = 1.002;

// Indices of a dim's ends, and of its sizes at and just below each power of two, where kernels change.
std::set<int64_t> edges_of(const Dim& dim) {
  std::set<int64_t> edges = {0, dim.count() - 1};
  for (int64_t power = 4; power <= dim.largest(); power *= 2) {
    edges.insert({index_near(dim, power), std::max<int64_t>(index_near(dim, power) - 1, 0)});
  }
  return edges;
}

}  // namespace

// One dim at a time, with the others held.
std::optional<Sizes> peak_sizes(const Plan& plan, int tensor) {
  const Program& program = plan.program;
  if (program.steps || std::ranges::all_of(program.dims, [](const Dim& dim) { return dim.count() == 1; }))
    return std::nullopt;
  const NodeId node = program.tensors[tensor].node;
  const Givens givens = {constants_of(program)};
  double effort = kPeakEffort;
  const auto error_of = [&](const Region& region) {
    const Bounding bounding = bound_region(plan, givens, region, {node});
    effort -= bounding.cost();
    return bounding.facts.at(node).error;
  };
  for (const auto& entry : givens.constants) {
    if (static_cast<double>(entry.second.size()) > kPeakEffort / 10) return std::nullopt;
  }

  Region peak = at_largest_sizes(whole_region(program));
  double most = error_of(peak);
  if (most == kInfinity) return std::nullopt;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t dim = 0; dim < peak.dims.size(); ++dim) {
      for (const int64_t index : edges_of(program.dims[dim])) {
        if (effort <= 0 || index == peak.dims[dim].lo) continue;
        Region other = peak;
        other.dims[dim] = {index, index};
        const double error = error_of(other);
        // Dims shrink only at the end, as one that is idle now may matter once another has moved.
        const bool shrinks = pass + 1 == kPasses && index < peak.dims[dim].lo;
        if (shrinks ? error * kNearlyThePeak >= most : error > most * kNearlyThePeak) peak = other;
        most = std::max(most, peak.dims[dim].lo == index ? error : 0);
      }
    }
  }
  return peak.largest_sizes(program);
}

}  // namespace tpcheck
