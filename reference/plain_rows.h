#pragma once

#include <optional>

#include "numeric/row_facts.h"
#include "program/operation.h"

// The normalising operations in vectors, on the rows that cases mostly have: long and narrow, and finite but for a
// mask. They decline any other, and those whose results may be exact.
namespace tpcheck::reference {

// Returns whether it has written the results.
bool plain_normalize(const op::Normalize& operation, Enclosures row, Enclosure* results);

std::optional<Enclosure> plain_log_sum_exp(Enclosures row);

// The mean of a row for LayerNorm and else 0, and what stands beside eps under the root.
struct Moments {
  Enclosure centre;
  Enclosure energy;
};
std::optional<Moments> plain_moments(op::Normalize::Kind kind, Enclosures row);

}  // namespace tpcheck::reference
