#pragma once

#include "checkers/audit/layers.h"
#include "checkers/report/report.h"

namespace tpcheck::auditing {

// Runs the model beside the reference, ranks its tensors, and with a budget proposes types. An overflow and a missed
// budget go to `findings`.
std::pair<ModelReport, Trace> audit_model(const Setup& setup, const Precision& precision, std::optional<double> budget,
                                          std::vector<Finding>& findings);

}  // namespace tpcheck::auditing
