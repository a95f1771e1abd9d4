#include "cli/report_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "core/files.h"

namespace tpcheck {

namespace fs = std::filesystem;

bool ReportFiles::takes_standard_output() const { return std::ranges::count(all(), "-") > 0; }

void ReportFiles::require_apart(const std::vector<std::string>& also_written,
                                const std::vector<fs::path>& others) const {
  std::vector<std::string> written = all();
  written.insert(written.end(), also_written.begin(), also_written.end());
  std::error_code ignored;
  std::set<fs::path> taken;
  for (const fs::path& path : others) taken.insert(fs::weakly_canonical(fs::absolute(path, ignored), ignored));
  for (const std::string& path : written) {
    if (path.empty() || fs::is_other(path, ignored)) continue;
    if (!taken.insert(fs::weakly_canonical(fs::absolute(path, ignored), ignored)).second)
      throw InputError({path}, "a report would overwrite another file that the command names");
  }
}

void ReportFiles::write(std::span<const ProgramReport> reports) const {
  std::exception_ptr failure;  // One report that cannot be written must not leave the others stale.
  const auto put = [&](const std::string& path, const auto& text_of) {
    try {
      if (!path.empty()) path == "-" ? fmt::print("{}", text_of(reports)) : write_file(path, text_of(reports));
    } catch (const InputError&) {
      if (!failure) failure = std::current_exception();
    }
  };
  put(json, to_json);
  put(junit, to_junit);
  put(sarif, to_sarif);
  put(markdown, to_markdown);
  if (!reports[0].bad_input) put(html, [](std::span<const ProgramReport> all) { return to_html(all[0]); });
  if (failure) std::rethrow_exception(failure);
}

std::string refuse_as_report(const std::string& path) {
  const fs::path extension = fs::path(path).extension();
  const bool is_input = extension == ".tp" || extension == ".cu" || extension == ".ptx" || extension == ".py" ||
                        extension == ".safetensors" || extension == ".gguf" || path.ends_with(".index.json") ||
                        fs::path(path).filename() == "config.json";
  return path.empty() || is_input ? fmt::format("`{}` is no name for a report", path) : "";
}

}  // namespace tpcheck
