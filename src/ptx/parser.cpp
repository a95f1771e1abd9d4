#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "ptx/operand_parser.h"

namespace tpcheck::ptx {
namespace {

constexpr size_t kMaxStatements = 1 << 20;  // Each takes some hundreds of bytes of memory.

bool take_any(Lexer& lexer, std::initializer_list<std::string_view> choices) {
  return std::any_of(choices.begin(), choices.end(), [&](std::string_view text) { return lexer.take(text); });
}

std::optional<Space> take_space(Lexer& lexer) {
  if (lexer.take(".reg")) return Space::Register;
  if (lexer.take(".param")) return Space::Param;
  if (lexer.take(".local")) return Space::Local;
  if (lexer.take(".shared")) return Space::Shared;
  if (lexer.take(".const")) return Space::Const;
  if (take_any(lexer, {".global", ".tex"})) return Space::Global;
  return std::nullopt;
}

void skip_parentheses(Lexer& lexer) {
  lexer.expect("(");
  for (int depth = 1; depth > 0; lexer.next()) {
    if (lexer.at(Token::Kind::End)) lexer.fail_expecting("`)`");
    depth += lexer.at("(") - lexer.at(")");
  }
}

// What comes between a declaration's state space and its names.
Variable parse_attributes(Lexer& lexer, Space space) {
  Variable variable = {.space = space};
  while (lexer.at(Token::Kind::Dotted)) {
    if (lexer.take(".align")) {
      const uint64_t alignment = parse_count(lexer, 1 << 16);
      if (!std::has_single_bit(alignment)) lexer.fail("an alignment must be a power of two");
      if (!variable.pointer) variable.alignment = alignment;  // After `.ptr`, it describes what is pointed to.
    } else if (lexer.take(".ptr")) {
      variable.pointer = true;
      take_space(lexer);
    } else if (lexer.take(".attribute")) {
      skip_parentheses(lexer);
    } else if (lexer.at(".v2") || lexer.at(".v4")) {
      variable.width = lexer.next().text[2] - '0';
    } else if (take_any(lexer, {".texref", ".samplerref", ".surfref"})) {
      variable.type = kB64;
    } else {
      const std::optional<Type> type = type_named(lexer.peek().text.substr(1));
      if (!type) lexer.fail_expecting("a type");
      variable.type = *type;
      lexer.next();
    }
  }
  if (variable.type.bits < 8 && (variable.type != kPred || space != Space::Register)) lexer.fail_expecting("a type");
  variable.size = variable.width * variable.type.bytes();
  variable.alignment = std::max<uint32_t>(variable.alignment, variable.size);
  return variable;
}

Variable parse_name(Lexer& lexer, Variable variable) {
  variable.name = lexer.expect(Token::Kind::Word, "a name");
  if (lexer.take("<")) {
    variable.numbered = parse_count(lexer);
    lexer.expect(">");
  }
  while (lexer.take("[")) {
    variable.extents.push_back(lexer.at("]") ? 0 : parse_count(lexer, UINT32_MAX));
    variable.size *= variable.extents.back();
    if (variable.size > kMaxVariableBytes) lexer.fail(fmt::format("`{}` is larger than 4 GiB", variable.name));
    lexer.expect("]");
  }
  return variable;
}

std::vector<Variable> parse_declaration(Lexer& lexer, Space space, bool external) {
  Variable attributes = parse_attributes(lexer, space);
  attributes.external = external;
  std::vector<Variable> variables;
  do {
    variables.push_back(parse_name(lexer, attributes));
  } while (lexer.take(","));
  if (lexer.take("=")) {
    variables.back().initializer.line = lexer.peek().line;
    variables.back().initializer.text = lexer.skip_statement();
  } else {
    lexer.expect(";");
  }
  return variables;
}

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.take("(") || lexer.take(")")) return parameters;
  do {
    const std::optional<Space> space = take_space(lexer);
    if (space != Space::Param && space != Space::Register) lexer.fail_expecting("`.param`");
    parameters.push_back(parse_name(lexer, parse_attributes(lexer, *space)));
  } while (lexer.take(","));
  lexer.expect(")");
  return parameters;
}

std::array<uint32_t, 3> parse_extents(Lexer& lexer) {
  std::array<uint32_t, 3> extents = {1, 1, 1};
  for (uint32_t& extent : extents) {
    extent = parse_count(lexer, 1 << 20);
    if (!lexer.take(",")) break;
  }
  return extents;
}

FunctionSyntax parse_function(Lexer& lexer, bool is_kernel) {
  FunctionSyntax function = {.is_kernel = is_kernel};
  if (lexer.take(".attribute")) skip_parentheses(lexer);
  function.results = parse_parameters(lexer);
  function.name = lexer.expect(Token::Kind::Word, "a function's name");
  function.parameters = parse_parameters(lexer);
  while (lexer.at(Token::Kind::Dotted)) {
    if (lexer.take(".reqntid")) {
      function.required_threads = parse_extents(lexer);
    } else if (lexer.take(".maxntid")) {
      const auto [x, y, z] = parse_extents(lexer);
      function.max_threads = std::min(function.max_threads, uint64_t{x} * y * z);
    } else if (lexer.take(".reqnctapercluster")) {
      function.cluster = parse_extents(lexer);
    } else if (lexer.take(".explicitcluster")) {
      function.needs_cluster = true;
    } else if (lexer.take(".maxclusterrank")) {
      function.max_cluster = std::min(function.max_cluster, parse_count(lexer));
    } else if (lexer.take(".pragma")) {
      lexer.skip_statement();
    } else if (take_any(lexer,
                        {".minnctapersm", ".maxnctapersm", ".maxnreg", ".abi_preserve", ".abi_preserve_control"})) {
      parse_count(lexer);
    } else if (!take_any(lexer, {".noreturn", ".blocksareclusters"})) {
      lexer.fail_expecting("a function's body");
    }
  }
  if (lexer.take(";")) return function;
  function.body.line = lexer.peek().line;
  function.body.text = lexer.skip_braces();
  return function;
}

void add_function(const Lexer& lexer, ModuleSyntax& module, FunctionSyntax function) {
  const auto [entry, added] = module.function_index.try_emplace(function.name, module.functions.size());
  if (added) module.functions.emplace_back();
  FunctionSyntax& known = module.functions[entry->second];
  if (known.body.text.empty()) {
    known = std::move(function);
  } else if (!function.body.text.empty()) {
    lexer.fail(fmt::format("`{}` is defined twice", function.name));
  }
}

void add_variable(ModuleSyntax& module, Variable variable) {
  // An array declared with `[]` takes its size from its initializer.
  if (variable.size == 0 && !variable.initializer.text.empty()) {
    const std::vector<InitialValue> values = parse_initializer(module, variable);
    if (!values.empty()) variable.size = values.back().offset + variable.type.bytes();
  }
  const auto [entry, added] = module.variable_index.try_emplace(variable.name, module.variables.size());
  if (added) module.variables.emplace_back();
  if (added || !variable.external) module.variables[entry->second] = std::move(variable);
}

int parse_target(Lexer& lexer) {
  int target = 0;
  do {
    const std::string_view word = lexer.expect(Token::Kind::Word, "a target");
    if (word.starts_with("sm_")) std::from_chars(word.begin() + 3, word.end(), target);
  } while (lexer.take(","));
  return target;
}

// The bytes of a quoted path, in which compilers write a byte outside ASCII as an octal escape.
std::string unquoted(std::string_view text) {
  std::string path;
  for (const char* c = text.begin() + 1; c < text.end() - 1; ++c) {
    int byte = static_cast<unsigned char>(*c);
    if (*c == '\\') {
      byte = static_cast<unsigned char>(*++c);
      c = std::max(c, std::from_chars(c, std::min(c + 3, text.end()), byte, 8).ptr - 1);
    }
    path += static_cast<char>(byte);
  }
  return path;
}

class BodyParser {
 public:
  BodyParser(const ModuleSyntax& module, const FunctionSyntax& function)
      : module_(module), lexer_(function.body.text, module.file, function.body.line) {
    body_.scopes.emplace_back();
    declare(0, function.results);
    declare(0, function.parameters);
  }

  Body parse() {
    lexer_.expect("{");
    parse_scope(0, 0);
    return std::move(body_);
  }

 private:
  using Position = std::array<int, 3>;  // File, line and column.

  void declare(int scope, const std::vector<Variable>& variables) {
    for (const Variable& variable : variables) body_.scopes[scope].variables[variable.name] = variable;
  }

  void parse_scope(int parent, int depth) {
    if (depth > kMaxNesting) lexer_.fail("scopes are nested too deeply");
    const auto scope = static_cast<int>(body_.scopes.size());
    body_.scopes.push_back({.parent = parent});
    while (!lexer_.take("}")) {
      if (body_.statements.size() > kMaxStatements)
        throw Unsupported({module_.file, lexer_.peek().line},
                          fmt::format("a PTX function is limited to {} instructions", kMaxStatements));
      const bool external = lexer_.take(".extern");
      if (const std::optional<Space> space = take_space(lexer_)) {
        declare(scope, parse_declaration(lexer_, *space, external));
      } else if (lexer_.take("{")) {
        parse_scope(scope, depth + 1);
      } else if (lexer_.take(".loc")) {
        parse_loc();
      } else if (lexer_.take(".pragma")) {
        lexer_.skip_statement();
      } else if (!lexer_.take(";")) {
        parse_statement(scope);
      }
    }
  }

  Position parse_position() {
    Position position;
    for (int& part : position) part = static_cast<int>(parse_count(lexer_));
    return position;
  }

  // Keeps the innermost line of the chain of inlined calls that is the user's.
  void parse_loc() {
    const Position position = parse_position();
    SourceLine source = {position[0], position[1]};
    while (lexer_.take(",")) {
      if (lexer_.take("function_name")) {
        parse_operand(lexer_);
        continue;
      }
      lexer_.expect("inlined_at");
      const Position caller = parse_position();
      const auto known = resolved_.find(caller);
      if (!module_.is_users(source))
        source = known != resolved_.end() ? known->second : SourceLine{caller[0], caller[1]};
    }
    resolved_[position] = source;
    if (source.line != 0) source_ = source;
  }

  void parse_label(int scope, std::string_view name) {
    Label label = {.statement = body_.statements.size()};
    if (take_any(lexer_, {".callprototype", ".calltargets"})) {
      lexer_.skip_statement();
    } else if (lexer_.take(".branchtargets")) {
      do {
        label.targets.push_back(lexer_.expect(Token::Kind::Word, "a label"));
      } while (lexer_.take(","));
    }
    if (!body_.scopes[scope].labels.emplace(name, label).second)
      lexer_.fail(fmt::format("`{}` is defined twice", name));
  }

  void parse_statement(int scope) {
    Statement statement = {.scope = scope, .line = lexer_.peek().line, .source = source_};
    if (lexer_.take("@")) {
      const bool negated = lexer_.take("!");
      statement.guard = {Operand::Kind::Name, negated, lexer_.expect(Token::Kind::Word, "a predicate")};
    }
    statement.opcode = lexer_.expect(Token::Kind::Word, "an instruction");
    if (!statement.guard && lexer_.take(":")) return parse_label(scope, statement.opcode);
    while (lexer_.at(Token::Kind::Dotted)) statement.modifiers.push_back(lexer_.next().text.substr(1));
    if (!lexer_.at(";")) {
      do {
        statement.operands.push_back(parse_operand(lexer_, statement.opcode == "call"));
      } while (lexer_.take(","));
    }
    lexer_.expect(";");
    body_.statements.push_back(std::move(statement));
  }

  const ModuleSyntax& module_;
  Lexer lexer_;
  Body body_;
  SourceLine source_;
  std::map<Position, SourceLine> resolved_;
};

}  // namespace

bool ModuleSyntax::is_users(SourceLine source) const {
  const auto entry = source_files.find(source.file);
  if (source.line == 0 || entry == source_files.end()) return false;
  // nvcc names its own headers through "bin/..".
  constexpr std::array<std::string_view, 4> kLibraries = {"/bin/../", "/usr/include/", "/usr/local/cuda",
                                                          "/triton/language/"};
  return std::none_of(kLibraries.begin(), kLibraries.end(),
                      [&](std::string_view part) { return entry->second.find(part) != std::string::npos; });
}

ModuleSyntax parse_module(std::string_view text, std::string file) {
  ModuleSyntax module = {.file = std::move(file)};
  for (const std::string_view opcode : {"wgmma.", "mapa.", "multicast::cluster"})
    module.packs_shared |= text.find(opcode) != std::string_view::npos;
  Lexer lexer(text, module.file);
  if (text.find("%envreg") != std::string_view::npos)
    add_variable(module, {.name = kGridWorkspace, .space = Space::Global, .type = kB32, .size = 8});
  lexer.expect(".version");
  lexer.expect(Token::Kind::Number, "a version");
  while (!lexer.at(Token::Kind::End)) {
    const bool external = lexer.take(".extern");
    take_any(lexer, {".visible", ".weak", ".common"});
    if (lexer.at(".entry") || lexer.at(".func")) {
      const bool is_kernel = lexer.next().text == ".entry";
      add_function(lexer, module, parse_function(lexer, is_kernel));
    } else if (const std::optional<Space> space = take_space(lexer)) {
      for (Variable& variable : parse_declaration(lexer, *space, external)) add_variable(module, std::move(variable));
    } else if (lexer.take(".target")) {
      module.target = parse_target(lexer);
    } else if (lexer.take(".address_size")) {
      module.address_bits = static_cast<int>(parse_count(lexer));
    } else if (lexer.take(".file")) {
      std::string& path = module.source_files[static_cast<int>(parse_count(lexer))];
      path = unquoted(lexer.expect(Token::Kind::String, "a path"));
      while (lexer.take(",")) parse_count(lexer, UINT64_MAX);
    } else if (lexer.take(".section")) {
      lexer.next();
      lexer.skip_braces();
    } else if (take_any(lexer, {".pragma", ".alias"})) {
      lexer.skip_statement();
    } else {
      lexer.fail_expecting("a directive");
    }
  }
  return module;
}

Body parse_body(const ModuleSyntax& module, const FunctionSyntax& function) {
  return BodyParser(module, function).parse();
}

}  // namespace tpcheck::ptx
