#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "device/kernel_names.h"
#include "program/launch.h"
#include "ptx/executor.h"

namespace tpcheck {

// A kernel template with its arguments.
struct Instantiation {
  std::string scope;  // The template's namespace, where the arguments are looked up too: "ops::detail", or "".
  std::string name;   // "scale<4, float>"
  Location location;  // Of the launch that needs it.

  std::string text() const { return scope.empty() ? name : scope + "::" + name; }
};

struct CompiledSource {
  std::string ptx;
  // The name that each kernel would have with C++ linkage. It spells the parameters' types, even for extern "C".
  std::vector<std::string> mangled_names;
  std::vector<std::string> instantiated;  // The name in the PTX of each instantiation.
};

// Compiles a .cu or a header, with `folder` as the working directory. Files under it are named in the PTX's line
// information, and in errors, as the user would name them: starting with `folder`. Results are cached. Each function
// throws InputError at the line that does not compile.
class Nvcc {
 public:
  // The PTX for sm_90 may use that architecture's own instructions, unless a later device is to run it.
  Nvcc(Source source, const std::filesystem::path& folder, ptx::Architecture architecture,
       bool for_later_device = false);

  CompiledSource compile(const std::vector<Instantiation>& instantiations = {}) const;
  // Of its kernels and kernel templates, with their namespaces. It only preprocesses.
  KernelNames kernel_names() const;

 private:
  class Invocation;

  Source source_;
  std::filesystem::path folder_;
  std::string architecture_;
};

}  // namespace tpcheck
