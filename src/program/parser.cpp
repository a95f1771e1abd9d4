#include "program/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/files.h"
#include "program/algebra.h"
#include "program/capacity.h"
#include "program/data_reader.h"
#include "program/lowering.h"
#include "program/spelling.h"
#include "program/statements.h"
#include "program/states.h"
#include "program/types.h"
#include "program/unbuilt.h"

namespace tpcheck {
namespace {

void check_length(uint64_t bytes, const std::filesystem::path& path) {
  if (bytes > kMaxProgramBytes)
    throw InputError({path.string(), 1, 1},
                     fmt::format("a program is limited to {} bytes, and this file has {}", kMaxProgramBytes, bytes));
}

// The type that holds a result with none declared.
Scalar default_type(Scalar computed) {
  if (computed == Scalar::Bool) return computed;
  return is_float(computed) ? Scalar::F32 : Scalar::I32;
}

class Parser {
 public:
  Parser(const std::filesystem::path& path, const ParseOptions& options, std::set<std::string> retyped)
      : options_(options),
        retyped_(std::move(retyped)),
        program_{.path = path, .half_record = options.half_record},
        data_(scope_, sizes_, options.checkpoint) {}

  Program parse(std::string_view text) && {
    Lexer lexer(text, program_.path.string());
    Location last = {program_.path.string(), 1, 1};
    for (auto tokens = lexer.next_statement(); !tokens.empty(); tokens = lexer.next_statement()) {
      Statement statement(std::move(tokens));
      last = statement.location();
      read_located(statement);
    }
    finish_states(program_, steps_at_);
    if (std::none_of(program_.tensors.begin(), program_.tensors.end(), std::mem_fn(&TensorDecl::is_result)))
      throw InputError(last, "the program has no output: add `output NAME : TYPE = EXPR`");
    if (!program_.sources.empty() && program_.launches.empty())
      throw InputError(program_.sources[0].location,
                       "no `launch` runs this source: add one, or remove the `source` to use the built-in kernels");
    if (!program_.launches.empty() && program_.sources.empty())
      throw InputError(program_.launches[0].location, "a launch needs its kernel's file: add `source \"FILE\"`");
    if (program_.targets.empty()) program_.targets = {"sm_90"};
    drop_unused_nodes(program_);
    return std::move(program_);
  }

 private:
  // Limits are met far from any token, so their errors get the statement's place here.
  void read_located(Statement& statement) {
    try {
      read(statement);
      statement.expect_end();
    } catch (const Miscount& error) {
      throw InputError(error.location, error.what() + statement.decimal_comma_remark());
    } catch (LocatedError& error) {
      if (error.location.file.empty()) error.location = statement.location();
      throw;
    }
  }

  void read(Statement& s) {
    // A keyword is one only where it cannot be the name of a result.
    if (s.peek(1).is("=") || s.peek(1).is(":")) return result(s, Role::Computed);
    const std::map<std::string_view, std::function<void()>> readers = {
        {"dim", [&] { dim(s); }},
        {"input", [&] { buffer(s, Role::Input); }},
        {"param", [&] { buffer(s, Role::Param); }},
        {"state", [&] { buffer(s, Role::State); }},
        {"next", [&] { next(s); }},
        {"steps", [&] { steps(s); }},
        {"record", [&] { record(s); }},
        {"scratch", [&] { buffer(s, Role::Scratch); }},
        {"output", [&] { result(s, Role::Output); }},
        {"checkpoint", [&] { data_.name_checkpoint(file(s), s.location()); }},
        {"target", [&] { targets(s); }},
        {"math", [&] { math(s); }},
        {"allow", [&] { allow(s); }},
        {"prove", [&] { program_.claims.push_back(read_claim(s, Claim::Method::Prove, program_, scope_, sizes_)); }},
        {"measure",
         [&] { program_.claims.push_back(read_claim(s, Claim::Method::Measure, program_, scope_, sizes_)); }},
        {"source", [&] { source(s); }},
        {"launch", [&] { program_.launches.push_back(read_launch(s, scope_, lowering_)); }},
    };
    const Token& keyword = s.expect(Token::Kind::Name, "a statement");
    if (const auto reader = readers.find(keyword.text); reader != readers.end()) return reader->second();
    refuse_unbuilt(Place::Statement, keyword.text, keyword.location);
    const std::string near = suggestion(keyword.text, keys_of(readers));
    throw InputError(keyword.location, fmt::format("`{}` does not begin a statement{}", keyword.text,
                                                   near.empty() ? "; a result is written NAME = EXPR" : near));
  }

  void dim(Statement& s) {
    const Token& name = s.expect(Token::Kind::Name, "a dim's name");
    const auto replaced = options_.dims.find(name.text);
    Dim dim{name.text, name.location};
    if (s.accept("=")) {
      const Expr expr = s.expression();
      if (replaced == options_.dims.end()) {
        const Formula formula = scope_.integer(expr);
        if (!scope_.is_fixed(formula)) return scope_.define(name, {.formula = formula});
        dim.first = dim.last = formula.integer(sizes_.smallest());
      }
    } else if (s.accept("in")) {
      dim_sizes(s, dim);
    } else {
      s.fail_expecting("`=` or `in`");
    }
    if (replaced != options_.dims.end()) dim = {name.text, name.location, replaced->second, replaced->second};
    if (dim.first < 0 || dim.last > kMaxElements)
      throw InputError(name.location, fmt::format("a dim's sizes lie from 0 to {}, and `{}` has the size {}",
                                                  kMaxElements, name.text, dim.first < 0 ? dim.first : dim.last));
    if (program_.dims.size() >= kMaxDims)
      throw InputError(name.location, fmt::format("a program is limited to {} dims", kMaxDims));
    scope_.define(name, {.formula = dim_formula(static_cast<int>(program_.dims.size()), name.text)});
    program_.dims.push_back(std::move(dim));
  }

  void dim_sizes(Statement& s, Dim& dim) const {
    const Expr first = s.expression();
    if (first.kind == Expr::Kind::Set) {
      std::set<int64_t> sizes;
      for (const Expr& item : first.items) sizes.insert(scope_.fixed_integer(item));
      if (sizes.empty()) throw InputError(first.location, "the set of sizes is empty");
      dim.listed.assign(sizes.begin(), sizes.end());
      dim.first = dim.listed.front();
      dim.last = dim.listed.back();
      int64_t common = 0;
      for (size_t i = 1; i < dim.listed.size(); ++i) common = std::gcd(common, dim.listed[i] - dim.listed[i - 1]);
      dim.step = std::max<int64_t>(common, 1);
      return;
    }
    if (!s.accept(".."))
      throw InputError(first.location, "a dim's sizes are written 1..64, 32..4096 step 32 or {64, 128}");
    dim.first = scope_.fixed_integer(first);
    dim.last = scope_.fixed_integer(s.expression());
    if (dim.first > dim.last)
      throw InputError(first.location, fmt::format("the range {}..{} is empty", dim.first, dim.last));
    if (!s.accept("step")) return;
    const Expr step = s.expression();
    dim.step = scope_.fixed_integer(step);
    if (dim.step < 1) throw InputError(step.location, "a step must be at least 1");
    if (dim.first >= 0) dim.last -= (dim.last - dim.first) % dim.step;
  }

  // TYPE or TYPE[SHAPE]
  std::optional<SymbolicShape> type_and_shape(Statement& s, TensorDecl& tensor) {
    const Token& name = s.expect(Token::Kind::Name, "a type");
    Expr type{Expr::Kind::Name, name.text, name.location};
    if (s.accept("(")) type.items = s.items(")");
    set_type(tensor, type);
    graph_.set_location(s.peek().location);
    if (!s.accept("[")) return std::nullopt;
    SymbolicShape shape = scope_.integers(s.items("]"));
    graph_.check_shape(shape);
    return shape;
  }

  void buffer(Statement& s, Role role) {
    const Token& name = s.expect(Token::Kind::Name, "a tensor's name");
    TensorDecl tensor{.name = name.text, .role = role, .location = name.location};
    s.expect(":");
    tensor.shape = type_and_shape(s, tensor).value_or(SymbolicShape());
    if (retyped_.contains(tensor.name)) tensor.type = {*options_.state};
    if (role != Role::Scratch && s.accept("in")) tensor.range = read_range(s, scope_, sizes_, &tensor);
    graph_.set_location(name.location);
    // The row of a transposed tensor is not known until its data is read.
    const std::optional<Expr> data = s.accept("=") ? std::optional(s.expression()) : std::nullopt;
    if (!data || !data->is_call("rows")) check_blocks(tensor);
    if (data) data_.read(*data, tensor);
    check_blocks(tensor);
    if (role == Role::Scratch) return define(name, std::move(tensor), {});
    if (role == Role::State && !tensor.range && !tensor.data)
      s.fail_expecting(fmt::format("the starting values of `{}`, such as `= zeros`, or their range", name.text));
    const NodeId leaf = graph_.leaf(static_cast<int>(program_.tensors.size()), tensor.type.type, tensor.shape);
    (role == Role::State ? tensor.start : tensor.node) = leaf;
    const NodeId read = tensor.transposed ? graph_.swap_with_last(leaf, graph_.rank(leaf) - 2) : leaf;
    define(name, std::move(tensor), {.node = read});
  }

  void check_blocks(const TensorDecl& tensor) const {
    if (tensor.blocks) graph_.check_blocks("`" + tensor.name + "`", tensor.shape, *tensor.blocks);
  }

  NodeId rounded(NodeId value, const TensorDecl& tensor) {
    return tensor.blocks ? graph_.quantize(value, *tensor.blocks, op::Quantize::Use::Permitted)
                         : graph_.convert(value, tensor.type);
  }

  NodeId stored(NodeId value, const TensorDecl& tensor) {
    return tensor.blocks ? graph_.quantize(value, *tensor.blocks, op::Quantize::Use::Stored)
                         : graph_.store(value, tensor.type);
  }

  void next(Statement& s) {
    const Token& name = s.expect(Token::Kind::Name, "a state's name");
    const int index = scope_.find({Expr::Kind::Name, name.text, name.location}).tensor;
    if (index < 0 || program_.tensors[index].role != Role::State)
      throw InputError(name.location, fmt::format("`{}` is not a state, so it has no next value", name.text));
    if (const NodeId earlier = program_.tensors[index].node; earlier >= 0)
      throw InputError(name.location, fmt::format("the next value of `{}` is already given on line {}", name.text,
                                                  program_.nodes[earlier].location.line));
    s.expect("=");
    NodeId value = lowering_.value(s.expression());
    TensorDecl& state = program_.tensors[index];
    graph_.set_location(name.location);
    SymbolicShape shape = state.shape;
    if (state.transposed) std::swap(shape.back(), shape[shape.size() - 2]);
    value = graph_.broadcast_to(fmt::format("the next value of `{}`", name.text), value, shape);
    state.node = stored(state.transposed ? graph_.swap_with_last(value, graph_.rank(value) - 2) : value, state);
  }

  void steps(Statement& s) {
    if (steps_at_) throw InputError(s.location(), fmt::format("`steps` is already given on line {}", steps_at_->line));
    steps_at_ = s.location();
    program_.steps = read_steps(s, scope_, sizes_);
  }

  void record(Statement& s) {
    const bool half = choice(s.expression(), {"full", "half"}, "a kind of record") == 1;
    if (record_line_ > 0 && half != program_.half_record && !options_.half_record)
      throw InputError(s.location(), fmt::format("`record` is already set otherwise on line {}", record_line_));
    program_.half_record = half || options_.half_record;
    record_line_ = s.location().line;
  }

  void result(Statement& s, Role role) {
    const Token& name = s.expect(Token::Kind::Name, "a tensor's name");
    TensorDecl tensor{.name = name.text, .role = role, .location = name.location};
    const bool typed = s.accept(":");
    const Location type_location = typed ? s.peek().location : name.location;
    const auto declared_shape = typed ? type_and_shape(s, tensor) : std::nullopt;
    s.expect("=");
    const Expr expr = s.expression();
    const Symbol source = lowering_.symbol(expr);
    const NodeId value = source.node >= 0 ? source.node : lowering_.value(expr);

    graph_.set_location(type_location);
    tensor.shape = graph_.shape(value);
    if (const auto difference = declared_shape ? graph_.mismatch(*declared_shape, tensor.shape) : std::nullopt)
      graph_.fail(fmt::format("`{}` is declared with the shape {}, and its value has {}: {}", name.text,
                              to_string(*declared_shape), to_string(tensor.shape), *difference));
    if (!typed) tensor.type = {default_type(graph_.type(value))};
    check_blocks(tensor);
    const bool narrows = format_of(graph_.type(value)).bytes > format_of(tensor.type.type).bytes;
    if (role == Role::Output) tensor.node = stored(value, tensor);
    Symbol symbol{.node = typed || narrows || role == Role::Output ? rounded(value, tensor) : value};
    if (role == Role::Computed) tensor.node = symbol.node;
    if (role == Role::Computed && !typed) {
      // `eps = 1e-5` may then stand wherever a number does.
      if (scope_.is_formula(expr)) symbol.formula = scope_.formula(expr);
      symbol.is_quant = source.is_quant;
      symbol.quantized = source.quantized;
    }
    define(name, std::move(tensor), std::move(symbol));
  }

  void define(const Token& name, TensorDecl tensor, Symbol symbol) {
    symbol.tensor = static_cast<int>(program_.tensors.size());
    scope_.define(name, std::move(symbol));
    program_.tensors.push_back(std::move(tensor));
  }

  std::filesystem::path file(Statement& s) const {
    return program_.path.parent_path() / s.expect(Token::Kind::String, "a file's name in double quotes").text;
  }

  void source(Statement& s) {
    Source source{.path = file(s), .location = s.location()};
    refuse_unbuilt(Place::SourceFile, source.path.extension().string(), s.location());
    while (s.peek().kind != Token::Kind::End)
      source.flags.push_back(s.expect(Token::Kind::String, "a flag in double quotes").text);
    program_.sources.push_back(std::move(source));
  }

  void targets(Statement& s) {
    do {
      const Expr target = s.expression();
      std::string name = target.text;
      if (target.is_call("rdu")) {
        const int64_t chips = scope_.fixed_integer(Arguments(target, "chips")[0]);
        if (chips < 1) throw InputError(target.location, "`chips` must be at least 1");
        name = fmt::format("rdu(chips = {})", chips);
      } else {
        choice(target, {"sm_80", "sm_89", "sm_90", "gpu", "rdu"}, "a target");
      }
      if (std::find(program_.targets.begin(), program_.targets.end(), name) == program_.targets.end())
        program_.targets.push_back(name);
    } while (s.accept(","));
  }

  void math(Statement& s) {
    const auto math = static_cast<Math>(choice(s.expression(), {"fast", "ieee"}, "a kind of math"));
    if (math_line_ > 0 && math != program_.math)
      throw InputError(s.location(), fmt::format("`math` is already set otherwise on line {}", math_line_));
    program_.math = math;
    math_line_ = s.location().line;
  }

  void allow(Statement& s) {
    const Location location = s.peek().location;
    std::string what;
    while (s.peek().kind != Token::Kind::End && !s.peek().is("at")) what += s.next().text;
    refuse_unbuilt(Place::Allow, s.peek().text, s.peek().location);
    if (what == "tanh.approx") {
      program_.allow_tanh_approx = true;
      return;
    }
    refuse_unbuilt(Place::Allow, what.ends_with(".approx") ? ".approx" : what, location);
    throw InputError(location, fmt::format("expected `tanh.approx`, found `{}`", what));
  }

  const ParseOptions& options_;
  std::set<std::string> retyped_;  // The states whose type `options_` replaces.
  Program program_;
  SizeSpace sizes_{program_.dims};
  Scope scope_{sizes_};
  Graph graph_{program_.nodes, sizes_};
  Lowering lowering_{scope_, graph_};
  DataReader data_;
  int math_line_ = 0;
  int record_line_ = 0;
  std::optional<Location> steps_at_;
};

}  // namespace

Program parse_program(std::string_view text, const std::filesystem::path& path, const ParseOptions& options) {
  check_length(text.size(), path);
  Program program = Parser(path, options, {}).parse(text);
  if (!options.state) return program;
  // Only the whole graph shows which states accumulate.
  std::set<std::string> retyped = states_to_retype(program, *options.state);
  return retyped.empty() ? program : Parser(path, options, std::move(retyped)).parse(text);
}

Program load_program(const std::filesystem::path& path, const ParseOptions& options) {
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored))
    check_length(std::filesystem::file_size(path), path);
  return parse_program(read_file(path), path, options);
}

}  // namespace tpcheck
