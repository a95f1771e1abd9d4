#pragma once

#include <cstdint>
#include <map>

namespace tpcheck::solver {

enum class Outcome : uint8_t { Impossible, Possible, Unknown };

// Whether something can happen to a chain, and the inputs that came nearest to bringing it about.
struct Search {
  Outcome outcome = Outcome::Unknown;
  std::map<int, double> inputs;
  double result = 0;  // Of the root there, in real arithmetic. NaN if it is not finite.
};

}  // namespace tpcheck::solver
