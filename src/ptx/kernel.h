#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "numeric/tensor_core.h"
#include "ptx/choices.h"
#include "ptx/races/history.h"
#include "ptx/row.h"
#include "ptx/syntax.h"

// A kernel, with every function that it can call, decoded for execution.
namespace tpcheck::ptx {

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&);

enum class Bank : uint8_t { Frame, Constant, Special, Scratch };

// Names a row.
class Slot {
 public:
  constexpr Slot() = default;
  constexpr Slot(Bank bank, uint32_t index) : bits_(index * sizeof(Row) | static_cast<uint32_t>(bank)) {}

  Bank bank() const { return static_cast<Bank>(bits_ & 3); }
  uint32_t index() const { return bits_ / sizeof(Row); }
  explicit operator bool() const { return bits_ != UINT32_MAX; }
  bool operator==(const Slot&) const = default;
  bool operator<(const Slot& other) const { return bits_ < other.bits_; }

 private:
  uint32_t bits_ = UINT32_MAX;
};

// A register, a constant or a temporary.
struct Value {
  Slot low;
  Slot high;  // Only of 64 bits.
  int bits = 32;

  Value low_word() const { return {low}; }
  Value high_word() const { return {high}; }
};

// Every frame starts with these rows. The last two bound its part of each thread's local memory.
inline constexpr Slot kReturnAddress(Bank::Frame, 0);
inline constexpr Slot kLocalBegin(Bank::Frame, 1);
inline constexpr Slot kLocalEnd(Bank::Frame, 2);
inline constexpr uint32_t kFrameHeader = 3;

enum class Flow : uint8_t {
  Next,
  Collective,  // Waits for the lanes that its last source names, which may be at another copy of the instruction.
  Aligned,     // Waits for the whole warp to reach this very instruction.
  Branch,      // To `immediate`.
  BranchTable,
  Call,
  Return,
  Exit,
  Barrier,
};

// How undefined bytes of the sources reach the results.
enum class Tracking : uint8_t {
  Mix,     // Any taints all of the lane's results.
  Halves,  // Within each 16-bit half.
  Bytes,   // Within each byte.
  And,     // Within each byte, unless the other is a defined 0.
  Or,      // Within each byte, unless the other is a defined 0xff.
  Moved,   // Wherever the instruction moves their bits. An undefined control taints all.
  Across,  // Any taints the results of every lane.
  Own,     // The handler sees to it. An undefined control is a fault.
};

// One step for a warp. A PTX statement becomes one or a few.
struct Instruction {
  Handler run = nullptr;
  std::vector<Slot> slots;  // Results, then sources.
  Slot guard;
  bool guard_negated = false;
  Flow flow = Flow::Next;
  uint8_t results = 0;
  uint8_t cost = 1;      // Against the budget, roughly in proportion to its time.
  uint16_t choices = 0;  // One bit for each Choice that it makes.
  Tracking tracking = Tracking::Mix;
  bool short_results = false;  // They are registers of at most 16 bits.
  Space space = Space::Generic;
  Strength strength = Strength::Weak;
  bool accesses : 1 = false;     // Memory.
  bool acquires : 1 = false;     // It reads memory in a way that can wait for another thread.
  bool signals : 1 = false;      // It writes memory in a way that another thread can wait for.
  bool releases : 1 = false;     // With a fence of its own.
  bool rechecks : 1 = false;     // It is an atomic exchange, compare-and-swap, minimum or maximum.
  bool is_guess : 1 = false;     // It comes before one of those, with no barrier between: a load here may be stale.
  bool accumulates : 1 = false;  // It is an atomic operation on floats.
  bool steers : 1 = false;       // It acquires, and what it reads soon decides a branch.
  uint16_t site = 0;
  bool only_watches = false;  // It reports to an Inspection, and is no part of the kernel.
  bool is_counted = false;    // For coverage: by its guard, or without one by its first source.
  uint8_t controls = 0;       // One bit for each source that steers the instruction and is not its data.
  uint8_t variant = 0;        // This and `immediate` mean what the handler or the flow makes of them.
  uint32_t statement = 0;
  int64_t immediate = 0;

  Slot result(size_t i) const { return slots[i]; }
  Slot source(size_t i) const { return slots[results + i]; }
  size_t sources() const { return slots.size() - results; }

  Instruction& tracked(Tracking how, uint8_t control_sources = 0) {
    tracking = how;
    controls = control_sources;
    return *this;
  }
  Instruction& chooses(Choice choice) {
    choices |= 1 << static_cast<int>(choice);
    return *this;
  }
};

// Where a statement came from.
struct Provenance {
  std::string mnemonic;
  int line = 0;  // In the PTX.
  SourceLine source;
  bool is_conditional = false;
  bool is_library = false;  // It is in a function that is called, and not on a line of the user's.
};

struct Extent {
  uint32_t offset = 0;
  uint32_t size = 0;
};

// Of extents that lie in order.
inline uint32_t total_size(const std::vector<Extent>& extents) {
  return extents.empty() ? 0 : extents.back().offset + extents.back().size;
}

struct Function {
  uint32_t entry = 0;
  uint32_t rows = 0;
  std::vector<uint32_t> unwritten_rows;  // Those that may be read before they are written.
  uint32_t local_bytes = 0;
  uint32_t local_alignment = 16;
  std::vector<Extent> parameters;  // In its local memory; for the kernel, in the parameter space.
  std::vector<Extent> results;
};

struct CallSite {
  uint32_t caller = 0;
  std::vector<Extent> arguments;  // In the caller's local memory.
  std::vector<Extent> results;
};

struct SharedVariable {
  std::string name;
  Extent extent;
};

// A 16 x 8 x depth matrix product.
struct MatrixProduct {
  Type a, b, c, d;
  int depth = 0;
  TensorCore unit;
};

// Gives a special register's row for a warp.
using SpecialRegister = Row (*)(const Warp&);

struct Kernel {
  // The instruction's own line in the source, or in the PTX where that is not known.
  Location location_of(const Instruction& instruction) const;
  // Null for site 0, which is that of the accesses for which no number was left.
  const Instruction* at_site(uint32_t site) const { return site != 0 ? &code[sites[site]] : nullptr; }

  const ModuleSyntax* module = nullptr;
  const FunctionSyntax* syntax = nullptr;
  std::vector<Instruction> code;
  std::vector<Function> functions;           // The first is the kernel itself.
  std::map<uint64_t, uint32_t> function_at;  // By address.
  std::vector<Row> constants;
  std::vector<SpecialRegister> specials;
  std::vector<uint32_t> variables;  // The module's global and constant variables that it can reach.
  std::vector<SharedVariable> shared;
  bool uses_reserved_shared = false;
  std::vector<Provenance> statements;
  std::vector<uint32_t> sites;  // Places in the code.

  // Tables that an instruction's `immediate` indexes.
  std::vector<CallSite> calls;
  std::vector<std::vector<int64_t>> branch_tables;
  std::vector<MatrixProduct> products;
  std::vector<std::string> messages;
};

// Throws InputError for malformed PTX. What is not supported becomes an instruction that says so when it is reached.
Kernel decode_kernel(const ModuleSyntax& module, uint32_t function, Architecture architecture, Fusing fusing,
                     bool watches);

}  // namespace tpcheck::ptx
