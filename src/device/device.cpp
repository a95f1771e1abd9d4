#include "device/device.h"

#include <fmt/core.h>

namespace tpcheck {

using ptx::Architecture;

int compute_capability(Architecture architecture) {
  switch (architecture) {
    case Architecture::Sm80: return 80;
    case Architecture::Sm89: return 89;
    case Architecture::Sm90: return 90;
  }
  TPCHECK_UNREACHABLE();
}

std::unique_ptr<Device> open_device(const std::string& name) {
  if (name == "gpu") return open_gpu();
  for (const Architecture architecture : kDeviceArchitectures) {
    if (name == fmt::format("sm_{}", compute_capability(architecture))) return make_executor(architecture);
  }
  throw InputError({}, fmt::format("there is no CUDA target `{}`; they are sm_80, sm_89, sm_90 and gpu", name));
}

}  // namespace tpcheck
