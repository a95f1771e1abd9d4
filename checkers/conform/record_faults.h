#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/finding.h"
#include "program/record.h"

namespace tpcheck {

// "w[3] = 70000" for each of the first `most` values that the record lost. `input` is the case before it.
std::vector<std::string> lost_values(const Program& program, const Case& input, const RecordLoss& loss, size_t most);

// The finding for a param of which the record lost values.
std::optional<Finding> record_fault(const Program& program, const Case& input, const RecordLoss& loss);

}  // namespace tpcheck
