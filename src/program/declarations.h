#pragma once

#include <optional>
#include <set>
#include <string>

#include "program/expander.h"

namespace tpcheck {

// Statements that define names. Each reads on from after its keyword.
class Declarations {
 public:
  // `retyped` names the states whose type the options replace.
  Declarations(Draft& draft, Expander& expander, std::set<std::string> retyped)
      : draft_(draft), expander_(expander), retyped_(std::move(retyped)) {}

  void dim(Statement& s);
  // An input, a param, a state or scratch.
  void buffer(Statement& s, Role role);
  void given(Statement& s);
  void next(Statement& s);
  // One or more names, `=`, and their values.
  void results(Statement& s, Role role);
  // The tensors of a file of declarations. `results` defines its Outputs and Activations later.
  void import(const std::filesystem::path& path, const Location& location);

 private:
  // NAME, NAME : TYPE or NAME : TYPE[SHAPE], and after a type perhaps strides, `at SPACE` and `chip N`.
  struct Head {
    Token name;
    std::optional<Expr> type;
    std::optional<SymbolicShape> shape;
    Placement placement;
    std::optional<Strides> strides;
  };

  void dim_sizes(Statement& s, Dim& dim) const;
  Head head(Statement& s);
  void read_placement(Statement& s, Placement& placement) const;
  // `strides [STEPS]` and `offset N`, if they are next.
  void read_strides(Statement& s, std::optional<Strides>& strides) const;
  // Gives the shape that the name has. In the tensor's own, an axis with the stride 0 has one element.
  SymbolicShape set_strides(TensorDecl& tensor, const std::optional<Strides>& strides) const;
  // `into NAME`, if that is next. The last tensor is the one that it is about.
  void read_into(Statement& s, Role role);
  // `older` counts the tensors from before the statement.
  void result(const Head& declared, Role role, const Expr& expr, int older);
  void take_over(const Token& name, Symbol symbol, int older);
  void check_blocks(const TensorDecl& tensor) const;
  // From the buffer's axes to the name's, or back.
  NodeId oriented(NodeId value, const TensorDecl& tensor);
  NodeId rounded(NodeId value, const TensorDecl& tensor);
  NodeId stored(NodeId value, const TensorDecl& tensor);
  void define(const Token& name, TensorDecl tensor, Symbol symbol);

  // imported.cpp
  void import(Declaration declaration, const Location& location);
  void define_imported(const Head& declared, Role role, const Expr& expr);
  void name_imported(int tensor, NodeId node);

  Draft& draft_;
  Program& program_ = draft_.program;
  Names& names_ = draft_.names;
  const NameScope& scope_ = draft_.scope;
  Graph& graph_ = draft_.graph;
  Expander& expander_;
  std::set<std::string> retyped_;
  std::map<std::string, int> awaited_;  // The imported tensors that are not yet defined.
};

}  // namespace tpcheck
