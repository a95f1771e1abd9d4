// The ideal's rows stay within any radius from which the exact step does not rise, and the stored ones within any from
// which that step and its local error L together do not. The errors' rows then stay within L / (1 - gain).
#include "checkers/prove/states/delta_rule.h"

#include <fmt/core.h>

#include "checkers/prove/states/row_map.h"
#include "checkers/rules/row_norms.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

constexpr int kDoublings = 24;
constexpr int kBisections = 12;
constexpr int kStagesPerStride = 64;
constexpr int kMostSplits = 4;
constexpr double kLongKey = 1.1;  // For beta |k|^2.

// Bounds on the 2-norms of every row.
struct Radii {
  Mag computed;
  Mag ideal;
  Mag error;
};

constexpr Radii kNoRadii = {kUnbounded, kUnbounded, kUnbounded};

Radii hull(const Radii& a, const Radii& b) {
  return {max(a.computed, b.computed), max(a.ideal, b.ideal), max(a.error, b.error)};
}

// Of the state at the start of each step, and of its next value before the roundings at the step's end and after them.
struct AllRadii {
  Radii state;
  Radii unrounded;
  Radii stored;
  std::string doubt;
};

Bound ball(const Extents& extents, int axis, const Radii& radii) {
  const auto values = [&](Mag radius) {
    return Grid<Enclosure>::uniform(extents, radius.bounded() ? between(-radius.value, radius.value) : anything());
  };
  const auto norms = [&](Mag radius) {
    return RowNorms{axis, radius * sqrt(Mag(static_cast<double>(extents[axis].hi))), radius};
  };
  return {.computed = values(radii.computed),
          .ideal = values(radii.ideal),
          .drift = Grid<Drift>::uniform(extents, Drift::of(radii.error)),
          .norms = norms(radii.ideal),
          .errors = norms(radii.error)};
}

// A computed row that was normalised has about its ideal's norm, however wrong the row before was: it is near the exact
// result on that computed row. The rules find this norm if they take that row as exact.
RowNorms norms_as_normalised(const LoopProblem& problem, NodeId atom) {
  const Program& program = problem.plan.program;
  const auto normalises = [](const Node& node) {
    return std::holds_alternative<op::Normalize>(node.operation) ||
           is_function(node, {op::Function::Multiply, op::Function::Divide});
  };
  NodeId id = atom;
  for (; !normalises(program.nodes[id]); id = program.nodes[id].operands[0]) {
    if (program.nodes[id].operands.empty()) return {};
  }
  const std::vector<NodeId>& operands = program.nodes[id].operands;
  const NodeId row = std::min(before_rounding(program, operands.front()), before_rounding(program, operands.back()));
  const std::vector<bool> depends = dependents_of(program, row);
  std::set<NodeId> inside;
  for (const NodeId node : schedule(program, {atom})) {
    if (depends[node]) inside.insert(node);
  }
  const Loop loop(problem, row, atom, inside);
  // The rules also know how the row's ideal is related to those that it came from.
  const std::vector<NodeId> earlier = schedule(program, {row});
  const auto is_earlier = [&](const auto& entry) {
    return std::ranges::count(earlier, before_rounding(program, entry.first)) > 0;
  };
  if (std::ranges::any_of(loop.outside, is_earlier)) return {};
  return rules::computed_norms(loop.step_from(taken_as_exact(loop.given_start())).at(atom));
}

// A step from a stored state, as an exact map and a local error. With computed atoms, the errors that they came with
// are part of the map: they change where the state goes, but do not make it grow.
class RowStep {
 public:
  RowStep(const LoopProblem& problem, const RowForm& form, RowForm::Atoms atoms)
      : state_(problem.state()),
        sum_(before_rounding(problem.plan.program, state_.node)),
        axis_(form.axis),
        loop_(problem, form.inside),
        extents_(loop_.scope().extents(state_.shape)) {
    if (atoms == RowForm::Atoms::Computed) {
      for (auto& [id, bound] : loop_.outside) {
        const RowNorms own = bound.norms.known() ? norms_as_normalised(problem, id) : RowNorms{};
        bound = taken_as_exact(bound);
        bound.norms = tighter(bound.norms, own.along(bound.norms.axis));
      }
    }
    // An atom may be a sum that is bounded inside the loop.
    Loop::Bounds all = loop_.outside;
    loop_.collapse();
    all.merge(loop_.step_from(ball(extents_, axis_, {})));
    map_.emplace(form, all, static_cast<double>(extents_[axis_].hi));
  }

  bool reads_finite_values() const { return loop_.reads_finite_values(); }
  const RowMap& map() const { return *map_; }

  // The local errors of the next rows, before the roundings at the step's end and after them.
  std::pair<Mag, Mag> local_errors(Mag radius) const {
    if (!radius.bounded()) return {kUnbounded, kUnbounded};
    Bound state = ball(extents_, axis_, {radius, radius, 0});
    state.computed[0].quantum = state.ideal[0].quantum = static_cast<int16_t>(spacing_exponent(state_.type.type, 0));
    const Bound reach = ball(extents_, axis_, {kUnbounded, map().reach(radius), kUnbounded});
    const Loop::Bounds bounds = loop_.step_from(state, [&](NodeId id, Bound& bound) {
      if (id == sum_) bound = within(bound, reach);
    });
    const auto of = [&](NodeId id) {
      const bool is_bounded = hull_of(bounds.at(id).drift.cells()).absolute.bounded();
      return is_bounded ? rules::norms_along(rules::error_magnitudes(bounds.at(id)), axis_).two : kUnbounded;
    };
    return {of(sum_), of(state_.node)};
  }

  // As `RowMap::rise`, for the stored state.
  double rise(double lo, double hi) const { return sum_ends(map().rise(lo, hi), local_errors(hi).second.value).up; }

 private:
  const TensorDecl& state_;
  NodeId sum_;
  int axis_;
  Loop loop_;
  Extents extents_;
  std::optional<RowMap> map_;
};

using Rise = std::function<double(double lo, double hi)>;

// A radius of at least `least` from which no step rises. The search is free to guess.
Mag closed_radius(Mag least, const Rise& rise) {
  if (!least.bounded()) return least;
  double lo = least.value;
  const double first = rise(lo, lo);
  if (first <= 0) return lo;
  double hi = lo + first;
  for (int round = 0; !(std::isfinite(hi) && rise(hi, hi) <= 0); ++round) {
    if (round == kDoublings || !std::isfinite(hi)) return kUnbounded;
    lo = std::exchange(hi, 2 * hi);
  }
  for (int round = 0; round < kBisections; ++round) {
    const double middle = (lo + hi) / 2;
    (rise(middle, middle) <= 0 ? hi : lo) = middle;
  }
  return hi;
}

// The radius within `steps` steps, in stages over which it grows by a small share and each step adds at most the same.
// `on_stage(taken, most)` gets each one's steps, and a bound on the radius at their starts.
Mag radius_after(Mag radius, int64_t steps, const Rise& rise, const std::function<void(int64_t, Mag)>& on_stage) {
  for (int stage = 0; steps > 0; ++stage) {
    const Mag top = radius * (1 + power_of_two(stage / kStagesPerStride - 4));
    const double added = top.bounded() ? std::max(rise(radius.value, top.value), 0.0) : kInfinity;
    const bool is_last = added == 0 || added == kInfinity;
    const double fitting = is_last ? kInfinity : std::floor(quotient_ends(excess(top.value, radius), added).down) + 1;
    const int64_t taken = fitting < static_cast<double>(steps) ? static_cast<int64_t>(fitting) : steps;
    const Mag last = radius + Mag(added) * static_cast<double>(taken - 1);
    on_stage(taken, last);
    radius = last + added;
    steps -= taken;
  }
  return radius;
}

class DeltaRule {
 public:
  DeltaRule(const LoopProblem& problem, const RowForm& form)
      : problem_(problem), axis_(form.axis), step_(problem, form, RowForm::Atoms::Ideal) {
    // A user's kernel may round a value for one of its readers, and not for another.
    if (problem.plan.any_kernel()) return;
    const std::optional<RowForm> as_computed = RowForm::of(problem.plan, problem.state(), RowForm::Atoms::Computed);
    if (as_computed && as_computed->axis == axis_)
      computed_step_.emplace(problem, *as_computed, RowForm::Atoms::Computed);
  }

  bool reads_finite_values() const { return step_.reads_finite_values(); }
  Mag overshoot() const { return step_.map().overshoot(); }

  AllRadii run() const {
    const Bound& start = problem_.start;
    const auto radius = [&](const rules::Magnitudes& x) { return rules::norms_along(x, axis_).two; };
    const Radii first = {radius(rules::computed_magnitudes(start)), radius(rules::ideal_magnitudes(start)),
                         radius(rules::error_magnitudes(start))};
    Radii radii = always(first);
    const std::string reason = radii.error.bounded() ? "" : doubt(radii);
    if (problem_.steps) {
      const Radii so_far = over(first, *problem_.steps, radii.computed);
      radii = {min(radii.computed, so_far.computed), min(radii.ideal, so_far.ideal), min(radii.error, so_far.error)};
    }
    const Mag size = radii.computed;
    if (!size.bounded() || !radii.ideal.bounded()) return {kNoRadii, kNoRadii, kNoRadii, reason};
    radii.error = min(radii.error, size + radii.ideal);

    const auto [before, after] = step_.local_errors(size);
    const Mag carried = step_.map().gain() * radii.error;
    const Mag ideal = step_.map().reach(radii.ideal);
    return {radii,
            {step_.map().reach(size) + before, ideal, carried + before},
            {size + std::max(computed_rise(size.value, size.value), 0.0), ideal, carried + after},
            reason};
  }

 private:
  double ideal_rise(double lo, double hi) const { return step_.map().rise(lo, hi); }
  double computed_rise(double lo, double hi) const {
    return std::min(step_.rise(lo, hi), computed_step_ ? computed_step_->rise(lo, hi) : kInfinity);
  }

  Radii always(const Radii& first) const {
    if (step_.map().gain() >= 1) return kNoRadii;
    const Mag ideal = closed_radius(first.ideal, std::bind_front(&DeltaRule::ideal_rise, this));
    const Mag computed = closed_radius(max(first.computed, ideal), std::bind_front(&DeltaRule::computed_rise, this));
    return {computed, ideal, settled(first.error, step_.map().gain(), step_.local_errors(computed).second)};
  }

  Radii over(const Radii& first, int64_t steps, Mag most) const {
    Radii radii = first;
    const auto add_errors = [&](int64_t taken, Mag radius) {
      radii.error = grown(radii.error, step_.map().gain(), step_.local_errors(min(radius, most)).second, taken);
    };
    radii.ideal = radius_after(first.ideal, steps, std::bind_front(&DeltaRule::ideal_rise, this), [](int64_t, Mag) {});
    radii.computed = radius_after(first.computed, steps, std::bind_front(&DeltaRule::computed_rise, this), add_errors);
    return radii;
  }

  std::string doubt(const Radii& radii) const {
    const RowMap& map = step_.map();
    const TensorDecl& state = problem_.state();
    const double size = radii.ideal.bounded() ? radii.ideal.value : std::max(map.reach(0).value, 0x1p-10) * 16;
    const Mag lost =
        min(step_.local_errors(size).second, computed_step_ ? computed_step_->local_errors(size).second : kUnbounded) /
        size;
    if (!map.gain().bounded()) return "";
    std::string cause = fmt::format("a gate of up to {:.6g}", map.gate().value);
    if (map.overshoot() > 2) {
      cause += fmt::format(", beta |k|^2 of up to {:.6g} where 2 is the limit", map.overshoot().value);
    } else if (map.gain() > map.gate()) {
      cause += fmt::format(", {:.6g} more from terms that mix its elements", map.gain().value - map.gate().value);
    }
    return no_contraction(state, map.gain(), cause, lost, size);
  }

  const LoopProblem& problem_;
  int axis_;
  RowStep step_;
  std::optional<RowStep> computed_step_;
};

// Two halves of the sizes, across a dim that sets the length of a row.
std::optional<std::pair<Region, Region>> by_row_length(const LoopProblem& problem, int axis) {
  const Program& program = problem.plan.program;
  const auto length = [&](const Region& sizes) { return problem.state().shape[axis].extent(sizes.box(program)); };
  for (size_t dim = 0; dim < program.dims.size(); ++dim) {
    const auto [first, last] = problem.sizes.dims[dim];
    if (first == last) continue;
    std::pair halves = {problem.sizes, problem.sizes};
    halves.first.dims[dim].hi = first + (last - first) / 3;
    halves.second.dims[dim].lo = halves.first.dims[dim].hi + 1;
    if (length(halves.first) != length(halves.second)) return halves;
  }
  return std::nullopt;
}

// A key such as x / sqrt(D) seems long if the largest elements meet the longest row, so those sizes are taken apart.
std::optional<AllRadii> radii_of(const LoopProblem& problem, const RowForm& form, int splits_left) {
  const DeltaRule rule(problem, form);
  if (!rule.reads_finite_values()) return std::nullopt;
  const auto halves = splits_left > 0 && rule.overshoot() > kLongKey ? by_row_length(problem, form.axis) : std::nullopt;
  if (!halves) return rule.run();
  AllRadii all;
  for (const Region& sizes : {halves->first, halves->second}) {
    LoopProblem part = problem;
    part.sizes = sizes;
    const std::optional<AllRadii> own = radii_of(part, form, splits_left - 1);
    if (!own) return std::nullopt;
    all = {hull(all.state, own->state), hull(all.unrounded, own->unrounded), hull(all.stored, own->stored),
           own->doubt.empty() ? all.doubt : own->doubt};
  }
  return all;
}

}  // namespace

std::optional<LoopBounds> bound_delta_rule(const LoopProblem& problem) {
  const TensorDecl& state = problem.state();
  const Bound& start = problem.start;
  const std::optional<RowForm> form = RowForm::of(problem.plan, state, RowForm::Atoms::Ideal);
  const std::optional<AllRadii> radii = form ? radii_of(problem, *form, kMostSplits) : std::nullopt;
  if (!radii) return std::nullopt;
  if (!radii->state.computed.bounded()) return LoopBounds{.doubt = radii->doubt};
  const auto bound = [&](const Radii& of) { return ball(start.computed.extents(), form->axis, of); };
  return LoopBounds{bound(radii->state),
                    {{state.node, bound(radii->stored)},
                     {before_rounding(problem.plan.program, state.node), bound(radii->unrounded)}},
                    radii->doubt};
}

}  // namespace tpcheck
