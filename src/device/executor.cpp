#include <algorithm>

#include "core/byte_array.h"
#include "device/device.h"

namespace tpcheck {
namespace {

class MachineExecution final : public Execution {
 public:
  MachineExecution(const Job& job, ptx::Architecture architecture)
      : job_(job), machine_(architecture, job.choice_seed), progress_(job.buffers.size(), Progress::Empty) {
    machine_.waive(job.waivers);
    addresses_.reserve(job.buffers.size());
    for (const Buffer& buffer : job.buffers) {
      addresses_.push_back(allocate(buffer));
      if (buffer.poisoned_gaps) poison(buffer.gaps);
      if (buffer.traced) machine_.trace(addresses_.back());
    }
  }

  StepResult step(const StepRequest& request) override {
    if (step_ > 0) leave_last_step();
    for (const auto& [id, tensor] : request.uploads) upload(id, tensor);

    StepResult result;
    result.touches.reserve(job_.calls.size());
    for (size_t call = 0; call < job_.calls.size() && result.findings.empty(); ++call) {
      if (step_ == 0 || !job_.calls[call].first_step_only) launch(call, request, result);
    }
    ++step_;
    result.choices = machine_.choices();
    result.instructions = machine_.warp_instructions();
    if (result.findings.empty()) result.findings = check_results();
    if (!result.findings.empty()) return result;

    for (const BufferId id : request.wanted) {
      if (stayed_empty(id)) continue;
      const auto copy = std::make_shared<const ByteArray>(machine_.contents(addresses_[id]));
      result.contents[id] = Tensor(job_.buffers[id].type, job_.buffers[id].shape, copy->view(), copy);
    }
    return result;
  }

  void inspect(ptx::Inspection& inspection) override { machine_.inspect(inspection); }

 private:
  enum class Progress : uint8_t { Empty, Written, Whole };

  uint64_t allocate(const Buffer& buffer) {
    if (!buffer.contents) {
      const uint64_t address = machine_.add_undefined(buffer.name, buffer.bytes());
      // A kernel may spill a tile's undefined padding to scratch.
      if (!buffer.result) machine_.allow_undefined_stores(address);
      return address;
    }
    TPCHECK_ASSERT(buffer.contents->bytes().size() == buffer.bytes());
    if (buffer.read_only) return machine_.add_read_only(buffer.name, buffer.contents->bytes());
    return machine_.add_initialized(buffer.name, buffer.contents->bytes());
  }

  // In the latest buffer.
  void poison(const std::vector<ByteRange>& gaps) {
    std::vector<std::pair<size_t, size_t>> ranges;
    ranges.reserve(gaps.size());
    for (const ByteRange& gap : gaps) ranges.emplace_back(gap.begin, gap.end);
    machine_.add_gaps(addresses_.back(), ranges);
  }

  void leave_last_step() {
    machine_.set_step(step_);
    for (const Job::Carry& carry : job_.carries) machine_.swap_contents(addresses_[carry.from], addresses_[carry.to]);
    for (size_t id = 0; id < job_.buffers.size(); ++id) {
      if (!job_.buffers[id].is_forgotten_each_step()) continue;
      machine_.forget(addresses_[id]);
      progress_[id] = Progress::Empty;
    }
  }

  void upload(BufferId id, const Tensor& tensor) {
    if (job_.buffers[id].read_only) {
      machine_.view(addresses_[id], (viewed_[id] = tensor).bytes());
    } else if (job_.buffers[id].contents) {
      machine_.fill(addresses_[id], tensor.bytes());
    } else {
      machine_.fill_until_written(addresses_[id], tensor.bytes());
      progress_[id] = Progress::Whole;
    }
  }

  // The machine's addresses ascend.
  BufferId buffer_at(uint64_t address) const {
    return static_cast<BufferId>(std::ranges::lower_bound(addresses_, address) - addresses_.begin());
  }

  CallTouches touches_of(size_t call) const {
    const ptx::Touches& seen = machine_.touches();
    CallTouches touches = {call};
    for (const uint64_t address : seen.reads) touches.reads.push_back(buffer_at(address));
    for (const uint64_t address : seen.writes) touches.writes.push_back(buffer_at(address));
    for (const auto& [address, marks] : seen.traces) {
      const bool wrote = std::ranges::binary_search(seen.writes, address);
      const std::span<const std::byte> contents = wrote ? machine_.contents(address) : std::span<const std::byte>();
      touches.traces[buffer_at(address)] = {marks, {contents.begin(), contents.end()}};
    }
    return touches;
  }

  void launch(size_t index, const StepRequest& request, StepResult& result) {
    const KernelCall& call = job_.calls[index];
    result.findings =
        machine_.launch(*call.module, call.kernel, call.shape, arguments_of(job_, index, {addresses_, step_}, request));
    for (Finding& finding : result.findings) call.locate(finding);
    result.touches.push_back(touches_of(index));
    for (const BufferId id : result.touches.back().writes) progress_[id] = Progress::Written;
  }

  bool stayed_empty(BufferId id) const { return job_.buffers[id].may_stay_empty && progress_[id] == Progress::Empty; }

  std::vector<Finding> check_results() {
    std::vector<Finding> findings;
    for (BufferId id = 0; id < std::ssize(job_.buffers); ++id) {
      if (!job_.buffers[id].result || progress_[id] == Progress::Whole || stayed_empty(id)) continue;
      const auto first_undefined = [&](size_t from) { return machine_.first_unwritten(addresses_[id], from); };
      if (auto finding = find_unwritten(job_.buffers[id], first_undefined)) findings.push_back(std::move(*finding));
      progress_[id] = Progress::Whole;
    }
    return findings;
  }

  const Job& job_;
  ptx::Machine machine_;
  std::vector<uint64_t> addresses_;
  std::vector<Progress> progress_;
  std::map<BufferId, Tensor> viewed_;  // Keeps uploads alive.
  uint64_t step_ = 0;
};

class Executor final : public Device {
 public:
  explicit Executor(ptx::Architecture architecture) : architecture_(architecture) {}

  Properties properties() const override { return {architecture_, ptx::max_shared_bytes(architecture_), true}; }

  std::unique_ptr<Execution> start(const Job& job) const override {
    return std::make_unique<MachineExecution>(job, architecture_);
  }

 private:
  ptx::Architecture architecture_;
};

}  // namespace

std::unique_ptr<Device> make_executor(ptx::Architecture architecture) {
  return std::make_unique<Executor>(architecture);
}

}  // namespace tpcheck
