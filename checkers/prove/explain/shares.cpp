#include "checkers/prove/explain/shares.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "program/record.h"
#include "reference/layout.h"

namespace tpcheck {
namespace {

// In cells: a few seconds. Proofs of up to the second size run side by side.
constexpr double kEffort = 3e7;
constexpr double kSmallProof = 1e6;
// Where a bound is as wide as the range, any line alone would give all of it. Errors this much smaller tell them apart.
constexpr double kSmallWeight = 0x1p-24;

// Nodes whose errors are counted together.
struct ErrorSource {
  Location location;
  int last_line = 0;
  std::string operation;
  std::vector<NodeId> nodes;
};

// The name under which a node's own error is listed; empty for one that has none.
std::string operation_of(const Program& program, const Node& node) {
  if (const auto* leaf = std::get_if<op::Leaf>(&node.operation)) {
    const TensorDecl& tensor = program.tensors[leaf->tensor];
    return is_recorded(program, tensor) ? "record" : tensor.loaded() ? "load" : "";
  }
  if (const auto* literal = std::get_if<op::Literal>(&node.operation)) {
    const Number& value = literal->value;
    return value.lo == value.hi && round_to(value, node.type) == value.lo ? "" : "literal";
  }
  const auto is_exact = []<class Op>(const Op&) {
    return reference::Rearrangement<Op> || std::same_as<Op, op::DimValue> || std::same_as<Op, op::Iota>;
  };
  return std::visit(is_exact, node.operation) ? "" : name_of(node.operation);
}

// In the order of the lines.
std::vector<ErrorSource> sources_of(const Program& program, bool by_operation) {
  std::map<std::tuple<std::string, int, std::string>, std::vector<NodeId>> groups;
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    const Node& node = program.nodes[id];
    const std::string operation = operation_of(program, node);
    if (!operation.empty())
      groups[{node.location.file, node.location.line, by_operation ? operation : ""}].push_back(id);
  }
  std::vector<ErrorSource> sources;
  sources.reserve(groups.size());
  for (const auto& [key, nodes] : groups)
    sources.push_back({{std::get<0>(key), std::get<1>(key)}, std::get<1>(key), std::get<2>(key), nodes});
  return sources;
}

// Joins neighbouring lines of one file, to leave about `count` sources.
std::vector<ErrorSource> joined(const std::vector<ErrorSource>& lines, size_t count) {
  const size_t run = count_parts(std::ssize(lines), static_cast<int64_t>(count));
  std::vector<ErrorSource> sources;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i % run == 0 || lines[i].location.file != sources.back().location.file) sources.push_back({lines[i].location});
    sources.back().last_line = lines[i].last_line;
    sources.back().nodes.insert(sources.back().nodes.end(), lines[i].nodes.begin(), lines[i].nodes.end());
  }
  return sources;
}

std::vector<LineShare> shares_among(const std::vector<ErrorSource>& sources, const std::vector<double>& errors) {
  double total = 0;
  for (const double error : errors) total += error;
  std::vector<LineShare> shares;
  for (size_t i = 0; i < sources.size() && total < kInfinity; ++i) {
    const ErrorSource& source = sources[i];
    if (errors[i] == 0) continue;
    if (shares.empty() || to_string(shares.back().location) != to_string(source.location))
      shares.push_back({source.location, source.last_line});
    shares.back().share += errors[i] / total;
    if (!source.operation.empty()) shares.back().operations.emplace_back(source.operation, errors[i] / total);
  }
  for (LineShare& share : shares)
    std::ranges::stable_sort(share.operations, std::greater<>(), &std::pair<std::string, double>::second);
  std::ranges::stable_sort(shares, std::greater<>(), &LineShare::share);
  return shares;
}

}  // namespace

std::map<int, std::vector<LineShare>> shares_of(const Plan& plan, const Proofs& proofs) {
  const Program& program = plan.program;
  // By the steps of the bound, and the weight of a source.
  std::map<std::pair<std::optional<int64_t>, double>, std::vector<int>> kinds;
  for (const auto& [tensor, facts] : proofs.bounds) {
    if (facts.error > 0 && facts.error < kInfinity) {
      const bool is_saturated = facts.error > (facts.computed.hi - facts.computed.lo) / 4;
      kinds[{std::nullopt, is_saturated ? kSmallWeight : 1}].push_back(tensor);
    }
    if (facts.error == kInfinity && proofs.errors_in_declared_steps.contains(tensor))
      kinds[{program.steps->extent(whole_box(program)).hi, 1}].push_back(tensor);
  }
  if (kinds.empty()) return {};
  const auto affordable = static_cast<size_t>(kEffort / (proofs.quick_cost * static_cast<double>(kinds.size())));
  if (affordable < 2) return {};
  std::vector<ErrorSource> sources = sources_of(program, true);
  if (sources.size() > affordable) sources = joined(sources_of(program, false), affordable);

  const Constants constants = constants_of(program);
  std::map<int, std::vector<LineShare>> shares;
  for (const auto& entry : kinds) {
    std::vector<std::map<int, double>> alone(sources.size());
    const int64_t grain = proofs.quick_cost > kSmallProof ? std::max<int64_t>(std::ssize(sources), 1) : 1;
    parallel_for(std::ssize(sources), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Plan part = plan;
        for (Plan::NodePlan& node : part.nodes) node.own_weight = 0;
        for (const NodeId id : sources[i].nodes) part.nodes[id].own_weight = entry.first.second;
        alone[i] = quick_errors(part, constants, entry.first.first);
      }
    });
    for (const int tensor : entry.second) {
      std::vector<double> errors(sources.size());
      std::ranges::transform(alone, errors.begin(), [&](const auto& bounds) { return bounds.at(tensor); });
      shares[tensor] = shares_among(sources, errors);
    }
  }
  return shares;
}

}  // namespace tpcheck
