#include "checkers/conform/judge.h"

#include <fmt/core.h>

#include "checkers/conform/block_fields.h"
#include "checkers/conform/describe.h"
#include "checkers/conform/range_faults.h"
#include "checkers/conform/selection.h"
#include "checkers/rules/block_leaf.h"
#include "checkers/rules/copied_blocks.h"
#include "checkers/rules/quantize.h"
#include "checkers/rules/rounding.h"
#include "program/launch.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

Sharpness sharpness_of(const Grid<Enclosure>& allowed) {
  double scale = 0;
  for (const Enclosure& x : allowed.cells()) scale = is_finite(x) ? std::max(scale, mignitude(x)) : scale;
  Sharpness result = {.values = allowed.size()};
  for (const Enclosure& x : allowed.cells()) {
    const bool pinned = is_point(x) || (!has_reals(x) && (x.specials == kPlusInfinity || x.specials == kMinusInfinity));
    result.pinned += pinned ? 1 : 0;
    result.sharp += pinned || (is_finite(x) && x.hi - x.lo <= std::max(scale / 4, kNegligible)) ? 1 : 0;
  }
  result.telling = scale > kNegligible && result.sharp > 0;
  return result;
}

// Before it was rounded to `type`, a value was within half a step of where it is. An end that is zero, or that a value
// sits on, is most often a bound that right results reach.
double nearness_of(const Grid<Enclosure>& values, const Grid<Enclosure>& unrounded, Scalar type) {
  double nearness = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const Enclosure& span = unrounded[i];
    const double value = values[i].lo;
    const double twice_away =
        std::abs(2 * value - span.lo - span.hi) - power_of_two(std::min(spacing_exponent(type, value), 1023));
    const double width = span.hi - span.lo;
    if (twice_away > nearness * width && twice_away < 0.999 * width &&
        width > kNegligible + 8 * kUlp * std::abs(value) && span.lo * span.hi != 0)
      nearness = twice_away / width;
  }
  return nearness;
}

// A bool's byte must be 0 or 1.
Grid<Enclosure> values_of(const Tensor& buffer) {
  if (buffer.type() != Scalar::Bool) return reference::enclose(buffer);
  return reference::enclose(Tensor(Scalar::U8, buffer.shape(), buffer.bytes(), nullptr));
}

// A buffer holds only values of its type, even where the plan lets a kernel skip the rounding. A value that an
// operation computes more precisely than f32 is rounded to nearest.
Grid<Enclosure> in_buffer(const Grid<Enclosure>& permitted, const Node& node, Scalar type, const Plan& plan) {
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  if (!is_float(type) || (convert && convert->stored)) return permitted;
  const Rounding rounding = convert ? convert->rounding : Rounding{type};
  const auto one = [&](const Enclosure& x) {
    return intersection(rules::rounded(x, rounding, plan).allowed, convert ? x : anything());
  };
  return map_cells(permitted.extents(), one, permitted);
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

class Judge {
 public:
  explicit Judge(const Evidence& evidence) : evidence_(evidence), program_(evidence.plan.program), ranges_(evidence) {}

  Judgement run() {
    std::vector<NodeId> roots;
    for (const TensorDecl& tensor : program_.tensors) {
      if (evidence_.computed.contains(tensor.node) || tensor.role == Role::State) roots.push_back(tensor.node);
      if (may_stay_unrounded(tensor)) roots.push_back(program_.nodes[tensor.node].operands[0]);
    }
    for (const auto& [id, values] : evidence_.computed) {
      if (values.encoded()) roots.push_back(id);
    }
    const auto last = walk<Bound>(program_, roots, [&](NodeId id, const auto& bounds) { return judged(id, bounds); });
    for (int i = 0; i < std::ssize(program_.tensors); ++i) {
      const TensorDecl& tensor = program_.tensors[i];
      if (tensor.role != Role::State || evidence_.computed.contains(tensor.node)) continue;
      Grid<Enclosure>& next = result_.unseen_states[i] = last.at(tensor.node).computed;
      if (!may_stay_unrounded(tensor)) continue;
      next = map_cells(next.extents(), hull<double>, next, last.at(program_.nodes[tensor.node].operands[0]).computed);
    }
    if (const auto fault = result_.within_plan ? ranges_.first() : std::nullopt) result_.findings.push_back(*fault);
    return std::move(result_);
  }

 private:
  // A launch of all steps may keep a state in registers, unless a proof counts on its rounding.
  bool may_stay_unrounded(const TensorDecl& tensor) const {
    return tensor.role == Role::State && !tensor.blocks && is_float(tensor.type.type) &&
           !evidence_.computed.contains(tensor.node) && runs_steps_at_once(program_, evidence_.input.sizes) &&
           std::ranges::count(program_.claims, Claim::Method::Prove, &Claim::method) == 0;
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
    const Grid<Enclosure> values = values_of(stored->second);
    const Grid<Enclosure> permitted = expanded(bound.computed, values.shape());
    const Grid<Enclosure> allowed = in_buffer(permitted, node, type, evidence_.plan);
    if (result_.within_plan) check(id, values, allowed);
    const bool was_rounded = std::holds_alternative<op::Convert>(node.operation);
    const Grid<Enclosure> unrounded =
        was_rounded ? expanded(bounds.at(node.operands[0]).computed, values.shape()) : permitted;
    result_.nearness = std::max(result_.nearness, nearness_of(values, unrounded, type));
    // A built-in rounding that changes no type launches nothing, and would flatter the count.
    const bool is_copy =
        std::holds_alternative<op::Convert>(node.operation) && program_.nodes[node.operands[0]].type == type;
    if (evidence_.plan.any_kernel() || !is_copy) result_.sharpness[id] = sharpness_of(allowed);
    const bool is_unread = was_rounded && std::get<op::Convert>(node.operation).stored;
    if (!evidence_.plan.any_kernel() || is_unread) return {.computed = values, .parts = bound.parts};
    const auto read = [&](const Enclosure& value, const Enclosure& before) { return read_back(value, before, type); };
    return {.computed = map_cells(values.extents(), read, values, permitted), .parts = bound.parts};
  }

  // A kernel that rearranges the algebra may keep anything in its other buffers, and only its results must be finite.
  void require_finite(NodeId id, const Bound& permitted) {
    const auto stored = evidence_.computed.find(id);
    if (stored == evidence_.computed.end() || std::ranges::count(result_nodes(program_), id) == 0) return;
    const Grid<Enclosure> values = reference::enclose(stored->second);
    const auto one = [](const Enclosure& x) { return anything(is_finite(x) ? kNoSpecial : kAnySpecial); };
    const Grid<Enclosure> allowed = map_cells(values.extents(), one, expanded(permitted.computed, values.shape()));
    if (result_.within_plan) check(id, values, allowed);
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
    if (result_.within_plan) check(id, values, allowed);
    const bool has_own_sums = !plan.any_kernel() || rules::sources_of_blocks(program_, id).empty();
    if (const auto finding =
            result_.within_plan && has_own_sums ? wrong_block_sum(evidence_, id, operand) : std::nullopt) {
      result_.findings.push_back(*finding);
      result_.within_plan = false;
    }
    result_.sharpness[id] = sharpness_of(allowed);
    Bound read = rules::with_stored_blocks(stored, {values}, plan);
    const auto either = [](const Enclosure& a, const Enclosure& b) { return hull(a, b); };
    if (may_skip && plan.any_kernel()) read.computed = map_cells(values.extents(), either, read.computed, operand);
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

  void check(NodeId id, const Grid<Enclosure>& values, const Grid<Enclosure>& allowed) {
    const bool has_low_bits =
        program_.nodes[id].type == Scalar::I64 && evidence_.ideal.has(id) && is_whole_arithmetic(program_, id);
    const auto is_wrong = [&](int64_t i) {
      if (overlap(values[i], allowed[i])) return has_low_bits && is_wrong_in_low_bits(id, i, allowed[i]);
      // Where the ideal is undefined, a kernel may return anything.
      return !may_be(allowed[i], kNotANumber) || !may_be(evidence_.ideal_at(id, i), kNotANumber);
    };
    int64_t first = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < values.size(); ++i) {
      if (is_wrong(i) && count++ == 0) first = i;
    }
    if (count == 0) return;
    const bool blew_up = !is_finite(values[first]) && is_finite(allowed[first]);
    Finding finding = blew_up
                          ? evidence_.finding_at(FindingKind::NonFinite, id, first,
                                                 "is not finite, and nothing in the plan overflows")
                          : evidence_.finding_at(FindingKind::OutsidePlan, id, first, "is outside its allowed values");
    const std::string expected = overlap(values[first], allowed[first]) ? "only the ideal" : describe(allowed[first]);
    finding.details.emplace(finding.details.begin() + 2, "allowed", expected);
    if (const Tensor& stored = evidence_.computed.at(id); stored.encoded()) {
      for (auto& field : describe_fields(stored, first)) finding.details.push_back(std::move(field));
    }
    const Enclosure middle = point((values[first].lo + allowed[first].lo) / 2);
    if (is_point(allowed[first]) && is_finite(values[first]) && is_point(evidence_.ideal_at(id, first)) &&
        overlap(middle, evidence_.ideal_at(id, first)))
      finding.details.emplace_back("tie", "the ideal lies halfway between, and ties round to even");
    finding.details.emplace_back("wrong", fmt::format("{} of {} elements", count, values.size()));
    result_.findings.push_back(std::move(finding));
    result_.wrong = {id, first, allowed[first]};
    result_.within_plan = false;
  }

  const Evidence& evidence_;
  const Program& program_;
  RangeFaults ranges_;
  Judgement result_;
};

}  // namespace

Sharpness& Sharpness::operator+=(const Sharpness& other) {
  return *this = {values + other.values, pinned + other.pinned, sharp + other.sharp, telling || other.telling};
}

Judgement judge(const Evidence& evidence) { return Judge(evidence).run(); }

}  // namespace tpcheck
