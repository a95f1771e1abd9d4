#pragma once

#include <map>
#include <optional>
#include <string>

#include "checkers/rules/plan.h"
#include "checkers/solver/inquiry.h"
#include "checkers/solver/outcome.h"

namespace tpcheck::solver {

// Whether a step of the chain that ends at `node` can be inexact. Impossible proves every permitted result the ideal.
Search find_inexact(const Knowledge& knowledge, NodeId node, Inquiry& inquiry);

// The same through sums of whole numbers: each is proved exact from its operands, and is then a fact for its readers.
class Exactness {
 public:
  Exactness(const Knowledge& given, Inquiry& inquiry);
  Exactness(const Exactness&) = delete;
  Exactness& operator=(const Exactness&) = delete;

  Search find_inexact(NodeId node);

  // With what has been proved so far.
  const Knowledge& knowledge() const { return knowledge_; }

  // The first sum that may not fit its accumulator.
  struct Misfit {
    std::string reason;
    Sizes sizes;  // The least at which it does not.
  };
  const std::optional<Misfit>& misfit() const { return misfit_; }

 private:
  bool establish(NodeId id);
  // Each gives a range of the node if it proves it exact.
  std::optional<Enclosure> prove(NodeId id);
  std::optional<Enclosure> prove_sum(NodeId id);
  Grid<Enclosure> cells_of(NodeId id) const;
  bool narrow(NodeId id);

  const Knowledge& given_;
  Inquiry& inquiry_;
  Plan plan_;
  Knowledge knowledge_;
  std::map<NodeId, NodeFacts> learnt_;
  std::map<NodeId, bool> is_exact_;
  std::optional<Misfit> misfit_;
};

}  // namespace tpcheck::solver
