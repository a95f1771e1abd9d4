#include "checkers/solver/exactness.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "checkers/solver/bisection.h"
#include "checkers/solver/circuit.h"
#include "checkers/solver/deepening.h"
#include "checkers/solver/integers.h"
#include "checkers/solver/relaxation.h"
#include "checkers/solver/sums.h"
#include "numeric/interval.h"
#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck::solver {
namespace {

// Whether each element of the node is one of an operand, as it was. A join or a maximum may narrow or flush a float.
bool only_selects(const Node& node) {
  using Kind = op::Reduce::Kind;
  const auto* reduce = std::get_if<op::Reduce>(&node.operation);
  if (reduce != nullptr) return !is_float(node.type) && (reduce->kind == Kind::Max || reduce->kind == Kind::Min);
  if (std::holds_alternative<op::Concat>(node.operation)) return !is_float(node.type);
  return std::visit([]<class Op>(const Op&) { return reference::Rearrangement<Op>; }, node.operation);
}

// A kernel may sum the codes and the scales of such values apart.
bool reads_blocks(const Program& program, NodeId id) {
  return std::ranges::any_of(schedule(program, {id}), [&](NodeId ancestor) {
    const Operation& operation = program.nodes[ancestor].operation;
    const auto* leaf = std::get_if<op::Leaf>(&operation);
    return std::holds_alternative<op::Quantize>(operation) || (leaf != nullptr && program.tensors[leaf->tensor].blocks);
  });
}

Sizes least_sizes(const Program& program, const Formula& length, int64_t wanted) {
  std::vector<int> dims(program.dims.size());
  std::iota(dims.begin(), dims.end(), 0);
  return least_passing_sizes(program, dims, [&](const Sizes& sizes) { return length.integer(sizes) >= wanted; });
}

}  // namespace

Search find_inexact(const Knowledge& knowledge, NodeId node, Inquiry& inquiry) {
  return deepen(knowledge, node, [&](const Chain& chain, double effort) {
    if (is_all_integers(chain) && find_misfit_in_reals(chain, inquiry, effort / 2).outcome == Outcome::Impossible) {
      return Search{Outcome::Impossible};
    }
    return find_in_circuit(chain, Fault::Inexact, inquiry, effort);
  });
}

Exactness::Exactness(const Knowledge& given, Inquiry& inquiry)
    : given_(given), inquiry_(inquiry), plan_(given.program, Kernels::Any, std::nullopt, given.rdu), knowledge_(given) {
  knowledge_.facts = [this](NodeId id) { return learnt_.contains(id) ? learnt_.at(id) : given_.facts(id); };
}

Search Exactness::find_inexact(NodeId node) {
  for (const NodeId id : Chain(knowledge_, node).variables()) {
    if (!establish(id)) break;
  }
  return solver::find_inexact(knowledge_, node, inquiry_);
}

bool Exactness::establish(NodeId id) {
  const NodeFacts facts = given_.facts(id);
  const auto [entry, is_new] = is_exact_.emplace(id, facts.error == 0);
  // The last chain keeps its share of the effort.
  if (!is_new || (entry->second && !given_.doubts_rules) || inquiry_.effort < kWholeChainEffort) return entry->second;
  const std::optional<Enclosure> range = prove(id);
  if (range && !entry->second) {
    learnt_[id] = {intersection(intersection(facts.computed, *range), hull_of(given_.ideal(id).cells())), 0};
    entry->second = true;
  }
  return entry->second;
}

std::optional<Enclosure> Exactness::prove(NodeId id) {
  const Node& node = given_.program.nodes[id];
  if (accumulation_of(node) != nullptr) return prove_sum(id);
  if (only_selects(node)) {
    Enclosure range = nothing();
    for (const NodeId operand : node.operands) {
      if (!establish(operand)) return std::nullopt;
      range = hull(range, knowledge_.facts(operand).computed);
    }
    return range;
  }
  const bool is_chain = Chain(knowledge_, id, 1)[id].expanded;
  return is_chain && find_inexact(id).outcome == Outcome::Impossible ? std::optional(anything()) : std::nullopt;
}

// Of an exact node.
Grid<Enclosure> Exactness::cells_of(NodeId id) const {
  const Grid<Enclosure> ideal = given_.ideal(id);
  const Enclosure range = knowledge_.facts(id).computed;
  return map_cells(
      ideal.extents(), [&](const Enclosure& cell) { return intersection(cell, range); }, ideal);
}

std::optional<Enclosure> Exactness::prove_sum(NodeId id) {
  const Program& program = given_.program;
  const Node& node = program.nodes[id];
  const std::optional<Plan::Addend>& addend = plan_.nodes[id].addend;
  std::vector<NodeId> sources = node.operands;
  if (addend) sources.push_back(addend->value);
  const auto may_be_whole = [&](NodeId source) { return given_.facts(source).computed.quantum >= 0; };
  if (!std::ranges::all_of(sources, may_be_whole) || reads_blocks(program, id) ||
      !std::ranges::all_of(sources, [&](NodeId source) { return establish(source); })) {
    return std::nullopt;
  }
  Enclosure start = addend ? knowledge_.facts(addend->value).computed : point(0);
  if (addend && addend->subtracted) start = -start;
  const std::optional<Rounding>& partials = plan_.nodes[id].partials;
  const auto ask = [&] {
    std::vector<Grid<Enclosure>> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(cells_of(operand));
    return find_misfit_in_sum(program, id, operands, start, inquiry_, partials);
  };
  SumSearch search = ask();
  if (search.outcome == Outcome::Possible &&
      std::ranges::count_if(node.operands, [&](NodeId operand) { return narrow(operand); }) > 0) {
    search = ask();
  }
  if (search.outcome == Outcome::Possible && !misfit_) {
    const Formula& length = program.nodes[node.operands[0]].shape[summed_axis(program, node)];
    misfit_ = {fmt::format("Z3 cannot rule out that {} terms of the `{}` on line {} are more than {} adds exactly",
                           search.length, name_of(node.operation), node.location.line,
                           to_string(partials.value_or(accumulation_of(node)->acc))),
               least_sizes(program, length, search.length)};
  }
  return search.outcome == Outcome::Impossible ? std::optional(search.result) : std::nullopt;
}

// Finds the range of an exact node of whole numbers by bisection, and returns whether that is news.
bool Exactness::narrow(NodeId id) {
  const Chain chain(knowledge_, id);
  const Enclosure known = knowledge_.facts(id).computed;
  if (!chain.reads_twice() || chain.is_too_large() || magnitude(known) > 0x1p50) return false;
  const auto greatest_of = [&](double sign) {
    const auto is_bound = [&](int64_t limit) {
      const Enclosure allowed = point(sign) * between(-kInfinity, static_cast<double>(limit) + 0.5);
      return inquiry_.effort > kWholeChainEffort &&
             find_outside_in_reals(chain, Meaning::Ideal, allowed, inquiry_, kShortChainEffort).outcome ==
                 Outcome::Impossible;
    };
    const Enclosure signed_range = point(sign) * known;
    const auto top = static_cast<int64_t>(signed_range.hi);
    const int64_t found =
        is_bound(top - 1) ? bisect(static_cast<int64_t>(signed_range.lo) - 1, top - 1, is_bound) : top;
    return sign * static_cast<double>(found);
  };
  const double hi = greatest_of(1);
  const double lo = greatest_of(-1);
  learnt_[id] = {restricted(known, lo, hi), 0};
  return lo > known.lo || hi < known.hi;
}

}  // namespace tpcheck::solver
