#include "kernels/cuda/target.h"

#include <optional>
#include <utility>

#include "kernels/cuda/builtin/builtin.h"
#include "kernels/cuda/user/launches.h"

namespace tpcheck {
namespace {

class CudaTarget final : public Target {
 public:
  CudaTarget(const Program& program, std::string name, std::unique_ptr<Device> device)
      : program_(program), name_(std::move(name)), device_(std::move(device)) {
    if (!program.launches.empty()) launches_.emplace(program, device_->properties());
  }

  std::unique_ptr<Run> start(const Case& input) const override { return std::make_unique<Steps>(*this, input); }

  struct Steps final : Run {
    Steps(const CudaTarget& target, Case input) : target(target), input(std::move(input)) {}
    RunResult step(const std::map<int, Tensor>& inputs, Detail) override {
      for (const auto& [tensor, values] : inputs) input.values[tensor] = values;
      RunResult result = target.run_once(input);
      for (int i = 0; i < std::ssize(target.program_.tensors) && result.findings.empty(); ++i) {
        const TensorDecl& tensor = target.program_.tensors[i];
        if (tensor.role == Role::State) input.values[i] = result.values.at(tensor.node);
      }
      return result;
    }
    const CudaTarget& target;
    Case input;
  };

  RunResult run_once(const Case& input) const {
    const cuda::Schedule schedule = launches_ ? launches_->schedule(input) : cuda::schedule_builtin(program_, input);
    JobResult done = device_->run(schedule.job);

    RunResult result = {.findings = std::move(done.findings), .choices = std::move(done.choices)};
    for (Finding& finding : result.findings) finding.target = name_;
    if (!result.findings.empty()) return result;
    for (const auto& [node, placement] : schedule.nodes) {
      const Buffer& buffer = schedule.job.buffers[placement.buffer];
      result.values[node] =
          (buffer.result ? done.contents[placement.buffer] : *buffer.contents).reshaped(placement.shape);
    }
    return result;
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
