#include "program/target_spec.h"

#include <fmt/format.h>

#include <algorithm>

#include "program/capacity.h"
#include "program/scope.h"

namespace tpcheck {
namespace {

void read_machine_of(const Expr& given, TargetSpec& target, Rdu& rdu) {
  try {
    if (!given.items.empty()) throw InputError({}, "`machine` takes a machine's name, or a file's in double quotes");
    if (given.kind == Expr::Kind::String && std::ranges::count(shipped_machines(), given.text) == 0) {
      target.machine_file = std::filesystem::path(given.location.file).parent_path() / given.text;
      rdu.machine = read_machine(*target.machine_file);
    } else {
      rdu.machine = shipped_machine(given.text);
    }
  } catch (const InputError& error) {
    throw InputError(given.location, error.what());
  }
}

}  // namespace

TargetSpec read_target(const Expr& target, const NameScope& scope) {
  if (!target.is_call("rdu")) {
    choice(target, {"sm_80", "sm_89", "sm_90", "gpu", "rdu"}, "a target");
    return {target.text, target.text == "rdu" ? std::optional(Rdu{shipped_machine(kDefaultMachine)}) : std::nullopt};
  }
  const Arguments arguments(target, fmt::format("chips = 1, machine = {}, split = k", kDefaultMachine));
  const int64_t chips = scope.fixed_integer(arguments["chips"]);
  if (chips < 1 || chips > kMaxChips)
    throw InputError(target.location, fmt::format("`chips` must be at least 1, and at most {}", kMaxChips));
  TargetSpec result;
  Rdu& rdu = result.rdu.emplace();
  rdu.chips = static_cast<int>(chips);
  rdu.splits_k = choice(arguments["split"], {"k", "output"}, "a way to split") == 0;
  const Expr& machine = arguments["machine"];
  read_machine_of(machine, result, rdu);

  std::vector<std::string> parts;
  if (arguments.is_given(0)) parts.push_back(fmt::format("chips = {}", chips));
  if (machine.text != kDefaultMachine)
    parts.push_back(fmt::format("machine = {1}{0}{1}", machine.text, result.machine_file ? "\"" : ""));
  if (!rdu.splits_k) parts.emplace_back("split = output");
  result.name = parts.empty() ? "rdu" : fmt::format("rdu({})", fmt::join(parts, ", "));
  return result;
}

TargetSpec target_named(const std::string& text) {
  const std::vector<Dim> no_dims;
  SizeSpace sizes(no_dims);
  const Names names;
  try {
    Lexer lexer(text, {});
    const std::vector<Token> tokens = lexer.next_statement();
    if (tokens.empty() || !lexer.next_statement().empty()) throw InputError({}, "give one target");
    Statement statement(tokens);
    const Expr target = statement.expression();
    statement.expect_end();
    return read_target(target, NameScope(names, sizes));
  } catch (const LocatedError& error) {
    throw InputError({}, fmt::format("--target {}: {}", text, error.what()));
  }
}

}  // namespace tpcheck
