#pragma once

#include <memory>

#include "checkers/rules/plan.h"
#include "device/target.h"
#include "numeric/enclosure.h"
#include "reference/grid.h"

namespace tpcheck::test {

// What one step of one case showed.
struct Sighting {
  struct Values {
    Grid<Enclosure> computed;
    Grid<Enclosure> ideal;
  };

  std::shared_ptr<const Case> input;
  int64_t step = 0;                // From 0.
  std::map<NodeId, Values> nodes;  // The leaves, and what the target left in memory.
  std::set<std::string> kernels;
};

// Ends an examination.
struct Violation {
  std::string text;
};

// Throws a Violation that names the case and the step.
[[noreturn]] void violate(const Program& program, const Sighting& sighting, const std::string& text);

// Runs a case, and gives nothing if its params cannot be saved in the program's record. With a plan, it also holds the
// first and the last step to the case's allowed values.
std::vector<Sighting> watch(const Program& program, const Target& target, Case input, const Plan* judged_by);

}  // namespace tpcheck::test
