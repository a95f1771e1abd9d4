#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/finding.h"
#include "program/formula.h"
#include "program/operation.h"
#include "program/target_spec.h"

namespace tpcheck {

using NodeId = int;

struct Dim {
  std::string name;
  Location location;
  // Every size: `first`, `first + step`, ... up to `last`; or, where it is not empty, the ascending `listed`,
  // which are among those.
  int64_t first = 1;
  int64_t last = 1;
  int64_t step = 1;
  std::vector<int64_t> listed;

  int64_t count() const { return listed.empty() ? (last - first) / step + 1 : std::ssize(listed); }
  int64_t size(int64_t index) const { return listed.empty() ? first + index * step : listed[index]; }
  int64_t largest() const { return size(count() - 1); }
  bool admits(int64_t size) const;
};

// One operation of the graph. Every axis has at least one element, at every size.
struct Node {
  Operation operation;
  std::vector<NodeId> operands;  // Earlier nodes.
  SymbolicShape shape;
  // The type that holds the result when nothing is fused or skipped:
  //   Leaf, Convert           as declared
  //   Quantize                f32, like a Leaf in a block format, though ScaledCodes hold values that f32 does not
  //   Literal, DimValue, Iota i32 for an integer (i64 if it does not fit), else f32
  //   comparisons and logic   bool
  //   other Elementwise       f64 if an operand is; else i32 (i64 if an operand is) where the operands are integers
  //                           and the function keeps them so; else f32. Where's condition does not count.
  //   operations that add     i32 for an integer `acc` (i64 for i64), f64 for f64, else f32
  //   Attention, Rope         f32
  //   Max, Min, layout, TopK  the operand's; a Concat of different types as Elementwise; indices i32
  Scalar type = Scalar::F32;
  Location location;
};

namespace data {
struct Constant {
  Number value;
};
struct List {
  std::vector<Number> values;  // Row-major, as many as the tensor has.
};
struct Uniform {
  double lo = 0;
  double hi = 0;
};
struct Normal {
  double mean = 0;
  double deviation = 1;
};
struct Load {
  std::string name;
  Tensor original;  // As the checkpoint holds it, in the declared shape.
  Tensor stored;    // Rounded or quantized to the declared type. For `rows`, the same tensor.
};
struct Init {};  // As `TensorDecl::declared` has it.
}  // namespace data

using Data = std::variant<data::Constant, data::List, data::Uniform, data::Normal, data::Load, data::Init>;

enum class Role { Input, Param, Computed, Output, State, Scratch };

struct DeclaredRange {
  Formula lo;
  Formula hi;
};

// Where a buffer's elements lie, counted in elements, or in blocks of a block format.
struct Strides {
  std::vector<Formula> steps;  // One for each axis. Empty if only the offset is declared.
  Formula offset;
};

struct Declaration;

// A named tensor.
struct TensorDecl {
  std::string name;
  Role role = Role::Input;
  Rounding type;                       // Of its buffer. Without a declared type: f32, i32 for integers, bool for bools.
  std::optional<BlockFormat> blocks;   // Its buffer holds these, and `type` is f32, that of the decoded values.
  SymbolicShape shape;                 // Of its buffer.
  bool transposed = false;             // Its name reads the buffer with the last two axes swapped.
  std::optional<DeclaredRange> range;  // For a state, of its values at the start.
  std::optional<Data> data;
  // Its value; -1 for scratch. An output's is a stored Convert or Quantize, which no node reads: later lines read an
  // unstored one of the same operand. A state's is likewise its stored next value.
  NodeId node = -1;
  NodeId start = -1;  // For a state: the Leaf that its name reads.
  // For a `given`: its expression. It is an input whose values are this node's ideal, rounded, whatever a case chose.
  NodeId definition = -1;
  Location location;
  Placement placement;
  std::shared_ptr<const Declaration> declared;  // Where a file of declarations has it.
  bool data_is_default = false;                 // A param or a state varies though it has data, as an input does.

  std::optional<Strides> strides;  // Of a buffer that is not packed, or not aligned.
  int into = -1;                   // The input or scratch tensor whose buffer this output overwrites.

  bool is_structured() const { return definition >= 0; }
  // Whether its values may differ from case to case.
  bool varies() const {
    return role == Role::Input || ((role == Role::Param || role == Role::State) && (!data || data_is_default));
  }
  // Whether each case chooses its values.
  bool is_chosen() const { return varies() && !is_structured(); }
  // Whether the case gives its values for every step.
  bool is_input_or_param() const { return role == Role::Input || role == Role::Param; }
  // Whether a run returns it.
  bool is_result() const { return role == Role::Output || role == Role::State; }
  // Null unless its data is a `load`.
  const data::Load* loaded() const { return data ? std::get_if<data::Load>(&*data) : nullptr; }
};

struct Claim {
  enum class Method { Prove, Measure };
  enum class Kind {
    Finite,
    Exact,
    InRange,   // y in [first, second]
    Error,     // error(y) <= first + second * abs(y)
    RmsError,  // rms_error(y) <= first
  };
  Method method = Method::Prove;
  Kind kind = Kind::Finite;
  int tensor = 0;
  Formula first;
  Formula second;
  std::optional<Formula> steps;  // `for N steps`.
  std::string text;              // The statement without its comment, with single spaces.
  Location location;
};

// In launch.h, so that few files depend on them.
struct Source;
struct Launch;

// A call of a function of the standard library. Its nodes say what it means, and a target may run one kernel for them.
struct LibraryCall {
  std::string function;
  std::vector<NodeId> arguments;  // Those that are tensors, in the order of the parameters.
  std::vector<NodeId> results;    // -1 for one that is not used. Nothing outside the call reads any other of its nodes.
  Location location;
};

enum class Math { Fast, Ieee };

// Approximations that are coarser than `math fast` permits.
enum class Approximation : uint8_t { Tanh, Exp2F16, Exp2Bf16, TanhF16, TanhBf16 };

// `allow KIND at "FILE:LINE"`
struct Waiver {
  FindingKind kind = FindingKind::Race;
  Location place;  // Its file is joined to the program's folder.
  Location location;
};

struct Program {
  Program();
  Program(const Program&);
  Program(Program&&) noexcept;
  Program& operator=(const Program&);
  Program& operator=(Program&&) noexcept;
  ~Program();

  std::filesystem::path path;
  std::vector<std::filesystem::path> other_files;  // Its imports, declarations, machines and checkpoint.
  std::vector<Dim> dims;
  std::vector<TensorDecl> tensors;
  std::vector<Node> nodes;  // Operands come first. Each node is a named tensor's value, or is read by another.
  std::vector<LibraryCall> library_calls;
  std::optional<Formula> steps;  // Present if there is a state.
  std::vector<Claim> claims;
  std::vector<Source> sources;
  std::vector<Launch> launches;
  std::vector<TargetSpec> targets;   // As declared; sm_90 by default.
  std::optional<int> declared_tile;  // The side of the tiles that its files of declarations count.
  Math math = Math::Fast;
  std::set<Approximation> approximations;
  std::vector<Waiver> waivers;
  std::optional<Location> allow_outside_plan;  // The line that says so.
  bool half_record = false;
  std::vector<std::string> notes;  // For the report.

  bool has_launches() const;
  bool allows(Approximation approximation) const { return approximations.contains(approximation); }
  // An index into `tensors`.
  std::optional<int> find_tensor(const std::string& name) const;
  // The first tensor whose value is this node, or null.
  const TensorDecl* tensor_at(NodeId node) const;
  Sizes largest_sizes() const;
  // The outputs and states, and the tensors of claims: of all, or of those of one method.
  std::vector<int> subjects(std::optional<Claim::Method> method = std::nullopt) const;
};

// The first node back from `node` that is no declared rounding.
NodeId before_rounding(const Program& program, NodeId node);

}  // namespace tpcheck
