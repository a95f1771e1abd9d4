#include "checkers/commands/discovery.h"

#include <algorithm>

#include "core/error.h"
#include "program/libraries.h"

namespace tpcheck {

namespace fs = std::filesystem;

std::vector<fs::path> files_below(const fs::path& folder, const std::string& extension) {
  std::vector<fs::path> files;
  std::error_code error;
  std::error_code ignored;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (fs::exists(entry->path() / ".tpcheck-skip", ignored)) entry.disable_recursion_pending();
    if (entry->path().extension() == extension && !entry->is_directory()) files.push_back(entry->path());
  }
  if (error) throw InputError({folder.string()}, "cannot read the folder: " + error.message());
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<fs::path> programs_at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return {path};
  std::vector<fs::path> files = files_below(path, ".tp");
  if (files.empty()) throw InputError({path.string()}, "there is no .tp file in this folder");
  drop_libraries(files);
  if (files.empty())
    throw InputError({path.string()}, "the .tp files in this folder are libraries, and none is a program");
  return files;
}

std::vector<ProgramReport> for_each_program(const std::vector<fs::path>& paths, const Options& options,
                                            const ProgramJob& job) {
  Invocation invocation(options);
  std::vector<ProgramReport> reports;
  const auto refuse = [&](const fs::path& path, const InputError& error) {
    options.on_report(reports.emplace_back(error_report(path.string(), error)));
  };
  std::vector<std::variant<fs::path, InputError>> programs;
  for (const fs::path& path : paths) {
    try {
      std::ranges::move(programs_at(path), std::back_inserter(programs));
    } catch (const InputError& error) {
      programs.emplace_back(error);
    }
  }
  for (size_t i = 0; i < programs.size(); ++i) {
    if (const auto* error = std::get_if<InputError>(&programs[i])) {
      refuse(error->location.file, *error);
      continue;
    }
    reports.push_back(
        invocation.with_program(std::get<fs::path>(programs[i]), [&](const Program& program, ProgramReport& report) {
          if (programs.size() == 1) invocation.require_dims_used();
          job(program, invocation, report, {i, programs.size()});
        }));
  }
  try {
    if (reports.size() > 1 && verdict_of(reports) != Verdict::Error) invocation.require_dims_used();
  } catch (const InputError& error) {
    refuse(paths[0], error);
  }
  return reports;
}

}  // namespace tpcheck
