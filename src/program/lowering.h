#pragma once

#include <vector>

#include "program/graph.h"
#include "program/scope.h"
#include "program/signature.h"

namespace tpcheck {

// Arithmetic on integer literals is done at once and never wraps, as in Python: 2^40 and 2^-8 are literals.
bool is_integer_arithmetic(const Expr& expr);

// Turns expressions into nodes.
class Lowering {
 public:
  Lowering(const Names& names, const NameScope& scope, Graph& graph) : names_(names), scope_(scope), graph_(graph) {}

  NodeId value(const Expr& expr);
  // The value, and the named tensor that it is or quantizes.
  Symbol symbol(const Expr& expr);

  std::map<int, Location> reads;  // Where each named tensor is first read.

 private:
  // The graph, set to blame `expr`. Operands are lowered first, since they move the blame.
  Graph& at(const Expr& expr);
  std::vector<NodeId> values(const std::vector<Expr>& exprs);
  NodeId named(const Expr& name);
  NodeId stacked(const Expr& list);
  NodeId indexed(const Expr& expr);
  NodeId call(const Expr& expr);
  NodeId elementwise(const Expr& call, op::Function function, const Arguments& arguments);
  NodeId reduce(const Expr& call, op::Reduce::Kind kind, const Arguments& arguments);
  NodeId normalize(const Expr& call, op::Normalize::Kind kind, const Arguments& arguments);
  NodeId form(const Expr& call, Form form, const Arguments& arguments);
  NodeId clamp(const Expr& call, const Arguments& arguments);
  NodeId transpose(const Expr& call, const Arguments& arguments);
  NodeId quantize(const Expr& call, const Expr& operand, const Encoding& encoding, op::Quantize::Use use);
  NodeId attention(const Expr& call, const Arguments& arguments);
  NodeId rope(const Expr& call, const Arguments& arguments);
  int axis(const Expr& expr, NodeId x) const { return scope_.axis(expr, graph_.shape(x)); }
  std::vector<int> axes(const Expr& list, NodeId x) const;

  const Names& names_;
  const NameScope& scope_;
  Graph& graph_;
};

}  // namespace tpcheck
