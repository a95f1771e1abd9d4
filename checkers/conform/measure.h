#pragma once

#include <optional>
#include <string>

#include "core/finding.h"
#include "program/case.h"
#include "reference/ideal.h"

// Errors and claims in one case.
namespace tpcheck {

// Errors that are certain to be reached, counting none where the ideal is undefined.
struct Measurement {
  double largest = 0;
  double rms = 0;
};

Measurement measure(NodeId node, const Tensor& computed, reference::Ideal& ideal);

struct ClaimTest {
  std::optional<Finding> violation;
  std::string doubt;  // Why the reference could not decide; empty if it did.
};

ClaimTest test_claim(const Program& program, const Claim& claim, const Sizes& sizes, const Tensor& computed,
                     reference::Ideal& ideal);

}  // namespace tpcheck
