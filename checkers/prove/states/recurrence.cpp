// A bound B holds at every step if it covers the start and one step of the rules maps it into itself: F(B) within B.
// The search for B is free to guess, since that test alone is the proof.
#include "checkers/prove/states/recurrence.h"

#include "checkers/prove/states/delta_rule.h"
#include "checkers/prove/states/row_form.h"
#include "checkers/prove/states/scan.h"
#include "checkers/prove/states/scan_form.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

constexpr int64_t kMostPlainSteps = 512;
constexpr int kGuessLevels = 64;  // A guess at the last level gives up on whatever still grows.
constexpr int kNarrowings = 3;
constexpr double kMuch = 1.05;
constexpr double kSearchBesideAlgebra = 2e6;  // In cells. More gains little where the algebra of each step is known.

// What is known of one cell of a state. The error is absolute, since a relative one grows with every step.
struct Cell {
  Enclosure computed;
  Enclosure ideal;
  Mag error;
};
using Cells = std::map<int, Grid<Cell>>;

Cell hull(const Cell& a, const Cell& b) {
  return {hull(a.computed, b.computed), hull(a.ideal, b.ideal), max(a.error, b.error)};
}

bool covers(const Enclosure& outer, const Enclosure& inner) {
  const bool has_all_reals = outer.lo <= inner.lo && outer.hi >= inner.hi && outer.quantum <= inner.quantum;
  return (inner.specials & ~outer.specials) == 0 && (!has_reals(inner) || has_all_reals);
}

// `function` of each state's cells, which broadcast together.
template <class Function, class... Others>
Cells each_cell(const Function& function, const Cells& first, const Others&... others) {
  Cells result;
  for (const auto& [tensor, grid] : first)
    result[tensor] = map_cells(grid.extents(), std::bind_front(function, tensor), grid, others.at(tensor)...);
  return result;
}

Cells hull(const Cells& a, const Cells& b) {
  return each_cell([](int, const Cell& x, const Cell& y) { return hull(x, y); }, a, b);
}

Cells merged(Cells cells) {
  for (auto& entry : cells) entry.second = collapsed(entry.second);
  return cells;
}

bool covers(const Cells& outer, const Cells& inner) {
  const auto one = [](const Cell& a, const Cell& b) -> uint8_t {
    return covers(a.computed, b.computed) && covers(a.ideal, b.ideal) && a.error >= b.error ? 1 : 0;
  };
  return std::all_of(outer.begin(), outer.end(), [&](const auto& entry) {
    const Grid<uint8_t> verdicts = map_cells(entry.second.extents(), one, entry.second, inner.at(entry.first));
    return std::count(verdicts.cells().begin(), verdicts.cells().end(), 0) == 0;
  });
}

Grid<Cell> cells_of(const Bound& bound) {
  const auto one = [](const Enclosure& computed, const Enclosure& ideal, const Drift& drift) {
    return Cell{computed, ideal, drift.absolute};
  };
  return map_cells(bound.computed.extents(), one, bound.computed, bound.ideal, bound.drift);
}

StateBounds bounds_of(const Cells& cells) {
  StateBounds bounds;
  for (const auto& entry : cells) {
    const auto part = [&](const auto& of) { return map_cells(entry.second.extents(), of, entry.second); };
    bounds[entry.first] = {part([](const Cell& x) { return x.computed; }), part([](const Cell& x) { return x.ideal; }),
                           part([](const Cell& x) { return Drift::of(x.error); })};
  }
  return bounds;
}

// An upper end x that a step took to `stepped`, and an earlier such pair. The secant through them meets the diagonal
// at the fixed point, if its slope is below 1. The margin, and the stride where it is not, double with each level.
double guess_end(double x, double stepped, double earlier, double earlier_stepped, int level) {
  if (!(stepped > x)) return x;
  if (level >= kGuessLevels || !std::isfinite(x)) return level >= kGuessLevels ? kInfinity : stepped;
  const double slope = (stepped - earlier_stepped) / (x - earlier);
  const bool contracts = slope >= 0 && slope < 1;
  const double guess =
      contracts ? x + (stepped - x) / (1 - slope) : stepped + (stepped - x) * (power_of_two(level) - 1);
  return guess + std::abs(guess) * power_of_two(level - 24);
}

Enclosure guess_range(const Enclosure& x, const Enclosure& stepped, const Enclosure& earlier,
                      const Enclosure& earlier_stepped, int level) {
  return between(-guess_end(-x.lo, -stepped.lo, -earlier.lo, -earlier_stepped.lo, level),
                 guess_end(x.hi, stepped.hi, earlier.hi, earlier_stepped.hi, level),
                 stepped.quantum >= x.quantum ? x.quantum : kNoQuantum, x.specials | stepped.specials);
}

class Recurrence {
 public:
  // Of the states that have `starts`. Any other stays as `givens` has it.
  Recurrence(const Plan& plan, Givens givens, const StateBounds& starts, double effort)
      : plan_(plan), givens_(std::move(givens)), region_(whole_region(plan.program)), effort_(effort) {
    for (const auto& [tensor, bound] : starts) {
      start_[tensor] = cells_of(bound);
      nodes_.push_back(plan.program.tensors[tensor].node);
    }
  }

  // Where the steps cannot be followed, the search for a bound takes at most `search_effort`.
  StateBounds reach(std::optional<int64_t> steps, double search_effort = kInfinity) {
    const std::optional<Cells> followed = steps ? over(*steps) : std::nullopt;
    if (followed) return bounds_of(*followed);
    effort_ = std::min(effort_, search_effort);
    const Cells early = while_fading();
    return bounds_of(hull(early, invariant()));
  }

 private:
  // Follows the steps one by one, if they are affordable.
  std::optional<Cells> over(int64_t steps) {
    Cells all = start_;
    Cells now = start_;
    for (int64_t taken = 1; taken < steps; ++taken) {
      if (affordable_steps() < static_cast<double>(steps - taken)) return std::nullopt;
      const Cells next = step(now);
      if (covers(now, next)) break;
      now = next;
      all = hull(all, now);
    }
    return all;
  }

  // A state that fades from its start loses less at each step. So those steps are followed, and the start moves on.
  Cells while_fading() {
    const auto size = [](const Cells& cells) {
      double sum = 0;
      for (const auto& entry : cells) sum += magnitude(hull_of(entry.second.cells()).computed);
      return sum;
    };
    Cells all = start_;
    const double reserve = effort_ * 0.75;
    for (int64_t taken = 0; taken < kMostPlainSteps && size(start_) > 0 && effort_ - cost_ > reserve; ++taken) {
      Cells next = step(start_);
      if (!(size(next) < size(start_))) break;
      all = hull(all, next);
      start_ = std::move(next);
    }
    return all;
  }

  // One cell stands for each state, or a long delay line would fill a cell a step. Plain steps come first: a rounded
  // range stops growing after a few, well below where a guess would put it.
  Cells invariant() {
    Cells now = merged(start_);
    Cells stepped = merged(step(now));
    const auto plain_steps = static_cast<int64_t>(std::clamp<double>(affordable_steps() / 2, 1, kMostPlainSteps));
    std::pair<Cells, Cells> earlier;
    for (int64_t taken = 0; taken < plain_steps && !covers(now, stepped); ++taken) {
      if (taken == plain_steps / 2) earlier = {now, stepped};
      now = hull(now, stepped);
      stepped = merged(step(now));
    }
    const int stride =
        static_cast<int>(std::ceil(kGuessLevels / std::clamp<double>(affordable_steps(), 4, kGuessLevels)));
    for (int level = 0; !covers(now, stepped); level += stride) {
      const auto guess = [&](int tensor, const Cell& x, const Cell& next, const Cell& old, const Cell& old_next) {
        const Mag error = guess_end(x.error.value, next.error.value, old.error.value, old_next.error.value, level);
        const Cell wider = {guess_range(x.computed, next.computed, old.computed, old_next.computed, level),
                            guess_range(x.ideal, next.ideal, old.ideal, old_next.ideal, level), error};
        return hull(hull(x, next), level < kGuessLevels ? fitted(tensor, wider) : wider);
      };
      const Cells guessed = each_cell(guess, now, stepped, earlier.first, earlier.second);
      earlier = {now, stepped};
      now = guessed;
      stepped = merged(step(now));
    }
    // Every state but the first is one step from a state in `now`.
    for (int round = 0; round < kNarrowings && affordable_steps() >= 1; ++round) stepped = step(hull(start_, stepped));
    return hull(start_, stepped);
  }

  double affordable_steps() const { return cost_ == 0 ? kInfinity : effort_ / cost_; }

  Cells step(const Cells& cells) {
    for (auto& [tensor, bound] : bounds_of(cells)) givens_.states[tensor] = std::move(bound);
    const Bounding bounding = bound_region(plan_, givens_, region_, nodes_);
    cost_ = bounding.cost();
    effort_ -= cost_;
    Cells next;
    for (const auto& entry : cells)
      next[entry.first] = cells_of(bounding.bounds.at(plan_.program.tensors[entry.first].node));
    return next;
  }

  // A guess, with a computed range that the state's type holds and that is no farther from the ideal than the error.
  Cell fitted(int tensor, Cell cell) const {
    const Scalar type = plan_.program.tensors[tensor].type.type;
    const Enclosure near = is_finite(cell.ideal) ? widened(cell.ideal, Drift::of(cell.error)) : anything();
    const auto outward = [&](double end, Direction direction) {
      return type == Scalar::I64 ? end : round_to(end, type, direction, true);
    };
    cell.computed = between(outward(std::max(cell.computed.lo, near.lo), Direction::Down),
                            outward(std::min(cell.computed.hi, near.hi), Direction::Up), cell.computed.quantum,
                            cell.computed.specials);
    return cell;
  }

  const Plan& plan_;
  Givens givens_;
  Region region_;
  double effort_;
  double cost_ = 0;
  Cells start_;
  std::vector<NodeId> nodes_;
};

// For each state, those on whose earlier values it depends, and itself.
std::map<int, std::set<int>> source_states_of(const Program& program, const StateBounds& states) {
  std::map<int, std::set<int>> sources;
  for (const auto& entry : states) {
    std::set<int>& own = sources[entry.first] = {entry.first};
    for (const NodeId id : schedule(program, {program.tensors[entry.first].node})) {
      const auto* leaf = std::get_if<op::Leaf>(&program.nodes[id].operation);
      if (leaf && states.contains(leaf->tensor)) own.insert(leaf->tensor);
    }
  }
  for (const auto& [middle, beyond] : sources) {
    for (auto& [tensor, own] : sources) {
      if (tensor != middle && own.contains(middle)) own.insert(beyond.begin(), beyond.end());
    }
  }
  return sources;
}

bool is_much_sharper(const Bound& now, const Bound& before) {
  const auto error = [](const Bound& bound) { return hull_of(bound.drift.cells()).absolute; };
  const auto size = [](const Bound& bound) { return Mag(magnitude(hull_of(bound.computed.cells()))); };
  return error(now) * kMuch < error(before) || size(now) * kMuch < size(before);
}

// Whether the bound on the error is below the distance between the computed range and the ideal one.
bool says_more_than_ranges(const Bound& bound) {
  const Mag error = hull_of(bound.drift.cells()).absolute;
  return error == 0 || error * kMuch < farthest(hull_of(bound.computed.cells()), hull_of(bound.ideal.cells()));
}

// Sharpens the bound of one state by the algebra of its step.
void follow_algebra(const Plan& plan, int tensor, const Bound& start, std::optional<int64_t> steps, double effort,
                    Reach& reach) {
  // The algebra is that of real numbers.
  if (!is_finite(hull(hull_of(start.computed.cells()), hull_of(start.ideal.cells())))) return;
  Givens& givens = reach.givens;
  const LoopProblem problem = {plan, givens, tensor, start, steps ? std::optional(*steps - 1) : std::nullopt, effort};
  for (const auto prove : {bound_scan, bound_delta_rule}) {
    const std::optional<LoopBounds> bounds = prove(problem);
    if (!bounds) continue;
    if (bounds->state) givens.states[tensor] = within(givens.states.at(tensor), *bounds->state);
    add_ceilings(givens.ceilings, bounds->ceilings);
    if (!bounds->doubt.empty()) reach.doubts.emplace(tensor, bounds->doubt);
  }
  if (says_more_than_ranges(givens.states.at(tensor))) reach.doubts.erase(tensor);
}

}  // namespace

StateBounds initial_states(const Plan& plan, const Givens& givens) {
  StateBounds states;
  for (int i = 0; i < std::ssize(plan.program.tensors); ++i) {
    const NodeId start = plan.program.tensors[i].start;
    if (start >= 0) states[i] = bound_region(plan, givens, whole_region(plan.program), {start}).bounds.at(start);
  }
  return states;
}

// The rules alone bound all states together. Then each is sharpened in turn, after those that it depends on.
Reach reachable_states(const Plan& plan, Givens givens, std::optional<int64_t> steps, double effort) {
  givens.states.clear();
  givens.ceilings.clear();
  const StateBounds starts = initial_states(plan, givens);
  const bool is_algebraic = std::ranges::all_of(starts, [&](const auto& entry) {
    const TensorDecl& state = plan.program.tensors[entry.first];
    return ScanForm::of(plan, state) || RowForm::of(plan, state, RowForm::Atoms::Ideal);
  });
  givens.states = Recurrence(plan, givens, starts, effort).reach(steps, is_algebraic ? kSearchBesideAlgebra : effort);

  const std::map<int, std::set<int>> sources = source_states_of(plan.program, starts);
  std::vector<int> order;
  order.reserve(starts.size());
  for (const auto& entry : starts) order.push_back(entry.first);
  std::ranges::stable_sort(order, {}, [&](int tensor) { return sources.at(tensor).size(); });
  const double share = effort / static_cast<double>(std::max<size_t>(order.size(), 1));
  Reach reach = {std::move(givens)};
  StateBounds& states = reach.givens.states;
  std::set<int> sharpened;
  for (const int tensor : order) {
    const Bound before = states.at(tensor);
    if (std::ranges::any_of(sources.at(tensor), [&](int source) { return sharpened.contains(source); })) {
      const StateBounds again = Recurrence(plan, reach.givens, {{tensor, starts.at(tensor)}}, share / 4).reach(steps);
      states[tensor] = within(before, again.at(tensor));
    }
    follow_algebra(plan, tensor, starts.at(tensor), steps, share, reach);
    if (is_much_sharper(states.at(tensor), before)) sharpened.insert(tensor);
  }
  return reach;
}

}  // namespace tpcheck
