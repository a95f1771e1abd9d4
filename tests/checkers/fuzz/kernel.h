#pragma once

#include "tests/checkers/commands/workspace.h"

namespace tpcheck::test {

// Writes k.cu, whose kernel is on line 3 and following, and returns the program that launches it.
inline std::string with_kernel(const Workspace& space, const std::string& program, const std::string& launch,
                               const std::string& kernel) {
  const auto header = [&](const char* type, const char* name) {
    return contains(kernel, type) ? std::string("#include <") + name + ">\n" : "\n";
  };
  space.write("k.cu", header("__half", "cuda_fp16.h") + header("bfloat16", "cuda_bf16.h") + "__global__ void k" +
                          kernel + "\n");
  return program + "\nsource \"k.cu\"\nlaunch k" + launch + "\n";
}

}  // namespace tpcheck::test
