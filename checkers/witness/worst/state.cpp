// A state errs most where its values are as large as they get, where it forgets most slowly, and where every step
// rounds the same way. So one element is followed on the host. The inputs first drive it into its highest binade, and
// are then chosen, step by step, to add most to its error. In a narrow type that ends in a stall: steady inputs whose
// change the rounding undoes at every step.
#include <memory>

#include "checkers/witness/constructions.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/worst/state_tape.h"
#include "core/arithmetic.h"
#include "numeric/random.h"
#include "reference/walk.h"

namespace tpcheck::witness {
namespace {

constexpr double kHostWork = 6e7;    // In operations of a tape.
constexpr double kReplayWork = 2e7;  // In the units of case_cost.
constexpr double kWorkOfTry = 12;    // Beside its tape's.
constexpr double kLifetimes = 7;     // Of the slowest decay: some to reach the top, and some for the error to build.
constexpr double kFar = 1024;
constexpr int kRuns = 6;
constexpr int64_t kFewestSteps = 48;
constexpr int64_t kTriesOfOneChoice = 300;
constexpr int64_t kMostStateElements = 4096;
constexpr size_t kMostStates = 2;
constexpr size_t kLeadingVariables = 3;

using TapeChoice = std::vector<double>;  // A value for each variable of a tape.
using TapeScore = std::pair<int, double>;

// Changes a choice at random, and keeps each change that scores higher.
class Climber {
 public:
  Climber(const Tape& tape, uint64_t seed, bool only_inputs) : variables_(tape.variables()), random_(seed, "state") {
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (only_inputs && !variables_[i].is_input) continue;
      if (tensors_.empty() || variables_[tensors_.back().front()].tensor != variables_[i].tensor)
        tensors_.emplace_back();
      tensors_.back().push_back(i);
    }
  }

  template <class Scoring>
  void climb(TapeChoice& choice, int64_t tries, const Scoring& scoring) {
    const auto score_of = [&](const TapeChoice& tried) {
      const TapeScore score = scoring(tried);
      return std::isfinite(score.second) ? score : TapeScore{-1, 0};
    };
    TapeScore best = score_of(choice);
    for (; tries > 0 && !tensors_.empty(); --tries) {
      tried_ = choice;
      do change(tried_);
      while (random_.below(3) == 0);
      if (const TapeScore score = score_of(tried_); score > best) {
        best = score;
        std::swap(choice, tried_);
      }
    }
  }

 private:
  // A row's first few elements are enough to turn it any way, so most changes are to those.
  void change(TapeChoice& choice) {
    const uint64_t bits = random_.bits();
    const std::vector<size_t>& tensor = tensors_[(bits & 0xffff) % tensors_.size()];
    const size_t among = (bits >> 16 & 3) == 0 ? tensor.size() : std::min(tensor.size(), kLeadingVariables);
    const size_t index = tensor[(bits >> 18 & 0xffff) % among];
    const Range range = variables_[index].range;
    const auto set = [&](size_t i, double value) {
      choice[i] = round_to(std::clamp(value, range.lo, range.hi), variables_[i].type) + 0.0;
    };
    const double end = (bits >> 34 & 1) != 0 ? range.hi : range.lo;
    const uint64_t kind = bits >> 35 & 7;
    if (kind <= 1) {
      for (size_t i = 0; kind == 0 && i < tensor.size(); ++i) set(tensor[i], (bits >> 38 & 1) != 0 ? end : 0);
      set(index, end);
    } else if (kind == 2) {
      set(index, (bits >> 38 & 1) != 0 ? 0 : std::lerp(range.lo, range.hi, random_.uniform()));
    } else {
      const int depth =
          static_cast<int>((bits >> 38 & 0xffff) % std::min(format_of(variables_[index].type).precision, 14));
      set(index, choice[index] + (range.hi / 2 - range.lo / 2) * power_of_two(-depth) * (2 * random_.uniform() - 1));
    }
  }

  std::vector<Tape::Variable> variables_;
  std::vector<std::vector<size_t>> tensors_;  // The variables of each that may change.
  Random random_;
  TapeChoice tried_;
};

TapeChoice largest_values(const Tape& tape) {
  TapeChoice choice;
  for (const Tape::Variable& variable : tape.variables()) choice.push_back(far_end(variable.range));
  return choice;
}

// The share of a small change to the element that the first step keeps, from its start moved by `shift`.
double gain_of(Tape& tape, const TapeChoice& choice, double shift = 0) {
  constexpr double kNudge = 0x1p-16;
  tape.restart(choice);
  tape.state().ideal += shift;
  const double before = tape.run(choice).ideal;
  tape.state().ideal += kNudge;
  return std::abs(tape.run(choice).ideal - before) / kNudge;
}

// The side of zero on which an element is kept. Under a negative decay it turns at every step.
struct Side {
  int now = 1;
  int turn = 1;
};

// The choices of a run, one for each step.
struct TapeCourse {
  std::vector<TapeChoice> choices;
  double error = 0;  // After the last.
};

// The value of an element of a tensor. One that is no variable of the tape repeats those that are, or is zero.
class TapeFilling {
 public:
  explicit TapeFilling(const Tape& tape) {
    for (size_t i = 0; i < tape.variables().size(); ++i) {
      const Tape::Variable& variable = tape.variables()[i];
      places_[variable.tensor].emplace_back(variable.index, i);
      if (tape.is_sparse(variable.tensor)) sparse_.insert(variable.tensor);
    }
  }

  bool has(int tensor) const { return places_.contains(tensor); }

  double value(int tensor, int64_t index, const TapeChoice& choice) const {
    const auto& places = places_.at(tensor);
    const auto own = std::ranges::lower_bound(places, std::pair(index, size_t{0}));
    if (own != places.end() && own->first == index) return choice[own->second];
    return sparse_.contains(tensor) ? 0 : choice[places[index % places.size()].second];
  }

  void fill(const Program& program, const Sizes& sizes, const TapeChoice& choice, bool only_inputs,
            std::map<int, Tensor>& tensors) const {
    for (const auto& entry : places_) {
      const TensorDecl& tensor = program.tensors[entry.first];
      if (tensors.contains(entry.first) || (only_inputs && tensor.role != Role::Input)) continue;
      const Shape shape = shape_at(tensor.shape, sizes);
      std::vector<double> values(element_count(shape));
      for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value(entry.first, i, choice);
      tensors[entry.first] = Tensor::rounded(tensor.type.type, shape, values);
    }
  }

 private:
  std::map<int, std::vector<std::pair<int64_t, size_t>>> places_;
  std::set<int> sparse_;
};

// A course of the state, and the inputs with which the subject reads most of its error.
struct Script {
  TapeFilling filling;
  TapeCourse course;
  std::optional<TapeFilling> reading;
  TapeChoice last;

  int64_t steps() const { return std::ssize(course.choices) + (reading ? 1 : 0); }

  std::map<int, Tensor> tensors(const Program& program, const Sizes& sizes, int64_t step, bool only_inputs) const {
    std::map<int, Tensor> all;
    const TapeChoice& choice = course.choices[std::min(step, std::ssize(course.choices) - 1)];
    if (!reading || step < std::ssize(course.choices)) filling.fill(program, sizes, choice, only_inputs, all);
    if (reading) reading->fill(program, sizes, last, only_inputs, all);
    filling.fill(program, sizes, choice, only_inputs, all);
    return all;
  }
};

class StateSteerer {
 public:
  StateSteerer(const Site& site, const TensorDecl& state, Tape tape, double allowance)
      : site_(site), state_(state), tape_(std::move(tape)), slowest_(largest_values(tape_)) {
    Climber(tape_, site.seed, false).climb(slowest_, kTriesOfOneChoice, [&](const TapeChoice& choice) {
      // Not by the noise of the difference.
      return TapeScore{0, std::round(gain_of(tape_, choice) * 0x1p24)};
    });
    if (tape_.reads_data() && tape_.state_elements() == 1) take_worst_element();
    // A step that is not linear may contract only near the start.
    const bool may_escape = !(gain_of(tape_, slowest_, kFar) < 1 && gain_of(tape_, slowest_, -kFar) < 1);
    steps_ = steps_for(may_escape ? 1 : gain_of(tape_, slowest_));
    const double work = kRuns * static_cast<double>(steps_) * (static_cast<double>(tape_.length()) + kWorkOfTry);
    tries_ = static_cast<int64_t>(
        std::min(allowance / work, static_cast<double>(tape_.state_elements() == 1 ? 48 : kTriesOfOneChoice)));
  }

  std::optional<Script> script() {
    if (steps_ < 1 || tries_ < 2) return std::nullopt;
    Side side;
    double top = 0;
    for (const Side tried : {Side{1, 1}, Side{-1, 1}, Side{1, -1}}) {
      if (const double reached = peak(tried); reached > top) std::tie(side, top) = std::pair(tried, reached);
    }
    if (!std::isnormal(top)) return std::nullopt;
    TapeCourse best;
    for (const int binade : {0, 1}) {
      for (const int lean : {1, -1}) {
        TapeCourse course = follow(side, power_of_two(std::max(exponent_of(top) - binade, -1022)), lean);
        if (course.error > best.error) best = std::move(course);
      }
    }
    if (best.choices.empty()) return std::nullopt;
    Script script = {TapeFilling(tape_), std::move(best)};
    if (site_.id != state_.node) add_reading(script);
    return script;
  }

 private:
  // An element's error goes with its size over its rate of forgetting, and its size with its input over that rate.
  void take_worst_element() {
    const int64_t count = element_count(site_.shape_of(state_.node));
    double worst = 0;
    for (int64_t index = 0; index < count; index += count_parts(count, kMostStateElements)) {
      std::optional<Tape> tape = Tape::of(site_, state_.node, index);
      if (!tape || tape->variables().size() != slowest_.size() || tape->length() > kWorkOfTry * 4) return;
      const double rate = std::max(1 - gain_of(*tape, slowest_), 0x1p-20);
      tape->restart(slowest_);
      const double score = std::abs(tape->run(slowest_).ideal) / rate / rate;
      if (!(score > worst)) continue;
      worst = score;
      element_ = index;
      tape_ = std::move(*tape);
    }
  }

  // Only a state that contracts has a bound for more steps than the program names, so only its runs are longer.
  int64_t steps_for(double gain) const {
    const Program& program = site_.program();
    const Sizes& sizes = site_.constants.sizes;
    int64_t named = program.steps->integer(sizes);
    // Otherwise a case's sizes say how many it takes.
    const bool is_free = program.steps->extent(whole_box(program)).fixed();
    for (const Claim& claim : program.claims)
      named = std::max(named, claim.steps && is_free ? claim.steps->integer(sizes) : 0);
    const double rounding =
        tape_.state_elements() == 1 ? 0x1p-20 : power_of_two(2 - format_of(state_.type.type).precision);
    const bool contracts = gain + std::max(rounding, 0x1p-20) < 1;
    double steps = contracts ? std::max(kLifetimes / (1 - gain), double{kFewestSteps}) : kInfinity;
    if (!contracts || !is_free) steps = std::min(steps, static_cast<double>(named));
    steps = std::min(steps, kReplayWork * site_.effort / case_cost(program, sizes));
    return static_cast<int64_t>(steps) - (site_.id == state_.node ? 0 : 1);
  }

  // How far the element can be driven to one side, in the first half of the steps.
  double peak(Side side) {
    Climber climber(tape_, site_.seed, true);
    TapeChoice choice = slowest_;
    tape_.restart(choice);
    double most = 0;
    for (int64_t step = 0; step < (steps_ + 1) / 2; ++step, side.now *= side.turn) {
      climber.climb(choice, tries_, [&](const TapeChoice& tried) {
        tape_.run(tried);
        return TapeScore{0, side.now * tape_.unrounded()};
      });
      most = std::max(most, side.now * tape_.run(choice).computed);
      tape_.advance();
    }
    return most;
  }

  // Keeps the element beyond `floor` on one side of zero, and there leans its error one way.
  TapeCourse follow(Side side, double floor, int lean) {
    Climber climber(tape_, site_.seed, true);
    TapeChoice choice = slowest_;
    tape_.restart(choice);
    TapeCourse course;
    int64_t worst = 0;
    for (int64_t step = 1; step <= steps_; ++step, side.now *= side.turn) {
      climber.climb(choice, tries_, [&](const TapeChoice& tried) {
        const Tape::Value next = tape_.run(tried);
        // A value is rounded up to the floor from the binade below, where less is lost.
        const double size = side.now * next.computed;
        return size > floor || (size == floor && lean < 0) ? TapeScore{1, lean * side.now * next.error()}
                                                           : TapeScore{0, side.now * tape_.unrounded()};
      });
      const double error = std::abs(tape_.run(choice).error());
      if (!std::isfinite(error)) break;
      tape_.advance();
      course.choices.push_back(choice);
      if (error > course.error) std::tie(course.error, worst) = std::pair(error, step);
    }
    course.choices.resize(worst);
    return course;
  }

  // One more step, for the element of the subject that lies beside the state's.
  void add_reading(Script& script) const {
    const auto share = static_cast<double>(element_) / static_cast<double>(element_count(site_.shape_of(state_.node)));
    const auto index =
        static_cast<int64_t>(share * static_cast<double>(element_count(site_.shape_of(site_.id))) + 1e-6);
    std::optional<Tape> tape = Tape::of(site_, site_.id, index);
    if (!tape || static_cast<double>(tape->length() * steps_) > kHostWork * site_.effort) return;
    TapeChoice choice = largest_values(*tape);
    for (const TapeChoice& given : script.course.choices) {
      for (size_t i = 0; i < choice.size(); ++i) {
        const Tape::Variable& variable = tape->variables()[i];
        if (script.filling.has(variable.tensor))
          choice[i] = script.filling.value(variable.tensor, variable.index, given);
      }
      if (&given == script.course.choices.data()) tape->restart(choice);
      tape->run(choice);
      tape->advance();
    }
    Climber(*tape, site_.seed, true).climb(choice, kTriesOfOneChoice, [&](const TapeChoice& tried) {
      return TapeScore{0, std::abs(tape->run(tried).error())};
    });
    script.reading.emplace(*tape);
    script.last = std::move(choice);
  }

  const Site& site_;
  const TensorDecl& state_;
  Tape tape_;
  TapeChoice slowest_;  // The inputs and params with which the state forgets least.
  int64_t element_ = 0;
  int64_t steps_ = 0;
  int64_t tries_ = 0;  // At each step.
};

// The float states that a subject reads and that depend on themselves: its own first, and then the latest.
std::vector<const TensorDecl*> loops_behind(const Site& site) {
  const Program& program = site.program();
  const auto reads = [&](NodeId node, NodeId start) {
    return std::ranges::count(schedule(program, {node}), start) > 0;
  };
  std::vector<const TensorDecl*> states;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role != Role::State || !is_float(tensor.type.type) || !reads(tensor.node, tensor.start)) continue;
    if (tensor.node == site.id) return {&tensor};
    if (reads(site.id, tensor.start)) states.insert(states.begin(), &tensor);
  }
  states.resize(std::min(states.size(), kMostStates));
  return states;
}

// A row that is mixed with others is steered best by keys with few elements, unless only many make a key long enough.
std::optional<Script> best_script(const Site& site, const TensorDecl& state) {
  std::vector<Tape> tapes;
  for (const Tape::Inputs inputs : {Tape::Inputs::Dense, Tape::Inputs::Sparse}) {
    std::optional<Tape> tape = Tape::of(site, state.node, 0, inputs);
    if (tape && (tapes.empty() || tape->state_elements() < tapes[0].state_elements()))
      tapes.push_back(std::move(*tape));
  }
  std::optional<Script> best;
  for (const Tape& tape : tapes) {
    std::optional<Script> script =
        StateSteerer(site, state, tape, kHostWork * site.effort / static_cast<double>(tapes.size())).script();
    if (script && (!best || script->course.error > best->course.error)) best = std::move(script);
  }
  return best;
}

}  // namespace

Constructions of_state(const Site& site) {
  Constructions constructions;
  const Program& program = site.program();
  if (!program.steps) return constructions;
  for (const TensorDecl* state : loops_behind(site)) {
    std::optional<Script> found = best_script(site, *state);
    if (!found) continue;
    const auto script = std::make_shared<const Script>(std::move(*found));
    const Sizes& sizes = site.constants.sizes;
    constructions.push_back(
        {.origin = "steps that all round " + state->name + " the same way",
         .values = script->tensors(program, sizes, 0, false),
         .steps = script->steps(),
         .inputs_at = [&program, sizes, script](int64_t step) { return script->tensors(program, sizes, step, true); }});
  }
  return constructions;
}

}  // namespace tpcheck::witness
