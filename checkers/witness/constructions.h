#pragma once

#include "checkers/witness/site.h"

// Worst inputs, built from the structure of one operation. Each function returns a few, the likeliest first, and none
// for a site that is not its own. They are guesses: only a replay on the target says what error they have.
namespace tpcheck::witness {

using Constructions = std::vector<Construction>;

// Terms that all round the same way, for sums, means, scans and products of plain values.
Constructions of_sum(const Site& site);
// Values at the ties of a quantizer, and products of codes.
Constructions of_quantizer(const Site& site);
// For the softmax family and the norms.
Constructions of_row(const Site& site);
Constructions of_attention(const Site& site);
// For a subject that is an elementwise formula. The site is its own node.
Constructions of_formula(const Site& site);
// States that stall or drift. The site is the subject's own node.
Constructions of_state(const Site& site);

}  // namespace tpcheck::witness
