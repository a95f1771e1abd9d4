#pragma once

#include <optional>
#include <string>

#include "checkers/conform/measure.h"
#include "core/finding.h"

namespace tpcheck {

// Tests one claim on one case, a step at a time.
class ClaimTest {
 public:
  ClaimTest(const Program& program, const Claim& claim, const Case& input);

  // Takes a step's values of the claim's tensor, as those of `node`, and their measurement. Returns whether they
  // refute the claim.
  bool observe(NodeId node, const Tensor& computed, const Measurement& errors, reference::Ideal& ideal);
  // Judges what depends on all the steps.
  void finish();

  std::optional<Finding> violation;
  std::string doubt;  // Why the reference could not decide; empty if it did.

 private:
  struct Values;

  bool is_plainly_met(const Measurement& errors) const;
  Enclosure breaks(const Enclosure& value, const Enclosure& ideal) const;
  Enclosure breaks_if_defined(const Enclosure& value, const Enclosure& ideal) const;
  Enclosure mean_square(const Values& values, bool refined) const;
  void add_mean_square(const Values& values, const Measurement& errors);
  Finding refutation(const std::string& evidence) const;
  Finding violation_at(const Values& values, int64_t index) const;

  const Claim* claim_;
  const TensorDecl* tensor_;
  Enclosure first_;
  Enclosure second_;
  bool has_one_step_;
  Enclosure scale_;  // Near the limit. Errors are divided by it, so that no square near it overflows or vanishes.
  Enclosure mean_squares_;
  int64_t steps_ = 0;
};

}  // namespace tpcheck
