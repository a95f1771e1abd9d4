#include "checkers/conform/selection.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "checkers/rules/reading.h"
#include "reference/evaluate.h"

namespace tpcheck {
namespace {

// The computed node that has the indices unchanged: their own, or a later one that is only reshaped or converted.
std::optional<NodeId> holder_of(const Evidence& evidence, NodeId indices, int64_t length) {
  const auto keeps_values = [&](const Node& node) {
    return std::holds_alternative<op::Reshape>(node.operation) ||
           (std::holds_alternative<op::Convert>(node.operation) && !is_float(node.type) &&
            format_of(node.type).highest >= static_cast<double>(length - 1));
  };
  const std::vector<Node>& nodes = evidence.plan.program.nodes;
  for (const auto& entry : evidence.computed) {
    NodeId source = entry.first;
    while (keeps_values(nodes[source])) source = nodes[source].operands[0];
    if (source == indices) return entry.first;
  }
  return std::nullopt;
}

struct Misfit {
  int64_t place;
  std::string complaint;
};

// Some values in `row` rank as `picks` says exactly if it works to give each pick the highest value that the earlier
// ones leave it, and every other element its lowest.
std::optional<Misfit> misfit_of(std::span<const Enclosure> picks, std::span<const Enclosure> row) {
  std::vector<bool> is_taken(row.size());
  const auto index_at = [&](int64_t place) { return static_cast<size_t>(picks[place].lo); };
  int64_t lowest = 0;
  const auto outranked_by = [&](size_t rival) -> std::optional<Misfit> {
    const Enclosure& value = row[index_at(lowest)];
    if (least(row[rival]) <= greatest(value)) return std::nullopt;
    return Misfit{lowest, fmt::format("ranks index {}, whose value is {}, before index {}, whose value is {}",
                                      index_at(lowest), describe(value), rival, describe(row[rival]))};
  };
  for (int64_t place = 0; place < std::ssize(picks); ++place) {
    const size_t index = index_at(place);
    if (is_taken[index]) return Misfit{place, fmt::format("takes index {} a second time", index)};
    if (auto misfit = outranked_by(index)) return misfit;
    is_taken[index] = true;
    if (greatest(row[index]) < greatest(row[index_at(lowest)])) lowest = place;
  }
  for (size_t index = 0; index < row.size(); ++index) {
    if (auto misfit = is_taken[index] ? std::nullopt : outranked_by(index)) return misfit;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Selection> judge_selection(const Evidence& evidence, NodeId node, const Bound& permitted,
                                         const std::map<NodeId, Bound>& bounds) {
  const Plan& plan = evidence.plan;
  const Node& own = plan.program.nodes[node];
  const auto* top = std::get_if<op::TopK>(&own.operation);
  if (!top || !top->indices) return std::nullopt;
  const Grid<Enclosure>& operand = bounds.at(own.operands[0]).computed;
  const int64_t length = operand.shape().back();
  const std::optional<NodeId> holder = holder_of(evidence, node, length);
  const Grid<Enclosure>& allowed = permitted.computed;
  if (!holder || evidence.computed.at(*holder).size() != allowed.size()) return std::nullopt;

  const rules::Reading reading = rules::reading_of(plan, own, 0, bounds);
  const auto as_read = [&](const Enclosure& x) {
    return rules::as_read(x, plan.nodes[own.operands[0]].bits, reading, plan).allowed;
  };
  const Grid<Enclosure> values = map_cells(operand.extents(), as_read, operand);
  Selection selection = {reference::enclose(evidence.computed.at(*holder)).viewed(allowed.extents(), allowed.shape())};
  const int64_t count = allowed.shape().back();
  for (int64_t first = 0; first < allowed.size() && !selection.fault; first += count) {
    // A row that may hold NaN has no order.
    if (!is_finite(allowed[first])) {
      std::copy_n(&allowed[first], count, &selection.indices[first]);
      continue;
    }
    for (int64_t i = first; i < first + count; ++i) {
      if (!overlap(selection.indices[i], allowed[i])) return std::nullopt;
    }
    const auto misfit = misfit_of(selection.indices.cells().subspan(first, count),
                                  values.cells().subspan(first / count * length, length));
    if (!misfit) continue;
    selection.fault = evidence.finding_at(FindingKind::OutsidePlan, *holder, first + misfit->place, misfit->complaint);
  }
  return selection;
}

}  // namespace tpcheck
