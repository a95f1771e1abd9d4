#pragma once

#include <map>

#include "checkers/audit/weights.h"
#include "checkers/report/audit_report.h"
#include "checkers/report/report.h"

namespace tpcheck::auditing {

// How the weights will be used.
struct Usage {
  bool half_record = false;
  std::optional<StorageType> matrices;  // The type that they are converted to.
};

struct TensorAudit {
  WeightReport report;
  std::vector<Finding> findings;
};
using TensorAudits = std::map<size_t, TensorAudit>;  // By index into `Weights::all`.

// What needs no other tensor. Memory does not grow with its size. Here and below, `original` may be null.
TensorAudit audit_tensor(const Weight& weight, const Weights& weights, const Weights* original, const Usage& usage);

// The indices of all the tensors, in at most `count` parts. Their bytes differ by no more than one tensor's.
std::vector<std::vector<size_t>> balanced_parts(const Weights& weights, int64_t count);

// The figures of each tensor. It adds what is wrong with them to the report, the worst first.
std::vector<WeightReport> report_weights(TensorAudits audits, const Weights& weights, const Weights* original,
                                         const Usage& usage, ProgramReport& report);

}  // namespace tpcheck::auditing
