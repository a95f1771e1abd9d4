#pragma once

#include <array>

#include "checkers/rules/chain/chain.h"
#include "checkers/rules/element.h"

namespace tpcheck::rules {

// Encloses a chain's ideal by its value at one point of a box and its gradient over the box. Where a source reaches the
// result on several paths, intervals overestimate in proportion to the box's width, and this to its square.
class MeanValue {
 public:
  MeanValue(const Program& program, const Chain& chain);

  // False where intervals already give the true range.
  bool helps() const { return helps_; }

  // Anything, where the chain may jump or has no finite gradient.
  Enclosure range(std::span<const Enclosure> parts);

 private:
  std::span<const Element> operands_of(const Chain::Link& link);
  Enclosure evaluate();
  bool find_gradient();

  const Program& program_;
  const Chain& chain_;
  bool helps_ = false;
  // For each place.
  std::vector<Enclosure> values_;
  std::vector<Enclosure> gradient_;
  std::array<Element, 3> operands_ = {};
};

}  // namespace tpcheck::rules
