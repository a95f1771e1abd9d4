#pragma once

#include <stdexcept>

#include "checkers/commands/commands.h"
#include "cli/report_files.h"

namespace tpcheck {

enum class Command { Check, Prove, Fuzz, Run, Compare, Audit, Tensors, Init };

struct CommandLine {
  Command command = Command::Check;
  Options options;
  std::vector<std::filesystem::path> paths;
  std::filesystem::path program;
  std::optional<TensorPlace> inputs;
  std::optional<TensorPlace> outputs;
  std::vector<std::string> kernels;
  ReportFiles reports;
  int threads = 0;  // 0 for every core.
};

// The words ask for no command. `what()` is the cause of bad usage, or else the help or version that they ask for.
struct NoCommand : std::runtime_error {
  NoCommand(const std::string& text, bool is_bad_usage) : std::runtime_error(text), is_bad_usage(is_bad_usage) {}
  bool is_bad_usage;
};

// The words after `tpcheck`. What is `given` stands, unless they replace it. Throws NoCommand or InputError.
CommandLine parse_arguments(const std::vector<std::string>& words, CommandLine given = {});

}  // namespace tpcheck
