#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "checkers/report/report.h"

namespace tpcheck {

// Where the report goes besides the terminal. Each is a path, `-` for standard output, or empty.
struct ReportFiles {
  std::string json;
  std::string junit;
  std::string sarif;
  std::string markdown;
  std::string html;

  bool takes_standard_output() const;
  // Throws InputError if two of these and of `also_written` are one file, or if one is among `others`.
  void require_apart(const std::vector<std::string>& also_written,
                     const std::vector<std::filesystem::path>& others) const;
  // Each file appears whole or not at all. After bad input there is no page, so an earlier one stays.
  void write(std::span<const ProgramReport> reports) const;

 private:
  std::vector<std::string> all() const { return {json, junit, sarif, markdown, html}; }
};

// Why a report must not have this name, or nothing. A slip such as `check --json a.tp b.tp` must not overwrite a
// program.
std::string refuse_as_report(const std::string& path);

}  // namespace tpcheck
