#pragma once

#include <cstdint>

namespace tpcheck {

// A tensor's error after some number of steps.
struct DriftPoint {
  int64_t step = 0;
  double error = 0;
  double rms = 0;
  bool is_certain = true;  // Otherwise the reference was wide, and the errors are only lower bounds.
};

}  // namespace tpcheck
