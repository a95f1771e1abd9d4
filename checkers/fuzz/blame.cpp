#include "checkers/fuzz/blame.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkers/conform/describe.h"
#include "checkers/rules/rounding.h"
#include "program/approximation.h"
#include "program/launch.h"
#include "ptx/inspection.h"
#include "reference/walk.h"

namespace tpcheck {
namespace {

using ptx::Event;
using Kind = Event::Kind;

// In the units of case_cost, of which a watched run takes this many times more.
constexpr double kBlamingWork = 1e7;
constexpr double kCostOfWatching = 5;
constexpr int kFewestRuns = 3;

// The last step of a case, watched.
struct Replay {
  Case start;
  RunResult result;
  ptx::Inspection inspection = {.watches_values = true};
};

bool is_a(const Event& event, std::string_view opcode) { return event.site.mnemonic.starts_with(opcode); }

Rounding rounding_of(const Event& event) {
  const auto has = [&](std::string_view modifier) { return event.site.mnemonic.find(modifier) != std::string::npos; };
  return {event.type, has(".rz") ? Rounding::Mode::TowardZero : Rounding::Mode::Nearest};
}

void add_rounding(const Event& event, std::vector<Rounding>& roundings) {
  if (is_float(event.type) && std::ranges::count(roundings, rounding_of(event)) == 0)
    roundings.push_back(rounding_of(event));
}

std::string deed_of(const Event& event, const Event::Sample& sample) {
  std::vector<std::string> operands(sample.operands.size());
  std::ranges::transform(sample.operands, operands.begin(), [](double x) { return describe(x); });
  const std::string example = fmt::format("{}{}{} gives {}", event.site.mnemonic, operands.empty() ? "" : " of ",
                                          fmt::join(operands, ", "), describe(sample.result));
  switch (event.kind) {
    case Kind::Overflow: return fmt::format("makes the first infinity ({})", example);
    case Kind::Undefined: return fmt::format("makes the first NaN ({})", example);
    case Kind::Propagated: return fmt::format("computes with a NaN from memory ({})", example);
    case Kind::Rounding: break;
  }
  const std::string type = is_float(event.type) ? to_string(rounding_of(event)) : "an integer, toward zero,";
  return fmt::format("rounds to {} where the plan does not ({})", type, example);
}

// Whether the operation itself may round as the event does, at values that are no node's.
bool rounds_inside(const Program& program, const Node& node, const Event& event) {
  const Scalar type = event.type;
  const auto* convert = std::get_if<op::Convert>(&node.operation);
  if (convert && convert->rounding.type == type && !convert->stored)
    return std::holds_alternative<op::Normalize>(program.nodes[node.operands[0]].operation);
  const auto* attention = std::get_if<op::Attention>(&node.operation);
  if (attention && attention->probabilities.type == type && is_a(event, "cvt")) return true;
  if (std::holds_alternative<op::Quantize>(node.operation)) return is_float(type) && type != Scalar::BF16;
  return !is_float(type) && (is_function(node, {op::Function::Floor, op::Function::Ceil, op::Function::Round}) ||
                             (convert && !is_float(node.type) && convert->rounding.mode != Rounding::Mode::Nearest));
}

// The same for the terms and partial sums of an operation that adds.
bool rounds_in_sum(const Node& node, const Event& event) {
  const auto accumulates = [&](const auto& operation) {
    if constexpr (requires { operation.accumulation; }) {
      const op::Accumulation& how = operation.accumulation;
      return is_float(event.type) && (how.acc.type == event.type || how.products.value_or(how.acc).type == event.type ||
                                      how.partials.value_or(how.acc).type == event.type);
    }
    return false;
  };
  return std::visit(accumulates, node.operation);
}

class Inquest {
 public:
  Inquest(const Plan& plan, const Target& target, const Exhibit& exhibit)
      : plan_(plan), program_(plan.program), target_(target), trial_(exhibit.trial), seen_(replay(std::nullopt)) {}

  Blame run(const Finding& finding) {
    wrong_ = trial_.judgement.wrong ? trial_.judgement.wrong : spoiled_element(finding);
    // A watched run takes more work, so it may be cut short. Then it does not show all that the kernels round to.
    const bool is_cut_short = wrong_ && !seen_.result.values.contains(wrong_->node);
    blame_.was_watched = !seen_.inspection.branches.empty() && !is_cut_short;
    if (!blame_.was_watched || !wrong_) return blame_;
    value_ = seen_.result.values.at(wrong_->node).value(wrong_->index);
    if (std::isfinite(value_)) {
      blame_overflow();
    } else {
      blame_non_finite();
    }
    if (!trial_.judgement.within_plan) blame_rounding();
    return blame_;
  }

 private:
  Replay replay(const std::optional<ptx::Alteration>& alteration) {
    work_ -= kCostOfWatching * trial_.work(program_);
    ++runs_;
    Trial copy = {.input = trial_.input};
    Replay replay = {case_as_run(program_, copy).value_or(trial_.input)};
    replay.inspection.alteration = alteration;
    const std::unique_ptr<Run> run = target_.start(replay.start);
    for (int64_t step = 0; step < trial_.taken_steps && replay.result.findings.empty(); ++step) {
      for (int i = 0; i < std::ssize(program_.tensors) && step > 0; ++i) {
        const auto next = replay.result.values.find(program_.tensors[i].node);
        if (program_.tensors[i].role == Role::State && next != replay.result.values.end())
          replay.start.values[i] = next->second;
      }
      const std::map<int, Tensor> inputs = replay.start.new_inputs_at(step);
      take_inputs(replay.start, inputs);
      if (step + 1 == (runs_steps_at_once(program_, replay.start.sizes) ? 1 : trial_.taken_steps))
        run->inspect(replay.inspection);
      replay.result = run->step(inputs, Detail::Everything);
    }
    return replay;
  }

  // Where the plan itself overflows.
  std::optional<WrongElement> spoiled_element(const Finding& finding) const {
    const std::optional<int> tensor = program_.find_tensor(finding.tensor);
    const auto values = tensor ? seen_.result.values.find(program_.tensors[*tensor].node) : seen_.result.values.end();
    for (int64_t i = 0; values != seen_.result.values.end() && i < values->second.size(); ++i) {
      if (!std::isfinite(values->second.value(i))) return WrongElement{values->first, i, anything(kNoSpecial)};
    }
    return std::nullopt;
  }

  // The wrong element after a change to one event's results.
  std::optional<double> value_if(const Event& event, double magnitude = 1) {
    if (work_ < 0 && runs_ >= kFewestRuns) return std::nullopt;
    const RunResult result = replay(ptx::Alteration{event.site, event.kind, magnitude}).result;
    const auto values = result.values.find(wrong_->node);
    return values == result.values.end() ? std::nullopt : std::optional(values->second.value(wrong_->index));
  }

  // Whether a change moves the element by a fair share of its distance from the allowed values.
  bool matters(std::optional<double> changed) const {
    const double distance = std::max(wrong_->allowed.lo - value_, value_ - wrong_->allowed.hi);
    return changed && !(std::abs(*changed - value_) < distance / 4) && *changed != value_;
  }

  void name(const Event& event, const Event::Sample& sample) {
    if (!blame_.deed.empty()) return;
    blame_.line = {event.site.file, event.site.line};
    blame_.deed = deed_of(event, sample);
  }

  // Other infinities, as that of exp in a sigmoid, do no harm. Where no one event is the cause, the first is named.
  void blame_non_finite() {
    const Event* first = nullptr;
    for (const Event& event : seen_.inspection.events) {
      if (event.kind == Kind::Rounding) continue;
      if (first == nullptr) first = &event;
      if (const auto changed = value_if(event); changed && std::isfinite(*changed)) {
        const bool has_earlier_cause = event.kind == Kind::Propagated && first != &event;
        if (!has_earlier_cause) first = &event;
        break;
      }
    }
    if (first != nullptr) name(*first, first->samples[0]);
  }

  // A harmless infinity acts as any huge number would.
  void blame_overflow() {
    for (const Event& event : seen_.inspection.events) {
      const bool is_fresh = event.kind == Kind::Overflow || event.kind == Kind::Undefined;
      if (is_fresh && blame_.deed.empty() && matters(value_if(event, format_of(event.type).highest / 1024)))
        name(event, event.samples[0]);
    }
  }

  // A rounding that is declared for another result does not excuse this one.
  bool any_cause(const std::function<bool(const Node&)>& test) const {
    return std::ranges::any_of(schedule(program_, {wrong_->node}), [&](NodeId id) { return test(program_.nodes[id]); });
  }

  // What each declared rounding may be given.
  std::map<NodeId, Bound> operands_of_roundings() const {
    std::vector<NodeId> operands;
    for (const Node& node : program_.nodes) {
      if (std::holds_alternative<op::Convert>(node.operation)) operands.push_back(node.operands[0]);
    }
    reference::Ideal ideal(program_, seen_.start, {}, -1);
    const std::map<int, Grid<Enclosure>> no_states;
    const Evidence evidence = {plan_, seen_.start, seen_.result.values, ideal, no_states};
    return walk<Bound>(program_, operands,
                       [&](NodeId id, const auto& bounds) { return evidence.permitted(id, bounds); });
  }

  bool is_declared(const Event& event, const Event::Sample& sample, const std::map<NodeId, Bound>& operands) const {
    return any_cause([&](const Node& node) {
      const auto* convert = std::get_if<op::Convert>(&node.operation);
      if (!convert || convert->rounding.type != event.type) return false;
      // What a tensor core rounds is a partial sum, and no node's value.
      if (std::isnan(sample.exact)) return !convert->stored && event.site.mnemonic.find("mma") == std::string::npos;
      const Enclosure given = widened(point(sample.exact), Drift::of(kLeastNormal, kUlp));
      const Enclosure results = rules::rounded(point(sample.exact), convert->rounding, plan_).allowed;
      const auto holds_it = [&](const Enclosure& x) { return overlap(x, given); };
      return overlap(results, point(sample.result)) &&
             std::ranges::any_of(operands.at(node.operands[0]).computed.cells(), holds_it);
    });
  }

  // It rounds as the wrong tensor is declared to be stored, and gives only values that were stored.
  bool may_store_result(const Event& event) const {
    const auto* convert = std::get_if<op::Convert>(&program_.nodes[wrong_->node].operation);
    if (!convert || convert->rounding.type != event.type || convert->rounding.mode != rounding_of(event).mode)
      return false;
    if (!is_a(event, "cvt")) return false;
    std::map<double, int64_t> stored;
    for (const auto& [node, values] : seen_.result.values) {
      for (int64_t i = 0; values.type() == event.type && i < values.size(); ++i) {
        if (!std::isnan(values.value(i))) ++stored[values.value(i)];
      }
    }
    // Threads may repeat each other's work, but one that rounds two values to one result needs two elements for them.
    std::map<std::pair<uint32_t, double>, std::set<std::vector<double>>> given;
    return std::ranges::all_of(event.samples, [&](const Event::Sample& sample) {
      if (std::isnan(sample.result)) return false;
      std::set<std::vector<double>>& operands = given[{sample.thread, sample.result}];
      operands.insert(sample.operands);
      return std::ssize(operands) <= stored[sample.result];
    });
  }

  // Whatever it was given. Of two such roundings on the way to the wrong element, only the later stores it.
  bool stores_result(const Event& event) {
    const auto rounds_wrong_element = [&](const Event& one) {
      return one.kind == Kind::Rounding && may_store_result(one) && value_if(one).value_or(value_) != value_;
    };
    const std::span later(&event + 1, std::to_address(seen_.inspection.events.cend()));
    return may_store_result(event) &&
           !(std::ranges::any_of(later, rounds_wrong_element) && rounds_wrong_element(event));
  }

  // Its type is also that of a buffer, and it has no effect on the wrong element.
  bool is_for_another_tensor(const Event& event) {
    const auto has_type = [&](const auto& entry) {
      return entry.first != wrong_->node && entry.second.type() == event.type;
    };
    return std::ranges::any_of(seen_.result.values, has_type) && value_if(event) == value_;
  }

  void blame_rounding() {
    const std::map<NodeId, Bound> operands = operands_of_roundings();
    for (const Event& event : seen_.inspection.events) {
      if (const HalfApproximation* half = half_approximation_named(event.site.mnemonic)) {
        if (program_.allows(half->approximation)) continue;
        blame_.approximations.emplace(half->name);
      }
      const bool is_narrow =
          event.kind == Kind::Rounding || (event.kind == Kind::Overflow && format_of(event.type).bytes < 4);
      if (!is_narrow) continue;
      if (rounding_of(event).mode == Rounding::Mode::Nearest) blame_.nearest_types.insert(event.type);
      const auto stray =
          std::ranges::find_if(event.samples, [&](const auto& s) { return !is_declared(event, s, operands); });
      if (stray == event.samples.end()) continue;
      const bool is_inside = any_cause([&](const Node& node) { return rounds_inside(program_, node, event); });
      if (is_inside || any_cause([&](const Node& node) { return rounds_in_sum(node, event); })) {
        const bool is_conversion_of_plan = is_a(event, "cvt") && (is_inside || may_store_result(event));
        if (!is_conversion_of_plan && !is_a(event, "mul")) add_rounding(event, blame_.sum_roundings);
        continue;
      }
      if (stores_result(event) || is_for_another_tensor(event)) continue;
      add_rounding(event, blame_.roundings);
      if (event.kind != Kind::Rounding || !blame_.deed.empty() || !matters(value_if(event))) continue;
      name(event, *stray);
      blame_.is_doubtful = any_cause([&](const Node& node) {
        const auto* convert = std::get_if<op::Convert>(&node.operation);
        return convert && !convert->stored && convert->rounding == rounding_of(event);
      });
    }
  }

  const Plan& plan_;
  const Program& program_;
  const Target& target_;
  const Trial& trial_;
  double work_ = kBlamingWork;
  int runs_ = 0;
  Replay seen_;
  std::optional<WrongElement> wrong_;
  double value_ = 0;
  Blame blame_;
};

}  // namespace

Blame blame(const Plan& plan, const Target& target, const Exhibit& exhibit) {
  if (exhibit.trial.work(plan.program) > kBlamingWork) return {};
  return Inquest(plan, target, exhibit).run(exhibit.finding);
}

}  // namespace tpcheck
