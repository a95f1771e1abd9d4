#pragma once

#include "cli/arguments.h"

namespace tpcheck {

struct Executed {
  std::vector<ProgramReport> reports;
  std::string text;  // Of `tensors` and `init`.
};

Executed execute(const CommandLine& arguments);

// Writes the files of reports. Before that, a baseline that was compared with nothing adds a report that says so.
void conclude(const CommandLine& arguments, std::vector<ProgramReport>& reports);

}  // namespace tpcheck
