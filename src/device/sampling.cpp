#include "device/sampling.h"

#include <algorithm>

#include "program/axes.h"

namespace tpcheck {
namespace {

// For one block, in the executor's units: about a second.
constexpr uint64_t kBudget = 1 << 25;
constexpr int64_t kFarBefore = 1 << 30;

// With the last axis in bytes.
Shape in_bytes(Shape shape, Scalar type) {
  if (shape.empty()) shape = {1};
  shape.back() *= format_of(type).bytes;
  return shape;
}

// The contents are packed.
ptx::SparseMemory::Filler repeating(const Layout& layout, const Tensor& contents) {
  Shape far = layout.shape.empty() ? Shape{1} : layout.shape;
  far.back() *= layout.unit_bytes;
  return [layout, far, near = in_bytes(contents.shape(), contents.type()), contents](uint64_t offset,
                                                                                     std::span<std::byte> bytes) {
    for (auto at = static_cast<int64_t>(offset); !bytes.empty();) {
      const int64_t within = at % layout.unit_bytes;
      const int64_t count = std::min(std::ssize(bytes), layout.unit_bytes - within);
      if (const std::optional<int64_t> index = layout.index_at(at)) {
        std::copy_n(&contents.bytes()[folded(*index * layout.unit_bytes + within, far, near)], count, bytes.begin());
      } else {
        std::fill_n(bytes.begin(), count, Layout::kGapByte);
      }
      bytes = bytes.subspan(count);
      at += count;
    }
  };
}

ptx::SparseMemory::Filler repeating(const Buffer& buffer, const Tensor& contents) {
  if (buffer.layout) return repeating(*buffer.layout, contents);
  return [far = in_bytes(buffer.shape, buffer.type), near = in_bytes(contents.shape(), buffer.type), contents](
             uint64_t offset, std::span<std::byte> bytes) {
    for (auto at = static_cast<int64_t>(offset); !bytes.empty();) {
      const int64_t column = at % far.back();
      const int64_t count = std::min({std::ssize(bytes), far.back() - column, near.back() - column % near.back()});
      std::copy_n(&contents.bytes()[folded(at, far, near)], count, bytes.begin());
      bytes = bytes.subspan(count);
      at += count;
    }
  };
}

// What the missing blocks would have written is undefined, so that all that is computed from it is too. Without
// `tracks_missing` it is zero instead, and nothing that is computed from it can be judged.
class Sampler {
 public:
  Sampler(const Job& job, const StepRequest& request, ptx::Architecture architecture, bool tracks_missing)
      : job_(job), request_(request), machine_(architecture, job.choice_seed) {
    machine_.set_budget(kBudget);
    machine_.waive(job.waivers);
    for (BufferId id = 0; id < std::ssize(job.buffers); ++id) {
      const Buffer& buffer = job.buffers[id];
      const auto upload = request.uploads.find(id);
      const std::optional<Tensor> contents = upload != request.uploads.end() ? upload->second : buffer.contents;
      ptx::SparseMemory::Filler fill;
      if (contents) fill = repeating(buffer, *contents);
      if (!contents && !tracks_missing) fill = [](uint64_t, std::span<std::byte>) {};
      const auto memory = std::make_shared<ptx::SparseMemory>(fill);
      addresses_.push_back(machine_.add_sparse(buffer.name, buffer.bytes(), !buffer.read_only, memory));
      buffers_[addresses_.back()] = {id, memory, fill != nullptr};
    }
  }

  Sample run() {
    for (size_t call = 0; call < job_.calls.size() && !sample_.fault; ++call) launch(call);
    return sample_;
  }

 private:
  struct Held {
    BufferId id;
    std::shared_ptr<ptx::SparseMemory> memory;
    bool is_filled;         // Bytes that the missing blocks would write seem defined.
    bool is_stale = false;  // Some defined bytes are not what a whole run would leave.
  };

  void launch(size_t index) {
    const KernelCall& call = job_.calls[index];
    const std::vector<Finding> findings =
        machine_.launch(*call.module, call.kernel, call.shape, arguments_of(job_, index, {addresses_, 0}, request_));
    const ptx::Touches& touches = machine_.touches();
    has_stale_variables_ |= touches.wrote_variables;
    const auto misleads = [&](uint64_t address) {
      return buffers_.at(address).is_stale || std::ranges::binary_search(touches.writes, address);
    };
    const bool was_misled =
        (has_stale_variables_ && touches.read_variables) || std::ranges::any_of(touches.reads, misleads);
    if (!findings.empty()) return note_fault(findings[0], call, was_misled);
    for (const uint64_t address : touches.writes) {
      Held& buffer = buffers_.at(address);
      const bool is_only_writer = written_.insert(address).second;
      sample_.results.erase(buffer.id);
      if (is_only_writer && !was_misled) sample_.results[buffer.id] = buffer.memory;
      buffer.is_stale = was_misled || buffer.is_filled || !is_only_writer;
    }
  }

  // Stale values may lead a right kernel out of a buffer, but not as far as a wrap does.
  void note_fault(const Finding& finding, const KernelCall& call, bool was_misled) {
    Finding& fault = sample_.fault.emplace(finding);
    call.locate(fault);
    const bool has_wrapped = std::ranges::any_of(
        buffers_, [](const auto& entry) { return entry.second.memory->stray_offset < -kFarBefore; });
    const bool is_certain = fault.kind == FindingKind::OutOfBounds && (!was_misled || has_wrapped);
    if (!is_certain && fault.kind != FindingKind::Uninitialized) fault.kind = FindingKind::Unsupported;
  }

  const Job& job_;
  const StepRequest& request_;
  ptx::Machine machine_;
  std::vector<uint64_t> addresses_;
  std::map<uint64_t, Held> buffers_;  // By address.
  std::set<uint64_t> written_;
  bool has_stale_variables_ = false;
  Sample sample_;
};

}  // namespace

Sample sample_job(const Job& job, const StepRequest& request, ptx::Architecture architecture) {
  const auto needs_missing = [](const Sample& sample) {
    return sample.fault && sample.fault->kind == FindingKind::Uninitialized;
  };
  Sample sample = Sampler(job, request, architecture, true).run();
  if (needs_missing(sample)) sample = Sampler(job, request, architecture, false).run();
  if (needs_missing(sample)) sample.fault->kind = FindingKind::Unsupported;
  return sample;
}

}  // namespace tpcheck
