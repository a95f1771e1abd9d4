#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "device/device.h"
#include "device/nvcc.h"
#include "device/signature.h"
#include "program/launch.h"

namespace tpcheck::cuda {

struct UserKernel {
  std::shared_ptr<const ptx::Module> module;
  KernelDeclaration declaration;
  std::string file;
};

// The kernels of a program's sources. Templates are instantiated for the sizes that are asked for, and the launches of
// one case share one module of each source, with its `__device__` variables. Safe to share between threads.
class UserKernels {
 public:
  // Throws InputError for a source that cannot be read or compiled, and for a launch that names no kernel.
  UserKernels(const Program& program, const Device::Properties& device);

  // Compiles for many sizes in few runs. What fails is left for `at` to report.
  void prepare(std::span<const Sizes> all) const;
  // One for each launch, which may be null if it does not run or is Triton's. Throws as the constructor does.
  std::vector<const UserKernel*> at(const Sizes& sizes) const;

 private:
  using Wanted = std::map<std::string, Instantiation>;  // By their text.

  struct Compiled {
    std::vector<UserKernel> kernels;
    std::map<std::string, std::string> entries;  // Of the instantiations, by their text.
  };

  struct Unit {
    const Source& source;
    std::optional<Nvcc> nvcc;
    KernelNames names;  // Of its kernels, if a launch names a template.
    std::deque<Compiled> compiled;

    Compiled compile(const Wanted& wanted) const;
    const Compiled* having(const Wanted& wanted) const;
  };

  // The name of each launch's kernel. It is empty if it is a template or changes, and the launch does not run.
  std::vector<std::string> names_at(const Sizes& sizes) const;
  // The unit that declares this template, if one does.
  std::optional<std::pair<const Unit*, Instantiation>> template_for(const std::string& name,
                                                                    const Launch& launch) const;
  Wanted wanted_from(const Unit& unit, const std::vector<std::string>& names) const;
  std::vector<Wanted> batches(const Unit& unit, std::span<const Sizes> all) const;
  const Compiled& compiled_for(Unit& unit, const Sizes& sizes) const;
  const UserKernel& find(const std::string& name, const Launch& launch,
                         const std::vector<const Compiled*>& modules) const;

  const Program& program_;
  mutable std::mutex mutex_;
  mutable std::deque<Unit> units_;
  mutable std::map<std::vector<std::string>, std::vector<const UserKernel*>> known_;
};

}  // namespace tpcheck::cuda
