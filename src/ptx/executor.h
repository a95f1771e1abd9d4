#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/finding.h"
#include "ptx/byte_marks.h"

// Executes PTX on the CPU.
namespace tpcheck::ptx {

struct Inspection;
class SparseMemory;

enum class Architecture { Sm80, Sm89, Sm90 };

// For one block, after opting in.
uint32_t max_shared_bytes(Architecture architecture);

struct Parameter {
  std::string name;
  std::string type;  // As declared, without the dot: "u64", "f32"; "b8" for a struct.
  int size = 0;      // In bytes.
  int alignment = 0;
  bool pointer = false;  // Declared `.ptr`, or seen to be used as an address.
};

struct KernelSignature {
  std::string name;  // Mangled, unless it is extern "C".
  std::vector<Parameter> parameters;
};

// A parsed PTX file. Kernels are decoded when first launched. Safe to share between threads.
class Module {
 public:
  // Throws InputError for malformed PTX. `file` names it in messages where it has no `.loc`.
  Module(std::string text, std::string file);
  ~Module();

  const std::vector<KernelSignature>& kernels() const;
  const std::string& text() const;

  struct Contents;
  const Contents& contents() const { return *contents_; }

 private:
  std::unique_ptr<Contents> contents_;
};

struct LaunchShape {
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t shared_bytes = 0;                       // Dynamic shared memory.
  std::optional<std::array<uint32_t, 3>> cluster;  // In blocks. A kernel with `__cluster_dims__` needs none.
};

// The buffers that a launch read and wrote, by their addresses, in ascending order. An atomic operation does both.
struct Touches {
  std::vector<uint64_t> reads;
  std::vector<uint64_t> writes;
  bool read_variables = false;  // Of the module.
  bool wrote_variables = false;
  std::map<uint64_t, ByteMarks> traces;  // Of those that are traced.
};

// Says whether a finding of this kind at this line is waived. The launch then goes on: a race is ignored, an undefined
// value is used as it is, and an access out of bounds reads an undefined value or writes nothing.
using Waivers = std::function<bool(FindingKind, const Location&)>;

// One simulated device, with its global memory.
class Machine {
 public:
  // `choice_seed` picks among the results that PTX permits.
  Machine(Architecture architecture, uint64_t choice_seed);
  ~Machine();

  // Each returns the address of a new buffer, aligned to 256 bytes. `name` appears in findings.
  // A read-only buffer views `contents`, which must outlive the machine.
  uint64_t add_read_only(std::string name, std::span<const std::byte> contents);
  uint64_t add_initialized(std::string name, std::span<const std::byte> contents);
  uint64_t add_undefined(std::string name, size_t bytes);
  // A machine has only such buffers or none. With them, a launch runs only a sample of its blocks.
  uint64_t add_sparse(std::string name, size_t bytes, bool writable, std::shared_ptr<SparseMemory> memory);
  // Storing an undefined value to global memory is a fault, except in a work buffer that was made by `add_undefined`
  // and named here. There the bytes stay undefined, and are a fault only if they go on to matter.
  void allow_undefined_stores(uint64_t buffer);
  // These bytes of a buffer, as pairs of begin and end, belong to no element. They read as undefined, and a write to
  // them is out of bounds.
  void add_gaps(uint64_t buffer, std::span<const std::pair<size_t, size_t>> gaps);
  // Each launch's touches will say which of its bytes they were.
  void trace(uint64_t buffer);

  // Between launches. A read-only buffer views other contents of the same size.
  void view(uint64_t buffer, std::span<const std::byte> contents);
  // Gives new contents to a buffer that is not read-only.
  void fill(uint64_t buffer, std::span<const std::byte> contents);
  // Fills a buffer that was made by `add_undefined`. The first write to it makes all the rest undefined again.
  void fill_until_written(uint64_t buffer, std::span<const std::byte> contents);
  // Makes a buffer from `add_undefined` undefined again.
  void forget(uint64_t buffer);
  // Exchanges the bytes, but not the definedness, of two buffers of one size that are not read-only.
  void swap_contents(uint64_t a, uint64_t b);
  // Makes the choices of another step of the same run.
  void set_step(uint64_t step);

  // A launch is Unsupported once it has done this much work without finishing a block. A simple warp instruction is
  // one unit; the default takes some ten seconds.
  void set_budget(uint64_t work);

  void waive(Waivers waivers);

  // Later launches report to it. It must outlive them.
  void inspect(Inspection& inspection);

  // Runs a kernel to its end or its first fault, which is returned. `arguments` has the bytes of each parameter.
  std::vector<Finding> launch(const Module& module, std::string_view kernel, const LaunchShape& shape,
                              std::span<const std::vector<std::byte>> arguments);

  // Of the last launch, up to its fault if it had one.
  const Touches& touches() const;

  std::span<const std::byte> contents(uint64_t buffer) const;
  // The offset of the first byte, `from` on, that holds no defined value, or the buffer's size.
  size_t first_unwritten(uint64_t buffer, size_t from = 0) const;

  // The kinds of choice made so far, such as "ex2.approx" and "fused mul and add".
  std::set<std::string> choices() const;
  uint64_t warp_instructions() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The opcodes that can be executed, in alphabetical order.
std::vector<std::string_view> supported_opcodes();

}  // namespace tpcheck::ptx
