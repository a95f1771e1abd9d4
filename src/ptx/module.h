#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "numeric/vectorized.h"
#include "ptx/kernel.h"
#include "ptx/memory.h"

namespace tpcheck::ptx {

struct Module::Contents {
  Contents(std::string source, std::string file);

  // Decodes it on first use.
  const Kernel& kernel(uint32_t function, Architecture architecture, Fusing fusing, bool watches) const;
  // A global or constant variable, with its initial value.
  Region instantiate(uint32_t variable) const;

  const uint64_t identity;  // Unlike its address, never that of an earlier module.
  const std::string text;
  const ModuleSyntax syntax;
  std::vector<KernelSignature> signatures;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<uint32_t, Architecture, Fusing, bool, VectorWidth>, Kernel> kernels_;
};

// As C++ spells it; unchanged if it is not mangled.
std::string demangled(std::string_view symbol);
// A variable's name in the source, for findings.
std::string source_name(std::string_view symbol);

// Whether the kernel itself synchronises its whole grid.
bool is_cooperative(const Module& module, std::string_view kernel);

}  // namespace tpcheck::ptx
