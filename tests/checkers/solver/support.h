#pragma once

#include <string>
#include <variant>
#include <vector>

#include "checkers/solver/solver.h"
#include "program/parser.h"

namespace tpcheck::test {

// A program whose last tensor is the subject. The solver is told the ranges of its inputs and nothing else.
struct Problem {
  explicit Problem(const std::string& text) : program(parse_program(text, "problem.tp")) {}

  NodeId root() const { return program.tensors.back().node; }

  NodeFacts facts(NodeId id) const {
    const Node& node = program.nodes[id];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    if (leaf == nullptr) return {{-kInfinity, kInfinity, kNoQuantum, kAnySpecial}, kInfinity};
    Enclosure range{format_of(node.type).lowest, format_of(node.type).highest, kNoQuantum, kNoSpecial};
    if (const auto& declared = program.tensors[leaf->tensor].range) {
      range.lo = round_to(declared->lo.value({}).hi, node.type, Direction::Up, true);
      range.hi = round_to(declared->hi.value({}).lo, node.type, Direction::Down, true);
    }
    return {range, 0};
  }

  FactsOf facts() const {
    return [this](NodeId id) { return facts(id); };
  }
  SolverAnswer finite() const { return solve_finite(program, root(), facts()); }
  SolverAnswer exact() const { return solve_exact(program, root(), facts()); }

  Program program;
};

}  // namespace tpcheck::test
