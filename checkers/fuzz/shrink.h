#pragma once

#include <atomic>

#include "checkers/fuzz/trial.h"

namespace tpcheck {

// A finding, and a trial that shows it.
struct Exhibit {
  Trial trial;
  Finding finding;
  bool is_saved = false;  // Its case is from NAME.cases.
};

// Looks for the fewest steps, the smallest sizes and the simplest values that still give a finding of the same kind in
// the same place. It counts work and not time, so the result is the same everywhere, unless `stop` is set.
Exhibit shrunk(const Plan& plan, const Target& target, Exhibit exhibit, const std::atomic<bool>& stop);

}  // namespace tpcheck
