#pragma once

#include <map>
#include <memory>
#include <set>

#include "checkers/commands/commands.h"
#include "checkers/solver/solver.h"
#include "device/target.h"

namespace tpcheck {

// What the programs of one command share.
class Invocation {
 public:
  explicit Invocation(const Options& options) : options(options) {}

  // Lets `job` fill a report, and holds that to the baseline. Exceptions become its verdict.
  ProgramReport with_report(const std::filesystem::path& path, const std::function<void(ProgramReport&)>& job);
  // The same with the program there.
  ProgramReport with_program(const std::filesystem::path& path,
                             const std::function<void(const Program&, ProgramReport&)>& job);

  // Writes OUT/PROGRAM-LABEL.safetensors, or OUT/PROGRAM-N.safetensors without a label. It replaces no file. If it
  // cannot, it returns no path, and the program's verdict becomes `error` with its findings kept.
  std::string save(const Program& program, const Case& input, const std::string& label = "");

  // The same for the contents of a case's file.
  std::string save_copy(const Program& program, std::string_view contents, const std::string& label = "");

  // Adds a finding's saved case to NAME.cases, if the options ask for that, and says so in it. It fails as `save` does.
  void keep(const Program& program, Finding& finding, ProgramReport& report);

  // Writes each query to SMT/PROGRAM-N-LABEL.smt2, if the options name that folder.
  QuerySink query_sink(const Program& program);
  int queries() const { return queries_; }

  // Throws InputError if --dim names a dim that no program so far has.
  void require_dims_used() const;

  const Options& options;

 private:
  std::string save_by(const std::function<void(const std::filesystem::path&)>& write, const Program& program,
                      const std::string& label);

  int queries_ = 0;
  std::set<std::string> seen_dims_;
  std::optional<InputError> save_error_;
};

ProgramReport error_report(const std::string& path, const InputError& error);
Finding unsupported(const Unsupported& error, const std::string& target = "");

// Throws InputError if `written` is one of those files.
void refuse_to_overwrite(const std::filesystem::path& written, const std::vector<std::filesystem::path>& read);

// "R = 2, N = 33", for the dims that have a range.
std::string describe_sizes(const Program& program, const Sizes& sizes);

}  // namespace tpcheck
