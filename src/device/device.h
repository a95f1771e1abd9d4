#pragma once

#include <array>
#include <memory>
#include <string>

#include "device/job.h"

namespace tpcheck {

// A job on a device, where its buffers stay from step to step.
class Execution {
 public:
  virtual ~Execution() = default;

  // Stops at the first call that has findings, after which no step may follow.
  virtual StepResult step(const StepRequest& request) = 0;
  // Later steps report to it, where the device can tell. It must outlive them.
  virtual void inspect(ptx::Inspection&) {}
};

// Something that runs PTX.
class Device {
 public:
  struct Properties {
    ptx::Architecture architecture = ptx::Architecture::Sm90;  // What to compile for.
    uint32_t max_shared_bytes = 0;                             // For one block, after opting in.
    bool is_executor = false;
    bool is_later_device = false;  // Than `architecture`, whose own instructions it then lacks.
  };

  virtual ~Device() = default;

  virtual Properties properties() const = 0;
  // The job and the device must outlive the execution. Safe to call from several threads.
  virtual std::unique_ptr<Execution> start(const Job& job) const = 0;
};

// The CPU executor.
std::unique_ptr<Device> make_executor(ptx::Architecture architecture);

// The first GPU of the CUDA driver in `library`. Throws Unsupported, with the reason, where there is none to use.
std::unique_ptr<Device> open_gpu(const std::string& library = "libcuda.so.1");

// `name` is sm_80, sm_89, sm_90 or gpu. Throws InputError for any other.
std::unique_ptr<Device> open_device(const std::string& name);

// From the oldest.
inline constexpr std::array kDeviceArchitectures = {ptx::Architecture::Sm80, ptx::Architecture::Sm89,
                                                    ptx::Architecture::Sm90};

// 80 for sm_80.
int compute_capability(ptx::Architecture architecture);

}  // namespace tpcheck
