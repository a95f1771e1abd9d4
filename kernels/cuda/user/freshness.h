#pragma once

#include <map>
#include <optional>
#include <string>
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
  };

  // The fewest values that have bytes of their own in both buffers: one, or a block.
  struct Piece {
    std::optional<Moment> quantized;
    std::optional<Moment> outdated;  // Since then, the plain values have differed from those that were quantized.
  };

  // Of an activation whose tensor the launches write.
  struct Pieces {
    int64_t values = 1;  // In each.
    size_t plain_bytes = 0;
    size_t code_bytes = 0;
    std::vector<Piece> each;
    std::optional<Layout> layout;           // Of the plain values in their buffer. Here they are packed.
    std::vector<std::byte> plain;           // As it is now.
    std::vector<std::byte> quantized_from;  // As it was when each piece was quantized.
  };

  // Of an activation that tpcheck fills: the launches that did each thing since.
  struct Fill {
    std::optional<Moment> overwrote;
    std::optional<Moment> read;
    std::optional<Moment> skipped;  // It took the activation and read the tensor, but wrote nothing at all.
  };

  Pieces pieces_of(const Activation& activation) const;
  std::optional<Finding> follow(const Activation& activation, Pieces& pieces, const CallTouches& touches) const;
  std::optional<Finding> follow(const Activation& activation, Fill& fill, const CallTouches& touches) const;
  Finding stale(const Activation& activation, const Piece& piece, int64_t index, const Moment& reader) const;
  std::string describe(const Moment& moment) const;
  Finding finding(FindingKind kind, const Activation& activation, const Moment& at, std::string message) const;

  const Program& program_;
  const Schedule& schedule_;
  std::map<size_t, Pieces> pieces_;  // By index into `Schedule::activations`.
  std::map<size_t, Fill> fills_;
  int64_t step_ = 0;
};

}  // namespace tpcheck::cuda
