#pragma once

#include <array>
#include <vector>

#include "checkers/rules/chain/chain.h"
#include "checkers/rules/chain/mean_value.h"
#include "checkers/rules/chain/slopes.h"
#include "checkers/rules/chain/source.h"
#include "checkers/rules/reading.h"

namespace tpcheck::rules {

// Bounds a chain over one box at a time: by the rules of its operations, and by first-order error terms.
class FirstOrder {
 public:
  // `known` is empty, or says what is true of each link in every box.
  FirstOrder(const Plan& plan, const Chain& chain, const SizeBox& sizes, std::vector<Element> known = {});
  FirstOrder(const FirstOrder&) = delete;

  Element bound(const Sources& sources, std::span<const Enclosure> parts);

  // `bound` with narrower ranges, for about as much work again.
  Element bound_closely(const Sources& sources, std::span<const Enclosure> parts);
  bool gains_by_closeness() const { return mean_value_.helps(); }

  // The work of one call of `bound`, in cells.
  double cost() const { return cost_; }

 private:
  struct Rule {
    Step step;
    std::array<Reading, 3> readings;
    bool compares = false;
    bool adds = false;
  };

  // A place's error is `own`, and for each operand a slope times that operand's error and the error of reading it.
  struct Term {
    Element element;
    Enclosure own;
    std::optional<Slopes> slopes;
    std::array<Mag, 3> of_reading;
    Enclosure adjoint;   // The slope of the result's error by this one.
    Enclosure exposure;  // The same by `own`, where that may be fused away.
    bool may_fuse = false;
  };

  void start_afresh(Term& term) const;
  Enclosure error_within(Mag most, const Enclosure& computed, const Enclosure& exact) const;
  void follow(size_t link);
  Enclosure total_error();

  const Plan& plan_;
  const Chain& chain_;
  Scope scope_;
  std::vector<Element> known_;
  std::vector<Rule> rules_;
  std::vector<Term> terms_;
  MeanValue mean_value_;
  double cost_ = 0;
};

}  // namespace tpcheck::rules
