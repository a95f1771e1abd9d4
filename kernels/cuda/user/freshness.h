#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/schedule.h"

namespace tpcheck::cuda {

// Follows the touches of one run, to find a launch that reads a quantized activation which is out of date.
class Freshness {
 public:
  // Both must outlive it.
  Freshness(const Program& program, const Schedule& schedule);

  // Takes the touches of the next step, and returns its first such launch.
  std::optional<Finding> step(const std::vector<CallTouches>& touches);

 private:
  // One launch of the run.
  struct Moment {
    int64_t step = 0;
    size_t call = 0;

    bool operator<(const Moment& other) const { return std::pair(step, call) < std::pair(other.step, other.call); }
  };

  // The latest launches that did each thing to one activation.
  struct History {
    std::optional<Moment> wrote;
    std::optional<Moment> wrote_plain;
    // While it holds what tpcheck filled it with:
    std::optional<Moment> read_fill;
    std::optional<Moment> skipped;  // It took the activation and read the tensor, but wrote nothing at all.
  };

  std::optional<Finding> follow(const Activation& activation, History& history, const CallTouches& touches) const;
  std::optional<Finding> follow_fill(const Activation& activation, History& history, const CallTouches& touches) const;
  std::string describe(const Moment& moment) const;
  Finding finding(FindingKind kind, const Activation& activation, const Moment& at, std::string message) const;

  const Program& program_;
  const Schedule& schedule_;
  std::vector<History> histories_;  // One for each activation.
  int64_t step_ = 0;
};

}  // namespace tpcheck::cuda
