#include "kernels/cuda/user/far_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "data/rearranged.h"
#include "device/sampling.h"
#include "kernels/cuda/user/waivers.h"
#include "program/axes.h"
#include "program/values.h"
#include "ptx/memory.h"

namespace tpcheck::cuda {
namespace {

using Written = ptx::SparseMemory::Written;

// An offset that wraps alike in reading and in writing gives right values in the wrong place. A block of the last half
// then writes where one of the first half does, and nothing writes the buffer's end.
std::optional<Finding> wrapped_write(const Buffer& buffer, std::vector<Written> written) {
  if (buffer.layout) return std::nullopt;
  const auto reaches_end = [&](const Written& part) { return part.end == buffer.bytes(); };
  if (written.empty() || buffer.bytes() <= UINT32_MAX || std::ranges::any_of(written, reaches_end)) return std::nullopt;
  const uint64_t middle = std::ranges::max(written, {}, &Written::block).block / 2;
  std::ranges::sort(written, {}, &Written::begin);
  std::array<Written, 2> farthest{};  // Of each half, so far.
  for (const Written& part : written) {
    const bool is_late = part.block > middle;
    if (const Written& other = farthest[!is_late]; part.begin < other.end) {
      const auto element = static_cast<int64_t>(part.begin / format_of(buffer.type).bytes);
      return Finding{.kind = FindingKind::Race,
                     .message = fmt::format("blocks {} and {} both write {}, and the last blocks do not write its end",
                                            std::min(part.block, other.block), std::max(part.block, other.block),
                                            element_name(buffer.name, buffer.shape, element)),
                     .source = buffer.location,
                     .tensor = buffer.name};
    }
    if (part.end > farthest[is_late].end) farthest[is_late] = part;
  }
  return std::nullopt;
}

// `near`, with each value that the blocks wrote and that differs from the one it repeats.
Tensor with_far_values(const Tensor& near, const Schedule::Placement& far, ptx::SparseMemory& memory) {
  const int width = format_of(near.type()).bytes;
  std::vector<std::byte> bytes(near.bytes().begin(), near.bytes().end());
  for (const Written& part : memory.written()) {
    for (uint64_t offset = (part.begin + width - 1) / width * width; offset + width <= part.end; offset += width) {
      const auto at = static_cast<int64_t>(offset);
      const std::optional<int64_t> element = far.layout ? far.layout->index_at(at) : at / width;
      if (!element) continue;
      const int64_t index = folded(*element, far.shape, near.shape());
      const uint32_t place = memory.place(offset);
      uint64_t bits = 0;
      std::memcpy(&bits, memory.data() + place, width);
      const bool is_defined = memory.shadow() == nullptr || memory.shadow()[place] == ptx::kDefined;
      if (is_defined && bits != near.bits(index)) store_bits(&bytes[index * width], width, bits);
    }
  }
  return {near.type(), near.shape(), std::move(bytes)};
}

class FarRun final : public Run {
 public:
  FarRun(const Program& program, const UserLaunches& launches, const Device::Properties& device, Case input,
         std::unique_ptr<Run> near)
      : program_(program), launches_(launches), device_(device), input_(std::move(input)), near_(std::move(near)) {}

  RunResult step(const std::map<int, Tensor>& inputs, Detail detail) override {
    RunResult result = near_->step(inputs, detail);
    if (!result.findings.empty() || std::exchange(has_started_, true)) return result;
    try {
      if (runs_steps_at_once(program_, input_.sizes) || runs_steps_at_once(program_, *input_.far_sizes))
        throw Unsupported({}, "a launch takes all steps");
      add_sample(result);
      if (!device_.is_executor) {
        if (!result.far_remark.empty()) result.far_remark += "; ";
        result.far_remark += "the executor ran those blocks, since a GPU cannot run a part of a launch";
      }
    } catch (const LocatedError& error) {
      result.far_remark = fmt::format("the kernels were not run: {}", error.what());
    }
    if (!result.findings.empty()) result.values.clear();
    return result;
  }

  void inspect(ptx::Inspection& inspection) override { near_->inspect(inspection); }

 private:
  // An integer whose range grows with a dim is most likely an index, so it moves up by whole periods of its range, as
  // far as it can.
  void move_into_ranges(Case& far) const {
    for (auto& [index, values] : far.values) {
      const TensorDecl& tensor = program_.tensors[index];
      const Range from = value_range(tensor, box_of(input_.sizes));
      const Range to = value_range(tensor, box_of(far.sizes));
      if (from.lo == to.lo && from.hi == to.hi) continue;
      if (tensor.blocks || !tensor.varies() || std::ranges::any_of(program_.tensors, &TensorDecl::is_structured))
        throw Unsupported({}, fmt::format("the range of {} changes with the sizes", tensor.name));
      const double period = from.hi - from.lo + 1;
      const bool is_index = !is_float(values.type());
      values = mapped(values, [&](double x) {
        return std::clamp(x + (is_index ? std::floor((to.hi - x) / period) * period : 0), to.lo, to.hi);
      });
    }
  }

  void require_repeatable(const std::vector<bool>& repeats, const Schedule& schedule) const {
    for (const TensorDecl& tensor : program_.tensors) {
      if (tensor.is_structured() && !repeats[tensor.definition])
        throw Unsupported({}, fmt::format("the values of {} do not repeat", tensor.name));
    }
    // Their scales follow all their codes.
    for (const Activation& activation : schedule.activations) {
      const TensorDecl& tensor = program_.tensors[activation.tensor];
      if (input_.values.contains(activation.tensor) && std::holds_alternative<ScaledCodes>(activation.encoding) &&
          input_.values.at(activation.tensor).size() != element_count(activation.shape))
        throw Unsupported({}, fmt::format("the bytes of quant({}) do not repeat", tensor.name));
    }
  }

  void add_sample(RunResult& result) const {
    Case far = input_;
    far.sizes = *input_.far_sizes;
    move_into_ranges(far);
    Schedule schedule = launches_.schedule(far, true);
    schedule.job.waivers = waivers_of(program_, result.waivers);
    const std::vector<bool> repeats = repeating_nodes(program_, input_.sizes, far.sizes);
    require_repeatable(repeats, schedule);
    StepRequest request;
    for (const Schedule::Feed& feed : schedule.feeds) feed.give(far.values.at(feed.tensor), request);
    const Sample sample = sample_job(schedule.job, request, device_.architecture);
    if (sample.fault && sample.fault->kind == FindingKind::Unsupported) throw Unsupported({}, sample.fault->message);
    if (sample.fault) return result.findings.push_back(*sample.fault);

    // Other launches may run at the far sizes, so the outputs are judged from the inputs alone.
    std::erase_if(result.values, [&](const auto& entry) {
      const TensorDecl* tensor = program_.tensor_at(entry.first);
      return tensor == nullptr || !tensor->is_result();
    });
    for (const TensorDecl& tensor : program_.tensors) {
      if (tensor.role != Role::Output) continue;
      const Schedule::Placement& placement = schedule.nodes.at(tensor.node);
      const auto written = sample.results.find(placement.buffer);
      if (written == sample.results.end() || !repeats[tensor.node] || tensor.blocks)
        result.far_remark =
            fmt::format("the values of {} were not judged, so an unsigned wrap in a read would be missed", tensor.name);
      if (written == sample.results.end()) continue;
      if (auto finding = wrapped_write(schedule.job.buffers[placement.buffer], written->second->written()))
        return result.findings.push_back(std::move(*finding));
      if (repeats[tensor.node] && !tensor.blocks)
        result.values[tensor.node] = with_far_values(result.values.at(tensor.node), placement, *written->second);
    }
  }

  const Program& program_;
  const UserLaunches& launches_;
  Device::Properties device_;
  Case input_;
  std::unique_ptr<Run> near_;
  bool has_started_ = false;
};

}  // namespace

std::unique_ptr<Run> far_run(const Program& program, const UserLaunches& launches, const Device::Properties& device,
                             const Case& input, std::unique_ptr<Run> near) {
  return std::make_unique<FarRun>(program, launches, device, input, std::move(near));
}

}  // namespace tpcheck::cuda
