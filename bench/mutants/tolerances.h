#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "device/target.h"

namespace tpcheck::bench {

inline constexpr std::array<std::string_view, 3> kToleranceNames = {"assert_close", "NMSE", "2x rule"};

// The values of each output and state, over all steps. Nothing if the kernels did not finish.
using Results = std::vector<std::vector<double>>;
std::optional<Results> results_of(const Program& program, const Target& target, const Case& input);

// The usual tests of a kernel, each on its usual data at a small, a ragged and the largest size.
class Tolerances {
 public:
  // A limit that the `correct` kernels do not meet is widened to twice what they need, as its user would.
  Tolerances(const Program& program, const Target& correct);

  // A fault in execution counts for all three, though a GPU would often let it through.
  std::array<bool, 3> reject(const Target& target) const;
  std::array<bool, 3> were_widened() const { return widened_; }

 private:
  struct Test {
    size_t tolerance;
    Case input;
    Results ideal;
    std::vector<double> limits;  // For each result.
  };

  double score(const Test& test, size_t result, const std::vector<double>& values) const;

  const Program& program_;
  std::array<Program, 2> with_data_;  // Normal, and uniform.
  std::vector<Scalar> types_;
  std::vector<Test> tests_;
  std::array<bool, 3> widened_{};
};

}  // namespace tpcheck::bench
