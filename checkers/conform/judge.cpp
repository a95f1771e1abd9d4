#include "checkers/conform/judge.h"

#include <fmt/core.h>

#include "checkers/conform/describe.h"
#include "checkers/rules/rounding.h"
#include "checkers/rules/rules.h"
#include "reference/evaluate.h"
#include "reference/layout.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

// Differences below this come from underflow, and tell nothing.
constexpr double kNegligible = 0x1p-100;

int specials_in(const Grid<Enclosure>& grid) {
  int specials = kNoSpecial;
  for (const Enclosure& x : grid.cells()) specials |= x.specials;
  return specials;
}

bool is_finite(const Enclosure& x) { return x.specials == kNoSpecial; }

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

class Judge {
 public:
  Judge(const Plan& plan, const Case& input, const std::map<NodeId, Tensor>& computed, reference::Ideal& ideal)
      : plan_(plan),
        program_(plan.program),
        input_(input),
        scope_{box_of(input.sizes)},
        computed_(computed),
        ideal_(ideal) {}

  Judgement run() {
    std::vector<NodeId> roots;
    for (const TensorDecl& tensor : program_.tensors) {
      if (computed_.contains(tensor.node)) roots.push_back(tensor.node);
    }
    walk<Bound>(program_, roots, [&](NodeId id, const auto& bounds) { return judged(id, bounds); });
    if (result_.findings.empty() && saw_specials_) find_overflow();
    return std::move(result_);
  }

 private:
  Bound permitted(const Plan& plan, NodeId id, const std::map<NodeId, Bound>& bounds) const {
    if (const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[id].operation)) {
      return {reference::enclose(input_.values.at(leaf->tensor))};
    }
    return rules::apply(plan, id, bounds, scope_, rules::Purpose::Case);
  }

  const TensorDecl* declaration_of(NodeId id) const {
    const auto found = std::find_if(program_.tensors.begin(), program_.tensors.end(),
                                    [&](const TensorDecl& t) { return t.node == id; });
    return found == program_.tensors.end() ? nullptr : &*found;
  }

  // Judges a node if it was computed, and returns what later nodes may have read.
  Bound judged(NodeId id, const std::map<NodeId, Bound>& bounds) {
    const Node& node = program_.nodes[id];
    Bound bound = permitted(plan_, id, bounds);
    if (std::holds_alternative<op::Gather>(node.operation)) check_indices(id, bounds);
    note_specials(id, bound, bounds);
    const auto stored = computed_.find(id);
    if (stored == computed_.end()) return bound;

    const Grid<Enclosure> values = reference::enclose(stored->second);
    const Grid<Enclosure> permitted = expanded(bound.computed, values.shape());
    const Grid<Enclosure> allowed = in_buffer(permitted, node, stored->second.type());
    if (result_.within_plan) check(id, values, allowed);
    result_.sharpness[id] = sharpness_of(allowed);
    if (!plan_.any_kernel()) return {values};
    return {map_cells(
        values.extents(),
        [&](const Enclosure& value, const Enclosure& before) {
          return read_back(value, before, stored->second.type());
        },
        values, permitted)};
  }

  // A buffer holds only values of its type, even where the plan lets a kernel skip the rounding. A value that an
  // operation computes more precisely than f32 is rounded to nearest.
  Grid<Enclosure> in_buffer(const Grid<Enclosure>& permitted, const Node& node, Scalar type) const {
    const auto* convert = std::get_if<op::Convert>(&node.operation);
    if (convert && convert->stored) return permitted;
    const Rounding rounding = convert ? convert->rounding : Rounding{type};
    const auto one = [&](const Enclosure& x) {
      return is_float(type) ? intersection(rules::rounded(x, rounding, plan_).allowed, convert ? x : anything()) : x;
    };
    return map_cells(permitted.extents(), one, permitted);
  }

  // A user's kernel may store a value and go on with the unrounded one, which is within one step of it.
  static Enclosure read_back(const Enclosure& stored, const Enclosure& permitted, Scalar type) {
    if (!is_finite(stored) || !is_float(type) || magnitude(stored) >= format_of(type).highest)
      return hull(stored, permitted);
    const Enclosure near = widened(stored, Drift::of(power_of_two(spacing_exponent(type, stored.lo))));
    return hull(stored, intersection(near, permitted));
  }

  // Remembers where an infinity or NaN may first arise. One that only passes through, as from a mask, may hide a new
  // one.
  void note_specials(NodeId id, const Bound& bound, const std::map<NodeId, Bound>& bounds) {
    const std::vector<NodeId>& operands = program_.nodes[id].operands;
    if (overflow_ || operands.empty()) return;
    int fresh = specials_in(bound.computed);
    if (fresh == kNoSpecial) return;
    saw_specials_ = true;
    for (const NodeId operand : operands) fresh &= ~specials_in(bounds.at(operand).computed);
    if (fresh != kNoSpecial) overflow_ = id;
  }

  // The ideal of one element, refined if the first tier cannot tell whether it is finite.
  Enclosure ideal_at(NodeId id, int64_t index) {
    if (!ideal_.has(id)) return ideal_.refine(id, index);
    const Enclosure& value = ideal_[id][index];
    return is_finite(value) || !has_reals(value) ? value : ideal_.refine(id, index);
  }

  Finding finding_at(FindingKind kind, NodeId id, const Grid<Enclosure>& values, int64_t index,
                     const std::string& complaint) {
    const TensorDecl* tensor = declaration_of(id);
    const std::string element = tensor ? describe_element(tensor->name, values.shape(), index)
                                       : fmt::format("element {} of {}", to_string(coordinates(values.shape(), index)),
                                                     describe_node(program_, id));
    return {.kind = kind,
            .message = element + " " + complaint,
            .source = tensor ? tensor->location : program_.nodes[id].location,
            .tensor = tensor ? tensor->name : "",
            .details = {{"element", element},
                        {"computed", describe(values[index])},
                        {"ideal", describe_ideal(ideal_.refine(id, index))}}};
  }

  // Where the ideal is undefined, a kernel may return anything.
  void check(NodeId id, const Grid<Enclosure>& values, const Grid<Enclosure>& allowed) {
    std::optional<int64_t> first;
    int64_t count = 0;
    for (int64_t i = 0; i < values.size(); ++i) {
      if (overlap(values[i], allowed[i])) continue;
      if (may_be(allowed[i], kNotANumber) && may_be(ideal_at(id, i), kNotANumber)) continue;
      ++count;
      if (!first) first = i;
    }
    if (!first) return;
    const bool blew_up = !is_finite(values[*first]) && is_finite(allowed[*first]);
    Finding finding =
        blew_up
            ? finding_at(FindingKind::NonFinite, id, values, *first, "is not finite, and nothing in the plan overflows")
            : finding_at(FindingKind::OutsidePlan, id, values, *first, "is outside its allowed values");
    finding.details.emplace(finding.details.begin() + 2, "allowed", describe(allowed[*first]));
    finding.details.emplace_back("wrong", fmt::format("{} of {} elements", count, values.size()));
    result_.findings.push_back(std::move(finding));
    result_.within_plan = false;
  }

  // Among the tensors that vary and reach `id`, the one with the largest value in this case.
  const TensorDecl* widest_source(NodeId id) const {
    const TensorDecl* widest = nullptr;
    double largest = -1;
    for (const NodeId ancestor : schedule(program_, {id})) {
      const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[ancestor].operation);
      if (!leaf || !program_.tensors[leaf->tensor].varies()) continue;
      const double size = magnitude(hull_of(reference::enclose(input_.values.at(leaf->tensor)).cells()));
      if (size > largest) widest = &program_.tensors[leaf->tensor];
      largest = std::max(largest, size);
    }
    return widest;
  }

  void blame_range(Finding finding, NodeId cause) {
    if (const TensorDecl* source = widest_source(cause)) {
      finding.details.emplace_back(
          "fix", fmt::format("{} the range of {}", source->range ? "narrow" : "declare", source->name));
      finding.source = source->location;
    }
    result_.findings.push_back(std::move(finding));
  }

  void check_indices(NodeId id, const std::map<NodeId, Bound>& bounds) {
    const Node& node = program_.nodes[id];
    const Extent length = bounds.at(node.operands[0]).computed.extents()[std::get<op::Gather>(node.operation).axis];
    for (const Enclosure& index : bounds.at(node.operands[1]).computed.cells()) {
      if (!result_.findings.empty() || !reference::positions_of(index, length).runs.empty()) continue;
      const std::string message = fmt::format("the declared ranges let {} take index {} of an axis of {}",
                                              describe_node(program_, id), describe(index), length.hi);
      blame_range({.kind = FindingKind::OutOfBounds, .message = message, .source = node.location}, node.operands[1]);
    }
  }

  // An overflow that the plan permits is a fault of the ranges if it reaches an output whose ideal is finite: as an
  // infinity or NaN, or as a finite value that no run without overflow could give.
  void find_overflow() {
    const std::vector<NodeId> outputs = output_nodes(program_);
    const auto report_first = [&](const auto& is_spoiled) {
      for (const NodeId id : outputs) {
        const Grid<Enclosure> values = reference::enclose(computed_.at(id));
        for (int64_t i = 0; i < values.size(); ++i) {
          if (!is_spoiled(id, i, values[i]) || !is_finite(ideal_at(id, i))) continue;
          const std::string complaint =
              fmt::format("is {} because the declared ranges let the plan itself overflow or give NaN, from {}",
                          describe(values[i]), describe_node(program_, overflow_.value_or(id)));
          blame_range(finding_at(FindingKind::NonFinite, id, values, i, complaint), id);
          return true;
        }
      }
      return false;
    };
    if (report_first([](NodeId, int64_t, const Enclosure& value) { return !is_finite(value); })) return;
    Plan unlimited = plan_;
    unlimited.overflows = false;
    const auto bounds = walk<Bound>(program_, outputs,
                                    [&](NodeId id, const auto& earlier) { return permitted(unlimited, id, earlier); });
    report_first([&](NodeId id, int64_t i, const Enclosure& value) {
      return !overlap(widened(value, Drift::of(kNegligible)), bounds.at(id).computed[i]);
    });
  }

  const Plan& plan_;
  const Program& program_;
  const Case& input_;
  const Scope scope_;
  const std::map<NodeId, Tensor>& computed_;
  reference::Ideal& ideal_;
  bool saw_specials_ = false;
  std::optional<NodeId> overflow_;
  Judgement result_;
};

}  // namespace

Sharpness& Sharpness::operator+=(const Sharpness& other) {
  return *this = {values + other.values, pinned + other.pinned, sharp + other.sharp, telling || other.telling};
}

std::vector<NodeId> output_nodes(const Program& program) {
  std::vector<NodeId> nodes;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role == Role::Output) nodes.push_back(tensor.node);
  }
  return nodes;
}

Judgement judge(const Plan& plan, const Case& input, const std::map<NodeId, Tensor>& computed,
                reference::Ideal& ideal) {
  return Judge(plan, input, computed, ideal).run();
}

}  // namespace tpcheck
