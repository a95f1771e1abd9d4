#pragma once

#include <span>
#include <string_view>

#include "ptx/executor.h"

namespace tpcheck::cuda {

struct EmbeddedPtx {
  std::string_view family;  // The .cu file's name, without the extension.
  std::string_view text;
};

// Defined by the build.
std::span<const EmbeddedPtx> embedded_ptx();

// Parsed when first asked for.
const ptx::Module& builtin_module(std::string_view family);

}  // namespace tpcheck::cuda
