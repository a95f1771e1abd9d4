// Each element steps as s -> A s + b. The junctions' ranges are split into pieces, and each step falls in one of them.
// - The ideal stays in any interval that holds the start and each piece's fixed points b / (1 - A).
// - The computed state stays in any interval that the rules map into itself for each piece. Rounding is monotone, so
//   there is one even where it outweighs the decay: the state stalls.
// - The error stays below the largest L / (1 - |A|), where L is a piece's local error within that interval.
#include "checkers/prove/states/scan.h"

#include <fmt/core.h>

#include "checkers/prove/states/scan_form.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/spills.h"

namespace tpcheck {
namespace {

constexpr double kMostPieces = 256;
constexpr double kStepsPerPiece = 12;
constexpr int kDeepestSplit = 24;
constexpr double kWorthwhileSplit = 1 - 0x1p-9;  // A split must lower the worst score by this factor.
constexpr int kGuesses = 6;
constexpr int kScanBisections = 12;
constexpr double kMostStages = 32;

using Values = Grid<Enclosure>;

struct Piece {
  std::vector<Range> shares;  // Of each junction's range, from 0 to 1.
  int depth = 0;
  std::vector<Grid<Affine>> corners;
  Grid<Mag> gain;  // Bounds |A|.
  Mag score;
};

template <class T>
Grid<T> joined(const Grid<T>& a, const Grid<T>& b) {
  if (a.size() == 0) return b;
  return map_cells(
      a.extents(), [](const T& x, const T& y) { return hull(x, y); }, a, b);
}

Grid<Mag> errors_of(const Bound& bound) {
  return map_cells(
      bound.drift.extents(), [](const Drift& drift) { return drift.absolute; }, bound.drift);
}

Bound bound_of(const Values& computed, const Values& ideal, const Grid<Mag>& errors) {
  const auto drift = [](Mag error) { return Drift::of(error); };
  return {computed, ideal, map_cells(errors.extents(), drift, errors)};
}

Bound with_ideal_in(const Bound& bound, const Values& ideal) {
  const Extents& extents = bound.ideal.extents();
  return within(bound, bound_of(Values::uniform(extents, anything()), ideal, Grid<Mag>::uniform(extents, kUnbounded)));
}

bool are_bounded(const Values& values) { return size_of(hull_of(values.cells())).bounded(); }

bool is_inside(const Enclosure& x, const Enclosure& outer) {
  return is_finite(x) && x.lo >= outer.lo && x.hi <= outer.hi;
}

bool are_inside(const Values& values, const Values& outer) {
  const auto miss = [](const Enclosure& x, const Enclosure& y) { return Mag(is_inside(x, y) ? 0 : 1); };
  return hull_of(map_cells(values.extents(), miss, values, outer).cells()) == 0;
}

// An interval that the map takes into itself if it holds these. For A in [0, 1] each step moves toward a fixed point.
// A negative A needs the interval to be symmetric too.
Enclosure fixed_points(const Affine& map) {
  const Mag gain = size_of(map.slope);
  const Mag offset = size_of(map.offset);
  if (gain > 1 || !offset.bounded() || (gain == 1 && offset > 0)) return anything();
  if (map.slope.lo < 0) return widened(point(0), Drift::of(offset / excess(1, gain)));
  if (offset == 0) return map.slope.lo == 1 ? nothing() : point(0);
  return map.offset / (point(1) - map.slope);
}

// Where `x` may be within `steps` steps, each of which adds up to `error`.
Enclosure after(const Enclosure& x, const Affine& map, Mag error, int64_t steps) {
  const Mag gain = size_of(map.slope);
  if (!is_finite(x) || !is_finite(map.offset)) return anything();
  const auto end = [&](double from, double offset) {
    return grown(std::max(from, 0.0), gain, Mag(std::max(offset, 0.0)) + error, steps).value;
  };
  if (map.slope.lo >= 0) return between(-end(-x.lo, -map.offset.lo), end(x.hi, map.offset.hi));
  return widened(point(0), Drift::of(end(magnitude(x), magnitude(map.offset))));
}

class Scan {
 public:
  Scan(const LoopProblem& problem, const ScanForm& form, Loop loop, Bound start, Bound known, double effort)
      : problem_(problem),
        state_(problem.state()),
        form_(form),
        loop_(std::move(loop)),
        start_(std::move(start)),
        known_(std::move(known)),
        extents_(start_.computed.extents()),
        sum_(before_rounding(problem.plan.program, state_.node)),
        affordable_steps_(effort / loop_.cost()),
        zero_(Values::uniform(extents_, point(0))) {
    const Loop::Bounds whole = loop_.step_from(exact_bound(zero_));
    for (const NodeId junction : form.junctions) {
      const Values& ideal = whole.at(junction).ideal;
      if (are_bounded(ideal) && !std::ranges::all_of(ideal.cells(), is_point<double>))
        ranges_.emplace_back(junction, ideal);
    }
    whole_ = piece_of(std::vector(ranges_.size(), Range{0, 1}), 0);
    pieces_ = {whole_};
  }

  LoopBounds run() {
    LoopBounds result;
    known_ = within(known_, invariant(result.doubt));
    if (const std::optional<Bound> so_far = problem_.steps ? over(*problem_.steps) : std::nullopt)
      known_ = within(known_, *so_far);
    if (const std::optional<Bound> likely = problem_.steps ? likely_over(*problem_.steps) : std::nullopt)
      known_ = within(known_, *likely);
    result.state = known_;
    if (size_of(hull(hull_of(known_.computed.cells()), hull_of(known_.ideal.cells()))).bounded())
      result.ceilings = ceilings();
    return result;
  }

 private:
  // Narrows a junction to its share in a piece. The shares of all pieces cover each cell's range.
  void narrow(const Piece& piece, NodeId id, Bound& bound) const {
    for (size_t i = 0; i < ranges_.size(); ++i) {
      if (ranges_[i].first != id) continue;
      const Range share = piece.shares[i];
      const auto part = [&](const Enclosure& x) {
        return between(std::lerp(x.lo, x.hi, share.lo), std::lerp(x.lo, x.hi, share.hi));
      };
      bound = with_ideal_in(bound, map_cells(bound.ideal.extents(), part, ranges_[i].second));
    }
  }

  Piece piece_of(std::vector<Range> shares, int depth) const {
    Piece piece = {std::move(shares), depth};
    piece.corners = form_.corners(
        loop_, loop_.step_from(exact_bound(zero_), [&](NodeId id, Bound& bound) { narrow(piece, id, bound); }));
    const auto gain = [](const Affine& map) { return size_of(map.slope); };
    for (const Grid<Affine>& corner : piece.corners) piece.gain = joined(piece.gain, map_cells(extents_, gain, corner));
    return piece;
  }

  // The hull of `function(map, cells...)` over a piece's corners. Values between them need not share their quantum.
  template <class Function, class... Ts>
  Values at_corners(const Piece& piece, const Function& function, const Grid<Ts>&... grids) const {
    Values all;
    for (const Grid<Affine>& corner : piece.corners) all = joined(all, map_cells(extents_, function, corner, grids...));
    const auto any_between = [](const Enclosure& x) { return between(x.lo, x.hi, kNoQuantum, x.specials); };
    return piece.corners.size() == 1 ? all : map_cells(extents_, any_between, all);
  }

  Values image(const Piece& piece, const Values& values) const {
    return at_corners(
        piece, [](const Affine& map, const Enclosure& s) { return map.at(s); }, values);
  }

  // One step from stored values in `values`.
  Loop::Bounds step(const Piece& piece, const Values& values) const {
    return loop_.step_from(exact_bound(values), [&](NodeId id, Bound& bound) {
      narrow(piece, id, bound);
      if (id == sum_) bound = with_ideal_in(bound, image(piece, values));
    });
  }

  // Splits the piece with the worst score, while that lowers it.
  void refine(const std::function<Mag(const Piece&)>& score) {
    if (ranges_.empty()) return;
    const auto junctions = static_cast<double>(ranges_.size());
    const double most = std::min(kMostPieces, affordable_steps_ / (kStepsPerPiece + 4 * junctions)) / 2;
    for (Piece& piece : pieces_) piece.score = score(piece);
    const auto is_better = [](const Piece& a, const Piece& b) {
      return std::tie(a.score, a.depth) < std::tie(b.score, b.depth);
    };
    for (int splits = 1; splits <= most; ++splits) {
      Piece& worst = *std::ranges::max_element(pieces_, is_better);
      if (worst.depth >= kDeepestSplit) return;
      std::optional<std::pair<Piece, Piece>> best;
      const auto score_of = [](const auto& halves) { return max(halves.first.score, halves.second.score); };
      for (size_t turn = 0; turn < ranges_.size(); ++turn) {
        const size_t junction = (worst.depth + turn) % ranges_.size();
        const auto half = [&](double Range::*moved) {
          std::vector<Range> shares = worst.shares;
          shares[junction].*moved = (shares[junction].lo + shares[junction].hi) / 2;
          Piece piece = piece_of(std::move(shares), worst.depth + 1);
          piece.score = score(piece);
          return piece;
        };
        std::pair halves = {half(&Range::hi), half(&Range::lo)};
        if (!best || score_of(halves) < score_of(*best)) best = std::move(halves);
      }
      if (worst.score.bounded() && score_of(*best) >= worst.score * kWorthwhileSplit) return;
      worst = std::move(best->first);
      pieces_.push_back(std::move(best->second));
    }
  }

  // Holds `from`, and each piece maps it into itself, even with the piece's `errors` added at each step.
  Values closed_around(Values from, const std::vector<Grid<Mag>>& errors) const {
    const auto of_corner = [](const Affine& map, Mag error) {
      return fixed_points({map.slope, widened(map.offset, Drift::of(error))});
    };
    const auto slope = [](const Affine& map) { return map.slope; };
    Values slopes;
    for (size_t i = 0; i < pieces_.size(); ++i) {
      from = joined(from, at_corners(pieces_[i], of_corner, errors[i]));
      slopes = joined(slopes, at_corners(pieces_[i], slope));
    }
    const auto mirrored = [](const Enclosure& x, const Enclosure& a) {
      const Enclosure all = a.lo < 0 ? hull(x, -x) : x;
      return between(all.lo, all.hi, kNoQuantum, all.specials);
    };
    return map_cells(extents_, mirrored, from, slopes);
  }

  // The stored values that `x` may stand for, if the state is finite.
  Enclosure storable(const Enclosure& x, const Enclosure& known) const {
    const Scalar type = state_.type.type;
    const auto outward = [&](double end, Direction direction) { return round_unbounded(end, type, direction); };
    return between(std::max(outward(x.lo, Direction::Down), known.lo), std::min(outward(x.hi, Direction::Up), known.hi),
                   std::max<int>(known.quantum, spacing_exponent(type, 0)));
  }

  // A guess. A narrow state stops short of its fixed points, where a step no longer reaches its next value.
  Values stalled(Values values, const std::vector<Grid<Mag>>& errors) const {
    for (const bool upper : {true, false}) {
      const auto end_of = [upper](const Enclosure& x) { return upper ? x.hi : x.lo; };
      // For each cell, an end that is too near the start and one that is far enough.
      Grid<Range> ends = map_cells(
          extents_,
          [&](const Enclosure& start, const Enclosure& x) {
            return Range{end_of(start), end_of(x)};
          },
          start_.computed, values);
      const auto with_end = [&](const Enclosure& x, double end) {
        return upper ? between(x.lo, end, x.quantum) : between(end, x.hi, x.quantum);
      };
      for (int round = 0; round < kScanBisections; ++round) {
        const auto middle = [&](const Enclosure& x, Range range) {
          return with_end(x, round_unbounded(round == 0 ? range.lo : (range.lo + range.hi) / 2, state_.type.type,
                                             Direction::Nearest));
        };
        const Values tried = map_cells(extents_, middle, values, ends);
        const auto reached = [](const Affine& map, const Enclosure& s, Mag error) {
          return widened(map.at(s), Drift::of(error));
        };
        Values next;
        for (size_t i = 0; i < pieces_.size(); ++i)
          next = joined(next, at_corners(pieces_[i], reached, tried, errors[i]));
        const auto halved = [&](Range range, const Enclosure& x, const Enclosure& y) {
          const bool closes = is_inside(rules::rounded(y, state_.type, problem_.plan).allowed, x);
          (closes ? range.hi : range.lo) = end_of(x);
          return range;
        };
        ends = map_cells(extents_, halved, ends, tried, next);
      }
      values = map_cells(
          extents_, [&](const Enclosure& x, Range range) { return with_end(x, range.hi); }, values, ends);
    }
    return values;
  }

  // The node that the state's own rounding first applies to.
  NodeId before_store() const {
    const std::vector<Node>& nodes = problem_.plan.program.nodes;
    NodeId id = state_.node;
    while (id != sum_ && std::get<op::Convert>(nodes[id].operation).rounding == state_.type) id = nodes[id].operands[0];
    return id;
  }

  // Values that hold the start and that every step maps into themselves, as the rules confirm.
  std::optional<Values> computed_range(const Values& ideal, std::string& doubt) const {
    const bool stalls = format_of(state_.type.type).precision < format_of(Scalar::F32).precision;
    const auto fitted = [&](const Enclosure& guess, const Enclosure& least, const Enclosure& known) {
      return storable(is_finite(guess) ? guess : least, known);
    };
    const Values least = joined(ideal, start_.computed);
    Values guess = map_cells(extents_, fitted, least, least, known_.computed);
    Mag lost;
    for (int round = 0; round <= kGuesses; ++round) {
      Values next;
      std::vector<Grid<Mag>> errors;
      for (const Piece& piece : pieces_) {
        const Loop::Bounds bounds = step(piece, guess);
        next = joined(next, bounds.at(state_.node).computed);
        const auto with_margin = [&](const Drift& drift) { return drift.absolute * (1 + power_of_two(2 * round - 8)); };
        errors.push_back(map_cells(extents_, with_margin, bounds.at(before_store()).drift));
        if (round == 0) lost = max(lost, hull_of(errors.back().cells()));
      }
      const auto possible = [](const Enclosure& x, const Enclosure& known) {
        return restricted(x, known.lo, known.hi);
      };
      next = map_cells(extents_, possible, joined(next, start_.computed), known_.computed);
      if (round > 0 && are_inside(next, guess)) return guess;
      guess = map_cells(extents_, fitted, closed_around(start_.computed, errors), least, known_.computed);
      if (!are_bounded(guess)) break;
      if (stalls) guess = stalled(guess, errors);
    }
    const Mag size = size_of(hull_of(least.cells()));
    doubt = no_contraction(state_, gain(), decay(), lost / size.value, size);
    return std::nullopt;
  }

  Mag gain() const {
    Mag most;
    for (const Piece& piece : pieces_) most = max(most, hull_of(piece.gain.cells()));
    return most;
  }

  std::string decay() const { return fmt::format("a decay of up to {:.6g}", gain().value); }

  Bound invariant(std::string& doubt) {
    refine([&](const Piece& piece) {
      const Enclosure all = hull_of(at_corners(piece, fixed_points).cells());
      return size_of(all) + (has_reals(all) ? Mag(all.hi - all.lo) : 0);
    });
    const Values ideal = closed_around(start_.ideal, std::vector(pieces_.size(), Grid<Mag>::uniform(extents_, 0)));
    const bool settles = are_bounded(ideal);
    if (!settles && gain() >= 1 && gain().bounded()) {
      doubt = fmt::format("{} does not contract: with {}, it may keep all that its steps add, and all their errors",
                          state_.name, decay());
    }
    const std::optional<Values> computed = settles ? computed_range(ideal, doubt) : std::nullopt;
    // Two ranges alone would bound the error, but too loosely to be of use.
    if (!computed) return problem_.steps ? with_ideal_in(known_, ideal) : known_;
    const auto errors_in = [&](const Piece& piece) {
      return map_cells(extents_, settled, errors_of(start_), piece.gain,
                       errors_of(step(piece, *computed).at(state_.node)));
    };
    refine([&](const Piece& piece) { return hull_of(errors_in(piece).cells()); });
    Grid<Mag> errors;
    for (const Piece& piece : pieces_) errors = joined(errors, errors_in(piece));
    doubt = fmt::format("{} {}: with {}, only its range limits its error", state_.name,
                        gain() >= 1 ? "does not contract" : "contracts too slowly for its roundings", decay());
    return bound_of(*computed, ideal, errors);
  }

  // The steps go in stages. Within one, the local error is that of a guess which proves to hold the state throughout.
  std::optional<Bound> over(int64_t steps) const {
    const Grid<Affine> maps = all_maps();
    Values computed = start_.computed;
    Grid<Mag> errors = errors_of(start_);
    Grid<Mag> local = Grid<Mag>::uniform(extents_, 0);
    const auto stages = static_cast<int64_t>(std::clamp(affordable_steps_ / kStepsPerPiece, 1.0, kMostStages));
    for (int64_t left = steps; left > 0;) {
      const int64_t taken = std::min(left, steps / stages + 1);
      const auto reach = [&](double margin) {
        const auto one = [&](const Enclosure& x, const Affine& map, Mag error, Mag added, const Enclosure& ideal,
                             const Enclosure& known) {
          const Enclosure near = widened(ideal, Drift::of(grown(error, size_of(map.slope), added * margin, taken)));
          return storable(intersection(after(x, map, added * margin, taken), near), known);
        };
        return map_cells(extents_, one, computed, maps, errors, local, known_.ideal, known_.computed);
      };
      for (int round = 0;; ++round) {
        const Values guess = reach(power_of_two(round));
        if (round > kGuesses || !are_bounded(guess)) return std::nullopt;
        local = errors_of(step(whole_, guess).at(state_.node));
        if (!hull_of(local.cells()).bounded()) return std::nullopt;
        if (are_inside(reach(1), guess)) break;
      }
      computed = reach(1);
      errors = map_cells(
          extents_, [&](Mag error, Mag gain, Mag added) { return grown(error, gain, added, taken); }, errors,
          whole_.gain, local);
      left -= taken;
    }
    return bound_of(computed, ideal_over(steps), errors);
  }

  Grid<Affine> all_maps() const {
    Grid<Affine> maps;
    for (const Grid<Affine>& corner : whole_.corners) maps = joined(maps, corner);
    return maps;
  }

  Values ideal_over(int64_t steps) const {
    const auto one = [&](const Enclosure& x, const Affine& map, const Enclosure& known) {
      return intersection(after(x, map, 0, steps), known);
    };
    return map_cells(extents_, one, start_.ideal, all_maps(), known_.ideal);
  }

  // For a state that is stored stochastically. The error of each store reaches a later step times a product of the
  // ideal's slopes, which no draw changes. So those errors are a sum that `likely_sum` bounds, at spacings that fade by
  // the gain. The spacings and the other errors are those within a guess, which the state then does not leave.
  std::optional<Bound> likely_over(int64_t steps) const {
    const Rounding& type = state_.type;
    const double surprise = problem_.plan.surprise;
    if (surprise == 0 || !type.is_stochastic() || !is_float(type.type) || before_store() == state_.node)
      return std::nullopt;
    const Values ideal = ideal_over(steps);
    const auto error_of = [&](Mag start, Mag gain, const Drift& local, const Enclosure& unrounded) {
      if (size_of(unrounded) > format_of(type.type).highest) return kUnbounded;
      const Mag spacing = rules::rounding_error(magnitude(unrounded), type);
      return grown(start, gain, local.absolute, steps) +
             rules::likely_sum(grown(0, gain * gain, spacing * spacing, steps), grown(0, gain, spacing, steps),
                               surprise);
    };
    Grid<Mag> errors = errors_of(start_);
    for (int round = 0; round <= kGuesses; ++round) {
      const auto near = [&](double margin) {
        const auto one = [&](const Enclosure& x, Mag error, const Enclosure& known) {
          return storable(widened(x, Drift::of(error * margin)), known);
        };
        return map_cells(extents_, one, ideal, errors, known_.computed);
      };
      const Values guess = near(1 + power_of_two(round - kGuesses));
      if (!are_bounded(guess)) return std::nullopt;
      const Bound unrounded = step(whole_, guess).at(before_store());
      errors = map_cells(extents_, error_of, errors_of(start_), whole_.gain, unrounded.drift, unrounded.computed);
      if (!hull_of(errors.cells()).bounded()) return std::nullopt;
      if (are_inside(near(1), guess)) return bound_of(near(1), ideal, errors);
    }
    return std::nullopt;
  }

  // One more step, before the roundings at its end and after them.
  Ceilings ceilings() const {
    Ceilings result;
    const auto carried = [](Mag gain, const Drift& error, const Drift& local) {
      return Drift::of(gain * error.absolute + local.absolute);
    };
    for (const Piece& piece : pieces_) {
      const Loop::Bounds bounds = step(piece, known_.computed);
      for (const NodeId id : {sum_, state_.node}) {
        const Bound& own = bounds.at(id);
        Bound& all = result[id];
        all = {joined(all.computed, own.computed), joined(all.ideal, image(piece, known_.ideal)),
               joined(all.drift, map_cells(extents_, carried, piece.gain, known_.drift, own.drift))};
      }
    }
    result.erase(state_.start);
    return result;
  }

  const LoopProblem& problem_;
  const TensorDecl& state_;
  const ScanForm& form_;
  Loop loop_;
  Bound start_;
  Bound known_;  // Holds at every step.
  Extents extents_;
  NodeId sum_;
  double affordable_steps_;
  Values zero_;
  std::vector<std::pair<NodeId, Values>> ranges_;  // Of the junctions that are split.
  Piece whole_;
  std::vector<Piece> pieces_;
};

}  // namespace

// One cell for all elements leaves effort for many pieces. Then, if it can be afforded, each has a cell of its own.
std::optional<LoopBounds> bound_scan(const LoopProblem& problem) {
  const std::optional<ScanForm> form = ScanForm::of(problem.plan, problem.state());
  if (!form) return std::nullopt;
  Loop loop(problem, form->inside);
  if (!loop.reads_finite_values()) return std::nullopt;
  // A piece narrows one element, and says nothing of the rest of its row.
  for (auto& entry : loop.outside) entry.second.norms = entry.second.errors = {};
  Loop coarse = loop;
  coarse.collapse();
  const Bound& known = problem.givens.states.at(problem.tensor);
  LoopBounds all = Scan(problem, *form, coarse, collapsed(problem.start), collapsed(known), problem.effort / 2).run();
  const double cost = loop.cost() + static_cast<double>(problem.start.computed.size() * std::ssize(loop.inside()));
  if (loop.cost() == coarse.cost() || cost * kStepsPerPiece > problem.effort) return all;
  LoopBounds each = Scan(problem, *form, loop, problem.start, *all.state, problem.effort / 2).run();
  add_ceilings(each.ceilings, all.ceilings);
  return each;
}

}  // namespace tpcheck
