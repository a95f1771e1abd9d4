#pragma once

#include <span>

#include "numeric/random.h"
#include "tests/checkers/soundness/sighting.h"

namespace tpcheck::test {

// A `prove` statement about an output or a state: one that the sightings only just break, or one that they keep.
std::string drawn_claim(const Program& program, std::span<const Sighting> sightings, Random& random);

bool is_broken(const Program& program, const Claim& claim, const Sighting& sighting);

// The nodes that a claim or a bound on a tensor covers: its value and, for a state, its start.
std::vector<NodeId> nodes_of(const TensorDecl& tensor);

}  // namespace tpcheck::test
