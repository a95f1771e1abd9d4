#pragma once

#include <optional>
#include <span>
#include <vector>

#include "numeric/mag.h"
#include "numeric/tensor_core.h"
#include "program/program.h"

namespace tpcheck {

// Half an ulp of f32 and a whole one, relative to the value, at their largest.
inline constexpr double kHalfUlp = 0x1p-24;
inline constexpr double kUlp = 0x1p-23;
inline constexpr double kLeastNormal = 0x1p-126;

// Whose kernels the plan describes. The built-in ones use fewer of the freedoms that the language grants.
enum class Kernels { Any, BuiltIn };

// What a program permits at each node, beyond what the node itself says.
struct Plan {
  Plan(const Program& program, Kernels kernels, std::optional<Generation> generation = std::nullopt,
       std::optional<Rdu> rdu = std::nullopt);
  // Of another program or other kernels, on the same target.
  Plan of(const Program& other, Kernels others) const { return {other, others, generation, rdu}; }

  // What is added to a sum next, or subtracted. A kernel may start the sum from it.
  struct Addend {
    NodeId value = 0;
    NodeId sum = 0;  // The other operand of that addition: the sum itself, or its Reshape.
    bool subtracted = false;
  };

  struct NodePlan {
    int bits = 53;        // No permitted value has more significant bits.
    bool wide = false;    // A value may be one that f32 does not hold, and its error does not yet count rounding it.
    bool wraps = false;   // An integer that is cut to its type's width, or less, before anything depends on the rest.
    bool stored = false;  // Every value was read from memory, so the node's type holds it.
    bool keeps_axes = true;  // False for a Reshape that does more than add or drop axes of length 1.
    std::optional<Addend> addend;
    std::optional<Rounding> partials;  // Of a sum's parts. On an RDU it is the machine's, whatever is declared.
    // Factors on the error that the node adds, and on the error that it carries from its operands. A proof has 1 for
    // both; other values ask what a bound is owed to.
    double own_weight = 1;
    double carried_weight = 1;
  };

  const Program& program;
  Kernels kernels;
  std::optional<Generation> generation;  // Of the target's tensor cores; without one, any.
  std::optional<Rdu> rdu;
  std::vector<NodePlan> nodes;
  bool overflows = true;  // False asks what the plan would permit if floats had no largest value.
  bool vectors = true;    // False takes a case through the scalar rules alone, to which tests hold the others.
  // If positive, bounds on an RDU hold only with a probability: each sum of stochastic errors leaves its own with one
  // of at most 2 e^-surprise.
  double surprise = 0;

  bool fast() const { return program.math == Math::Fast; }
  bool any_kernel() const { return kernels == Kernels::Any; }
};

// Whether `node` is Elementwise, with one of these functions.
bool is_function(const Node& node, std::initializer_list<op::Function> functions);

// How a node adds, if that is all it does: null for any but a Sum, a scan and a Matmul.
const op::Accumulation* accumulation_of(const Node& node);

// The operands of which a node's every value is one, or one's negation.
std::span<const NodeId> passed_through(const Node& node);

// 1 for exp(x) - 1 and -1 for 1 - exp(x), which a kernel may compute by expm1f; 0 for any other node.
int sign_of_expm1(const Program& program, const Node& node);

}  // namespace tpcheck
