#pragma once

#include "checkers/witness/worst/sum_terms.h"
#include "numeric/sum_order.h"

namespace tpcheck::witness {

// One sum, as a kernel adds it.
struct SumTask {
  const TermSource& source;
  SumOrder order;
  Rounding acc;
  Generation generation = Generation::Hopper;
  double effort = 1;
};

// a + b - sum, exactly where `sum` is a + b rounded.
inline double lost_in(double a, double b, double sum) { return std::abs(a) >= std::abs(b) ? a - sum + b : b - sum + a; }

// Terms whose roundings all lose, by index. The first list loses the most. A second, if there is one, loses the most of
// those that have a larger total, in the highest binade. There is none where that would take too long.
std::vector<std::vector<Term>> losing_terms(const SumTask& task);

}  // namespace tpcheck::witness
