// `run` and `compare`: one case, from a file or from the program's data.
#include <fmt/core.h>

#include "checkers/commands/tally.h"
#include "checkers/conform/describe.h"
#include "checkers/witness/cost.h"
#include "data/safetensors.h"
#include "program/values.h"

namespace tpcheck {
namespace {

namespace fs = std::filesystem;

Case case_of(const Program& program, const std::optional<fs::path>& inputs, const Invocation& invocation) {
  invocation.require_dims_used();
  if (!inputs) require_runnable(program, program.largest_sizes());
  Case input =
      inputs ? read_case(program, *inputs) : data_case(program, program.largest_sizes(), invocation.options.seed);
  require_runnable(program, input.sizes);
  return input;
}

std::string only_target(const Program& program, const Options& options) {
  if (options.targets.size() > 1) throw InputError({}, "this command takes one --target");
  return options.targets == std::vector<std::string>{"reference"} ? "reference" : targets_of(program, options)[0];
}

TensorFile ideal_outputs(const Program& program, const Case& input, ProgramReport& report) {
  TensorFile file;
  reference::Ideal ideal(program, input, output_nodes(program), 0);
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.role != Role::Output) continue;
    const auto [values, uncertain] = ideal.values(tensor.node);
    file.tensors[tensor.name] = values;
    if (!uncertain) continue;
    const std::string message =
        fmt::format("the reference only knows that the ideal of {} is in {}",
                    element_name(tensor.name, values.shape(), *uncertain), describe(ideal[tensor.node][*uncertain]));
    report.findings.push_back(unsupported({tensor.location, message}, "reference"));
  }
  return file;
}

}  // namespace

ProgramReport run(const fs::path& path, const std::optional<fs::path>& inputs, const fs::path& outputs,
                  const Options& options) {
  Invocation invocation(options);
  return invocation.with_program(path, [&](const Program& program, ProgramReport& report) {
    for (const fs::path& kept : {inputs.value_or(path), path, options.parsing.checkpoint.value_or(path)}) {
      std::error_code ignored;
      if (fs::equivalent(kept, outputs, ignored))
        throw InputError({outputs.string()}, "--outputs would overwrite a file that the run reads");
    }
    const std::string target = only_target(program, options);
    const Case input = case_of(program, inputs, invocation);
    options.on_progress(fmt::format("{}: running on {}", path.string(), target));
    if (target == "reference") return write_safetensors(outputs, ideal_outputs(program, input, report));

    RunResult result = make_target(program, target)->run(input);
    if (!result.findings.empty()) {
      const Plan plan(program, Kernels::Any);
      return Tally(plan, target, invocation, report).add(assess(plan, input, std::move(result), false));
    }
    TensorFile file;
    for (const TensorDecl& tensor : program.tensors) {
      if (tensor.role == Role::Output) file.tensors[tensor.name] = result.values.at(tensor.node);
    }
    write_safetensors(outputs, file);
  });
}

ProgramReport compare(const fs::path& path, const std::optional<fs::path>& inputs, const fs::path& outputs,
                      const Options& options) {
  Invocation invocation(options);
  return invocation.with_program(path, [&](const Program& program, ProgramReport& report) {
    const std::string target = only_target(program, options);
    if (target == "reference") throw InputError({}, "only `run` takes --target reference");
    require_built(program, target);
    Case input = case_of(program, inputs, invocation);
    RunResult result;
    for (const auto& [tensor, values] : read_outputs(program, input.sizes, outputs))
      result.values[program.tensors[tensor].node] = values;
    options.on_progress(fmt::format("{}: judging", path.string()));
    const Plan plan(program, Kernels::Any);
    Tally tally(plan, target, invocation, report);
    const bool is_data = input.origin == kDataOrigin;
    if (!is_data && has_measures(program))
      report.notes.emplace_back("`measure` claims are about the program's data, and were not tested on these inputs");
    tally.add(assess(plan, std::move(input), std::move(result), is_data));
    tally.finish({.measures = is_data});
  });
}

}  // namespace tpcheck
