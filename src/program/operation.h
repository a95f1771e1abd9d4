#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "numeric/encoding.h"
#include "numeric/format.h"
#include "numeric/number.h"
#include "program/formula.h"

// The primitive operations. Axes here count from 0, and are valid.
namespace tpcheck::op {

// An input, a param, or a state at the start of a step: `Program::tensors[tensor]`.
struct Leaf {
  int tensor = 0;
};

// A literal, exact in the ideal. A minus sign before it is part of it.
struct Literal {
  Number value;
};

// A dim used as a number.
struct DimValue {
  int dim = 0;
};

// 0, 1, ... along the only axis.
struct Iota {};

// A declared rounding. Its ideal is its operand. An integer that does not fit wraps, unless the rounding saturates.
struct Convert {
  Rounding rounding;
  bool stored = false;  // An output's own value, or a state's next. Any other rounding may be skipped.
};

// A rounding to codes and scales, whose values are the decoded ones. Its ideal is its operand. The graph has one such
// node for each operand, encoding and use.
struct Quantize {
  enum class Use : uint8_t {
    Touch,      // `quant(t)`, which a kernel may not skip.
    Stored,     // An output's own value in a block format, or a state's next.
    Permitted,  // A block format as the type of any other result.
  };
  Encoding encoding;
  Use use = Use::Touch;
};

// `>` and `>=` swap their operands, and `clamp` is `min` of `max`. Any value but zero counts as true.
// `//` and `%` follow NumPy: the quotient is floored.
enum class Function : uint8_t {
  Negate,
  Abs,
  Not,
  Round,
  Floor,
  Ceil,
  Sqrt,
  Rsqrt,
  Exp,
  Log,
  Log2,
  Tanh,
  Sigmoid,
  Erf,
  Sin,
  Cos,
  Silu,
  Softplus,
  Gelu,
  GeluTanh,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Min,
  Max,
  Less,
  LessEqual,
  Equal,
  NotEqual,
  And,
  Or,
  Where,
};

// Operands broadcast as in NumPy.
struct Elementwise {
  Function function = Function::Add;
};

enum class Order : uint8_t {
  Any,
  Sequential,  // By ascending index.
  Pairwise,    // A tree of the least possible depth.
};

// How an operation adds.
struct Accumulation {
  Rounding acc;
  Order order = Order::Any;
  // The sum may be split into parts of at least kShortestPart terms, but for one, or a short sum into 16 of like
  // length. Each part's sum, and each sum of parts, may then be rounded to this type, which is coarser than `acc`.
  std::optional<Rounding> partials;
  std::optional<Rounding> products;  // Each product may be rounded to this type before it is added.
  // `acc = tensor_core`: terms may gather in the fp8 unit's own accumulator, which is emptied into f32 after at most
  // `chunk` of them. With no `chunk` it is never emptied.
  bool in_tensor_core = false;
  std::optional<int64_t> chunk;
};

inline constexpr int64_t kShortestPart = 16;

// Along one axis. The result keeps the operand's rank: without `keepdims`, a Reshape follows.
struct Reduce {
  enum class Kind : uint8_t { Sum, Mean, Max, Min, CumulativeSum, LogSumExp };
  Kind kind = Kind::Sum;
  int axis = 0;
  Accumulation accumulation;
};

// [..., M, K] by [..., K, N]. Both have at least two axes, and the leading ones broadcast.
struct Matmul {
  Accumulation accumulation;
};

// Along the last axis.
struct Normalize {
  enum class Kind : uint8_t { Softmax, LogSoftmax, RmsNorm, LayerNorm, L2Norm };
  Kind kind = Kind::Softmax;
  Number eps;
  Accumulation accumulation;
  bool empty_is_any = false;  // A row that is all -inf may give anything.
};

// Of q [..., T, D], k [..., S, D], v [..., S, E], a scalar scale, and perhaps a mask that broadcasts to [..., T, S]. A
// bool mask is true where a key is visible, and any other is added to the scaled scores. The four tensors have the
// result's rank. Along the axis before T, the heads, q's length is a multiple of k's and v's, and each of theirs serves
// that many of q's in a row. Earlier axes broadcast.
struct Attention {
  bool causal = false;
  Rounding probabilities;
  Accumulation accumulation;
  bool empty_is_any = false;  // A row with no visible key may give anything.
};

// Of x [..., D], with D even, and positions that broadcast to x's other axes, given with a last axis of length 1. Pair
// i turns by position * base^(-2i / D). It is elements i and i + D / 2, or 2i and 2i + 1 if `interleaved`.
struct Rope {
  Number base;
  bool interleaved = false;
};

// Axis i of the result is axis `axes[i]` of the operand.
struct Transpose {
  std::vector<int> axes;
};

// To the node's shape.
struct Reshape {};

// Along `axis`, element i of the result is element `start + i * step` of the operand, which always exists.
struct Slice {
  int axis = 0;
  Formula start;
  int64_t step = 1;
};

// Operands of equal rank, whose types may differ.
struct Concat {
  int axis = 0;
};

// As numpy.repeat: each element, `count` times in a row.
struct Repeat {
  int axis = 0;
  Formula count;
};

// As numpy.take(operand 0, operand 1, axis). A negative index counts from the end; one out of range is undefined.
struct Gather {
  int axis = 0;
};

// The largest values along the last axis, in descending order, or their indices. Ties go to the lowest index.
struct TopK {
  bool indices = false;
};

}  // namespace tpcheck::op

namespace tpcheck {

using Operation = std::variant<op::Leaf, op::Literal, op::DimValue, op::Iota, op::Convert, op::Quantize,
                               op::Elementwise, op::Reduce, op::Matmul, op::Normalize, op::Attention, op::Rope,
                               op::Transpose, op::Reshape, op::Slice, op::Concat, op::Repeat, op::Gather, op::TopK>;

// Whether its ideal is its operand.
inline bool is_rounding(const Operation& operation) {
  return std::holds_alternative<op::Convert>(operation) || std::holds_alternative<op::Quantize>(operation);
}

// As it is written in a program: "+", "softmax", "bf16".
std::string name_of(const Operation& operation);

}  // namespace tpcheck
