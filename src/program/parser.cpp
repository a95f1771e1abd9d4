#include "program/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/environment.h"
#include "program/allow.h"
#include "program/control.h"
#include "program/declarations.h"
#include "program/launch_reader.h"
#include "program/pruning.h"
#include "program/spelling.h"
#include "program/statements.h"
#include "program/states.h"
#include "program/validity.h"

namespace tpcheck {
namespace {

constexpr auto kForeignKeywords = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"def", "function"}, {"fn", "function"}, {"func", "function"}, {"include", "import"}, {"elif", "else if"}});

// Reads the statements that have no block, and checks the program as a whole.
class Parser {
 public:
  Parser(const std::filesystem::path& path, const ParseOptions& options, std::set<std::string> retyped)
      : draft_(path, options), declarations_(draft_, control_.expander(), std::move(retyped)) {}

  Program parse(std::string_view text) && {
    if (!draft_.options.prelude.empty()) control_.run_file(draft_.options.prelude, kPreludeName);
    const Location last = control_.run_file(text, program_.path);
    if (program_.targets.empty()) program_.targets = {{"sm_90"}};
    if (needs_fast_at_ && program_.math == Math::Ieee)
      throw InputError(*needs_fast_at_,
                       "this approximation is permitted only with all of `math fast`: remove `math ieee`");
    program_.declared_tile = tile_of_declarations(program_);
    const auto is_imported = [](const TensorDecl& tensor) { return tensor.declared != nullptr; };
    const auto is_leaf = [](const Node& node) { return std::holds_alternative<op::Leaf>(node.operation); };
    if (draft_.options.may_only_declare && !program_.tensors.empty() &&
        std::ranges::all_of(program_.tensors, is_imported) && std::ranges::all_of(program_.nodes, is_leaf))
      return std::move(program_);
    check_roles(program_, draft_.lowering.reads);
    finish_states(program_);
    if (std::none_of(program_.tensors.begin(), program_.tensors.end(), std::mem_fn(&TensorDecl::is_result))) {
      const auto is_computed = [](const TensorDecl& tensor) { return tensor.role == Role::Computed; };
      if (draft_.names.has_functions() && program_.claims.empty() &&
          std::all_of(program_.tensors.begin(), program_.tensors.end(), is_computed))
        throw OnlyFunctions(last, "this file has functions but no output: import it from a program");
      throw InputError(last, "the program has no output: add `output NAME : TYPE = EXPR`");
    }
    if (!program_.sources.empty() && program_.launches.empty())
      throw InputError(program_.sources[0].location,
                       "no `launch` runs this source: add one, or remove the `source` to use the built-in kernels");
    if (!program_.launches.empty() && program_.sources.empty())
      throw InputError(program_.launches[0].location, "a launch needs its kernel's file: add `source \"FILE\"`");
    drop_unused_nodes(program_);
    for (std::filesystem::path& file : draft_.data.files()) program_.other_files.push_back(std::move(file));
    return std::move(program_);
  }

 private:
  void read(Statement& s) {
    if (begins_result(s.peek(1))) return declarations_.results(s, Role::Computed);
    const auto claim = [&](Claim::Method method) {
      program_.claims.push_back(read_claim(s, method, program_, draft_.scope, draft_.sizes));
    };
    const auto setting = [&](void (Parser::*reader)(Statement&)) {
      draft_.names.require_top_level(s.location(), "a setting of the whole program");
      (this->*reader)(s);
    };
    const std::map<std::string_view, std::function<void()>> readers = {
        {"dim", [&] { declarations_.dim(s); }},
        {"input", [&] { declarations_.buffer(s, Role::Input); }},
        {"given", [&] { declarations_.given(s); }},
        {"param", [&] { declarations_.buffer(s, Role::Param); }},
        {"state", [&] { declarations_.buffer(s, Role::State); }},
        {"scratch", [&] { declarations_.buffer(s, Role::Scratch); }},
        {"output", [&] { declarations_.results(s, Role::Output); }},
        {"next", [&] { declarations_.next(s); }},
        {"prove", [&] { claim(Claim::Method::Prove); }},
        {"measure", [&] { claim(Claim::Method::Measure); }},
        {"launch", [&] { program_.launches.push_back(read_launch(s, draft_)); }},
        {"checkpoint", [&] { setting(&Parser::checkpoint); }},
        {"tensors", [&] { setting(&Parser::tensors); }},
        {"steps", [&] { setting(&Parser::steps); }},
        {"record", [&] { setting(&Parser::record); }},
        {"source", [&] { setting(&Parser::source); }},
        {"target", [&] { setting(&Parser::targets); }},
        {"math", [&] { setting(&Parser::math); }},
        {"allow", [&] { setting(&Parser::allow); }},
    };
    const Token& keyword = s.expect(Token::Kind::Name, "a statement");
    if (const auto reader = readers.find(keyword.text); reader != readers.end()) return reader->second();
    for (const auto& [foreign, ours] : kForeignKeywords) {
      if (keyword.is(foreign)) throw InputError(keyword.location, fmt::format("write `{}`, not `{}`", ours, foreign));
    }
    std::vector<std::string> words = keys_of(readers);
    words.insert(words.end(), Control::kKeywords.begin(), Control::kKeywords.end());
    const std::string near = suggestion(keyword.text, s.peek().is("(") ? draft_.names.callable() : words);
    const bool is_operation = find_function(keyword.text) != nullptr;
    throw InputError(keyword.location,
                     fmt::format("`{}` does not begin a statement{}", keyword.text,
                                 near.empty() || is_operation ? "; a result is written NAME = EXPR" : near));
  }

  void checkpoint(Statement& s) { draft_.data.name_checkpoint(read_path(s), s.location()); }

  void tensors(Statement& s) { declarations_.import(read_path(s), s.location()); }

  void steps(Statement& s) {
    if (steps_at_)
      throw InputError(s.location(),
                       fmt::format("`steps` is already given {}", earlier_place(*steps_at_, s.location())));
    steps_at_ = s.location();
    program_.steps = read_steps(s, draft_.scope, draft_.sizes);
  }

  void record(Statement& s) {
    const bool half = choice(s.expression(), {"full", "half"}, "a kind of record") == 1;
    if (record_at_ && half != program_.half_record && !draft_.options.half_record)
      throw InputError(s.location(),
                       fmt::format("`record` is already set otherwise {}", earlier_place(*record_at_, s.location())));
    program_.half_record = half || draft_.options.half_record;
    record_at_ = s.location();
  }

  void source(Statement& s) {
    const std::string file = expand_variables(s.string("a file's name in double quotes"), s.location());
    Source source{.path = std::filesystem::path(s.location().file).parent_path() / file, .location = s.location()};
    while (s.peek().kind != Token::Kind::End) source.flags.push_back(s.string("a flag in double quotes"));
    program_.sources.push_back(std::move(source));
  }

  void targets(Statement& s) {
    do {
      TargetSpec target = read_target(s.expression(), draft_.scope);
      if (target.machine_file) program_.other_files.push_back(*target.machine_file);
      if (std::ranges::count(program_.targets, target.name, &TargetSpec::name) == 0)
        program_.targets.push_back(std::move(target));
    } while (s.accept(","));
  }

  void math(Statement& s) {
    const auto math = static_cast<Math>(choice(s.expression(), {"fast", "ieee"}, "a kind of math"));
    if (math_at_ && math != program_.math)
      throw InputError(s.location(),
                       fmt::format("`math` is already set otherwise {}", earlier_place(*math_at_, s.location())));
    program_.math = math;
    math_at_ = s.location();
  }

  void allow(Statement& s) {
    if (read_allow(s, program_)) needs_fast_at_ = s.location();
  }

  Draft draft_;
  Program& program_ = draft_.program;
  Control control_{draft_, [this](Statement& s) { read(s); }};
  Declarations declarations_;
  std::optional<Location> math_at_;
  std::optional<Location> needs_fast_at_;
  std::optional<Location> record_at_;
  std::optional<Location> steps_at_;
};

}  // namespace

Program parse_program(std::string_view text, const std::filesystem::path& path, const ParseOptions& options) {
  check_program_length(text.size(), path);
  Program program = Parser(path, options, {}).parse(text);
  if (!options.state) return program;
  // Only the whole graph shows which states accumulate.
  std::set<std::string> retyped = states_to_retype(program, *options.state);
  return retyped.empty() ? program : Parser(path, options, std::move(retyped)).parse(text);
}

Program load_program(const std::filesystem::path& path, const ParseOptions& options) {
  return parse_program(options.text ? *options.text : read_program_text(path), path, options);
}

std::optional<std::string> text_of(const Program& program, const ParseOptions& options) {
  if (options.text || !std::filesystem::is_regular_file(program.path)) return options.text;
  return read_program_text(program.path);
}

}  // namespace tpcheck
