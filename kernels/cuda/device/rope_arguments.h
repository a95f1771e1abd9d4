#pragma once

#include "kernels/cuda/device/arguments.h"

namespace tpcheck::cuda {

// For each pair of a row: `walk` goes over the first elements, the positions and the frequencies.
struct RopeArguments {
  Walk walk;
  Array results[2];
  Array operands[2];
  Array positions;
  Array frequencies;
};

}  // namespace tpcheck::cuda
