#pragma once

#include <optional>

#include "checkers/prove/knowledge.h"

namespace tpcheck {

// The premises of a claim, with narrower bounds on the states that are updated element by element, if Z3 finds any.
std::optional<Premises> with_invariants(const Premises& premises, const Claim& claim, Inquiry& inquiry);

}  // namespace tpcheck
