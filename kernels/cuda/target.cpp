#include "kernels/cuda/target.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/cuda/builtin/builtin.h"
#include "kernels/cuda/user/all_steps.h"
#include "kernels/cuda/user/far_run.h"
#include "kernels/cuda/user/freshness.h"
#include "kernels/cuda/user/launches.h"
#include "kernels/cuda/user/waivers.h"

namespace tpcheck {
namespace {

using cuda::Schedule;

class CudaRun final : public Run {
 public:
  CudaRun(const Program& program, const Device& device, std::string target, Schedule schedule, const Case& input)
      : program_(program),
        target_(std::move(target)),
        schedule_(with_waivers(std::move(schedule))),
        execution_(schedule_.calls_of_all_steps.empty() ? device.start(schedule_.job)
                                                        : cuda::start_all_steps(program, schedule_, input, device)),
        freshness_(program, schedule_) {
    for (const Schedule::Feed& feed : schedule_.feeds) given_[feed.tensor] = input.values.at(feed.tensor);
    for (const auto& [node, placement] : schedule_.nodes) all_nodes_.push_back(node);
    for (const int tensor : program.subjects()) {
      if (schedule_.nodes.contains(program.tensors[tensor].node))
        subject_nodes_.push_back(program.tensors[tensor].node);
    }
  }

  RunResult step(const std::map<int, Tensor>& inputs, Detail detail) override {
    const std::vector<NodeId>& nodes = detail == Detail::Everything ? all_nodes_ : subject_nodes_;
    const StepRequest request = request_for(inputs, nodes);
    StepResult done = execution_->step(request);

    RunResult result = {
        .findings = std::move(done.findings), .choices = std::move(done.choices), .instructions = done.instructions};
    result.waivers = waivers_;
    result.choices.insert(schedule_.choices.begin(), schedule_.choices.end());
    if (std::optional<Finding> stale =
            schedule_.calls_of_all_steps.empty() ? freshness_.step(done.touches) : std::nullopt) {
      std::erase_if(result.findings, [](const Finding& finding) { return finding.kind == FindingKind::Uninitialized; });
      result.findings.insert(result.findings.begin(), std::move(*stale));
    }
    for (Finding& finding : result.findings) finding.target = target_;
    if (detail == Detail::Everything) {
      for (const CallTouches& touches : done.touches) result.touches.push_back(named(touches));
    }
    if (!result.findings.empty()) return result;

    for (const NodeId node : nodes) {
      const Schedule::Placement& placement = schedule_.nodes.at(node);
      if (const Tensor* held = contents_of(placement.buffer, request, done))
        result.values[node] = placement.values(*held);
    }
    return result;
  }

  void inspect(ptx::Inspection& inspection) override { execution_->inspect(inspection); }

 private:
  Schedule with_waivers(Schedule schedule) {
    schedule.job.waivers = cuda::waivers_of(program_, waivers_);
    return schedule;
  }

  StepRequest request_for(const std::map<int, Tensor>& inputs, const std::vector<NodeId>& nodes) {
    for (const auto& [tensor, values] : inputs) {
      TPCHECK_ASSERT(program_.tensors[tensor].role == Role::Input);
      given_[tensor] = values;
    }
    StepRequest request;
    for (const Schedule::Feed& feed : schedule_.feeds) {
      if (!started_ || program_.tensors[feed.tensor].role == Role::Input) feed.give(given_.at(feed.tensor), request);
    }
    started_ = true;

    for (const NodeId node : nodes) {
      const BufferId buffer = schedule_.nodes.at(node).buffer;
      if (!schedule_.job.buffers[buffer].read_only) request.wanted.insert(buffer);
    }
    return request;
  }

  // Null for a buffer that stayed empty, and for a state within a launch of all steps.
  const Tensor* contents_of(BufferId id, const StepRequest& request, const StepResult& done) const {
    for (const std::map<BufferId, Tensor>* source : {&done.contents, &request.uploads}) {
      if (const auto found = source->find(id); found != source->end()) return &found->second;
    }
    const Buffer& buffer = schedule_.job.buffers[id];
    return buffer.contents && buffer.read_only ? &*buffer.contents : nullptr;
  }

  std::vector<std::string> names_of(const std::vector<BufferId>& ids) const {
    std::vector<std::string> names;
    for (const BufferId id : ids) {
      const Buffer& buffer = schedule_.job.buffers[id];
      if (!buffer.internal && std::ranges::count(names, buffer.name) == 0) names.push_back(buffer.name);
    }
    return names;
  }

  LaunchTouches named(const CallTouches& touches) const {
    const KernelCall& call = schedule_.job.calls[touches.call];
    return {call.title, call.location, names_of(touches.reads), names_of(touches.writes)};
  }

  const Program& program_;
  std::string target_;
  std::set<size_t> waivers_;
  Schedule schedule_;
  std::unique_ptr<Execution> execution_;
  cuda::Freshness freshness_;
  std::vector<NodeId> all_nodes_;
  std::vector<NodeId> subject_nodes_;
  std::map<int, Tensor> given_;  // The latest values of the tensors that have feeds.
  bool started_ = false;
};

class CudaTarget final : public Target {
 public:
  CudaTarget(const Program& program, std::string name, std::unique_ptr<Device> device)
      : program_(program), name_(std::move(name)), device_(std::move(device)) {
    if (program.has_launches()) launches_.emplace(program, device_->properties());
  }

  void prepare(std::span<const Sizes> all) const override {
    if (launches_) launches_->prepare(all);
  }

  std::unique_ptr<Run> start(const Case& input) const override {
    auto run = std::make_unique<CudaRun>(
        program_, *device_, name_, launches_ ? launches_->schedule(input) : cuda::schedule_builtin(program_, input),
        input);
    if (!input.far_sizes || !launches_) return run;
    return cuda::far_run(program_, *launches_, device_->properties(), input, std::move(run));
  }

 private:
  const Program& program_;
  std::string name_;
  std::unique_ptr<Device> device_;
  std::optional<cuda::UserLaunches> launches_;
};

}  // namespace

std::unique_ptr<Target> make_cuda_target(const Program& program, const std::string& name) {
  return make_cuda_target(program, name, open_device(name));
}

std::unique_ptr<Target> make_cuda_target(const Program& program, const std::string& name,
                                         std::unique_ptr<Device> device) {
  return std::make_unique<CudaTarget>(program, name, std::move(device));
}

}  // namespace tpcheck
