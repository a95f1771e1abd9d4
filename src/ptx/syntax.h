#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/executor.h"
#include "ptx/type.h"

// PTX as written. Every view points into the module's text.
namespace tpcheck::ptx {

struct Operand {
  enum class Kind : uint8_t {
    Name,     // `name`, `!name` or `name+bits`
    Integer,  // `bits`
    Single,   // `bits` holds an f32
    Double,   // `bits` holds an f64
    Address,  // `[items]`
    Vector,   // `{items}`
    List,     // `(items)`
    Pair,     // `item|item`
  };
  Kind kind = Kind::Integer;
  bool negated = false;
  std::string_view name;
  std::string_view component;  // The ".x" of `%tid.x`.
  uint64_t bits = 0;
  std::vector<Operand> items;

  bool is_literal() const { return kind == Kind::Integer || kind == Kind::Single || kind == Kind::Double; }
  // A literal's bits as an operand of `type`.
  uint64_t literal(const Type& type) const;
};

// A stretch of the module that is parsed when it is first needed.
struct Excerpt {
  std::string_view text;
  int line = 0;
};

struct Variable {
  std::string_view name;
  Space space = Space::Register;
  Type type;
  int width = 1;  // Of a `.v2` or `.v4`.
  uint64_t size = 0;
  uint32_t alignment = 1;
  uint64_t numbered = 0;  // The N of `%r<N>`.
  bool external = false;
  bool pointer = false;
  std::vector<uint64_t> extents;
  Excerpt initializer;
};

struct SourceLine {
  int file = 0;
  int line = 0;  // 0 where there is no `.loc`.
};

struct Statement {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  // Without their dots.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  int scope = 0;
  int line = 0;
  SourceLine source;
};

struct Label {
  size_t statement = 0;
  std::vector<std::string_view> targets;  // Of a `.branchtargets` list.
};

struct Scope {
  int parent = -1;
  std::map<std::string_view, Variable> variables;
  std::map<std::string_view, Label> labels;
};

struct Body {
  std::vector<Statement> statements;
  std::vector<Scope> scopes;  // The first holds the parameters.
};

struct FunctionSyntax {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<std::array<uint32_t, 3>> required_threads;
  uint64_t max_threads = 1024;
  std::optional<std::array<uint32_t, 3>> cluster;
  bool needs_cluster = false;  // From the launch, if it has none of its own.
  uint64_t max_cluster = 16;
  Excerpt body;  // Empty for a function that is only declared.
};

// The variable in place of the driver's workspace for a cooperative launch, whose address %envreg1 and %envreg2 hold.
inline constexpr std::string_view kGridWorkspace = "the barrier of the grid";

struct ModuleSyntax {
  std::string file;
  int target = 0;  // 80 for sm_80.
  int address_bits = 32;
  bool packs_shared = false;  // It has instructions that need short addresses in shared memory.
  std::vector<FunctionSyntax> functions;
  std::vector<Variable> variables;
  std::unordered_map<std::string_view, uint32_t> function_index;
  std::unordered_map<std::string_view, uint32_t> variable_index;
  std::map<int, std::string> source_files;

  // Whether the line is known, and lies outside the headers of CUDA, Triton and the system.
  bool is_users(SourceLine source) const;
};

// One scalar of a variable's initial value: a literal, or the address of a name.
struct InitialValue {
  uint64_t offset = 0;
  Operand value;
  std::optional<int> byte;  // Only this byte of the address.
};

// Each throws InputError for malformed text.
ModuleSyntax parse_module(std::string_view text, std::string file);
Body parse_body(const ModuleSyntax& module, const FunctionSyntax& function);
std::vector<InitialValue> parse_initializer(const ModuleSyntax& module, const Variable& variable);

}  // namespace tpcheck::ptx
