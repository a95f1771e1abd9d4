#include "checkers/commands/kernel_function.h"

#include <mutex>

#include "device/target.h"
#include "kernels/cuda/user/buffers.h"
#include "program/case_source.h"

namespace tpcheck {
namespace {

class FunctionRun final : public Run {
 public:
  FunctionRun(const Program& program, const KernelFunction& kernel, const Case& input)
      : program_(program), kernel_(kernel), sizes_(input.sizes) {
    for (size_t dim = 0; dim < sizes_.size(); ++dim) arguments_.dims[program.dims[dim].name] = sizes_[dim];
    for (const TensorDecl& tensor : program.tensors) {
      if (tensor.is_result()) arguments_.results.push_back(tensor.name);
    }
    take(input.values);
  }

  RunResult step(const std::map<int, Tensor>& inputs, Detail) override {
    take(inputs);
    RunResult result;
    for (const auto& [index, values] :
         read_step(program_, sizes_, {"the kernel's return value", {kernel_(arguments_)}})) {
      result.values[program_.tensors[index].node] = values;
      if (program_.tensors[index].role == Role::State) take({{index, values}});
    }
    return result;
  }

 private:
  void take(const std::map<int, Tensor>& tensors) {
    for (const auto& [index, values] : tensors) {
      const TensorDecl& tensor = program_.tensors[index];
      if (tensor.role == Role::Scratch) continue;
      arguments_.tensors[tensor.name] = values.in_memory();
      if (tensor.strides && !tensor.blocks) arguments_.layouts[tensor.name] = cuda::layout_at(tensor, sizes_);
    }
  }

  const Program& program_;
  const KernelFunction& kernel_;
  Sizes sizes_;
  StepArguments arguments_;
};

class FunctionTarget final : public Target {
 public:
  FunctionTarget(const Program& program, KernelFunction kernel)
      : program_(program), kernel_([this, kernel = std::move(kernel)](const StepArguments& arguments) {
          const std::lock_guard lock(mutex_);
          return kernel(arguments);
        }) {}

  std::unique_ptr<Run> start(const Case& input) const override {
    return std::make_unique<FunctionRun>(program_, kernel_, input);
  }

 private:
  const Program& program_;
  std::mutex mutex_;
  KernelFunction kernel_;
};

}  // namespace

std::unique_ptr<Target> make_function_target(const Program& program, KernelFunction kernel) {
  return std::make_unique<FunctionTarget>(program, std::move(kernel));
}

}  // namespace tpcheck
