#include "program/declarations.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "program/algebra.h"
#include "program/capacity.h"
#include "program/statements.h"
#include "program/types.h"
#include "program/validity.h"

namespace tpcheck {
namespace {

// The type that holds a result with none declared.
Scalar default_type(Scalar computed) {
  if (computed == Scalar::Bool) return computed;
  return is_float(computed) ? Scalar::F32 : Scalar::I32;
}

// A state that `root` depends on, or null.
const TensorDecl* state_behind(const Program& program, NodeId root) {
  for (std::set<NodeId, std::greater<>> pending = {root}; !pending.empty();) {
    const Node& node = program.nodes[pending.extract(pending.begin()).value()];
    const auto* leaf = std::get_if<op::Leaf>(&node.operation);
    if (leaf != nullptr && program.tensors[leaf->tensor].role == Role::State) return &program.tensors[leaf->tensor];
    pending.insert(node.operands.begin(), node.operands.end());
  }
  return nullptr;
}

}  // namespace

void Declarations::dim(Statement& s) {
  const Token& name = s.expect(Token::Kind::Name, "a dim's name");
  if (!names_.at_top_level() && s.accept("=")) return names_.define(name, {.formula = scope_.integer(s.expression())});
  names_.require_top_level(name.location, "a dim with sizes of its own");
  const auto replaced = draft_.options.dims.find(name.text);
  Dim dim{name.text, name.location};
  if (s.accept("=")) {
    const Expr expr = s.expression();
    if (replaced == draft_.options.dims.end()) {
      const Formula formula = scope_.integer(expr);
      if (!scope_.is_fixed(formula)) return names_.define(name, {.formula = formula});
      dim.first = dim.last = formula.integer(draft_.sizes.smallest());
    }
  } else if (s.accept("in")) {
    dim_sizes(s, dim);
  } else {
    s.fail_expecting("`=` or `in`");
  }
  if (replaced != draft_.options.dims.end()) dim = {name.text, name.location, replaced->second, replaced->second};
  if (dim.first < 0 || dim.last > kMaxElements)
    throw InputError(name.location, fmt::format("a dim's sizes lie from 0 to {}, and `{}` has the size {}",
                                                kMaxElements, name.text, dim.first < 0 ? dim.first : dim.last));
  if (program_.dims.size() >= kMaxDims)
    throw InputError(name.location, fmt::format("a program is limited to {} dims", kMaxDims));
  names_.define(name, {.formula = dim_formula(static_cast<int>(program_.dims.size()), name.text)});
  program_.dims.push_back(std::move(dim));
}

void Declarations::dim_sizes(Statement& s, Dim& dim) const {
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

Declarations::Head Declarations::head(Statement& s) {
  Head head{.name = s.expect(Token::Kind::Name, "a tensor's name")};
  if (!s.accept(":")) return head;
  head.type = s.atom(Token::Kind::Name, "a type");
  if (s.accept("(")) head.type->items = s.items(")");
  const Location bracket = s.peek().location;
  if (s.accept("[")) {
    head.shape = scope_.integers(s.items("]"));
    graph_.set_location(bracket);
    graph_.check_shape(*head.shape);
  }
  read_strides(s, head.strides);
  read_placement(s, head.placement);
  return head;
}

void Declarations::read_strides(Statement& s, std::optional<Strides>& strides) const {
  if (strides || (!s.peek().is("strides") && !s.peek().is("offset"))) return;
  const auto require_natural = [&](const Formula& count, const Location& location) {
    if (const auto at = draft_.sizes.counterexample(at_most(0, count)))
      throw InputError(location, fmt::format("a stride or offset cannot be negative, and `{}` is {}{}", count.text(),
                                             count.integer(*at), draft_.sizes.when({count}, *at)));
  };
  strides.emplace();
  if (s.accept("strides")) {
    const Expr list = s.expression();
    if (list.kind != Expr::Kind::List || list.items.empty())
      throw InputError(list.location, "`strides` takes a list with a stride for each axis, such as [S, 1]");
    strides->steps = scope_.integers(list.items);
    for (const Formula& step : strides->steps) require_natural(step, list.location);
  }
  if (!s.accept("offset")) return;
  const Expr offset = s.expression();
  strides->offset = scope_.integer(offset);
  require_natural(strides->offset, offset.location);
}

SymbolicShape Declarations::set_strides(TensorDecl& tensor, const std::optional<Strides>& strides) const {
  SymbolicShape shape = tensor.shape;
  tensor.strides = strides;
  if (!strides || strides->steps.empty()) return shape;
  if (strides->steps.size() != shape.size())
    throw InputError(tensor.location, fmt::format("`{}` has the shape {}, so it takes {} strides, and not {}",
                                                  tensor.name, to_string(shape), shape.size(), strides->steps.size()));
  const bool is_only_read = tensor.is_input_or_param();
  for (size_t axis = 0; axis < shape.size() && is_only_read; ++axis) {
    const bool holds_blocks = tensor.blocks && axis + 1 == shape.size();
    if (!holds_blocks && draft_.sizes.always(equal(strides->steps[axis], 0))) tensor.shape[axis] = 1;
  }
  return shape;
}

void Declarations::read_into(Statement& s, Role role) {
  const Location location = s.peek().location;
  if (!s.accept("into")) return;
  const auto fail = [&](const std::string& cause) { throw InputError(location, cause); };
  if (role != Role::Output) fail("only `output NAME : TYPE = EXPR` can go `into` a buffer");
  const Expr name = s.atom(Token::Kind::Name, "the name of an input or of scratch");
  const int index = name.kind == Expr::Kind::Name ? scope_.find(name).tensor : -1;
  if (index < 0 || (program_.tensors[index].role != Role::Input && program_.tensors[index].role != Role::Scratch))
    fail(fmt::format("`{}` is neither an input nor scratch, so no output can overwrite it", name.text));
  const TensorDecl& host = program_.tensors[index];
  if (const auto other = std::ranges::find(program_.tensors, index, &TensorDecl::into); other != program_.tensors.end())
    fail(fmt::format("the output `{}` already overwrites `{}`", other->name, host.name));
  TensorDecl& output = program_.tensors.back();
  output.into = index;
  if (!host.strides) return;
  if (graph_.mismatch(host.shape, output.shape) || host.blocks != output.blocks ||
      format_of(host.type.type).bytes != format_of(output.type.type).bytes)
    fail(fmt::format("`{}` takes the strides of `{}`, so it needs the shape {} and a type of the same width",
                     output.name, host.name, to_string(host.shape)));
  if (!output.strides) output.strides = host.strides;
}

void Declarations::read_placement(Statement& s, Placement& placement) const {
  if (!placement.space && s.accept("at")) {
    const Token& word = s.expect(Token::Kind::Name, "a space: dram, hbm or sram");
    placement.space = kSpaces[choice({Expr::Kind::Name, word.text, word.location}, {"dram", "hbm", "sram"}, "a space")];
  }
  if (placement.chip || !s.accept("chip")) return;
  const Expr number = s.expression();
  const int64_t chip = scope_.fixed_integer(number);
  if (chip < 0 || chip >= kMaxChips)
    throw InputError(number.location,
                     fmt::format("chips are numbered from 0 to {}, and this is {}", kMaxChips - 1, chip));
  placement.chip = static_cast<int>(chip);
  read_placement(s, placement);
}

void Declarations::buffer(Statement& s, Role role) {
  const Head declared = head(s);
  const Token& name = declared.name;
  if (!declared.type && !s.peek().is("=") && !s.peek().is("in")) s.expect(":");
  TensorDecl tensor{.name = names_.qualify(name.text),
                    .role = role,
                    .shape = declared.shape.value_or(SymbolicShape()),
                    .location = name.location,
                    .placement = declared.placement};
  const bool adopts = !declared.type || declared.type->is_name("stored");
  if (!adopts) set_type(tensor, *declared.type);
  if (role != Role::Scratch && s.accept("in"))
    tensor.range = read_range(s, scope_, draft_.sizes, adopts ? nullptr : &tensor);
  std::optional<Strides> strides = declared.strides;
  read_strides(s, strides);
  read_placement(s, tensor.placement);
  const Expr data = s.accept("=") ? s.expression() : Expr();
  graph_.set_location(name.location);
  if (adopts && !data.is_call("rows") && !data.is_call("load"))
    graph_.fail(fmt::format("`{}` needs a type: only a tensor from a checkpoint can take the stored one", name.text));
  if (adopts) draft_.data.adopt(data, tensor, !declared.shape);
  // Blocks need an axis, so no shape cannot mean a scalar.
  if (!adopts && tensor.blocks && !declared.shape && (data.is_call("rows") || data.is_call("load"))) {
    TensorDecl stored = tensor;
    draft_.data.adopt(data, stored, true);
    tensor.shape = stored.shape;
  }
  if (retyped_.contains(tensor.name)) tensor.type = {*draft_.options.state};
  read_strides(s, strides);
  const SymbolicShape named_shape = set_strides(tensor, strides);
  // Which axis of `rows` holds the blocks is not known until they are read.
  if (!data.is_call("rows")) check_blocks(tensor);
  if (data.kind != Expr::Kind::Omitted) draft_.data.read(data, tensor);
  check_blocks(tensor);
  if (role == Role::Scratch) return define(name, std::move(tensor), {});
  if (role == Role::State && !tensor.range && !tensor.data)
    s.fail_expecting(fmt::format("the starting values of `{}`, such as `= zeros`, or their range", name.text));
  const NodeId leaf = graph_.leaf(static_cast<int>(program_.tensors.size()), tensor.type.type, tensor.shape);
  (role == Role::State ? tensor.start : tensor.node) = leaf;
  const bool repeats = strides && to_string(named_shape) != to_string(tensor.shape) && !tensor.transposed;
  const NodeId read = repeats ? graph_.broadcast_to("`" + name.text + "`", leaf, named_shape) : oriented(leaf, tensor);
  define(name, std::move(tensor), {.node = read});
}

void Declarations::given(Statement& s) {
  const Head declared = head(s);
  const Token& name = declared.name;
  if (!declared.type) s.expect(":");
  TensorDecl tensor{.name = names_.qualify(name.text),
                    .role = Role::Input,
                    .location = name.location,
                    .placement = declared.placement};
  set_type(tensor, *declared.type);
  s.expect("=");
  const NodeId value = draft_.lowering.value(s.expression());
  graph_.set_location(name.location);
  tensor.definition = declared.shape ? graph_.broadcast_to("`" + name.text + "`", value, *declared.shape) : value;
  if (const TensorDecl* state = state_behind(program_, tensor.definition))
    graph_.fail(fmt::format("`{}` is an input, so it cannot depend on the state `{}`", name.text, state->name));
  tensor.shape = graph_.shape(tensor.definition);
  set_strides(tensor, declared.strides);
  if (to_string(tensor.shape) != to_string(graph_.shape(tensor.definition)))
    graph_.fail("a `given` has no stride of 0: give that axis one element");
  check_blocks(tensor);
  const NodeId leaf = graph_.leaf(static_cast<int>(program_.tensors.size()), tensor.type.type, tensor.shape);
  tensor.node = leaf;
  define(name, std::move(tensor), {.node = leaf});
}

void Declarations::next(Statement& s) {
  const Expr name = s.atom(Token::Kind::Name, "a state's name");
  const Symbol symbol = name.kind == Expr::Kind::Name ? scope_.find(name) : Symbol();
  if (symbol.tensor < 0 || program_.tensors[symbol.tensor].role != Role::State)
    throw InputError(name.location, fmt::format("`{}` is not a state, so it has no next value", name.text));
  s.expect("=");
  NodeId value = draft_.lowering.value(s.expression());
  TensorDecl& state = program_.tensors[symbol.tensor];
  graph_.set_location(name.location);
  if (state.node >= 0)
    graph_.fail(fmt::format("the next value of `{}` is already given {}", state.name,
                            earlier_place(program_.nodes[state.node].location, name.location)));
  value = graph_.broadcast_to(fmt::format("the next value of `{}`", state.name), value, graph_.shape(symbol.node));
  state.node = stored(oriented(value, state), state);
}

void Declarations::results(Statement& s, Role role) {
  std::vector<Head> heads = {head(s)};
  while (s.accept(",")) heads.push_back(head(s));
  s.expect("=");
  const auto older = static_cast<int>(program_.tensors.size());
  if (heads.size() == 1) {
    const Expr value = s.expression();
    read_strides(s, heads[0].strides);
    result(heads[0], role, value, older);
    return read_into(s, std::ssize(program_.tensors) > older && !names_.in_library() ? role : Role::Computed);
  }

  // All are evaluated before any name changes its meaning.
  std::vector<Expr> values;
  do values.push_back(expander_.closed(s.expression()));
  while (s.accept(","));
  if (values.size() == 1) values = values[0].as_list();
  if (values.size() != heads.size())
    throw InputError(s.location(), fmt::format("there are {} names for {} result{}", heads.size(), values.size(),
                                               values.size() == 1 ? "" : "s"));
  for (size_t i = 0; i < heads.size(); ++i) {
    if (!heads[i].name.is("_")) result(heads[i], role, values[i], older);
  }
}

void Declarations::result(const Head& declared, Role role, const Expr& expr, int older) {
  const Token& name = declared.name;
  if (names_.at_top_level() && awaited_.contains(name.text)) return define_imported(declared, role, expr);
  const bool plain = role == Role::Computed && !declared.type;
  if (plain && expander_.needs_no_tensor(expr)) return names_.assign(name, symbol_for(expander_.closed(expr)));
  if (plain && expr.symbol && expr.symbol->tensor >= 0) return take_over(name, symbol_for(expr), older);
  TensorDecl tensor{.role = role, .location = name.location, .placement = declared.placement};
  if (declared.type) set_type(tensor, *declared.type);
  const Symbol source = draft_.lowering.symbol(expr);
  draft_.lowering.reads.emplace(source.tensor, expr.location);
  const NodeId value = source.node >= 0 ? source.node : draft_.lowering.value(expr);

  graph_.set_location(declared.type ? declared.type->location : name.location);
  tensor.name = names_.qualify(name.text);
  tensor.shape = graph_.shape(value);
  if (const auto difference = declared.shape ? graph_.mismatch(*declared.shape, tensor.shape) : std::nullopt)
    graph_.fail(fmt::format("`{}` is declared with the shape {}, and its value has {}: {}", name.text,
                            to_string(*declared.shape), to_string(tensor.shape), *difference));
  if (!declared.type) tensor.type = {default_type(graph_.type(value))};
  set_strides(tensor, declared.strides);
  check_blocks(tensor);
  const bool narrows = format_of(graph_.type(value)).bytes > format_of(tensor.type.type).bytes;
  if (role == Role::Output) tensor.node = stored(value, tensor);
  Symbol symbol{.node = plain && !narrows ? value : rounded(value, tensor)};
  if (role == Role::Computed) tensor.node = symbol.node;
  if (plain) {
    // `eps = 1e-5` may then stand wherever a number does.
    if (scope_.is_formula(expr)) symbol.formula = scope_.formula(expr);
    symbol.is_quant = source.is_quant;
    symbol.quantized = source.quantized;
  }
  symbol.carried = true;
  if (names_.in_library()) return names_.assign(name, std::move(symbol));
  define(name, std::move(tensor), std::move(symbol));
}

// The name means the very tensor that the function returned, so a launch outside reads what one inside wrote.
void Declarations::take_over(const Token& name, Symbol symbol, int older) {
  const std::string qualified = names_.qualify(name.text);
  expander_.spend(qualified.size());
  TensorDecl& tensor = program_.tensors[symbol.tensor];
  if (symbol.tensor >= older && tensor.role == Role::Computed) tensor.name = qualified;
  if (qualified != name.text) names_.publish(qualified, symbol);
  names_.assign(name, std::move(symbol));
}

void Declarations::check_blocks(const TensorDecl& tensor) const {
  if (tensor.blocks) graph_.check_blocks("`" + tensor.name + "`", tensor.shape, *tensor.blocks);
}

NodeId Declarations::oriented(NodeId value, const TensorDecl& tensor) {
  return tensor.transposed ? graph_.swap_with_last(value, graph_.rank(value) - 2) : value;
}

NodeId Declarations::rounded(NodeId value, const TensorDecl& tensor) {
  return tensor.blocks ? graph_.quantize(value, *tensor.blocks, op::Quantize::Use::Permitted)
                       : graph_.convert(value, tensor.type);
}

NodeId Declarations::stored(NodeId value, const TensorDecl& tensor) {
  return tensor.blocks ? graph_.quantize(value, *tensor.blocks, op::Quantize::Use::Stored)
                       : graph_.store(value, tensor.type);
}

void Declarations::define(const Token& name, TensorDecl tensor, Symbol symbol) {
  expander_.spend(tensor.name.size());
  check_placement(tensor);
  if (awaited_.contains(tensor.name)) {
    const TensorDecl& awaited = program_.tensors[awaited_.at(tensor.name)];
    throw InputError(name.location, fmt::format("`{}` is already declared {}", tensor.name,
                                                earlier_place(awaited.location, name.location)));
  }
  symbol.tensor = static_cast<int>(program_.tensors.size());
  symbol.carried = !tensor.is_result() && tensor.role != Role::Scratch;
  if (tensor.name != name.text) names_.publish(tensor.name, symbol);
  if (tensor.role == Role::Computed) {
    names_.assign(name, std::move(symbol));
  } else {
    names_.define(name, std::move(symbol));
  }
  program_.tensors.push_back(std::move(tensor));
}

}  // namespace tpcheck
