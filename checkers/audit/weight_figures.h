#pragma once

#include "checkers/audit/weights.h"
#include "checkers/report/audit_report.h"

// Passes over one tensor of a file, a few megabytes at a time.
namespace tpcheck::auditing {

struct WeightFigures {
  WeightReport report;
  // Each names the first such element or block.
  std::optional<std::string> not_finite;
  std::optional<std::string> lost_in_record;
};

WeightFigures figures_of(const Weight& weight);

// Of two tensors of one size. Those that are views of a file leave memory again.
ErrorFigures difference(const StoredTensor& values, const StoredTensor& exact, bool are_views);

}  // namespace tpcheck::auditing
