#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/finding.h"
#include "data/tensor.h"
#include "device/layout.h"
#include "ptx/executor.h"

namespace tpcheck {

using BufferId = int;  // An index into `Job::buffers`.

struct Buffer {
  std::string name;
  Location location;
  Scalar type = Scalar::F32;
  Shape shape;
  // At the start of the first step. Without them it is undefined at the start of each, unless it is `lasting`.
  std::optional<Tensor> contents;
  bool read_only = false;
  bool result = false;           // It must be wholly defined at the end of each step.
  bool may_stay_empty = false;   // A result that may also be wholly undefined.
  bool lasting = false;          // It keeps what earlier steps left in it.
  bool internal = false;         // A table of a kernel's own, which means nothing to the user.
  bool encoded = false;          // Its elements are the bytes of codes and scales.
  bool poisoned_gaps = false;    // Its gaps read as undefined, and must not be written.
  bool traced = false;           // Touches say which of its bytes they were.
  std::vector<ByteRange> gaps;   // Of a result, in ascending order: they need not be written.
  std::optional<Layout> layout;  // Of a tensor that is not packed. `shape` then counts the gaps too.

  size_t bytes() const { return element_count(shape) * format_of(type).bytes; }
  bool is_forgotten_each_step() const { return !contents && !lasting; }
};

// Where each of a job's buffers is, at one step.
struct Addresses {
  std::span<const uint64_t> buffers;
  uint64_t step = 0;

  uint64_t operator[](BufferId buffer) const { return buffers[buffer]; }
};

// The bytes of each of a kernel's parameters.
using KernelArguments = std::vector<std::vector<std::byte>>;

template <class T>
std::vector<std::byte> bytes_of(const T& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {bytes.begin(), bytes.end()};
}

struct KernelCall {
  const ptx::Module* module = nullptr;
  std::string kernel;  // As the module names it.
  ptx::LaunchShape shape;
  std::function<KernelArguments(Addresses)> arguments;
  Location location;  // The program's line.
  std::string title;  // The name that its author knows it by.
  bool first_step_only = false;
  // Where the arguments hold a ptx::TensorMap: the index of one, and a byte of it.
  std::vector<std::pair<size_t, size_t>> tensor_maps;

  // Gives `location` to a finding that has no line in a file: generated PTX has no name.
  void locate(Finding& finding) const {
    if (finding.source.file.empty() || finding.source.line == 0) finding.source = location;
  }
};

// The work of one step, as any device takes it: buffers, and calls in order.
struct Job {
  // Between steps, a buffer that has contents takes those of a result of the same size.
  struct Carry {
    BufferId from = 0;
    BufferId to = 0;
  };

  std::vector<Buffer> buffers;
  std::vector<KernelCall> calls;
  std::vector<Carry> carries;  // No buffer is in two.
  uint64_t choice_seed = 0;
  ptx::Waivers waivers;

  BufferId add(Buffer buffer);
};

// What is particular to one step of a job.
struct StepRequest {
  // New contents for buffers that are read-only or lasting. A lasting one holds them until a call writes to it: a call
  // that makes them again must then make them all.
  std::map<BufferId, Tensor> uploads;
  // By the index of a call, of its parameter and of a byte in that: bytes in place of those that the call gives.
  std::map<std::tuple<size_t, size_t, size_t>, std::vector<std::byte>> arguments;
  std::set<BufferId> wanted;
};

// What one call did to a traced buffer.
struct Trace {
  ptx::ByteMarks marks;
  std::vector<std::byte> contents;  // After the call, if it wrote any.
};

// The buffers that one call read and wrote, in ascending order.
struct CallTouches {
  size_t call = 0;  // An index into `Job::calls`.
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  std::map<BufferId, Trace> traces;  // Of those that are traced.
};

struct StepResult {
  std::map<BufferId, Tensor> contents;  // Those that were wanted, unless they stayed empty or there are findings.
  std::vector<Finding> findings;
  std::set<std::string> choices;
  std::vector<CallTouches> touches;  // Of each call that ran, up to its fault, where the device sees them.
  uint64_t instructions = 0;         // Of warps, in all steps so far, where the device counts them.
};

// The arguments of one of the job's calls in this step.
KernelArguments arguments_of(const Job& job, size_t call, Addresses addresses, const StepRequest& request);

// The finding for a result that is not wholly defined. `first_undefined` gives the first undefined byte from a given
// one on, or the buffer's size.
std::optional<Finding> find_unwritten(const Buffer& buffer, const std::function<size_t(size_t)>& first_undefined);

}  // namespace tpcheck
