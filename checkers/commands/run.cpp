// `run` and `compare`: one case, from a file or from the program's data.
#include <fmt/core.h>

#include "checkers/commands/recorded.h"
#include "checkers/commands/tally.h"
#include "checkers/commands/targets.h"
#include "checkers/conform/describe.h"
#include "checkers/witness/cost.h"
#include "data/safetensors.h"
#include "data/stack.h"
#include "program/launch.h"
#include "program/values.h"
#include "reference/givens.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kStateEffort = 30'000'000;

CaseSource source_at(const TensorPlace& place, const char* name = "`inputs`") {
  if (const auto* path = std::get_if<fs::path>(&place)) return CaseSource::at(*path);
  return {name, {*std::get<Tensors*>(place)}};
}

void write(const TensorPlace& place, const TensorFile& results) {
  if (const auto* path = std::get_if<fs::path>(&place)) return write_safetensors(*path, results);
  for (const auto& [name, values] : results.tensors) (*std::get<Tensors*>(place))[name] = values.in_memory();
}

Case case_of(const Program& program, const std::optional<TensorPlace>& inputs, const Invocation& invocation) {
  invocation.require_dims_used();
  if (!inputs) require_runnable(program, program.largest_sizes(), 1);
  Case input =
      inputs ? reference::read_case_with_givens(program, source_at(*inputs))
             : reference::with_givens(program, data_case(program, program.largest_sizes(), invocation.options.seed));
  require_runnable(program, input.sizes, input.steps);
  return input;
}

void note_unread_states(const Program& program, const TensorPlace& inputs, ProgramReport& report) {
  const CaseSource source = source_at(inputs);
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role != Role::State || tensor.varies() || !source.file.tensors.contains(tensor.name)) continue;
    report.notes.push_back(
        fmt::format("`{}` starts from its data, and not from {}; declare it with a range and no data to read it there",
                    tensor.name, source.name));
  }
}

void note_drawn_externals(const Program& program, ProgramReport& report) {
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.declared && tensor.varies() && !tensor.data)
      report.notes.push_back(
          fmt::format("`{}` is External, and without --inputs was drawn from its range", tensor.name));
  }
}

TargetSpec only_target(const Program& program, const Options& options) {
  if (options.targets.size() > 1) throw InputError({}, "this command takes one --target");
  return targets_of(program, options)[0];
}

// What a file supplies overrides any `init`.
Options with_inputs(Options options, const std::optional<TensorPlace>& inputs) {
  options.parsing.inits_are_defaults = inputs.has_value();
  return options;
}

// The file that `run` writes: the outputs of every step, and the states after the last.
class Results {
 public:
  Results(const Program& program, int64_t steps) : program_(program), steps_(steps) {}

  void add(int64_t step, const std::function<Tensor(const TensorDecl&)>& values_of) {
    for (const TensorDecl& tensor : program_.tensors) {
      if (tensor.role == Role::Output && program_.steps) {
        stacks_[tensor.name].push(values_of(tensor));
      } else if (tensor.is_result() && step + 1 == steps_) {
        file_.tensors[tensor.name] = values_of(tensor);
      }
    }
  }

  TensorFile finish() && {
    for (auto& [name, stack] : stacks_) file_.tensors[name] = std::move(stack).finish();
    return std::move(file_);
  }

 private:
  const Program& program_;
  int64_t steps_;
  std::map<std::string, Stack> stacks_;
  TensorFile file_;
};

TensorFile ideal_results(const Program& program, const Case& input, ProgramReport& report) {
  Results results(program, input.steps);
  // Several results share their work if they are asked for at the start, and a lone one is quicker if it is not.
  const std::vector<NodeId> nodes = result_nodes(program);
  reference::Ideal ideal(program, input, program.steps || nodes.size() > 1 ? nodes : std::vector<NodeId>(), 0);
  ideal.allow_for_states(kStateEffort);
  std::set<std::string> doubted;
  for (int64_t step = 0; step < input.steps; ++step) {
    if (step > 0) ideal.advance(input.inputs_at(step));
    results.add(step, [&](const TensorDecl& tensor) {
      const auto [values, uncertain] = ideal.values(tensor.node);
      if (!uncertain || !doubted.insert(tensor.name).second) return values;
      const std::string message =
          fmt::format("the reference only knows that the ideal of {} is in {}",
                      element_name(tensor.name, values.shape(), *uncertain), describe(ideal[tensor.node][*uncertain]));
      note_step(program, report.findings.emplace_back(unsupported({tensor.location, message}, "reference")), step);
      return values;
    });
  }
  return std::move(results).finish();
}

// Nothing if the kernels did not finish. The trial then says why.
std::optional<TensorFile> computed_results(const Program& program, const Target& target, Trial& trial,
                                           ProgramReport& report) {
  const std::optional<Case> input = case_as_run(program, trial);
  if (!input) return std::nullopt;
  if (runs_steps_at_once(program, input->sizes) && input->steps % program.steps->integer(input->sizes) != 0)
    throw InputError({program.path.string()},
                     fmt::format("a launch that ends in `once` takes {} steps, and the inputs have {}",
                                 program.steps->integer(input->sizes), input->steps));
  Results results(program, input->steps);
  const std::unique_ptr<Run> run = target.start(*input);
  for (int64_t step = 0; step < input->steps; ++step) {
    RunResult result =
        step == 0 ? run->step({}, Detail::Everything) : run->step(input->inputs_at(step), Detail::Subjects);
    if (step == 0) trial.touches = std::move(result.touches);
    for (Finding& finding : result.findings) note_step(program, trial.judgement.findings.emplace_back(finding), step);
    if (!result.findings.empty()) return std::nullopt;
    for (const Finding& finding : result.undeclared) {
      report.note_once(fmt::format("{}: {}", to_string(finding.source), finding.message));
    }
    results.add(step, [&](const TensorDecl& tensor) { return result.values.at(tensor.node); });
  }
  return std::move(results).finish();
}

}  // namespace

fs::path path_of(const TensorPlace& place) {
  return std::holds_alternative<fs::path>(place) ? std::get<fs::path>(place) : fs::path();
}

ProgramReport run(const fs::path& path, const std::optional<TensorPlace>& inputs, const TensorPlace& outputs,
                  const Options& given) {
  const Options options = with_inputs(given, inputs);
  Invocation invocation(options);
  return invocation.with_program(path, [&](const Program& program, ProgramReport& report) {
    std::vector<fs::path> read = program.other_files;
    read.insert(read.end(), {path, inputs ? path_of(*inputs) : path});
    for (const Source& source : program.sources) read.push_back(source.path);
    refuse_to_overwrite(path_of(outputs), read);
    const bool is_ideal = options.targets == std::vector<std::string>{"reference"};
    const TargetSpec target = is_ideal ? TargetSpec{"reference"} : only_target(program, options);
    // What does not fit the machine is refused before its data is made.
    if (!inputs) report_machine(program, target, program.largest_sizes(), report);
    Trial trial = {.input = case_of(program, inputs, invocation), .is_measured = true};
    if (!inputs) note_drawn_externals(program, report);
    if (inputs && program.steps) note_unread_states(program, *inputs, report);
    options.progress(path, "running on " + target.name);
    if (is_ideal) return write(outputs, ideal_results(program, trial.input, report));

    if (inputs) report_machine(program, target, trial.input.sizes, report);
    const std::optional<TensorFile> results = computed_results(program, *make_target(program, target), trial, report);
    if (results) write(outputs, *results);
    const Plan plan(program, Kernels::Any);
    Tally(plan, target.name, invocation, report).add(trial);
  });
}

ProgramReport compare(const fs::path& path, const std::optional<TensorPlace>& inputs, const TensorPlace& outputs,
                      const Options& given) {
  const Options options = with_inputs(given, inputs);
  Invocation invocation(options);
  return invocation.with_program(path, [&](const Program& program, ProgramReport& report) {
    const TargetSpec target = only_target(program, options);
    report_machine(program, target, std::nullopt, report);
    Case input = case_of(program, inputs, invocation);
    if (inputs && program.steps && inputs != outputs) note_unread_states(program, *inputs, report);
    input.far_sizes.reset();
    StepValues results = read_results(program, input, source_at(outputs, "`outputs`"));
    options.progress(path, "judging");
    const bool is_data = input.origin == kDataOrigin;
    if (!is_data && has_measures(program))
      report.notes.emplace_back("`measure` claims are about the program's data, and were not tested on these inputs");
    judge_recorded(program, std::move(input), std::move(results), {.is_measured = is_data}, target.name, invocation,
                   report);
  });
}

}  // namespace tpcheck
