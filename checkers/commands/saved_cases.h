#pragma once

#include <filesystem>
#include <vector>

#include "checkers/commands/commands.h"
#include "checkers/witness/recipe.h"

// The regression cases in NAME.cases, beside NAME.tp.
namespace tpcheck {

// In order.
std::vector<std::filesystem::path> cases_beside(const std::filesystem::path& program);

// Those, or the one that the options name. Throws InputError for one that no longer fits the program. Under --dim, such
// a case gets a note.
std::vector<Probe> saved_probes(const Program& program, const Options& options, ProgramReport& report);

// Copies a case file there, under a name that its contents decide, and returns the path. It returns none, with a note,
// for a case that `check` could not read without these options.
std::string keep_case(const Program& program, const Finding& finding, const Options& options, ProgramReport& report);

}  // namespace tpcheck
