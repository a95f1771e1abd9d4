#include "checkers/commands/expression.h"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>

#include "checkers/commands/expression_program.h"
#include "checkers/commands/recorded.h"
#include "checkers/witness/cost.h"
#include "program/case_source.h"
#include "reference/givens.h"

namespace tpcheck {
namespace {

constexpr size_t kLongestListing = 60;

void require_one_case(const Program& program, const Expression& expression) {
  for (const TensorDecl& tensor : program.tensors) {
    if (expression.tensors.contains(tensor.name) && !tensor.is_chosen())
      throw InputError(tensor.location, fmt::format("`{}` is passed too, and would be ignored", tensor.name));
  }
  if (program.steps || program.has_launches())
    throw InputError({kExpressionName}, "an expression has no state, steps or launch: use a program");
  if (program.allow_outside_plan && !has_measures(program))
    throw InputError(*program.allow_outside_plan, "without a `measure` claim, this would check nothing");
  for (const Claim& claim : program.claims) {
    if (claim.method == Claim::Method::Prove)
      throw InputError(claim.location, "one case proves nothing: write `measure`, or use a program");
  }
}

Tensors named(const std::vector<Tensor>& results, const Program& program) {
  std::vector<std::string> names;
  for (const TensorDecl& tensor : program.tensors) {
    if (tensor.is_result()) names.push_back(tensor.name);
  }
  require_result_count(names.size(), results.size());
  Tensors tensors;
  for (size_t i = 0; i < names.size(); ++i) tensors[names[i]] = results[i];
  return tensors;
}

// No file has the lines that a finding speaks of, and no range is there to blame.
void reword(Finding& finding, const std::string& text) {
  boost::replace_first(finding.message, "the declared ranges", "these inputs");
  boost::erase_first(finding.message, "; pass smaller sizes with --dim");
  std::erase_if(finding.details, [](const auto& detail) { return detail.first == "fix"; });
  if (finding.source.file == kPreludeName) finding.source = {kExpressionName};
  std::vector<std::string> lines;
  boost::split(lines, text, boost::is_any_of("\n"));
  for (int number = 1; number <= std::ssize(lines); ++number) {
    const std::string line = boost::trim_copy(lines[number - 1]);
    if (!line.empty() && (lines.size() <= kLongestListing || number == finding.source.line))
      finding.details.emplace_back(fmt::format("line {}", number), line);
  }
}

void advise_on_sums(const Program& program, ProgramReport& report) {
  const auto adds_in_any_order = []<class Op>(const Op& operation) {
    if constexpr (requires { operation.accumulation; }) return operation.accumulation.order == op::Order::Any;
    return false;
  };
  if (report.verdict() != Verdict::Undecided || report.findings.empty() ||
      std::ranges::none_of(program.nodes,
                           [&](const Node& node) { return std::visit(adds_in_any_order, node.operation); }))
    return;
  report.findings.at(0).details.emplace_back(
      "advice",
      "a long sum in any order may lose all its digits: declare `order = pairwise` if the kernel adds so, "
      "or test fewer terms, terms of one sign, or small integers");
}

void note_looseness(ProgramReport& report) {
  if (report.verdict() != Verdict::Pass || !report.notes.empty()) return;
  const Coverage& coverage = report.coverage.at(0);
  if (2 * coverage.sharp >= coverage.values) return;
  report.notes.push_back(fmt::format(
      "only {} of {} values were tested sharply: the plan leaves the others undefined, or lets them vary by "
      "over a quarter of the largest value",
      coverage.sharp, coverage.values));
}

}  // namespace

ProgramReport compare_expression(const std::vector<Tensor>& results, const Expression& expression) {
  Options options = {.saves_cases = false};
  Invocation invocation(options);
  ProgramReport report = invocation.with_report(kExpressionName, [&](ProgramReport& filled) {
    options.parsing = program_for(expression, results);
    const Program program = load_program(kExpressionName, options.parsing);
    require_one_case(program, expression);
    Case input = reference::with_givens(program, read_case(program, {"this call", {expression.tensors}, true}));
    input.origin.clear();
    require_judgeable(program, input.sizes);
    std::map<int, Tensor> values = read_step(program, input.sizes, {"this call", {named(results, program)}});
    judge_recorded(
        program, std::move(input), [&](int64_t) { return values; },
        {.is_measured = true, .needs_errors = !program.claims.empty()}, "", invocation, filled);
    advise_on_sums(program, filled);
  });
  for (Finding& finding : report.findings) reword(finding, expression.text);
  note_looseness(report);
  return report;
}

}  // namespace tpcheck
