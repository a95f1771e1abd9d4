#pragma once

#include "checkers/prove/shortfall.h"
#include "checkers/prove/splitting.h"
#include "checkers/rules/chain/partition.h"

namespace tpcheck {

// What splitting the sources of a chain proves of its result.
struct Refinement {
  NodeFacts facts;
  double shortfall = 0;
  std::map<int, Range> worst;  // A value for each input that is a source, where the shortfall is greatest.
};

rules::Element element_of(const NodeFacts& facts);

// What `bounding` says of each place of a chain.
std::vector<NodeFacts> facts_of(const rules::Chain& chain, const Bounding& bounding);

// A proof about the result of a chain, in one region. Efforts are in cells.
class ChainProof {
 public:
  // `facts` hold in the region. The sources' own bounds are found again, cell by cell, if that costs at most `budget`.
  ChainProof(const Premises& premises, const rules::Chain& chain, const Region& region,
             const std::vector<NodeFacts>& facts, double budget);

  // The shortfall is the error.
  Refinement lower_error(double effort);
  Enclosure narrow_range(double effort);
  Refinement meet(const Demand& demand, double effort);

  // Values of the inputs at which the built-in kernels seem to break a claim, if inputs and constants are all the
  // sources. The search starts from `suspect`.
  std::optional<std::map<int, Range>> counterexample(const Demand& demand, const std::map<int, Range>& suspect,
                                                     double effort);

  double work() const { return work_; }

 private:
  rules::Partition search(const rules::Goal& goal, double effort);
  Refinement refinement_of(const rules::Partition& partition) const;
  std::optional<int> input_at(size_t source) const;

  const Program& program_;
  const rules::Chain& chain_;
  rules::FirstOrder rules_;
  std::vector<rules::Sources> cells_;
  bool sweeps_;
  Enclosure range_;
  double work_ = 0;
};

}  // namespace tpcheck
