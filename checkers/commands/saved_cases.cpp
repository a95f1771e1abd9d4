#include "checkers/commands/saved_cases.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/crc.hpp>

#include "checkers/commands/discovery.h"
#include "core/files.h"
#include "program/case_source.h"
#include "reference/givens.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(fs::path program) { return program.replace_extension(".cases"); }

}  // namespace

std::vector<fs::path> cases_beside(const fs::path& program) {
  std::error_code ignored;
  return fs::is_directory(folder_of(program), ignored) ? files_below(folder_of(program), ".safetensors")
                                                       : std::vector<fs::path>();
}

std::vector<Probe> saved_probes(const Program& program, const Options& options, ProgramReport& report) {
  std::vector<Probe> probes;
  for (const fs::path& path : options.only_case ? std::vector{*options.only_case} : cases_beside(program.path)) {
    const auto make = [&program, path, runs_far = !options.kernel, is_named = options.only_case.has_value()] {
      Case input = read_case(program, CaseSource::at(path));
      // With --case, the program's data stays known as that, so that its measures are tested.
      if (!is_named || input.origin != kDataOrigin) input.origin = path.string();
      if (!runs_far) input.far_sizes.reset();
      return input;
    };
    try {
      const CaseSource source = CaseSource::at(path);
      const Case input = reference::read_case_with_givens(program, source);
      probes.push_back({input.sizes, input.steps, make, true});
      if (const std::vector<std::string> unread = unread_tensors(program, source); !unread.empty()) {
        report.notes.push_back(
            fmt::format("{} was replayed without its {}, which the program no longer takes from a case", path.string(),
                        fmt::join(unread, ", ")));
      }
    } catch (const InputError& error) {
      if (options.parsing.dims.empty() || options.only_case) {
        throw InputError(error.location,
                         fmt::format("a saved case does not fit the program: {}. If {} is outdated, delete it",
                                     error.what(), path.string()));
      }
      report.notes.push_back(fmt::format("with --dim, {} was not replayed: {}", path.string(), error.what()));
    }
  }
  return probes;
}

std::string keep_case(const Program& program, const Finding& finding, const Options& options, ProgramReport& report) {
  try {
    const Program as_written = load_program(program.path, {.checkpoint = options.parsing.checkpoint});
    read_case(as_written, CaseSource::at(finding.case_path));
  } catch (const LocatedError& error) {
    report.notes.push_back(
        fmt::format("--save kept nothing, as the case needs this command's options: {}", error.what()));
    return "";
  }
  if ((!options.kernel && std::ranges::count(program.targets, finding.target, &TargetSpec::name) == 0) ||
      options.parsing.state || options.parsing.half_record)
    report.notes.emplace_back("the saved case may pass without this command's --target, --state and --record");
  const std::string contents = read_file(finding.case_path, "a case", INT64_MAX);
  boost::crc_32_type checksum;
  checksum.process_bytes(contents.data(), contents.size());
  const fs::path path =
      folder_of(program.path) / fmt::format("{}-{:08x}.safetensors", name_of(finding.kind), checksum());
  write_file(path, contents);
  return path.string();
}

}  // namespace tpcheck
