#pragma once

#include <array>

#include "checkers/solver/chain.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

inline constexpr double kShortChainEffort = 0.25;
inline constexpr double kWholeChainEffort = 1;

// Calls `ask(chain, effort)` on ever longer chains until the answer is Impossible. A proof often needs only the last
// few operations, and is then much cheaper.
template <class Ask>
Search deepen(const Knowledge& knowledge, NodeId node, const Ask& ask) {
  Search search;
  for (const int limit : std::array{4, 10, kLongestChain}) {
    const Chain chain(knowledge, node, limit);
    if (chain.is_too_large()) return {};
    const bool last = !chain.cut() || limit == kLongestChain;
    search = ask(chain, last ? kWholeChainEffort : kShortChainEffort);
    if (last || search.outcome == Outcome::Impossible) break;
  }
  return search;
}

}  // namespace tpcheck::solver
