#include "tests/checkers/soundness/examination.h"

#include <fmt/core.h>

#include <numeric>

#include "checkers/commands/targets.h"
#include "checkers/prove/prover.h"
#include "checkers/prove/splitting.h"
#include "checkers/prove/states/recurrence.h"
#include "checkers/witness/constructed.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/search.h"
#include "program/parser.h"
#include "reference/scope.h"
#include "tests/checkers/rules/breach.h"
#include "tests/checkers/soundness/cases.h"
#include "tests/checkers/soundness/claims.h"
#include "tests/checkers/soundness/emulated.h"

namespace tpcheck::test {
namespace {

// In the units of case_cost.
constexpr double kPatternWork = 5e3;
constexpr double kRunWork = 2e4;
constexpr double kConstructionWork = 2e4;
constexpr double kDearestCase = 3e5;
constexpr int64_t kMostPatterns = 6;
// In cells.
constexpr double kStateEffort = 2e4;

constexpr double kSurprise = 28;

constexpr int64_t kEveryStep = std::numeric_limits<int64_t>::max();

class Examiner {
 public:
  Examiner(const Experiment& experiment, const Program& program, const std::function<void(Plan&)>& alter,
           Examination& result)
      : experiment_(experiment),
        program_(program),
        alter_(alter),
        result_(result),
        target_name_(experiment.target != kEmulator || can_emulate(program) ? experiment.target : "sm_80"),
        spec_(is_emulated() ? TargetSpec{target_name_} : target_named(target_name_)),
        target_(is_emulated() ? make_emulator(program) : make_target(program, spec_)),
        random_(experiment.seed),
        sizes_(drawn_sizes(program, random_)) {}

  void run() {
    if (case_cost(program_, sizes_) > kDearestCase) throw Unsupported({}, "its cases are too dear");
    count("programs on " + (spec_.rdu ? "rdu" : target_name_));
    run_patterns();
    if (experiment_.cases == Cases::Constructed) run_constructions();
    if (experiment_.cases == Cases::Searched) run_search();
    if (sightings_.empty()) throw Unsupported({}, "no case fits the record");

    if (!is_emulated()) check_rules(plan_of(program_, Kernels::BuiltIn));
    check_rules(plan_of(program_, Kernels::Any));
    if (spec_.rdu) check_rules(likely_plan());
    if (experiment_.depth == Depth::Rules) return;
    // A claim adds no node, so the sightings serve for the program that has it.
    const std::string claim = experiment_.depth == Depth::Prover ? "" : drawn_claim(program_, sightings_, random_);
    const Program claiming = parse_program(experiment_.program + claim, program_.path);
    TPCHECK_ASSERT(claiming.nodes.size() == program_.nodes.size());
    const Plan plan = plan_of(claiming, drawn_kernels());
    experiment_.depth == Depth::Splitting ? check_splitting(plan) : check_prover(plan);
  }

 private:
  bool is_emulated() const { return target_name_ == kEmulator; }
  void count(const std::string& what, int64_t times = 1) { result_.counts[what] += times; }
  Kernels drawn_kernels() { return is_emulated() || random_.below(3) == 0 ? Kernels::Any : Kernels::BuiltIn; }

  Plan plan_of(const Program& program, Kernels kernels) const {
    Plan plan = plan_on(program, spec_, kernels);
    if (alter_) alter_(plan);
    return plan;
  }

  // No campaign has enough roundings to leave a bound that is this likely.
  Plan likely_plan() const {
    Plan plan = plan_of(program_, Kernels::BuiltIn);
    plan.surprise = kSurprise;
    return plan;
  }

  void run_case(Case input, const std::string& kind, bool is_judged) {
    input.steps = std::min(input.steps, affordable_steps(program_, input.sizes, kDearestCase));
    const Plan plan = plan_on(program_, spec_, Kernels::BuiltIn);
    const Plan* judged_by = is_judged && !is_emulated() ? &plan : nullptr;
    for (Sighting& sighting : watch(program_, *target_, std::move(input), judged_by)) {
      result_.kernels.merge(sighting.kernels);
      sightings_.push_back(std::move(sighting));
    }
    count(kind);
    if (judged_by) count("cases held to their allowed values");
  }

  void run_probe(const Probe& probe, const std::string& kind, bool is_judged) {
    Case input = probe.make();
    input.steps = probe.steps;
    input.choice_seed = random_.bits() >> 32;
    run_case(std::move(input), kind, is_judged);
  }

  // A run may go past the declared steps, since most bounds are for any number.
  void run_patterns() {
    const int64_t steps = std::min(affordable_steps(program_, sizes_, random_.below(4) == 0 ? kRunWork : kPatternWork),
                                   program_.steps ? 2 * program_.steps->integer(sizes_) : 1);
    const double cost = case_cost(program_, sizes_) * static_cast<double>(steps);
    const int64_t cases = std::clamp<int64_t>(static_cast<int64_t>(kPatternWork / cost), 1, kMostPatterns);
    for (int64_t i = 0; i < cases; ++i)
      run_probe(patterned_probe(program_, sizes_, steps, random_.bits()), "cases from patterns", i == 0);
  }

  // Some of the probes, in a random order, until the work is spent.
  void run_some(std::vector<Probe> probes, const std::string& kind) {
    for (double work = kConstructionWork; work > 0 && !probes.empty(); probes.pop_back()) {
      std::swap(probes[random_.below(std::ssize(probes))], probes.back());
      const double cost = case_cost(program_, probes.back().sizes);
      if (cost <= kDearestCase) run_probe(probes.back(), kind, work == kConstructionWork);
      work -= cost * static_cast<double>(probes.back().steps);
    }
  }

  int drawn_result() {
    const std::vector<int> results = program_.subjects();
    return results[random_.below(std::ssize(results))];
  }

  void run_constructions() {
    const Plan plan = plan_on(program_, spec_, drawn_kernels());
    const int subject = drawn_result();
    run_some(constructed_probes(plan, subject, sizes_, random_.bits(), experiment_.effort), "cases constructed");
  }

  void run_search() {
    if (sightings_.empty() || case_cost(program_, program_.largest_sizes()) > kDearestCase) return;
    const Plan plan = plan_on(program_, spec_, drawn_kernels());
    const Search search = {.aim = {drawn_result()},
                           .effort = experiment_.effort,
                           .seed = random_.bits(),
                           .best_so_far = *sightings_[0].input};
    if (std::optional<Case> worst = worst_case(plan, *target_, search))
      run_case(std::move(*worst), "cases from a search", true);
  }

  // Holds the first `steps` steps of each case to a bound.
  void require(const Plan& plan, const std::string& source, NodeId id, const Bound& bound, int64_t steps) {
    for (const Sighting& sighting : sightings_) {
      const auto values = sighting.nodes.find(id);
      if (sighting.step >= steps || values == sighting.nodes.end()) continue;
      const std::optional<Breach> breach = first_breach(bound, values->second.computed, values->second.ideal);
      if (!breach) continue;
      const Node& node = program_.nodes[id];
      fail(plan, sighting, source, steps,
           fmt::format("element {} of `{}` on line {} {}", breach->element, name_of(node.operation), node.location.line,
                       breach->text));
    }
  }

  void require(const Plan& plan, const std::string& source, NodeId id, const NodeFacts& facts, int64_t steps) {
    const Extents extents = Scope{whole_box(program_)}.extents(program_.nodes[id].shape);
    require(plan, source, id,
            Bound{Grid<Enclosure>::uniform(extents, facts.computed), Grid<Enclosure>::uniform(extents, anything()),
                  Grid<Drift>::uniform(extents, Drift::of(facts.error))},
            steps);
  }

  void require_kept(const Plan& plan, const std::string& source, const Claim& claim, bool is_proved) {
    const auto broken = std::ranges::find_if(
        sightings_, [&](const Sighting& sighting) { return is_broken(plan.program, claim, sighting); });
    if (is_proved && broken != sightings_.end())
      fail(plan, *broken, source, kEveryStep, "the claim is proved, and it is false");
    count(is_proved ? "claims proved" : broken != sightings_.end() ? "claims broken" : "claims left open");
  }

  [[noreturn]] void fail(const Plan& plan, const Sighting& sighting, const std::string& source, int64_t steps,
                         const std::string& text) const {
    const std::string claim = plan.program.claims.empty() ? "" : plan.program.claims[0].text + "\n";
    violate(program_, sighting,
            fmt::format("{}against {}, for {}{}: {}", claim, source,
                        plan.any_kernel() ? "any kernel" : "the built-in kernels",
                        steps == kEveryStep ? "" : fmt::format(" and {} steps", steps), text));
  }

  Givens givens_of(const Plan& plan, int64_t steps) const {
    Givens givens = {constants_};
    if (!program_.steps) return givens;
    const std::optional<int64_t> limit = steps == kEveryStep ? std::nullopt : std::optional(steps);
    return reachable_states(plan, std::move(givens), limit, kStateEffort).givens;
  }

  // Over all sizes, or over those of the cases alone.
  Region drawn_region() {
    Region region = whole_region(program_);
    for (size_t dim = 0; dim < sizes_.size(); ++dim) {
      const auto differs = [&](const Sighting& sighting) { return sighting.input->sizes[dim] != sizes_[dim]; };
      if (random_.below(2) == 0 || std::ranges::any_of(sightings_, differs)) continue;
      while (program_.dims[dim].size(region.dims[dim].lo) < sizes_[dim]) ++region.dims[dim].lo;
      region.dims[dim].hi = region.dims[dim].lo;
    }
    return region;
  }

  void check_rules(const Plan& plan) {
    const bool is_limited = program_.steps && (plan.surprise > 0 || random_.below(2) == 0);
    const int64_t steps = is_limited ? 1 + sightings_[random_.below(std::ssize(sightings_))].step : kEveryStep;
    std::vector<NodeId> nodes(program_.nodes.size());
    std::iota(nodes.begin(), nodes.end(), 0);
    const Bounding bounding = bound_region(plan, givens_of(plan, steps), drawn_region(), nodes);
    for (const NodeId id : nodes) {
      require(plan, "the rules", id, bounding.bounds.at(id), steps);
      if (bounding.facts.at(id).error < kInfinity && sightings_[0].nodes.contains(id))
        result_.operations.insert(kind_of(program_.nodes[id]));
    }
    const bool is_bounded = bounding.facts.at(program_.tensors.back().node).error < kInfinity;
    result_.is_bounded |= is_bounded;
    if (program_.steps && is_bounded) count(is_limited ? "bounds for some steps" : "bounds for all steps");
  }

  void check_splitting(const Plan& plan) {
    const Claim& claim = plan.program.claims.at(0);
    const TensorDecl& tensor = plan.program.tensors[claim.tensor];
    count("quick proofs");
    if (tensor.role == Role::State) return require_kept(plan, "splitting", claim, quickly_proves(plan, claim));
    const int64_t steps = claim.steps ? claim.steps->integer(sizes_) : kEveryStep;
    Premises premises = {plan, givens_of(plan, steps)};
    premises.whole = bound_region(plan, premises.givens, whole_region(plan.program), {tensor.node});
    if (random_.below(3) == 0)
      return require(plan, "splitting", tensor.node, sharpen_error(premises, tensor.node, Effort::Quick).facts, steps);
    const Splitting splitting = pursue_claim(premises, claim, Effort::Quick);
    require_kept(plan, "splitting", claim, !splitting.stuck);
    require(plan, "splitting", tensor.node, splitting.facts, steps);
  }

  void check_prover(const Plan& plan) {
    const Proofs proofs = prove(plan);
    count("whole proofs");
    std::vector<Probe> suspects;
    suspects.reserve(proofs.suspects.size());
    for (const Suspect& suspect : proofs.suspects)
      suspects.push_back(constant_probe(program_, suspect.sizes, suspect.values, 0));
    run_some(std::move(suspects), "cases from the prover");

    for (int i = 0; i < std::ssize(plan.program.claims); ++i)
      require_kept(plan, "the prover", plan.program.claims[i], !proofs.open.contains(i));
    for (const auto& [tensor, facts] : proofs.bounds) {
      for (const NodeId id : nodes_of(program_.tensors[tensor])) require(plan, "the prover", id, facts, kEveryStep);
    }
    for (const auto& [tensor, error] : proofs.errors_in_declared_steps) {
      for (const NodeId id : nodes_of(program_.tensors[tensor]))
        require(plan, "the prover", id, NodeFacts{anything(), error}, program_.steps->integer(sizes_));
    }
  }

  const Experiment& experiment_;
  const Program& program_;
  const std::function<void(Plan&)>& alter_;
  Examination& result_;
  const std::string target_name_;
  const TargetSpec spec_;
  const std::unique_ptr<Target> target_;
  Random random_;
  const Sizes sizes_;
  const Constants constants_ = constants_of(program_);
  std::vector<Sighting> sightings_;
};

}  // namespace

std::string kind_of(const Node& node) {
  if (std::holds_alternative<op::Convert>(node.operation)) return "rounding";
  if (std::holds_alternative<op::Quantize>(node.operation)) return "quantizer";
  if (is_function(node, {op::Function::Negate})) return "negation";
  return is_function(node, {op::Function::GeluTanh}) ? "gelu_tanh" : name_of(node.operation);
}

std::set<std::string> all_kinds() {
  std::set<std::string> kinds;
  const auto add = [&](const Operation& operation) { kinds.insert(kind_of({operation})); };
  const auto add_up_to = [&]<class Op, class Kind>(const Op&, Kind last) {
    for (int i = 0; i <= static_cast<int>(last); ++i) add(Op{static_cast<Kind>(i)});
  };
  [&]<class... Ops>(const std::variant<Ops...>&) { (add(Ops{}), ...); }(Operation());
  add_up_to(op::Elementwise{}, op::Function::Where);
  add_up_to(op::Reduce{}, op::Reduce::Kind::LogSumExp);
  add_up_to(op::Normalize{}, op::Normalize::Kind::L2Norm);
  return kinds;
}

Examination examine(const Experiment& experiment, const std::function<void(Plan&)>& alter) {
  Examination result;
  std::optional<Program> program;
  try {
    program = parse_program(experiment.program, "generated.tp");
    Examiner(experiment, *program, alter, result).run();
  } catch (const Violation& violation) {
    result.violation = violation.text;
  } catch (const Unsupported& error) {
    result.discarded = error.what();
  } catch (const InputError& error) {
    (program ? result.violation : result.discarded) = error.what();
  } catch (const std::exception& error) {
    result.violation = fmt::format("an exception: {}", error.what());
  }
  return result;
}

}  // namespace tpcheck::test
