#include "kernels/cuda/user/template_sizes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "program/dim_index.h"
#include "program/launch.h"
#include "program/size_space.h"

namespace tpcheck::cuda {
namespace {

// A size that was not prepared for brings this many of its neighbours along.
constexpr int64_t kNeighbours = 16;

// Those that decide which templates are needed.
std::vector<int> template_dims(const Program& program, bool with_conditions) {
  std::vector<Formula> formulas;
  for (const Launch& launch : program.launches) {
    if (!launch.names_template()) continue;
    formulas.insert(formulas.end(), launch.name_values.begin(), launch.name_values.end());
    if (launch.when && with_conditions) formulas.push_back(*launch.when);
  }
  return dims_in(formulas);
}

}  // namespace

std::vector<Sizes> sample_of_sizes(const Program& program) {
  constexpr int64_t kLeading = 40;
  constexpr size_t kMostSizes = 1 << 13;
  std::vector<Sizes> sample = {program.largest_sizes()};
  for (const int index : template_dims(program, true)) {
    const Dim& dim = program.dims[index];
    std::set<int64_t> places = {dim.count() - 1};
    for (int64_t place = 0; place < std::min(kLeading, dim.count()); ++place) places.insert(place);
    for (int64_t power = 1; power < dim.largest(); power *= 2)
      places.insert({index_near(dim, power), index_near(dim, power + 1)});
    if (sample.size() * places.size() > kMostSizes) continue;
    for (Sizes& sizes : std::exchange(sample, {})) {
      for (const int64_t place : places) {
        sizes[index] = dim.size(place);
        sample.push_back(sizes);
      }
    }
  }
  return sample;
}

std::vector<Sizes> neighbourhood(const Program& program, const Sizes& sizes) {
  const std::vector<int> dims = template_dims(program, false);
  if (dims.empty()) return {sizes};
  const int index = std::ranges::max(dims, {}, [&](int dim) { return program.dims[dim].count(); });
  const Dim& dim = program.dims[index];
  const int64_t first = index_near(dim, sizes[index]) / kNeighbours * kNeighbours;
  std::vector<Sizes> all = {sizes};
  for (int64_t place = first; place < std::min(first + kNeighbours, dim.count()); ++place)
    all.emplace_back(sizes)[index] = dim.size(place);
  return all;
}

}  // namespace tpcheck::cuda
