#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "checkers/commands/kernel_function.h"
#include "checkers/report/report.h"
#include "program/parser.h"

// The commands, as every front end calls them. Bad input is a report with the verdict `error`, never an exception.
namespace tpcheck {

struct FuzzOptions {
  double seconds = 60;        // For all programs and targets together.
  int64_t cases = INT64_MAX;  // For each.
  int64_t shard = 0;          // From 0.
  int64_t shards = 1;
};

struct AuditOptions {
  std::optional<std::filesystem::path> against;  // The checkpoint that the audited one was made from.
  std::optional<std::filesystem::path> tokens;
  std::optional<std::string> weights;  // The type that the matrices are converted to first.
  std::optional<double> budget;
  bool runs_model = true;
  std::optional<std::filesystem::path> ranges;  // Both are written.
  std::optional<std::filesystem::path> logits;
  std::string command;  // That repeats it.
};

class Baseline;

inline const std::atomic<bool> kNever = false;

struct Options {
  std::vector<std::string> targets;  // Replace the program's.
  KernelFunction kernel;             // For `check`, `prove` and `fuzz`: replaces the targets and the launches.
  ParseOptions parsing;
  uint64_t seed = 0;
  bool verbose = false;  // Reports list the touches of each launch.
  std::filesystem::path out = "tpcheck-out";
  std::optional<std::filesystem::path> smt;  // A folder for the queries to Z3.
  bool searches = true;                      // Otherwise `prove` runs no case.
  bool saves_cases = true;
  bool keeps_cases = false;                        // Failing cases also go to NAME.cases.
  std::optional<std::filesystem::path> only_case;  // `check` replays this, and proves nothing.
  FuzzOptions fuzzing;
  AuditOptions auditing;
  std::shared_ptr<const Baseline> baseline;  // A figure that has grown since then is a finding.
  const std::atomic<bool>* stop = &kNever;   // Once it is set, a command reports what it has and returns.

  std::function<void(const std::string&)> on_progress = [](const std::string&) {};
  std::function<void(const ProgramReport&)> on_report = [](const ProgramReport&) {};

  void progress(const std::filesystem::path& subject, const std::string& text) const {
    on_progress(subject.string() + ": " + text);
  }
};

// On programs, and on the .tp files below folders.
std::vector<ProgramReport> check(const std::vector<std::filesystem::path>& paths, const Options& options);
std::vector<ProgramReport> prove(const std::vector<std::filesystem::path>& paths, const Options& options);
std::vector<ProgramReport> fuzz(const std::vector<std::filesystem::path>& paths, const Options& options);

// On a checkpoint, or on a program.
ProgramReport audit(const std::filesystem::path& path, const Options& options);

// A safetensors file, or tensors in memory. `run` fills those of its outputs.
using TensorPlace = std::variant<std::filesystem::path, Tensors*>;
// Empty for tensors in memory.
std::filesystem::path path_of(const TensorPlace& place);

// Without `inputs`, these take the program's data.
ProgramReport run(const std::filesystem::path& path, const std::optional<TensorPlace>& inputs,
                  const TensorPlace& outputs, const Options& options);
ProgramReport compare(const std::filesystem::path& path, const std::optional<TensorPlace>& inputs,
                      const TensorPlace& outputs, const Options& options);

// The program's tensors at its largest sizes, as JSON declarations. On an RDU a sharded one is a tensor for each chip.
// They are empty unless the verdict is `pass`. The report's notes say what that form cannot hold.
std::pair<std::string, ProgramReport> tensors(const std::filesystem::path& path, const Options& options);

// A draft of a program for the named kernels of a .cu, .ptx or Triton file, or for all of them. It is empty unless the
// verdict is `pass`.
std::pair<std::string, ProgramReport> draft(const std::filesystem::path& file, const std::vector<std::string>& kernels,
                                            const Options& options);

}  // namespace tpcheck
