#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "kernels/rdu/machine/transfer.h"

namespace tpcheck::rdu {

// What a kernel asks of a chip.
struct Demand {
  std::string kernel;
  int64_t jobs = 0;  // That units can take side by side.
  Bytes of_unit;
};

// A rounding of the machine's own that changed a partial sum.
struct Lapse {
  std::string_view deed;  // "spills"
  Rounding rounding;
  double before = 0;
  double after = 0;
};

// One node's kernel, with its operands and its result. A rehearsal has no values, and runs no job: it finds the demand.
class Stage {
 public:
  // Takes a unit's memory, and returns what does one job with it.
  template <class Job>
  using Kernel = std::function<std::function<void(const Job&)>(Unit&)>;

  Stage(const Program& program, NodeId id, const Rdu& rdu, const Sizes& sizes, bool is_rehearsal, uint64_t seed = 0);

  const Program& program;
  const NodeId id;
  const Rdu& rdu;
  const Sizes& sizes;
  const bool is_rehearsal;
  const Shape shape;
  Scalar type;  // Of the result's buffer.
  std::vector<View> operands;
  Demand demand;

  int side() const { return rdu.machine.tile; }

  // Either makes the result's buffer.
  Sink result();
  std::byte* encoded_result(const Encoding& encoding);
  Tensor finish();

  // Spreads jobs over the units. `work` is about the number of operations in one.
  void spread(int64_t jobs, int64_t work, const Kernel<int64_t>& kernel);
  // One job for each window of this height and width, with about `work` operations for each element.
  void for_each_window(const Area& area, int height, int width, int64_t work, const Kernel<Window>& kernel);
  void for_each_tile(const Area& area, const Kernel<Window>& kernel) {
    for_each_window(area, side(), side(), 1, kernel);
  }

  // Of those that the product does not declare, keeps the lapse of the earliest job.
  void note(int64_t job, const Lapse& lapse);
  std::optional<Lapse> lapse() const { return lapse_ ? std::optional(lapse_->second) : std::nullopt; }

 private:
  uint64_t seed_;
  std::vector<std::byte> bytes_;
  std::optional<Encoding> encoding_;
  std::mutex mutex_;
  std::optional<std::pair<int64_t, Lapse>> lapse_;
};

}  // namespace tpcheck::rdu
