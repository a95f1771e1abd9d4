#include "checkers/conform/judge.h"

#include <fmt/core.h>

#include "checkers/conform/block_fields.h"
#include "checkers/conform/comparison.h"
#include "checkers/conform/describe.h"
#include "checkers/conform/judged_tiles.h"
#include "checkers/conform/range_faults.h"
#include "checkers/conform/selection.h"
#include "checkers/rules/block_leaf.h"
#include "checkers/rules/copied_blocks.h"
#include "checkers/rules/plain.h"
#include "checkers/rules/plain_outcomes.h"
#include "checkers/rules/quantize.h"
#include "checkers/rules/rounding.h"
#include "program/launch.h"
#include "reference/evaluate.h"

namespace tpcheck {
namespace {

// A buffer holds only values of its type, even where the plan lets a kernel skip the rounding. A value that an
// operation computes more precisely than f32 is rounded to nearest.
Grid<Enclosure> in_buffer(const Grid<Enclosure>& permitted, const Node& node, Scalar type, const Plan& plan) {
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  if (!is_float(type) || (convert && convert->stored)) return permitted;
  const Rounding rounding = convert ? convert->rounding : Rounding{type};
  const auto rounded = [&](const Enclosure& x) { return rules::rounded(x, rounding, plan).allowed; };
  const auto in_lanes = [&](int64_t, Enclosures x, Enclosure* results) {
    return rules::round_each(x, {rounding.type}, results);
  };
  const Grid<Enclosure> held =
      rules::is_plain(rounding) && plan.vectors
          ? rules::map_plainly(permitted, in_lanes, [&](int64_t i) { return rounded(permitted[i]); })
          : map_cells(permitted.extents(), rounded, permitted);
  return convert ? map_cells(held.extents(), intersection<double>, held, permitted) : held;
}

// A user's kernel may store a value and go on with the unrounded one, which is within one step of it.
Enclosure read_back(const Enclosure& stored, const Enclosure& permitted, Scalar type) {
  if (!is_finite(stored) || !is_float(type) || magnitude(stored) >= format_of(type).highest)
    return hull(stored, permitted);
  const Enclosure near = widened(stored, Drift::of(power_of_two(spacing_exponent(type, stored.lo))));
  return hull(stored, intersection(near, permitted));
}

// Whether a node comes from integers, and nothing on the way saturates them or cuts them below 32 bits.
bool is_whole_arithmetic(const Program& program, NodeId node) {
  const std::vector<NodeId> ancestors = schedule(program, {node});
  return std::all_of(ancestors.begin(), ancestors.end(), [&](NodeId id) {
    const Node& own = program.nodes[id];
    const auto is_coarse = [](const Rounding& type) { return !type.saturate && format_of(type.type).bytes >= 4; };
    const auto* convert = std::get_if<op::Convert>(&own.operation);
    const auto* reduce = std::get_if<op::Reduce>(&own.operation);
    const auto* matmul = std::get_if<op::Matmul>(&own.operation);
    return !is_float(own.type) && (!convert || is_coarse(convert->rounding)) &&
           (!reduce || is_coarse(reduce->accumulation.acc)) && (!matmul || is_coarse(matmul->accumulation.acc));
  });
}

// "0.25 (32 steps of bf16)", counted at the nearest allowed value.
std::string describe_distance(const Comparison::Element& wrong, const Tensor& buffer) {
  const double nearest = std::clamp(buffer.value(wrong.index), wrong.allowed.lo, wrong.allowed.hi);
  if (!is_float(buffer.type()) || buffer.encoded()) return fmt::format("{:.3g}", wrong.distance);
  const double least = std::min(std::abs(nearest), std::abs(buffer.value(wrong.index)));
  const double size = wrong.distance < least ? least : nearest;
  const double steps = wrong.distance / power_of_two(spacing_exponent(buffer.type(), size));
  if (steps > 1e6) return fmt::format("{:.3g}", wrong.distance);
  return fmt::format("{:.3g} ({:.{}f} step{} of {})", wrong.distance, steps,
                     steps == std::round(steps) || steps > 10 ? 0 : 1, steps == 1 ? "" : "s", name_of(buffer.type()));
}

class Judge {
 public:
  Judge(const Evidence& evidence, const std::optional<WrongElement>& only_around)
      : evidence_(evidence), program_(evidence.plan.program), only_around_(only_around), ranges_(evidence) {}

  Judgement run() {
    std::vector<NodeId> roots;
    for (const TensorDecl& tensor : program_.tensors) {
      if (evidence_.computed.contains(tensor.node) || tensor.role == Role::State) roots.push_back(tensor.node);
      if (may_stay_unrounded(tensor)) roots.push_back(program_.nodes[tensor.node].operands[0]);
    }
    for (const auto& [id, values] : evidence_.computed) {
      if (values.encoded()) roots.push_back(id);
    }
    Tiling tiling = tiling_of(roots);
    if (only_around_ && !tiling.ends_at(only_around_->node)) only_around_.reset();
    const auto last = walk<Bound>(program_, roots, [&](NodeId id, const auto& bounds) {
      if (!tiling.takes(id, bounds, &Bound::computed)) return judged(id, bounds);
      ranges_.observe(id, {}, bounds);
      if (tiling.ends_at(id) && (!only_around_ || only_around_->node == id)) judge_in_tiles(id, tiling);
      return Bound{};
    });
    for (int i = 0; i < std::ssize(program_.tensors); ++i) {
      const TensorDecl& tensor = program_.tensors[i];
      if (tensor.role != Role::State || evidence_.computed.contains(tensor.node)) continue;
      Grid<Enclosure>& next = result_.unseen_states[i] = last.at(tensor.node).computed;
      if (!may_stay_unrounded(tensor)) continue;
      next = map_cells(next.extents(), hull<double>, next, last.at(program_.nodes[tensor.node].operands[0]).computed);
    }
    if (const auto fault = result_.within_plan && !only_around_ ? ranges_.first() : std::nullopt)
      result_.findings.push_back(*fault);
    return std::move(result_);
  }

 private:
  // A launch of all steps may keep a state in registers, unless a proof counts on its rounding.
  bool may_stay_unrounded(const TensorDecl& tensor) const {
    return tensor.role == Role::State && !tensor.blocks && is_float(tensor.type.type) &&
           !evidence_.computed.contains(tensor.node) && runs_steps_at_once(program_, evidence_.input.sizes) &&
           std::ranges::count(program_.claims, Claim::Method::Prove, &Claim::method) == 0;
  }

  Tiling tiling_of(const std::vector<NodeId>& roots) const {
    std::vector<NodeId> ends = result_nodes(program_);
    std::erase_if(ends,
                  [&](NodeId id) { return !evidence_.computed.contains(id) || evidence_.computed.at(id).encoded(); });
    const auto is_needed_whole = [this](NodeId id) {
      const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[id].operation);
      return evidence_.computed.contains(id) || (leaf && !evidence_.is_plain_leaf(leaf->tensor));
    };
    return {program_, evidence_.input.sizes, request_for_tiles(evidence_.plan, roots, ends, is_needed_whole)};
  }

  void judge_in_tiles(NodeId end, const Tiling& tiling) {
    const Tiles tiles = tiling.tiles_of(end);
    const auto permitted = [&](NodeId id, const std::map<NodeId, Bound>& bounds, const Window& window) {
      Bound bound = evidence_.permitted(id, bounds, window);
      ranges_.observe_part(id, bound, bounds);
      return bound;
    };
    std::vector<Comparison> parts(tiles.count());
    const auto finish = [&](int64_t tile, const Window& window, const std::map<NodeId, Bound>& bounds) {
      parts[tile] = compared(end, bounds.at(end).computed, bounds, window);
    };
    const int64_t first = only_around_ ? tiles.tile_at(only_around_->index) : 0;
    tiles.for_each<Bound>(permitted, finish, first, only_around_ ? first + 1 : tiles.count(), &Bound::computed);
    if (only_around_) result_.share = 1 - tiling.share() * (1 - 1 / static_cast<double>(tiles.count()));
    Comparison all;
    for (const Comparison& part : parts) all.add(part);
    conclude(end, std::move(all));
  }

  // `bounds` has the node's operands.
  Comparison compared(NodeId id, const Grid<Enclosure>& values, const std::map<NodeId, Bound>& bounds,
                      const Window& window) const {
    const Node& node = program_.nodes[id];
    const Tensor& buffer = evidence_.computed.at(id);
    const Grid<Enclosure> permitted = expanded(values, window.shape);
    const bool was_rounded = std::holds_alternative<op::Convert>(node.operation);
    return {buffer, window, in_buffer(permitted, node, buffer.type(), evidence_.plan),
            was_rounded ? expanded(bounds.at(node.operands[0]).computed, window.shape) : permitted};
  }

  void conclude(NodeId id, Comparison comparison) {
    const Node& node = program_.nodes[id];
    result_.nearness = std::max(result_.nearness, comparison.nearness);
    // A built-in rounding that changes no type launches nothing, and would flatter the count.
    const bool is_copy = std::holds_alternative<op::Convert>(node.operation) &&
                         program_.nodes[node.operands[0]].type == evidence_.computed.at(id).type();
    if (evidence_.plan.any_kernel() || !is_copy) result_.sharpness[id] = comparison.sharpness();
    report_wrong(id, std::move(comparison));
  }

  // Judges a node if it was computed, and returns what later nodes may have read.
  Bound judged(NodeId id, const std::map<NodeId, Bound>& bounds) {
    const Node& node = program_.nodes[id];
    Bound bound = evidence_.permitted(id, bounds);
    ranges_.observe(id, bound, bounds);
    if (may_leave_plan(evidence_.plan)) {
      require_finite(id, bound);
      return bound;
    }
    if (const auto selection = result_.within_plan ? judge_selection(evidence_, id, bound, bounds) : std::nullopt) {
      bound.computed = selection->indices;
      if (selection->fault) result_.findings.push_back(*selection->fault);
      result_.within_plan = !selection->fault;
    }
    const auto stored = evidence_.computed.find(id);
    if (stored == evidence_.computed.end()) return bound;
    if (stored->second.encoded() && std::holds_alternative<op::Quantize>(node.operation))
      return judged_quantizer(id, bound, bounds.at(node.operands[0]).computed);

    const Scalar type = stored->second.type();
    conclude(id, compared(id, bound.computed, bounds, Window::whole(stored->second.shape())));
    const Grid<Enclosure> values = reference::enclose(as_judged(stored->second));
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    if (!evidence_.plan.any_kernel() || (convert && convert->stored)) return {.computed = values, .parts = bound.parts};
    const auto read = [&](const Enclosure& value, const Enclosure& before) { return read_back(value, before, type); };
    return {.computed = map_cells(values.extents(), read, values, bound.computed), .parts = bound.parts};
  }

  // A kernel that rearranges the algebra may keep anything in its other buffers, and only its results must be finite.
  void require_finite(NodeId id, const Bound& permitted) {
    const auto stored = evidence_.computed.find(id);
    if (stored == evidence_.computed.end() || std::ranges::count(result_nodes(program_), id) == 0) return;
    const Tensor& values = stored->second;
    const auto one = [](const Enclosure& x) { return anything(is_finite(x) ? kNoSpecial : kAnySpecial); };
    const Grid<Enclosure> allowed =
        map_cells(permitted.computed.extents(), one, expanded(permitted.computed, values.shape()));
    report_wrong(id, {values, Window::whole(values.shape()), allowed, allowed});
    result_.sharpness[id] = {.values = values.size()};
  }

  // A quantizer is judged on its own, so that its error is no part of any later tolerance. A buffer holds codes even
  // where a user's kernel may go on without them.
  Bound judged_quantizer(NodeId id, const Bound& permitted, const Grid<Enclosure>& operand) {
    const Plan& plan = evidence_.plan;
    const Tensor& stored = evidence_.computed.at(id);
    const auto& quantize = std::get<op::Quantize>(program_.nodes[id].operation);
    const bool may_skip = quantize.use == op::Quantize::Use::Permitted;
    const Grid<Enclosure> values = reference::enclose(stored);
    const Grid<Enclosure> allowed =
        expanded(may_skip ? rules::quantized(quantize.encoding, operand, plan) : permitted.computed, values.shape());
    Comparison comparison(stored, Window::whole(stored.shape()), allowed, allowed);
    result_.sharpness[id] = comparison.sharpness();
    report_wrong(id, std::move(comparison));
    const bool has_own_sums = !plan.any_kernel() || rules::sources_of_blocks(program_, id).empty();
    if (const auto finding =
            result_.within_plan && has_own_sums ? wrong_block_sum(evidence_, id, operand) : std::nullopt) {
      result_.findings.push_back(*finding);
      result_.within_plan = false;
    }
    Bound read = rules::with_stored_blocks(stored, {values}, plan);
    if (may_skip && plan.any_kernel())
      read.computed = map_cells(values.extents(), hull<double>, read.computed, operand);
    return read;
  }

  // Doubles blur an i64 beyond 2^53. Where its allowed values are only that blur around the ideal, nothing wrapped,
  // and it must be the ideal.
  bool is_wrong_in_low_bits(NodeId id, int64_t index, const Enclosure& allowed) const {
    const Enclosure& ideal = evidence_.ideal[id][index];
    const bool is_blur =
        !is_point(allowed) && overlap(allowed, ideal) && reference::is_narrow(hull(allowed, ideal), 0x1p-45);
    return is_blur && evidence_.ideal.differs(id, index, static_cast<int64_t>(evidence_.computed.at(id).bits(index)));
  }

  // Where the ideal is undefined, a kernel may return anything.
  void settle_doubts(NodeId id, const Tensor& values, Comparison& comparison) const {
    if (comparison.doubtful.empty()) return;
    const bool has_low_bits =
        program_.nodes[id].type == Scalar::I64 && evidence_.ideal.has(id) && is_whole_arithmetic(program_, id);
    for (const Comparison::Element& element : comparison.doubtful) {
      if (overlap(reference::enclose(values, element.index), element.allowed)
              ? has_low_bits && is_wrong_in_low_bits(id, element.index, element.allowed)
              : !may_be(evidence_.ideal_at(id, element.index), kNotANumber))
        comparison.add_wrong(element);
    }
  }

  void report_wrong(NodeId id, Comparison comparison) {
    if (!result_.within_plan) return;
    const Tensor values = as_judged(evidence_.computed.at(id));
    settle_doubts(id, values, comparison);
    if (comparison.wrong == 0) return;
    const auto& [first, allowed, distance] = comparison.first;
    const Enclosure value = reference::enclose(values, first);
    Finding finding = !is_finite(value) && is_finite(allowed)
                          ? evidence_.finding_at(FindingKind::NonFinite, id, first,
                                                 "is not finite, and nothing in the plan overflows")
                          : evidence_.finding_at(FindingKind::OutsidePlan, id, first, "is outside its allowed values");
    const auto listed = finding.details.emplace(finding.details.begin() + 2, "allowed",
                                                overlap(value, allowed) ? "only the ideal" : describe(allowed));
    if (distance > 0) finding.details.emplace(listed + 1, "off by", describe_distance(comparison.first, values));
    if (values.encoded()) {
      for (auto& field : describe_fields(values, first)) finding.details.push_back(std::move(field));
    }
    if (is_point(allowed) && is_finite(value) && is_point(evidence_.ideal_at(id, first)) &&
        overlap(point((value.lo + allowed.lo) / 2), evidence_.ideal_at(id, first)))
      finding.details.emplace_back("tie", "the ideal lies halfway between, and ties round to even");
    std::string count = fmt::format("{} of {} elements", comparison.wrong, values.size());
    if (const Comparison::Element& farthest = comparison.farthest; farthest.index != first) {
      count += fmt::format("; the farthest is {}, off by {}", evidence_.name_of_element(id, farthest.index),
                           describe_distance(farthest, values));
    }
    finding.details.emplace_back("wrong", count);
    result_.findings.push_back(std::move(finding));
    result_.wrong = {id, first, allowed};
    result_.within_plan = false;
  }

  const Evidence& evidence_;
  const Program& program_;
  std::optional<WrongElement> only_around_;
  RangeFaults ranges_;
  Judgement result_;
};

}  // namespace

Sharpness& Sharpness::operator+=(const Sharpness& other) {
  return *this = {values + other.values, pinned + other.pinned, sharp + other.sharp, telling || other.telling,
                  width + other.width};
}

Judgement judge(const Evidence& evidence, const std::optional<WrongElement>& only_around) {
  return Judge(evidence, only_around).run();
}

}  // namespace tpcheck
