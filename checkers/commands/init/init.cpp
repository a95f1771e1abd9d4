#include <fmt/format.h>

#include <algorithm>

#include "checkers/commands/commands.h"
#include "checkers/commands/init/outline.h"
#include "checkers/commands/invocation.h"
#include "device/source_text.h"

namespace tpcheck {
namespace {

std::vector<Outline> outline_file(const std::filesystem::path& file) {
  std::string text = read_source(file);
  const std::string extension = file.extension();
  if (extension == ".py") return outline_triton(file);
  if (extension == ".ptx") return outline_ptx(ptx::Module(std::move(text), file.string()), {});
  if (extension == ".cu" || extension == ".cuh") return outline_cuda(file);
  throw InputError({file.string()}, "`init` takes a .cu, .cuh, .ptx or Triton .py file");
}

std::vector<Outline> chosen(const std::vector<Outline>& kernels, const std::vector<std::string>& names,
                            const Location& file) {
  if (kernels.empty()) throw InputError(file, "the file has no kernel");
  if (names.empty()) return kernels;
  std::vector<Outline> result;
  for (const std::string& name : names) {
    const auto found =
        std::ranges::find_if(kernels, [&](const Outline& kernel) { return ends_with_name(kernel.name, name); });
    if (found == kernels.end()) {
      std::vector<std::string> known(kernels.size());
      std::ranges::transform(kernels, known.begin(), &Outline::name);
      throw InputError(file, fmt::format("there is no kernel `{}`; the file has {}", name, fmt::join(known, ", ")));
    }
    result.push_back(*found);
  }
  return result;
}

}  // namespace

std::pair<std::string, ProgramReport> draft(const std::filesystem::path& file, const std::vector<std::string>& kernels,
                                            const Options& options) {
  std::string text;
  ProgramReport report = Invocation(options).with_report(file, [&](ProgramReport&) {
    text = draft_program(chosen(outline_file(file), kernels, {file.string()}), file.string());
  });
  return {std::move(text), std::move(report)};
}

}  // namespace tpcheck
