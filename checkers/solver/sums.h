#pragma once

#include <optional>
#include <vector>

#include "checkers/solver/inquiry.h"
#include "checkers/solver/outcome.h"

// Whether a sum of whole numbers is exact in every order. The terms are counted, never listed.
namespace tpcheck::solver {

// The axis along which a Sum, a CumulativeSum or a Matmul adds, of its first operand.
int summed_axis(const Program& program, const Node& node);

struct SumSearch {
  Outcome outcome = Outcome::Unknown;
  int64_t length = 0;  // If Possible, the fewest terms that do not fit.
  Enclosure result;    // Holds the ideal.
};

// Whether a partial sum can leave the run of whole numbers that the accumulator holds. An accumulator that wraps need
// only hold the total. The operands must be exact, and within these cells; the sum may start from a value in `start`.
SumSearch find_misfit_in_sum(const Program& program, NodeId id, const std::vector<Grid<Enclosure>>& operands,
                             const Enclosure& start, Inquiry& inquiry, const std::optional<Rounding>& partials);

}  // namespace tpcheck::solver
