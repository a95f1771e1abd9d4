#pragma once

#include "checkers/report/report.h"
#include "device/target.h"

namespace tpcheck {

// What is left of one target's part of a command.
struct Contender {
  std::string name;
  const Target* target = nullptr;
  std::optional<Case> data;
  std::vector<Case> worst_inputs;
};

// Runs the program's data and every target's worst inputs on all the targets, and compares each with the first.
std::vector<DifferenceReport> differences_between(const Program& program, std::span<const Contender> contenders);

}  // namespace tpcheck
