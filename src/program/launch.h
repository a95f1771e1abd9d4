#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "program/program.h"

// A program's own kernels.
namespace tpcheck {

struct Source {
  std::filesystem::path path;  // Joined to the program's folder.
  std::vector<std::string> flags;
  Location location;

  bool is_triton() const { return path.extension() == ".py"; }
};

// One of CUDA's vector types, such as float2 or dim3.
struct VectorType {
  Scalar element = Scalar::F32;
  int count = 1;

  int alignment() const;
};
std::optional<VectorType> vector_type_named(std::string_view name);

struct Launch {
  // `x`, or a pointer into its buffer: `x[:, D:]`, `x + D`.
  struct TensorArgument {
    int tensor = 0;
    std::optional<Formula> value;  // Of a computed scalar that depends on dims alone.
    std::vector<Formula> first;    // The element that a subscript starts at, or none. Blocks count as one.
    std::optional<Formula> shift;  // In elements of the buffer.

    bool is_whole() const { return first.empty() && !shift; }
  };
  struct QuantArgument {
    int tensor = 0;
    NodeId node = 0;  // The Quantize that reads it.
  };
  struct NullArgument {};
  // `i64(N)` or `f32(s)`. An integer type takes the values of its signed and its unsigned form.
  struct TypedArgument {
    Scalar type = Scalar::F32;
    std::variant<Formula, int> value;  // A number, or an input or param with no shape.
  };
  struct TensorMapArgument {
    int tensor = 0;
    std::vector<Formula> box;  // In the order of the tensor's axes.
    Formula swizzle;           // In bytes.
    bool fills_with_nan = false;
  };
  struct StructArgument;
  using Argument = std::variant<TensorArgument, QuantArgument, Formula, NullArgument, TypedArgument, TensorMapArgument,
                                StructArgument>;
  struct StructArgument {
    std::vector<Argument> members;
    int alignment = 1;  // Where it is more than that of the members.
  };

  // An argument of a Triton kernel.
  struct PythonValue {
    enum class Kind {
      Tensor,  // The first four are one of `arguments`. This one may also be null, or a scalar of its own type.
      Integer,
      Real,
      Bool,
      String,
      Code,  // A Python expression.
      Tuple,
    };
    Kind kind = Kind::Tensor;
    int argument = 0;
    std::string text;
    std::vector<PythonValue> items;
    std::string keyword;
  };

  // The kernel's name, with `{}` in the place of each of `name_values`, which change with the sizes.
  std::string kernel;
  std::vector<Formula> name_values;
  std::vector<Formula> grid;  // One to three lengths each.
  std::vector<Formula> block;
  std::vector<Formula> cluster;  // Or none.
  Formula shared_bytes;
  std::vector<Argument> arguments;
  // For `NAME[GRID](...)`. Triton then decides the block, the shared memory and which arguments are passed.
  std::optional<std::vector<PythonValue>> triton;
  std::optional<Formula> when;  // Runs where this is not zero.
  bool once = false;            // It takes all steps.
  Location location;

  bool runs_at(const Sizes& sizes) const;
  std::string kernel_at(const Sizes& sizes) const;
  bool names_template() const { return kernel.find('<') != std::string::npos; }
  // The tensors that its arguments point to or read, but not through `quant`.
  std::vector<int> tensors() const;
  // The nodes of its `quant` arguments, in order.
  std::vector<NodeId> activations() const;
  std::vector<NodeId*> activations_to_renumber();
};

// Whether a launch that takes all steps runs at these sizes.
bool runs_steps_at_once(const Program& program, const Sizes& sizes);

}  // namespace tpcheck
