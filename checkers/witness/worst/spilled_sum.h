#pragma once

#include "checkers/rules/rdu_product.h"
#include "checkers/witness/worst/sum_terms.h"

namespace tpcheck::witness {

// Terms of a product on an RDU, nearly as large as they can be, whose partial sums each lie just short of halfway
// between two values of the coarse type. To nearest that loses the most, and stochastically it varies the most.
std::vector<Term> spilling_terms(const TermSource& source, const rules::RduProduct& product, const Machine& machine);

}  // namespace tpcheck::witness
