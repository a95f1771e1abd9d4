#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "checkers/rules/plan.h"
#include "program/case.h"

// What a construction of a worst input can see and choose.
namespace tpcheck {

// One node whose error is to be made large, at fixed sizes.
struct Site {
  const Plan& plan;
  const Case& constants;  // The sizes, and the tensors that do not vary.
  int subject;            // The tensor whose error counts, by index into `Program::tensors`.
  NodeId id;              // It depends on this node.
  uint64_t seed = 0;
  double effort = 1;  // In units of about a second, counted in work and never in time.

  const Program& program() const { return plan.program; }
  const Node& node() const { return program().nodes[id]; }
  Shape shape_of(NodeId node) const { return shape_at(program().nodes[node].shape, constants.sizes); }
  SizeBox box() const { return box_of(constants.sizes); }
  Range range_of(int tensor) const { return value_range(program().tensors[tensor], box()); }
  // The same without its infinities.
  Range finite_range_of(int tensor) const;
};

// Values for some of the tensors that vary, by index into `Program::tensors`. The search chooses the others.
struct Construction {
  std::string origin;  // In a few words: "terms that all round down".
  std::map<int, Tensor> values;
  // With state: the steps to take, or 0 for a few; and later inputs, where they differ from those in `values`.
  int64_t steps = 0;
  StepValues inputs_at;
};

inline bool is_narrower(Scalar a, Scalar b) { return format_of(a).precision < format_of(b).precision; }

// A node whose values a case can choose: each element is its own element of a tensor that varies, perhaps rounded,
// quantized, or multiplied by a literal on the way.
struct Socket {
  int tensor = 0;
  std::vector<NodeId> path;  // From the node back to the Leaf.
  Shape shape;               // Of the node.
  Scalar type;               // The one of fewest bits on the path, Quantize nodes aside.
  double scale = 1;          // The node's ideal over the tensor's.
  Range range;               // Of the node: the tensor's times the scale.
};

std::optional<Socket> socket_of(const Site& site, NodeId node);

// The tensor that comes nearest to giving the node these row-major values. It must not be in a block format. Where
// `leans` is not empty, a sign in it asks that the roundings on the path raise that element to its value, or lower it,
// by as much as they can.
Tensor plugged(const Site& site, const Socket& socket, std::span<const double> values,
               std::span<const int8_t> leans = {});

// The row-major ideal of a node that depends on no tensor that varies.
std::optional<std::vector<double>> fixed_values(const Site& site, NodeId node);

// The narrowest rounding between the site and its subject, if only roundings and changes of layout lie between them.
std::optional<Rounding> rounding_after(const Site& site);

namespace witness {

// The end of the larger magnitude.
inline double far_end(Range range) { return -range.lo > range.hi ? range.lo : range.hi; }
inline double clamped(double value, Range range) { return std::clamp(value, range.lo, range.hi); }

}  // namespace witness
}  // namespace tpcheck
