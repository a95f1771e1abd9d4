#include "checkers/solver/models.h"

#include <algorithm>
#include <optional>

#include "checkers/solver/relaxation.h"
#include "checkers/solver/unfolding.h"

namespace tpcheck::solver {
namespace {

constexpr int kMostOperations = 64;
constexpr double kBitsEffort = 0.5;
constexpr double kIdealEffort = 0.2;

// Each model of the ideal is tried bit for bit.
Models in_ideal(const Unfolding& unfolding, const Chain& chain, Fault fault, Range range, Inquiry& inquiry) {
  // Single elements go last, and make up what the runs miss.
  std::vector<NodeId> variables = chain.variables();
  std::ranges::stable_sort(variables, std::greater<>(), [&](NodeId id) { return unfolding.elements_of(id); });
  std::vector<Mishap> mishaps;
  if (fault == Fault::NonFinite || fault == Fault::Outside) mishaps.push_back({Mishap::Kind::Undefined});
  if (fault == Fault::NonFinite || fault == Fault::Overflows) mishaps.push_back({Mishap::Kind::Overflow});
  if (fault == Fault::Outside) mishaps.push_back({Mishap::Kind::Outside, range});
  Models models;
  for (const Mishap& mishap : mishaps) {
    const std::map<int, double> inputs = find_short_model(chain, variables, mishap, inquiry, kIdealEffort).inputs;
    if (inputs.empty()) continue;
    models.fillings.push_back(unfolding.filling(inputs));
    const Knowledge pinned = unfolding.pinned(inputs);
    const Chain at_model(pinned, chain.root(), kMostOperations);
    models.is_confirmed = find_in_circuit(at_model, fault, inquiry, kBitsEffort, range).outcome == Outcome::Possible;
    if (models.is_confirmed) break;
  }
  return models;
}

// None if the unfolding is too large for the method.
std::optional<Models> in_unfolding(const Unfolding& unfolding, bool needs_circuit, Fault fault, Range range,
                                   Method method, Inquiry& inquiry) {
  const std::optional<NodeId> root = unfolding.root();
  if (!root) return std::nullopt;
  const Chain chain(unfolding.knowledge(), *root, kMostOperations);
  if (chain.cut() || chain.is_too_large() || (needs_circuit && !fits_circuit(chain))) return std::nullopt;
  if (method == Method::Ideal) return in_ideal(unfolding, chain, fault, range, inquiry);
  const Search search = find_in_circuit(chain, fault, inquiry, kBitsEffort, range);
  return search.outcome == Outcome::Possible ? Models{{unfolding.filling(search.inputs)}, true} : Models{};
}

}  // namespace

// In as much detail as a query can take.
Models find_models(const Knowledge& knowledge, NodeId node, const Sizes& sizes, Fault fault, Range range, Method method,
                   Inquiry& inquiry) {
  if (fault == Fault::Rounds && method == Method::Ideal) return {};
  for (int runs = 2; runs >= 0 && inquiry.effort > 0; --runs) {
    const Unfolding unfolding(knowledge, node, sizes, runs);
    const std::optional<Models> models =
        in_unfolding(unfolding, runs == 2 || method == Method::Bits, fault, range, method, inquiry);
    // It is paid for last, so that large weights still get their first query.
    inquiry.effort -= unfolding.effort();
    if (models) return *models;
  }
  return {};
}

}  // namespace tpcheck::solver
