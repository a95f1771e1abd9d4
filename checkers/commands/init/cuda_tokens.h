#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace tpcheck {

// A CUDA file as it is written, which need not compile.
struct CudaTokens {
  using Words = std::vector<std::string>;

  Words words;           // Without comments, strings and directives. The headers that lie beside it come first.
  size_t first_own = 0;  // Where the file's own begin.
  std::map<std::string, Words> macros;  // Those without parameters.
  bool has_kernel_macro = false;
};

CudaTokens read_cuda_tokens(const std::filesystem::path& file);

}  // namespace tpcheck
