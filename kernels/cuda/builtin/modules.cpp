#include "kernels/cuda/builtin/modules.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace tpcheck::cuda {

const ptx::Module& builtin_module(std::string_view family) {
  static std::mutex mutex;
  static std::map<std::string_view, ptx::Module> modules;
  const std::scoped_lock lock(mutex);
  if (const auto parsed = modules.find(family); parsed != modules.end()) return parsed->second;

  const std::span<const EmbeddedPtx> families = embedded_ptx();
  const auto source = std::ranges::find(families, family, &EmbeddedPtx::family);
  TPCHECK_ASSERT(source != families.end());
  return modules.try_emplace(source->family, std::string(source->text), "").first->second;
}

}  // namespace tpcheck::cuda
