#pragma once

#include <optional>

#include "checkers/conform/evidence.h"

// What a buffer of codes and scales holds beside its values.
namespace tpcheck {

// The scale and code behind one decoded value, as details of a finding.
std::vector<std::pair<std::string, std::string>> describe_fields(const Tensor& decoded, int64_t index);

// The first block sum of a Q8_1 or Q8_K buffer that is no sum of its block, for a quantizer that read `operand`.
std::optional<Finding> wrong_block_sum(const Evidence& evidence, NodeId node, const Grid<Enclosure>& operand);

// The first element of a Q8_1 block whose stored sum is infinite.
std::optional<int64_t> overflowed_block_sum(const Tensor& values);

}  // namespace tpcheck
