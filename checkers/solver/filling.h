#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace tpcheck {

// Some positions along an axis: the first and the last of each run, ascending.
using Runs = std::vector<std::pair<int64_t, int64_t>>;

// One value for a part of a tensor.
struct Patch {
  int tensor = 0;
  int64_t step = 0;
  std::vector<Runs> part;  // For each axis.
  double value = 0;

  bool operator==(const Patch&) const = default;
};

// Values for some of the tensors that vary, by index into `Program::tensors`.
struct Filling {
  Filling() = default;
  Filling(std::map<int, double> values) : values(std::move(values)) {}

  std::map<int, double> values;  // For all the elements of a tensor, at every step,
  std::vector<Patch> patches;    // but for these. A later one covers an earlier.
  int64_t steps = 0;             // To take, or 0 for a few.

  bool operator==(const Filling&) const = default;
};

}  // namespace tpcheck
