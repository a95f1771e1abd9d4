#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/finding.h"
#include "data/tensor.h"
#include "ptx/executor.h"

namespace tpcheck {

using BufferId = int;  // An index into `Job::buffers`.

struct Buffer {
  std::string name;
  Location location;
  Scalar type = Scalar::F32;
  Shape shape;
  std::optional<Tensor> contents;  // At the start. Without them it is undefined.
  bool read_only = false;
  bool result = false;  // It is read back at the end, and must be wholly defined by then.

  size_t bytes() const { return element_count(shape) * format_of(type).bytes; }
};

// The address of each of a job's buffers.
using Addresses = std::span<const uint64_t>;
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
  Location location;  // The program's line, for findings that have no line in a file: generated PTX has no name.
};

// One run, as any device takes it: buffers, and calls in order.
struct Job {
  std::vector<Buffer> buffers;
  std::vector<KernelCall> calls;
  uint64_t choice_seed = 0;

  BufferId add(Buffer buffer);
};

struct JobResult {
  std::vector<Tensor> contents;  // By BufferId, for the buffers that are results. Empty if there are findings.
  std::vector<Finding> findings;
  std::set<std::string> choices;
};

// The finding for a result whose first undefined element is `element`.
Finding unwritten(const Buffer& buffer, int64_t element);

}  // namespace tpcheck
