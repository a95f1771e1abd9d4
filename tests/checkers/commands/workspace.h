#pragma once

#include <algorithm>

#include "checkers/commands/commands.h"
#include "core/files.h"
#include "tests/support/test.h"

namespace tpcheck::test {

// A folder in which a test writes programs and runs commands.
class Workspace {
 public:
  Workspace() { options.out = path("out"); }

  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }

  std::filesystem::path write(const std::string& name, const std::string& text) const {
    write_file(path(name), text);
    return path(name);
  }

  ProgramReport check(const std::string& text) const { return tpcheck::check({write("test.tp", text)}, options).at(0); }
  ProgramReport prove(const std::string& text) const { return tpcheck::prove({write("test.tp", text)}, options).at(0); }
  ProgramReport fuzz(const std::string& text) const { return tpcheck::fuzz({write("test.tp", text)}, options).at(0); }

  Options options;

 private:
  TemporaryFolder folder_;
};

inline std::string corpus_file(const std::string& name) { return read_file(source_dir() / "corpus" / name); }

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

inline std::string detail(const Finding& finding, const std::string& label) {
  const auto found =
      std::find_if(finding.details.begin(), finding.details.end(), [&](const auto& d) { return d.first == label; });
  return found == finding.details.end() ? "" : found->second;
}

// Shows the whole report if its verdict is another.
inline void require_verdict(const ProgramReport& report, Verdict verdict) {
  INFO(to_text(report));
  REQUIRE(name_of(report.verdict()) == name_of(verdict));
}

// The only finding of a report that fails.
inline Finding only_finding(const ProgramReport& report) {
  require_verdict(report, Verdict::Fail);
  INFO(to_text(report));
  REQUIRE(report.findings.size() == 1);
  return report.findings[0];
}

inline const BoundReport& bound_in(const ProgramReport& report, const std::string& tensor) {
  const auto found = std::ranges::find(report.bounds, tensor, &BoundReport::tensor);
  REQUIRE(found != report.bounds.end());
  return *found;
}

inline bool has_note(const ProgramReport& report, const std::string& part) {
  return std::ranges::any_of(report.notes, [&](const std::string& note) { return contains(note, part); });
}

}  // namespace tpcheck::test
