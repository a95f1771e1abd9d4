#include "kernels/cuda/user/sources.h"

#include <fmt/format.h>

#include "core/files.h"
#include "device/nvcc.h"

namespace tpcheck::cuda {
namespace {

CompiledSource compile(const Source& source, ptx::Architecture architecture) {
  const std::string path = source.path.string();
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(source.path, ignored))
    throw InputError(source.location, "there is no file " + path);
  if (source.path.extension() == ".cu")
    return compile_cuda(source, std::filesystem::path(source.location.file).parent_path(), architecture);
  if (source.path.extension() != ".ptx") throw InputError(source.location, path + " is neither a .cu nor a .ptx file");
  if (!source.flags.empty()) throw InputError(source.location, "flags are for nvcc, and a .ptx file is not compiled");
  return {read_file(source.path)};
}

std::shared_ptr<const ptx::Module> parse(const Source& source, std::string ptx) {
  if (source.path.extension() == ".ptx") {
    return std::make_shared<const ptx::Module>(std::move(ptx), source.path.lexically_normal().string());
  }
  try {
    return std::make_shared<const ptx::Module>(std::move(ptx), "");
  } catch (const LocatedError& error) {  // nvcc accepted the source, so this is no fault of the user's.
    throw Unsupported(source.location, fmt::format("cannot read line {} of the PTX that nvcc made: {}",
                                                   error.location.line, error.what()));
  }
}

}  // namespace

std::vector<UserKernel> load_kernels(const Program& program, ptx::Architecture architecture) {
  std::vector<UserKernel> kernels;
  for (const Source& source : program.sources) {
    CompiledSource compiled = compile(source, architecture);
    const std::string file = source.path.lexically_normal().string();
    const auto module = parse(source, std::move(compiled.ptx));
    for (KernelDeclaration& declaration : declarations_of(*module, std::move(compiled.mangled_names))) {
      kernels.push_back({module, std::move(declaration), file});
    }
  }
  return kernels;
}

const UserKernel& find_kernel(const std::vector<UserKernel>& kernels, const Launch& launch) {
  std::vector<const UserKernel*> all;
  std::vector<const UserKernel*> answering;
  std::vector<const UserKernel*> exact;
  for (const UserKernel& kernel : kernels) {
    all.push_back(&kernel);
    if (kernel.declaration.answers_to(launch.kernel)) answering.push_back(&kernel);
    if (kernel.declaration.name == launch.kernel) exact.push_back(&kernel);
  }
  if (exact.size() == 1) return *exact[0];
  if (answering.size() == 1) return *answering[0];

  std::vector<std::string> listed;
  for (const UserKernel* kernel : answering.empty() ? all : answering) {
    const std::string entry = answering.empty() ? "" : fmt::format(" (launch it as {})", kernel->declaration.entry);
    listed.push_back(fmt::format("`{}` in {}{}", kernel->declaration.text(), kernel->file, entry));
  }
  const std::string list = listed.empty() ? "none" : fmt::to_string(fmt::join(listed, ", "));
  throw InputError(launch.location,
                   answering.empty() ? fmt::format("there is no kernel `{}`; the sources have {}", launch.kernel, list)
                                     : fmt::format("`{}` is ambiguous: it may be {}", launch.kernel, list));
}

}  // namespace tpcheck::cuda
