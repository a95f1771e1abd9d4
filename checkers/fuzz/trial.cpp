#include "checkers/fuzz/trial.h"

#include <algorithm>
#include <numeric>

#include "checkers/conform/record_faults.h"
#include "checkers/conform/unseen_states.h"
#include "checkers/witness/cost.h"
#include "core/arithmetic.h"
#include "program/launch.h"
#include "reference/givens.h"

namespace tpcheck {
namespace {

// For the reference's second tier. A measure must be decided; a probe only might find something.
constexpr int64_t kMeasureEffort = 30'000'000;
constexpr int64_t kProbeEffort = 50'000;
constexpr int64_t kFindingEffort = 300'000;
constexpr int64_t kStateEffort = 10'000'000;

// From this cost of a step on, the kernels and the reference take it side by side.
constexpr double kCostForTwoThreads = 2e4;
constexpr int64_t kFewestJudgedSteps = 4;

// In the units of case_cost.
constexpr double kLargeCost = 4e6;
constexpr double kCostOfStep = 1000;
constexpr double kCostOfInstruction = 0.2;
constexpr double kCostOfFarSizes = 5e5;

// 1, 2, 5, 10, 20, ...
bool is_round(int64_t count) {
  while (count % 10 == 0) count /= 10;
  return count == 1 || count == 2 || count == 5;
}

// The stride is prime to the lengths of small rings and tiles, so that it meets each of their phases.
int64_t stride_for(int64_t steps, int64_t samples) {
  int64_t stride = count_parts(steps, samples);
  while (std::gcd(stride, int64_t{2 * 3 * 5 * 7}) != 1) ++stride;
  return stride;
}

class Assessment {
 public:
  Assessment(const Plan& plan, Trial& trial, Case now, const Scrutiny& scrutiny)
      : plan_(plan),
        program_(plan.program),
        trial_(trial),
        now_(std::move(now)),
        cost_(case_cost(program_, now_.sizes)),
        judges_(scrutiny.allowance > 0),
        measures_(scrutiny.needs_errors),
        inspection_(scrutiny.inspection),
        only_around_(scrutiny.only_around) {
    const double affordable = std::min(scrutiny.allowance / cost_, static_cast<double>(now_.steps));
    const int64_t judged = std::max(static_cast<int64_t>(affordable), kFewestJudgedSteps);
    leading_steps_ = judged >= now_.steps ? now_.steps : judged / 2;
    stride_ = stride_for(now_.steps, judged / 2);
    spare_judgements_ = judged / 2 + 16;
  }

  void run(const Target& target) {
    const std::unique_ptr<Run> run = target.start(now_);
    if (inspection_ != nullptr) run->inspect(*inspection_);
    for (; step_ < now_.steps && trial_.judgement.within_plan; ++step_) take_step(*run);
    trial_.finished = trial_.finished && step_ == now_.steps;
    trial_.taken_steps = step_;
    if (!runs_steps_at_once(program_, now_.sizes)) trial_.input.steps = step_;
    for (auto& entry : trial_.claims) {
      if (trial_.finished) entry.second.finish();
    }
  }

 private:
  void take_step(Run& run) {
    const std::map<int, Tensor> inputs = now_.new_inputs_at(step_);
    take_inputs(now_, inputs);
    const bool is_due = judges_ && (step_ < leading_steps_ || step_ % stride_ == 0 || step_ + 1 == now_.steps);
    RunResult result;
    parallel_for(2, step_ > 0 && cost_ >= kCostForTwoThreads ? 1 : 2, [&](int64_t begin, int64_t end) {
      if (begin == 0) result = run.step(inputs, is_due ? Detail::Everything : Detail::Subjects);
      if (end == 2 && step_ > 0) ideal_->advance(inputs);
    });
    trial_.choices.merge(result.choices);
    trial_.waivers.merge(result.waivers);
    trial_.instructions = result.instructions;
    if (step_ == 0) trial_.touches = std::move(result.touches);
    if (step_ == 0) trial_.far_remark = std::move(result.far_remark);
    trial_.finished = result.findings.empty();
    if (!trial_.finished) return add({.findings = std::move(result.findings), .within_plan = false});
    if (!result.undeclared.empty()) add({.findings = {result.undeclared.front()}});

    if (!measures_ && is_judged_without_ideal(result)) return;
    if (step_ == 0) start_reference(result);
    const std::map<int, Tensor> seen = subjects_in(result);
    std::map<int, Measurement> errors;
    for (const auto& [tensor, values] : seen) errors[tensor] = measure(program_.tensors[tensor].node, values, *ideal_);
    if (is_due || !unseen_states_.values().empty() || (judges_ && has_leapt(errors) && spare_judgements_-- > 0))
      judge_step(result);
    test_claims(seen, errors);
    note_undefined_results(seen);
    for (const auto& [tensor, error] : errors) add(trial_.errors[tensor], error);
    for (const auto& [tensor, values] : seen) {
      if (program_.tensors[tensor].role == Role::State) now_.values[tensor] = values;
    }
  }

  // Leaves the trial as it was if the judgement needs the ideal after all. The kernels are not run again, as they need
  // not give the same twice. In a large case, the second tier tells a wrong element's ideal far sooner than the first
  // tells all.
  bool is_judged_without_ideal(const RunResult& result) {
    const bool asks_one_by_one = cost_ >= kLargeCost && program_.claims.empty() && !only_around_;
    ideal_.emplace(program_, now_, std::vector<NodeId>(), asks_one_by_one ? kFindingEffort : -1);
    Judgement judgement = judge({plan_, now_, result.values, *ideal_, {}}, only_around_);
    if (ideal_->was_lacking() && !only_around_) return false;
    ++trial_.judged_steps;
    add(std::move(judgement));
    return true;
  }

  std::map<int, Tensor> subjects_in(const RunResult& result) const {
    std::map<int, Tensor> seen;
    for (const int i : subjects_) {
      const NodeId node = program_.tensors[i].node;
      if (const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[node].operation))
        seen[i] = now_.values.at(leaf->tensor);
      if (const auto found = result.values.find(node); found != result.values.end()) seen[i] = found->second;
    }
    return seen;
  }

  void start_reference(const RunResult& result) {
    const std::map<int, Tensor> seen = subjects_in(result);
    std::vector<NodeId> nodes;
    for (const int i : subjects_) {
      if (seen.contains(i) || program_.tensors[i].role == Role::State) nodes.push_back(program_.tensors[i].node);
    }
    ideal_.emplace(program_, now_, nodes, kProbeEffort);
    if (trial_.is_measured && has_measures(program_)) ideal_->allow_for_states(kStateEffort);
  }

  void note_undefined_results(const std::map<int, Tensor>& seen) {
    if (std::ranges::none_of(now_.values, [](const auto& entry) { return entry.second.undefined() != nullptr; }))
      return;
    for (const auto& entry : seen) {
      const TensorDecl& tensor = program_.tensors[entry.first];
      trial_.has_undefined_results |=
          tensor.role == Role::Output && may_be(hull_of((*ideal_)[tensor.node].cells()), kNotANumber);
    }
  }

  bool has_leapt(const std::map<int, Measurement>& errors) const {
    return std::any_of(errors.begin(), errors.end(), [&](const auto& entry) {
      const auto before = trial_.errors.find(entry.first);
      return before != trial_.errors.end() && entry.second.largest > 2 * before->second.all.largest;
    });
  }

  void judge_step(const RunResult& result) {
    const Evidence evidence = {plan_, now_, result.values, *ideal_, unseen_states_.values()};
    Judgement judgement = judge(evidence, only_around_);
    unseen_states_.advance(evidence, std::move(judgement.unseen_states));
    const auto is_vacuous = [](const auto& entry) { return entry.second.sharp == 0; };
    if (!unseen_states_.values().empty() && !trial_.first_vacuous_step &&
        std::any_of(judgement.sharpness.begin(), judgement.sharpness.end(), is_vacuous)) {
      trial_.first_vacuous_step = step_;
    }
    ++trial_.judged_steps;
    add(std::move(judgement));
  }

  // A fault of the ranges or of the machine shows once, and not at all if a record has caused it.
  void add(Judgement judgement) {
    Judgement& all = trial_.judgement;
    for (const auto& [node, sharpness] : judgement.sharpness) all.sharpness[node] += sharpness;
    all.within_plan = judgement.within_plan;
    all.wrong = judgement.wrong;
    all.share = judgement.share;
    all.nearness = std::max(all.nearness, judgement.nearness);
    if (judgement.within_plan && !all.findings.empty()) return;
    for (Finding& finding : judgement.findings) {
      note_step(program_, finding, step_);
      all.findings.push_back(std::move(finding));
    }
  }

  void add(Trial::Errors& errors, const Measurement& step) const {
    if (step.largest > errors.all.largest) errors.worst_step = step_;
    errors.all = errors.steps == 0 ? step : joined(errors.all, errors.steps, step);
    ++errors.steps;
    if (program_.steps && (is_round(step_ + 1) || step_ + 1 == now_.steps))
      errors.drift.push_back({step_ + 1, step.largest, step.rms, step.is_certain()});
  }

  // A proof is about the plan, so a kernel that left the plan says nothing of it.
  bool applies(const Claim& claim) const {
    if (claim.method == Claim::Method::Measure) return trial_.is_measured;
    return trial_.is_covered && trial_.judgement.within_plan && !program_.allow_outside_plan &&
           (!claim.steps || step_ < claim.steps->integer(now_.sizes));
  }

  // The efforts are for the whole case.
  void test_claims(const std::map<int, Tensor>& seen, const std::map<int, Measurement>& errors) {
    for (int i = 0; i < std::ssize(program_.claims); ++i) {
      const Claim& claim = program_.claims[i];
      if (!seen.contains(claim.tensor) || !applies(claim)) continue;
      const TensorDecl& tensor = program_.tensors[claim.tensor];
      ClaimTest& test = trial_.claims.try_emplace(i, program_, claim, now_).first->second;
      if (step_ == 0) test_start(test, claim);
      if (step_ == 0)
        ideal_->allow(claim.method == Claim::Method::Measure ? kMeasureEffort / now_.steps : kProbeEffort);
      if (test.observe(tensor.node, seen.at(claim.tensor), errors.at(claim.tensor), *ideal_))
        note_step(program_, *test.violation, step_);
    }
    if (step_ == 0) ideal_->allow(kProbeEffort);
  }

  void test_start(ClaimTest& test, const Claim& claim) const {
    const TensorDecl& state = program_.tensors[claim.tensor];
    if (state.role != Role::State || claim.kind == Claim::Kind::RmsError) return;
    reference::Ideal ideal(program_, now_, {state.start}, 0);
    const Tensor& values = now_.values.at(claim.tensor);
    if (test.observe(state.start, values, measure(state.start, values, ideal), ideal))
      test.violation->details.emplace_back("step", "before the first");
  }

  const Plan& plan_;
  const Program& program_;
  Trial& trial_;
  Case now_;  // At the start of this step.
  const double cost_;
  const bool judges_;
  const bool measures_;
  ptx::Inspection* const inspection_;
  const std::optional<WrongElement> only_around_;
  const std::vector<int> subjects_ = program_.subjects();
  int64_t leading_steps_;
  int64_t stride_;
  int64_t spare_judgements_;
  int64_t step_ = 0;
  std::optional<reference::Ideal> ideal_;
  UnseenStates unseen_states_;
};

}  // namespace

std::vector<Finding> Trial::findings() const {
  std::vector<Finding> all = judgement.findings;
  for (const auto& entry : claims) {
    if (entry.second.violation) all.push_back(*entry.second.violation);
  }
  return all;
}

double Trial::work(const Program& program) const {
  return (case_cost(program, input.sizes) * judgement.share + kCostOfStep) * static_cast<double>(input.steps) +
         kCostOfInstruction * static_cast<double>(instructions) + (input.far_sizes ? kCostOfFarSizes : 0);
}

bool has_measures(const Program& program) {
  return std::ranges::count(program.claims, Claim::Method::Measure, &Claim::method) > 0;
}

std::optional<Case> case_as_run(const Program& program, Trial& trial) {
  trial.input = reference::with_givens(program, std::move(trial.input));
  Case input = trial.input;
  trial.records = pass_through_record(program, input);
  bool is_saved = true;
  for (const RecordLoss& loss : trial.records) {
    const std::optional<Finding> fault = record_fault(program, trial.input, loss);
    if (fault) trial.judgement.findings.push_back(*fault);
    is_saved &= !fault || is_float(program.tensors[loss.tensor].type.type);
  }
  return is_saved ? std::optional(input) : std::nullopt;
}

void note_step(const Program& program, Finding& finding, int64_t step) {
  if (program.steps) finding.details.emplace_back("step", std::to_string(step + 1));
}

Trial assess(const Plan& plan, const Target& target, Case input, Scrutiny scrutiny) {
  const Program& program = plan.program;
  // The judge holds an i64 to its ideal without asking for it.
  scrutiny.needs_errors |= program.steps || std::ranges::count(program.nodes, Scalar::I64, &Node::type) > 0;
  Trial trial = {.input = std::move(input), .is_measured = scrutiny.is_measured};
  for (const auto& entry : trial.input.ideals) trial.is_covered &= !program.tensors[entry.first].varies();
  std::optional<Case> now = case_as_run(program, trial);
  if (!now) return trial;
  Assessment(plan, trial, std::move(*now), scrutiny).run(target);
  return trial;
}

}  // namespace tpcheck
