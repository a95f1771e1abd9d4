// The tensors that `tensors "FILE"` declares.
#include <fmt/core.h>

#include <set>

#include "program/algebra.h"
#include "program/declarations.h"
#include "program/inits.h"
#include "program/types.h"
#include "program/validity.h"

namespace tpcheck {
namespace {

// A declaration has two axes, and the leading ones of any other shape count as its rows.
SymbolicShape as_matrix(const SymbolicShape& shape) {
  if (shape.empty()) return {1, 1};
  return {product({shape.begin(), shape.end() - 1}), shape.back()};
}

// No proof may assume the range of a value that the program computes, so that range is a claim. A state's is about the
// declared steps on the data, as few states keep a range for ever.
Claim claim_of_range(const TensorDecl& tensor, int index, const DeclaredRange& range) {
  const bool is_measure = tensor.role == Role::State;
  return {.method = is_measure ? Claim::Method::Measure : Claim::Method::Prove,
          .kind = Claim::Kind::InRange,
          .tensor = index,
          .first = range.lo,
          .second = range.hi,
          .text = fmt::format("{} {} in [{}, {}]", is_measure ? "measure" : "prove", tensor.name, range.lo.text(),
                              range.hi.text()),
          .location = tensor.location};
}

}  // namespace

void Declarations::import(const std::filesystem::path& path, const Location& location) {
  program_.other_files.push_back(path);
  graph_.set_location(location);
  try {
    std::vector<Declaration> declarations = read_declarations(path);
    check_shards(declarations);
    std::set<std::string> taken;
    for (const TensorDecl& tensor : program_.tensors) taken.insert(tensor.name);
    for (Declaration& declaration : declarations) {
      if (!taken.insert(declaration.name).second)
        graph_.fail(fmt::format("`{}`: another tensor has this name", declaration.name));
      import(std::move(declaration), location);
    }
  } catch (const InputError& error) {
    throw InputError(location, fmt::format("{}: {}", path.string(), error.what()));
  }
}

void Declarations::import(Declaration declaration, const Location& location) {
  const auto declared = std::make_shared<const Declaration>(std::move(declaration));
  TensorDecl tensor = {.name = declared->name,
                       .role = declared->role,
                       .type = {declared->type},
                       .shape = {declared->elements.rows, declared->elements.columns},
                       .location = location,
                       .placement = {declared->space, declared->chip},
                       .declared = declared,
                       .data_is_default = draft_.options.inits_are_defaults};
  const auto fail = [&](const std::string& cause) { graph_.fail(fmt::format("`{}`: {}", tensor.name, cause)); };
  if (tensor.name.empty() || tensor.name == "__metadata__") fail("a case file cannot hold a tensor of this name");
  check_placement(tensor);
  if (const auto& range = declared->range) {
    tensor.range = {range->first, range->second};
    if (!admits_values({tensor.range->lo.range({}).hi, tensor.range->hi.range({}).lo}, tensor))
      fail(
          fmt::format("its range [{}, {}] holds no {} value", range->first, range->second, dtype_name(declared->type)));
  }
  try {
    if (!check_init(*declared)) tensor.range = {infinite_formula(-1), infinite_formula(1)};
  } catch (const InputError& error) {
    fail(error.what());
  }
  if (declared->type == Scalar::E4M3)
    program_.notes.push_back(fmt::format("`{}` is Fp8, which names no encoding, and is taken as e4m3", tensor.name));

  const auto index = static_cast<int>(program_.tensors.size());
  if (tensor.role == Role::Output || tensor.role == Role::Computed) {
    tensor.range.reset();
    awaited_[tensor.name] = index;
    return program_.tensors.push_back(std::move(tensor));
  }
  if (retyped_.contains(tensor.name)) tensor.type = {*draft_.options.state};
  tensor.data = data_of(*declared);
  if (const auto& range = declared->range; range && tensor.role == Role::State)
    program_.claims.push_back(claim_of_range(tensor, index, {range->first, range->second}));
  const NodeId leaf = graph_.leaf(index, tensor.type.type, tensor.shape);
  (tensor.role == Role::State ? tensor.start : tensor.node) = leaf;
  program_.tensors.push_back(std::move(tensor));
  name_imported(index, leaf);
}

void Declarations::define_imported(const Head& declared, Role role, const Expr& expr) {
  NodeId value = draft_.lowering.value(expr);
  const int index = awaited_.extract(declared.name.text).mapped();
  TensorDecl& tensor = program_.tensors[index];
  tensor.location = declared.name.location;
  graph_.set_location(tensor.location);
  const auto refuse = [&](const std::string& as_declared, const std::string& as_written) {
    graph_.fail(fmt::format("`{}` is declared {}, and {}", tensor.name, as_declared, as_written));
  };
  if (role == Role::Output && tensor.role != role) refuse("as an Activation", "this makes it an output");
  if (declared.placement.space || declared.placement.chip) refuse("with a place", "this gives it another");
  // A type may say how the dtype is rounded to.
  if (declared.type) set_type(tensor, *declared.type);
  if (tensor.blocks || tensor.type.type != tensor.declared->type)
    refuse(fmt::format("as {}", dtype_name(tensor.declared->type)), "this gives it another type");
  for (const SymbolicShape& shape : {graph_.shape(value), declared.shape.value_or(tensor.shape)}) {
    if (graph_.mismatch(tensor.shape, as_matrix(shape)))
      refuse("with the shape " + to_string(tensor.shape), "this gives it " + to_string(shape));
  }
  if (graph_.rank(value) != 2) value = graph_.reshape(value, tensor.shape);
  const NodeId read = rounded(value, tensor);
  tensor.node = tensor.role == Role::Output ? stored(value, tensor) : read;
  if (const auto& range = tensor.declared->range)
    program_.claims.push_back(claim_of_range(tensor, index, {range->first, range->second}));
  name_imported(index, read);
}

void Declarations::name_imported(int tensor, NodeId node) {
  const Token name = {Token::Kind::Name, program_.tensors[tensor].name, program_.tensors[tensor].location};
  const Symbol symbol = {.location = name.location, .tensor = tensor, .node = node};
  if (name.text.find('.') == std::string::npos) return names_.define(name, symbol);
  names_.publish(name.text, symbol);
}

}  // namespace tpcheck
