#pragma once

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "checkers/solver/claims.h"
#include "program/parser.h"
#include "program/values.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck::test {

// A program whose last tensor is the subject. The solver is told the ranges of its inputs and nothing else.
struct Problem {
  // Statements may be separated by semicolons.
  explicit Problem(std::string text) {
    std::replace(text.begin(), text.end(), ';', '\n');
    program = parse_program(text, "problem.tp");
  }

  NodeId root() const { return program.tensors.back().node; }

  NodeFacts facts(NodeId id) const {
    const Node& node = program.nodes[id];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    if (leaf == nullptr) return {anything(), kInfinity};
    Enclosure range{format_of(node.type).lowest, format_of(node.type).highest, kNoQuantum, kNoSpecial};
    if (const auto& declared = program.tensors[leaf->tensor].range) {
      range.lo = round_to(declared->lo.value({}).hi, node.type, Direction::Up, true);
      range.hi = round_to(declared->hi.value({}).lo, node.type, Direction::Down, true);
    }
    if (!is_float(node.type)) range.quantum = 0;
    return {range, 0};
  }

  Grid<Enclosure> ideal(NodeId root) const {
    const Scope scope = {whole_box(program)};
    const auto of_node = [&](NodeId id, const auto& known) {
      const Node& node = program.nodes[id];
      const auto* leaf = std::get_if<op::Leaf>(&node.operation);
      if (leaf == nullptr) return reference::evaluate(program, node, operands_of(node, known), scope);
      const TensorDecl& tensor = program.tensors[leaf->tensor];
      if (!tensor.varies()) return reference::enclose(data_values(tensor, program.largest_sizes(), 0));
      return Grid<Enclosure>::uniform(scope.extents(node.shape), facts(id).computed);
    };
    return walk<Grid<Enclosure>>(program, {root}, of_node).at(root);
  }

  Knowledge knowledge() const {
    return {program, [this](NodeId id) { return facts(id); }, [this](NodeId id) { return ideal(id); }};
  }

  // With other facts, if there are any.
  SolverAnswer ask(const Demand& demand, const FactsOf& others = {}) const {
    Knowledge known = knowledge();
    if (others) known.facts = others;
    Inquiry inquiry = {.effort = 5};
    return solve(known, root(), demand, inquiry);
  }
  SolverAnswer finite(const FactsOf& others = {}) const { return ask({Claim::Kind::Finite}, others); }
  SolverAnswer exact() const { return ask({Claim::Kind::Exact}); }
  SolverAnswer in_range(double lo, double hi) const { return ask({Claim::Kind::InRange, lo, hi}); }
  SolverAnswer error(double absolute, double relative = 0) const {
    return ask({Claim::Kind::Error, absolute, relative});
  }

  Program program;
};

}  // namespace tpcheck::test
