#include "checkers/commands/program_audit.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkers/commands/targets.h"
#include "checkers/fuzz/trial.h"
#include "checkers/witness/cost.h"
#include "checkers/witness/probes.h"
#include "core/files.h"
#include "program/edited.h"

namespace tpcheck {
namespace {

// The errors of the subjects on the program's data, unjudged.
std::map<int, Trial::Errors> errors_on_data(const Program& program, const TargetSpec& spec, const Probe& data) {
  require_runnable(program, data.sizes, data.steps);
  const Trial trial = assess(plan_on(program, spec, kernels_on(program, spec)), *make_target(program, spec),
                             case_of(data), {.is_measured = true, .allowance = 0});
  return trial.finished ? trial.errors : std::map<int, Trial::Errors>();
}

Probe data_of(const Program& program, const Options& options) {
  return data_probe(program, options.seed, has_measures(program));
}

// A claim makes a tensor a subject, whose error is taken wherever a kernel leaves it in memory.
void add_lines(Program program, const TargetSpec& spec, const Options& options, AuditReport& audit) {
  const Probe data = data_of(program, options);
  program.claims.clear();
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (program.tensors[index].role == Role::Computed) program.claims.push_back({.tensor = index});
  }
  for (const auto& [index, errors] : errors_on_data(program, spec, data)) {
    const TensorDecl& tensor = program.tensors[index];
    audit.lines.push_back(
        {tensor.name, spec.name, tensor.location, errors.all.largest, errors.all.rms, errors.all.is_certain()});
  }
}

// A user's kernel has one type of state, so the built-in ones run both.
void add_drifts(const Program& given, const TargetSpec& spec, const Options& options, AuditReport& audit) {
  const Editor editor(read_file(given.path), given.path);
  std::vector<Splice> removals;
  for (size_t i = 0; i < editor.statements().size(); ++i) {
    const std::vector<Token>& tokens = editor.statements()[i];
    const bool is_of_kernels = tokens[0].text == "launch" || tokens[0].text == "source";
    if (is_of_kernels && tokens.size() > 1 && tokens[1].text != "=" && tokens[1].text != ":")
      removals.push_back({i, 0, tokens.size()});
  }
  const std::string text = editor.spliced(removals);
  for (const Scalar type : {Scalar::F32, Scalar::BF16}) {
    ParseOptions parsing = options.parsing;
    parsing.state = type;
    Program program = parse_program(text, given.path, parsing);
    const Probe data = data_of(program, options);
    program.claims.clear();

    for (const auto& [index, errors] : errors_on_data(program, spec, data)) {
      if (is_float(program.tensors[index].type.type))
        audit.drifts.push_back({program.tensors[index].name, std::string(name_of(type)), errors.drift});
    }
  }
}

// One target alone gets one of the other kind beside it, if the program runs there.
std::optional<TargetSpec> companion_of(const Program& program, const std::vector<TargetSpec>& targets,
                                       const Options& options) {
  if (targets.size() > 1 || !options.targets.empty()) return std::nullopt;
  try {
    TargetSpec other = target_named(targets[0].rdu ? "sm_90" : "rdu");
    ProgramReport ignored;
    report_machine(program, other, program.largest_sizes(), ignored);
    make_target(program, other);
    return other;
  } catch (const LocatedError&) {
    return std::nullopt;
  }
}

void hold_to_budget(const Program& program, double budget, const std::vector<TargetSpec>& targets,
                    ProgramReport& report) {
  for (const BoundReport& bound : report.bounds) {
    const TensorDecl& tensor = program.tensors[program.find_tensor(bound.tensor).value()];
    if (!tensor.is_result() || std::ranges::count(targets, bound.target, &TargetSpec::name) == 0 ||
        (bound.measured_error && *bound.measured_error <= budget))
      continue;
    report.findings.push_back(
        {.kind = bound.measured_error ? FindingKind::Refuted : FindingKind::Unsupported,
         .message = bound.measured_error
                        ? fmt::format("the budget is missed: {} errs by {:.4g} on the program's data, above {:g}",
                                      tensor.name, *bound.measured_error, budget)
                        : fmt::format("the error of {} could not be measured against the budget", tensor.name),
         .source = tensor.location,
         .tensor = tensor.name,
         .target = bound.target});
  }
}

}  // namespace

void audit_program(const Program& program, Invocation& invocation, ProgramReport& report, AuditReport& audit) {
  const Options& options = invocation.options;
  const AuditOptions& given = options.auditing;
  if (given.against || given.tokens || given.weights || given.ranges || given.logits || !given.runs_model)
    throw InputError({},
                     "--against, --tokens, --weights, --ranges, --logits and --no-model are for a checkpoint, and this "
                     "is a program");
  invocation.require_dims_used();
  const std::vector<TargetSpec> own = targets_of(program, options);
  std::vector<TargetSpec> all = own;
  const std::optional<TargetSpec> companion = companion_of(program, own, options);
  if (companion) all.push_back(*companion);
  check_and_prove(program, all, invocation, report);
  if (companion) {
    const auto is_there = [&](const auto& item) { return item.target == companion->name; };
    std::erase_if(report.claims, is_there);
    std::erase_if(report.findings, is_there);
    report.notes.push_back(
        fmt::format("{0} is only there to compare with; pass --target {0} to hold the program to it", companion->name));
  }
  if (given.budget) hold_to_budget(program, *given.budget, own, report);
  options.progress(report.path, "measuring each line");
  try {
    add_lines(program, own[0], options, audit);
    if (program.steps) add_drifts(program, own[0], options, audit);
  } catch (const LocatedError& error) {
    report.notes.push_back(fmt::format("not every line and type of state was measured: {}", error.what()));
  }
}

}  // namespace tpcheck
