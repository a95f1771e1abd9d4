#pragma once

#include <map>
#include <memory>
#include <vector>

#include "device/device.h"
#include "kernels/cuda/user/buffers.h"

namespace tpcheck {
class TritonSource;
}

namespace tpcheck::cuda {

// The Triton kernels of a program. Each case compiles what Triton's JIT would for its arguments. Safe to share between
// threads.
class TritonKernels {
 public:
  // Throws InputError for a source that cannot be read and for a launch that names no kernel, and Unsupported without
  // Python or Triton.
  TritonKernels(const Program& program, const Device::Properties& device);
  ~TritonKernels();

  // The call that the schedule takes next. Throws InputError for a launch that Triton refuses.
  KernelCall call(const Launch& launch, const Case& input, Buffers& buffers, Schedule& schedule) const;

 private:
  const Program& program_;
  Device::Properties device_;
  std::vector<std::unique_ptr<TritonSource>> sources_;
  std::map<std::string, TritonSource*> homes_;  // By the kernel's name.
};

}  // namespace tpcheck::cuda
