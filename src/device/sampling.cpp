#include "device/sampling.h"

#include <algorithm>

#include "program/axes.h"

namespace tpcheck {
namespace {

// With the last axis in bytes.
Shape in_bytes(Shape shape, Scalar type) {
  if (shape.empty()) shape = {1};
  shape.back() *= format_of(type).bytes;
  return shape;
}

// Without contents it leaves the zeros.
ptx::SparseMemory::Filler repeating(const Buffer& buffer, const std::optional<Tensor>& contents) {
  if (!contents) return [](uint64_t, std::span<std::byte>) {};
  return [far = in_bytes(buffer.shape, buffer.type), near = in_bytes(contents->shape(), buffer.type),
          contents = *contents](uint64_t offset, std::span<std::byte> bytes) {
    for (auto at = static_cast<int64_t>(offset); !bytes.empty();) {
      const int64_t column = at % far.back();
      const int64_t count = std::min({std::ssize(bytes), far.back() - column, near.back() - column % near.back()});
      std::copy_n(&contents.bytes()[folded(at, far, near)], count, bytes.begin());
      bytes = bytes.subspan(count);
      at += count;
    }
  };
}

}  // namespace

Sample sample_job(const Job& job, const StepRequest& request, ptx::Architecture architecture, uint64_t budget) {
  ptx::Machine machine(architecture, job.choice_seed);
  machine.set_budget(budget);
  std::vector<uint64_t> addresses;
  std::map<uint64_t, BufferId> ids;
  std::vector<std::shared_ptr<ptx::SparseMemory>> memories;
  for (BufferId id = 0; id < std::ssize(job.buffers); ++id) {
    const Buffer& buffer = job.buffers[id];
    const auto upload = request.uploads.find(id);
    memories.push_back(std::make_shared<ptx::SparseMemory>(
        repeating(buffer, upload != request.uploads.end() ? upload->second : buffer.contents)));
    addresses.push_back(machine.add_sparse(buffer.name, buffer.bytes(), !buffer.read_only, memories.back()));
    ids[addresses.back()] = id;
  }

  Sample sample;
  std::set<uint64_t> partial;  // The buffers that a call has written, and so only in part.
  for (size_t index = 0; index < job.calls.size(); ++index) {
    const KernelCall& call = job.calls[index];
    std::vector<Finding> findings =
        machine.launch(*call.module, call.kernel, call.shape, arguments_of(job, index, {addresses, 0}, request));
    const ptx::Touches& touches = machine.touches();
    std::vector<uint64_t> fresh;
    for (const uint64_t address : touches.writes) {
      sample.results.erase(ids.at(address));
      if (partial.insert(address).second) fresh.push_back(address);
    }
    const auto is_partial = [&](uint64_t address) { return partial.contains(address); };
    // Missing integers may be offsets or counts, and would lead a right kernel astray.
    const auto misleads = [&](uint64_t address) {
      const Buffer& buffer = job.buffers[ids.at(address)];
      return is_partial(address) && !is_float(buffer.type) && !buffer.encoded;
    };
    if (!findings.empty()) {
      Finding& fault = sample.fault.emplace(std::move(findings[0]));
      if (fault.source.file.empty() || fault.source.line == 0) fault.source = call.location;
      if (fault.kind != FindingKind::OutOfBounds || std::ranges::any_of(touches.reads, misleads))
        fault.kind = FindingKind::Unsupported;
      return sample;
    }
    if (std::ranges::any_of(touches.reads, is_partial)) continue;
    for (const uint64_t address : fresh) sample.results[ids.at(address)] = memories[ids.at(address)];
  }
  return sample;
}

}  // namespace tpcheck
