#include "kernels/cuda/user/all_steps.h"

#include <fmt/core.h>

#include <algorithm>

namespace tpcheck::cuda {
namespace {

constexpr double kMostBytes = 0x1p31;

// A buffer with a leading axis of steps has the offset once, and then a period for each step.
struct Stacking {
  size_t lead = 0;
  size_t period = 0;
};

Stacking stacking_of(const Buffer& buffer) {
  const auto lead = static_cast<size_t>(buffer.layout ? buffer.layout->offset * buffer.layout->unit_bytes : 0);
  return {lead, buffer.bytes() - lead};
}

Buffer stacked(Buffer buffer, int64_t steps) {
  const auto [lead, period] = stacking_of(buffer);
  if (static_cast<double>(period) * static_cast<double>(steps) > kMostBytes)
    throw Unsupported(buffer.location, fmt::format("{} steps of `{}` are more than a run can hold; pass smaller sizes "
                                                   "with --dim",
                                                   steps, buffer.name));
  const std::vector<ByteRange> gaps = buffer.gaps;
  for (int64_t step = 1; step < steps; ++step) {
    for (const ByteRange& gap : gaps) {
      if (gap.end > lead) buffer.gaps.push_back({gap.begin + step * period, gap.end + step * period});
    }
  }
  if (buffer.layout) {
    buffer.layout->shape.insert(buffer.layout->shape.begin(), steps);
    buffer.layout->steps.insert(buffer.layout->steps.begin(), static_cast<int64_t>(period) / buffer.layout->unit_bytes);
    buffer.shape = {static_cast<int64_t>(lead + steps * period) / format_of(buffer.type).bytes};
  } else {
    buffer.shape.insert(buffer.shape.begin(), steps);
  }
  // Scratch starts with its data at every step, and each step's input is uploaded over this.
  if (buffer.contents) {
    const std::span<const std::byte> one = buffer.contents->bytes();
    std::vector<std::byte> bytes(one.begin(), one.end());
    for (int64_t step = 1; step < steps; ++step)
      bytes.insert(bytes.end(), one.begin() + static_cast<ptrdiff_t>(lead), one.end());
    buffer.contents = Tensor(buffer.type, buffer.shape, std::move(bytes));
  }
  return buffer;
}

class AllSteps final : public Execution {
 public:
  AllSteps(const Program& program, const Schedule& schedule, const Case& input, const Device& device)
      : schedule_(schedule), input_(input), steps_(program.steps.value().integer(input.sizes)), job_(schedule.job) {
    for (Buffer& buffer : job_.buffers) buffer.traced = false;
    for (const BufferId id : schedule.of_each_step) job_.buffers[id] = stacked(job_.buffers[id], steps_);
    job_.calls.clear();
    for (size_t first = 0, end = 0; first < schedule.job.calls.size(); first = end) {
      const bool is_once = schedule.calls_of_all_steps.contains(first);
      for (end = first + 1; !is_once && end < schedule.job.calls.size() && !schedule.calls_of_all_steps.contains(end);)
        ++end;
      for (int64_t step = 0; step < (is_once ? 1 : steps_); ++step) {
        for (size_t call = first; call < end; ++call) add_call(call, step);
      }
    }
    execution_ = device.start(job_);
  }

  StepResult step(const StepRequest& request) override {
    const int64_t place = step_++ % steps_;
    StepResult result;
    if (place == 0) {
      result = execution_->step(request_for_all(request));
      contents_ = std::exchange(result.contents, {});
      instructions_ = result.instructions;
      for (CallTouches& touches : result.touches) touches.call = origins_[touches.call].first;
      std::erase_if(result.touches,
                    [&, index = 0](const CallTouches&) mutable { return origins_[index++].second > 0; });
    }
    result.instructions = instructions_;
    for (const auto& [id, all] : contents_) {
      const Buffer& buffer = schedule_.job.buffers[id];
      if (!schedule_.of_each_step.contains(id)) {
        if (place + 1 == steps_) result.contents[id] = all;
        continue;
      }
      result.contents[id] =
          Tensor(buffer.type, buffer.shape, all.bytes().subspan(place * stacking_of(buffer).period, buffer.bytes()),
                 std::make_shared<const Tensor>(all));
    }
    return result;
  }

  void inspect(ptx::Inspection& inspection) override { execution_->inspect(inspection); }

 private:
  // A launch of one step gets that step's part of each buffer.
  void add_call(size_t index, int64_t step) {
    origins_.emplace_back(index, step);
    KernelCall& call = job_.calls.emplace_back(schedule_.job.calls[index]);
    call.arguments = [this, index, step](Addresses addresses) {
      std::vector<uint64_t> moved(addresses.buffers.begin(), addresses.buffers.end());
      for (const BufferId id : schedule_.of_each_step)
        moved[id] += step * stacking_of(schedule_.job.buffers[id]).period;
      return schedule_.job.calls[index].arguments({moved, addresses.step});
    };
  }

  StepRequest request_for_all(const StepRequest& first) const {
    std::map<BufferId, std::vector<std::byte>> stacks;
    StepRequest one = first;
    for (int64_t place = 0; place < steps_; ++place) {
      if (const int64_t step = step_ - 1 + place; place > 0 && step < input_.steps) {
        const std::map<int, Tensor> inputs = input_.inputs_at(step);
        for (const Schedule::Feed& feed : schedule_.feeds) {
          if (const auto found = inputs.find(feed.tensor); found != inputs.end()) feed.give(found->second, one);
        }
      }
      for (const auto& [id, tensor] : one.uploads) {
        if (!schedule_.of_each_step.contains(id)) continue;
        const auto part = tensor.bytes().subspan(place == 0 ? 0 : stacking_of(schedule_.job.buffers[id]).lead);
        stacks[id].insert(stacks[id].end(), part.begin(), part.end());
      }
    }
    StepRequest all = first;
    for (auto& [id, bytes] : stacks)
      all.uploads[id] = Tensor(job_.buffers[id].type, job_.buffers[id].shape, std::move(bytes));
    for (const auto& entry : schedule_.nodes) all.wanted.insert(entry.second.buffer);
    return all;
  }

  const Schedule& schedule_;
  Case input_;
  int64_t steps_;
  Job job_;
  std::vector<std::pair<size_t, int64_t>> origins_;  // Of each of its calls: the schedule's, and the step.
  std::unique_ptr<Execution> execution_;
  std::map<BufferId, Tensor> contents_;
  uint64_t instructions_ = 0;
  int64_t step_ = 0;
};

}  // namespace

std::unique_ptr<Execution> start_all_steps(const Program& program, const Schedule& schedule, const Case& input,
                                           const Device& device) {
  return std::make_unique<AllSteps>(program, schedule, input, device);
}

}  // namespace tpcheck::cuda
