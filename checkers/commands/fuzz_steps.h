#pragma once

#include "checkers/commands/tally.h"

// The steps of `fuzz`, for a campaign that runs in several processes. Each adds its findings and notes to the report.
namespace tpcheck {

// What the work of `check` established on one target.
struct Standing {
  size_t target = 0;  // Into `targets_of`.
  Proofs proofs;
  Tally::Totals totals;
  bool goes_on = false;  // Nothing has failed, so a search is due.
};

std::vector<Standing> check_before_search(const Program& program, Invocation& invocation, ProgramReport& report);

// The shard that the options name. It proves nothing again, and runs no case of `check` but to explain a failure.
Tally::Totals search_shard(const Program& program, const Standing& standing, Invocation& invocation,
                           ProgramReport& report);

// Reports bounds, claims and coverage as if one process had run all the cases. It needs no target.
void conclude_search(const Program& program, const Standing& standing, const std::vector<Tally::Totals>& shards,
                     Invocation& invocation, ProgramReport& report);

}  // namespace tpcheck
