#pragma once

#include <cstdint>
#include <vector>

#include "checkers/solver/circuit.h"
#include "checkers/solver/filling.h"

namespace tpcheck::solver {

enum class Method : uint8_t {
  Ideal,  // Quick, but blind to a fault that only rounding causes.
  Bits,
};

struct Models {
  std::vector<Filling> fillings;
  bool is_confirmed = false;  // The last has the fault in f32 arithmetic, if sums are taken term by count.
};

// Inputs that may bring a fault about in `node` at these sizes, through any reductions and changes of layout. Only a
// replay can tell. `range` is for Fault::Outside.
Models find_models(const Knowledge& knowledge, NodeId node, const Sizes& sizes, Fault fault, Range range, Method method,
                   Inquiry& inquiry);

}  // namespace tpcheck::solver
