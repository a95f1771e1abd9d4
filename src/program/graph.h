#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "program/program.h"
#include "program/size_space.h"

namespace tpcheck {

// Adds nodes to a program, with their shapes and types. Throws InputError where operands do not fit at some size.
// Axes here count from 0, and are valid.
class Graph {
 public:
  Graph(std::vector<Node>& nodes, SizeSpace& sizes) : nodes_(nodes), sizes_(sizes) {}

  // The place of the nodes and errors that follow.
  void set_location(const Location& location) { location_ = location; }
  [[noreturn]] void fail(const std::string& cause) const { throw InputError(location_, cause); }

  Scalar type(NodeId x) const { return nodes_[x].type; }
  SymbolicShape shape(NodeId x) const { return nodes_[x].shape; }
  int rank(NodeId x) const { return static_cast<int>(nodes_[x].shape.size()); }

  // Later operations read this node itself, and never its operand in its place.
  void pin(NodeId x) { pinned_.insert(x); }

  void check_shape(const SymbolicShape& shape) const;
  // Fails unless the last axis is whole blocks at every size. `subject` names the tensor.
  void check_blocks(const std::string& subject, const SymbolicShape& shape, const Encoding& encoding) const;
  // "3 against 4 when N = 3", or nothing if the two are equal at every size.
  std::optional<std::string> mismatch(const Formula& a, const Formula& b) const;
  std::optional<std::string> mismatch(const SymbolicShape& a, const SymbolicShape& b) const;

  // graph.cpp: arithmetic.
  NodeId leaf(int tensor, Scalar type, const SymbolicShape& shape);
  NodeId literal(const Number& value, bool integer);
  // 0 / 0.
  NodeId undefined();
  NodeId dim_value(const Formula& formula);
  NodeId iota(const Formula& length);
  // `x` itself where the rounding could change nothing.
  NodeId convert(NodeId x, const Rounding& rounding);
  NodeId store(NodeId x, const Rounding& rounding);
  NodeId quantize(NodeId x, const Encoding& encoding, op::Quantize::Use use);
  NodeId elementwise(op::Function function, const std::vector<NodeId>& operands);
  NodeId reduce(NodeId x, op::Reduce reduce, std::vector<int> axes, bool keepdims);
  NodeId matmul(NodeId a, NodeId b, const op::Accumulation& accumulation);
  NodeId normalize(NodeId x, const op::Normalize& normalize);

  // layout.cpp: operations that only move values.
  NodeId transpose(NodeId x, const std::vector<int>& axes);
  NodeId swap_with_last(NodeId x, int axis);
  // One length may be -1.
  NodeId reshape(NodeId x, SymbolicShape lengths);
  NodeId insert_axis(NodeId x, int axis);
  NodeId slice(NodeId x, int axis, const std::optional<Formula>& start, const std::optional<Formula>& stop,
               int64_t step);
  // Drops the axis.
  NodeId element(NodeId x, int axis, const Formula& index);
  NodeId concat(const std::vector<NodeId>& parts, int axis);
  NodeId repeat(NodeId x, const Formula& count, int axis);
  // Repeats the axes of length 1. `subject` names `x`.
  NodeId broadcast_to(const std::string& subject, NodeId x, const SymbolicShape& lengths);
  NodeId gather(NodeId x, NodeId index, int axis);
  NodeId top_k(NodeId x, const Formula& count, bool indices);

  // attention.cpp
  NodeId attention(NodeId q, NodeId k, NodeId v, std::optional<NodeId> scale, std::optional<NodeId> mask,
                   const op::Attention& attention);
  NodeId rope(NodeId x, NodeId position, const op::Rope& rope);

 private:
  NodeId add(Operation operation, std::vector<NodeId> operands, SymbolicShape shape, Scalar type);
  // Fails with `cause` and the sizes, unless the condition holds at every size.
  void require(const Formula& condition, const std::string& cause) const;
  SymbolicShape broadcast(const std::string& name, const SymbolicShape& a, const SymbolicShape& b) const;
  // Why `from` does not broadcast to `to`, or nothing if it does.
  std::optional<std::string> misfit(const SymbolicShape& from, const SymbolicShape& to) const;
  // With leading axes of length 1.
  NodeId with_rank(NodeId x, int rank);
  Scalar common_type(const std::vector<NodeId>& operands) const;
  Scalar sum_type(const op::Accumulation& accumulation, const std::vector<NodeId>& operands, bool only_adds) const;
  // To a shape that is known to have as many elements.
  NodeId view(NodeId x, SymbolicShape lengths);
  Formula from_start(const Formula& index, const Formula& length) const;
  Formula clamped(const Formula& x, const Formula& lo, const Formula& hi) const;

  std::vector<Node>& nodes_;
  SizeSpace& sizes_;
  Location location_;
  std::set<NodeId> pinned_;
  std::multimap<NodeId, NodeId> quantized_;  // The unstored Quantize nodes of each operand.
};

}  // namespace tpcheck
