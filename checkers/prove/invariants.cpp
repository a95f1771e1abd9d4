// Each guess holds the start. If, when all the guesses hold, Z3 shows that they all hold after one more step, then
// they always do. Only that last round is the proof, so the rounds before it are free to widen or drop any guess.
#include "checkers/prove/invariants.h"

#include <algorithm>
#include <set>

#include "checkers/prove/states/recurrence.h"
#include "checkers/solver/claims.h"
#include "checkers/solver/deepening.h"
#include "checkers/solver/relaxation.h"
#include "program/values.h"

namespace tpcheck {
namespace {

using solver::Chain;
using solver::Meaning;

constexpr size_t kMostStates = 8;
// Of one pass of the rules, in cells. A few dozen are taken.
constexpr double kMostInvariantCost = 3e5;
// Rounding may carry a state a little past the end that its ideal keeps to. Failing that, the guesses grow quickly.
constexpr std::array kMargins = {0.0, 0x1p-10, 0x1p-4};
constexpr std::array kGrowths = {2.0, 4.0, 16.0, 256.0, 65536.0};

bool is_bounded(const Enclosure& x) { return x.specials == kNoSpecial && has_reals(x) && magnitude(x) < kInfinity; }

struct Guess {
  Enclosure range;
  bool is_claimed = false;  // It is a claim's range. If that fails, the search begins again from the least guess.
};

// Where a range may end.
struct Ends {
  std::set<double, std::greater<>> lower;
  std::set<double> upper;
};

class Induction {
 public:
  Induction(const Premises& premises, const Claim& claim, Inquiry& inquiry)
      : premises_(premises),
        program_(premises.plan.program),
        claim_(claim),
        inquiry_(inquiry),
        nodes_(with_next_states(program_, program_.tensors[claim.tensor].node)),
        states_(premises.givens.states) {}

  std::optional<Premises> run() {
    const Knowledge knowledge = knowledge_of(premises_);
    const std::vector<int> behind = states_behind(program_, nodes_[0]);
    if (behind.empty() || behind.size() > kMostStates ||
        premises_.whole.cost_up_to(program_, nodes_) > kMostInvariantCost)
      return std::nullopt;
    starts_ = initial_states(premises_.plan, with_states(premises_, {}, {}).givens);
    for (const int state : behind) {
      const Chain update(knowledge, program_.tensors[state].node);
      if (!program_.tensors[state].blocks && reads_a_state(update)) ends_[state] = likely_ends(state, update);
    }
    // The ideal depends on no computed value, so it goes first.
    find_ranges(Meaning::Ideal);
    find_ranges(Meaning::Plan);
    if (claim_.kind == Claim::Kind::Exact || claim_.kind == Claim::Kind::Error) find_errors(0);
    if (claim_.kind == Claim::Kind::Error && ends_.contains(claim_.tensor))
      find_errors(std::max(demand_of(claim_, whole_box(program_)).first, 0.0));
    return has_news_ ? std::optional(with_states(premises_, states_, nodes_)) : std::nullopt;
  }

 private:
  bool is_state(const solver::Link& link) const {
    const auto* leaf = std::get_if<op::Leaf>(&link.node->operation);
    return leaf && program_.tensors[leaf->tensor].role == Role::State;
  }

  bool reads_a_state(const Chain& chain) const {
    return std::ranges::any_of(chain.links(), [&](const auto& entry) { return is_state(entry.second); });
  }

  Enclosure start_of(int state, Meaning meaning) const {
    const Bound& start = starts_.at(state);
    return hull_of((meaning == Meaning::Ideal ? start.ideal : start.computed).cells());
  }

  // Those of the start, and of the literals and the other values that the update reads.
  Ends likely_ends(int state, const Chain& update) const {
    std::vector<Enclosure> sources = {start_of(state, Meaning::Ideal)};
    std::set<NodeId> from_states;
    for (const auto& [id, link] : update.links()) {
      const auto is_from_state = [&](NodeId operand) { return from_states.contains(operand); };
      if (is_state(link) || std::ranges::any_of(link.node->operands, is_from_state)) from_states.insert(id);
      if (!is_from_state(id)) sources.push_back(link.facts.computed);
    }
    Ends ends;
    double largest = 0;
    for (const Enclosure& source : sources) {
      if (!is_bounded(source)) continue;
      const double size = magnitude(source);
      for (const double margin : kMargins) {
        ends.lower.insert({source.lo - margin * size, -size - margin * size});
        ends.upper.insert({source.hi + margin * size, size + margin * size});
      }
      largest = std::max(largest, size);
    }
    for (const double growth : kGrowths) {
      ends.lower.insert(-largest * growth);
      ends.upper.insert(largest * growth);
    }
    return ends;
  }

  Enclosure fitted(int state, Meaning meaning, Range range) const {
    if (meaning == Meaning::Plan) range = values_within(range, program_.tensors[state].type.type);
    const Enclosure start = start_of(state, meaning);
    return {std::min(range.lo, start.lo), std::max(range.hi, start.hi), kNoQuantum, kNoSpecial};
  }

  // The start. The computed values go about where the ideal does.
  Guess least_guess(int state, Meaning meaning) const {
    const Enclosure ideal = hull_of(states_.at(state).ideal.cells());
    const bool follows = meaning == Meaning::Plan && has_news_ && is_bounded(ideal);
    return {fitted(state, meaning, follows ? Range{ideal.lo, ideal.hi} : Range{kInfinity, -kInfinity})};
  }

  Guess first_guess(int state, Meaning meaning) const {
    const Claim* about = claim_.tensor == state && claim_.kind == Claim::Kind::InRange ? &claim_ : nullptr;
    for (const Claim& other : program_.claims) {
      if (!about && other.tensor == state && other.kind == Claim::Kind::InRange) about = &other;
    }
    if (!about) return least_guess(state, meaning);
    const Demand demand = demand_of(*about, whole_box(program_));
    return {fitted(state, meaning, {demand.first, demand.second}), true};
  }

  // The next guess after one that a step left for `value`.
  std::optional<Guess> widened(int state, Meaning meaning, const Guess& guess, double value) const {
    if (guess.is_claimed) return least_guess(state, meaning);
    const Enclosure& old = guess.range;
    const auto& [lower, upper] = ends_.at(state);
    for (auto end = upper.lower_bound(value); value >= old.hi && end != upper.end(); ++end) {
      if (const Enclosure wider = fitted(state, meaning, {old.lo, *end}); wider.hi > old.hi) return Guess{wider};
    }
    for (auto end = lower.lower_bound(value); value <= old.lo && end != lower.end(); ++end) {
      if (const Enclosure wider = fitted(state, meaning, {*end, old.hi}); wider.lo < old.lo) return Guess{wider};
    }
    return std::nullopt;
  }

  // What is known already stays true.
  static Bound narrowed(Bound bound, const Enclosure& computed, const Enclosure& ideal, Mag error) {
    const auto within = [](const Grid<Enclosure>& grid, const Enclosure& range) {
      return map_cells(
          grid.extents(), [&](const Enclosure& x) { return intersection(x, range); }, grid);
    };
    bound.computed = within(bound.computed, error == 0 ? hull_of(bound.ideal.cells()) : computed);
    bound.ideal = within(bound.ideal, error == 0 ? hull_of(bound.computed.cells()) : ideal);
    const auto drift = [&](const Drift& old, const Enclosure& x, const Enclosure& wanted) {
      const Mag most = min(error, farthest(x, wanted));
      return most < old.absolute ? Drift::of(most) : old;
    };
    bound.drift = map_cells(bound.drift.extents(), drift, bound.drift, bound.computed, bound.ideal);
    return bound;
  }

  // `assume(bound, guess)` narrows a state's bound. `keeps(knowledge, state, guess, next)` says whether a step keeps
  // a guess, and if not may name the next one.
  template <class Value, class Assume, class Keeps>
  void settle(std::map<int, Value> guesses, const Assume& assume, const Keeps& keeps) {
    while (!guesses.empty() && inquiry_.effort > 0) {
      StateBounds assumed = states_;
      for (const auto& [state, guess] : guesses) assumed[state] = assume(assumed.at(state), guess);
      const Premises premises = with_states(premises_, assumed, nodes_);
      const Knowledge knowledge = knowledge_of(premises);
      bool all_are_kept = true;
      for (auto entry = guesses.begin(); entry != guesses.end();) {
        std::optional<Value> next;
        const bool is_kept = keeps(knowledge, entry->first, entry->second, next);
        all_are_kept = all_are_kept && is_kept;
        if (next) entry->second = *next;
        entry = is_kept || next ? std::next(entry) : guesses.erase(entry);
      }
      if (!all_are_kept) continue;
      states_ = std::move(assumed);
      has_news_ = true;
      return;
    }
  }

  void find_ranges(Meaning meaning) {
    std::map<int, Guess> guesses;
    for (const auto& entry : ends_) {
      if (is_bounded(start_of(entry.first, meaning))) guesses[entry.first] = first_guess(entry.first, meaning);
    }
    const auto assume = [&](const Bound& bound, const Guess& guess) {
      return meaning == Meaning::Plan ? narrowed(bound, guess.range, anything(), kUnbounded)
                                      : narrowed(bound, anything(), guess.range, kUnbounded);
    };
    settle(guesses, assume, [&](const Knowledge& knowledge, int state, const Guess& guess, std::optional<Guess>& next) {
      const solver::Search search =
          solver::deepen(knowledge, program_.tensors[state].node, [&](const Chain& chain, double effort) {
            return find_outside_in_reals(chain, meaning, guess.range, inquiry_, effort / 2);
          });
      if (search.outcome != solver::Outcome::Impossible) next = widened(state, meaning, guess, search.result);
      return search.outcome == solver::Outcome::Impossible;
    });
  }

  void find_errors(double error) {
    std::map<int, double> guesses;
    for (const auto& entry : ends_) {
      const auto worst = [&](const StateBounds& bounds) {
        return hull_of(bounds.at(entry.first).drift.cells()).absolute;
      };
      if (worst(starts_) <= error && worst(states_) > error) guesses[entry.first] = error;
    }
    const auto assume = [](const Bound& bound, double guess) { return narrowed(bound, anything(), anything(), guess); };
    settle(guesses, assume, [&](const Knowledge& knowledge, int state, double guess, std::optional<double>&) {
      const NodeId next = program_.tensors[state].node;
      const Demand demand = {guess == 0 ? Claim::Kind::Exact : Claim::Kind::Error, guess};
      return knowledge.facts(next).error <= guess || solve(knowledge, next, demand, inquiry_).proved;
    });
  }

  const Premises& premises_;
  const Program& program_;
  const Claim& claim_;
  Inquiry& inquiry_;
  std::vector<NodeId> nodes_;
  StateBounds states_;  // With all that is proved so far.
  StateBounds starts_;
  std::map<int, Ends> ends_;  // For each state that is guessed at.
  bool has_news_ = false;
};

}  // namespace

std::optional<Premises> with_invariants(const Premises& premises, const Claim& claim, Inquiry& inquiry) {
  return Induction(premises, claim, inquiry).run();
}

}  // namespace tpcheck
