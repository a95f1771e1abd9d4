#pragma once

#include <functional>

#include "checkers/audit/weights.h"
#include "checkers/report/audit_report.h"
#include "checkers/report/report.h"

namespace tpcheck::auditing {

// How the weights will be used.
struct Usage {
  bool half_record = false;
  std::optional<StorageType> matrices;  // The type that they are converted to.
};

using Progress = std::function<void(const std::string&)>;

// The figures of each tensor. It adds what is wrong with them to the report, the worst first. Memory does not grow with
// the file. `original` may be null.
std::vector<WeightReport> audit_weights(const Weights& weights, const Weights* original, const Usage& usage,
                                        const Progress& progress, ProgramReport& report);

// The same tensor there; the embedding stands in for an output matrix that is tied to it.
const Weight* counterpart(const Weight& weight, const Weights& original);

}  // namespace tpcheck::auditing
