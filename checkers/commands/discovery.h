#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "checkers/commands/invocation.h"

// The files that a path on the command line stands for. Both throw InputError.
namespace tpcheck {

// In order. It leaves out each folder below this one that holds a file named `.tpcheck-skip`.
std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder, const std::string& extension);

// A file itself, or the programs below a folder, of which there must be one.
std::vector<std::filesystem::path> programs_at(const std::filesystem::path& path);

// Of a program's report, among those of a command.
struct Place {
  size_t index = 0;
  size_t count = 0;
};
using ProgramJob = std::function<void(const Program&, Invocation&, ProgramReport&, Place)>;

// Lets `job` fill a report for each program at the paths. What cannot be found or loaded gets one that says so.
std::vector<ProgramReport> for_each_program(const std::vector<std::filesystem::path>& paths, const Options& options,
                                            const ProgramJob& job);

}  // namespace tpcheck
