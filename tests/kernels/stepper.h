#pragma once

#include "tests/kernels/trial.h"

namespace tpcheck::test {

// A run of a program at its largest sizes, step by step. The target "gpu" is the mock driver.
class Stepper {
 public:
  explicit Stepper(const std::string& text, const TrialOptions& options = {})
      : program(parse_program(text, options.path)),
        input_(data_case(program, program.largest_sizes(), 1)),
        target_(options.target == "gpu" ? make_cuda_target(program, "gpu", open_gpu(TPCHECK_MOCK_DRIVER))
                                        : make_cuda_target(program, options.target)) {
    for (const auto& [name, tensor] : options.inputs) input_.values.at(index_of(name)) = tensor;
    input_.choice_seed = options.choice_seed;
    run_ = target_->start(input_);
  }

  // Returns whether nothing was found.
  bool step(Detail detail = Detail::Everything) {
    std::map<int, Tensor> inputs;
    if (steps_++ > 0) inputs = input_.inputs_at(steps_ - 1);
    for (const auto& [index, tensor] : inputs) input_.values[index] = tensor;
    for (auto& [index, tensor] : input_.values) {
      if (steps_ > 1 && program.tensors[index].role == Role::State)
        tensor = result.values.at(program.tensors[index].node);
    }
    result = run_->step(inputs, detail);
    return result.findings.empty();
  }

  // The first finding of up to this many steps, as "KIND at LINE in step N: MESSAGE".
  std::string first_finding(int steps) {
    while (steps_ < steps) {
      if (step()) continue;
      const Finding& finding = result.findings[0];
      return fmt::format("{} at {} in step {}: {}", name_of(finding.kind), finding.source.line, steps_,
                         finding.message);
    }
    return "none";
  }

  // An input, a param or a state, at the start of the last step.
  const Tensor& before(const std::string& name) const { return input_.values.at(index_of(name)); }
  const Tensor& after(const std::string& name) const {
    if (!result.findings.empty()) FAIL(to_string(result.findings[0].source) << ": " << result.findings[0].message);
    return result.values.at(program.tensors[index_of(name)].node);
  }

  // Of the last step, each as "KERNEL: READS -> WRITES".
  std::vector<std::string> touches() const {
    std::vector<std::string> lines;
    lines.reserve(result.touches.size());
    for (const LaunchTouches& launch : result.touches) {
      lines.push_back(
          fmt::format("{}: {} -> {}", launch.kernel, fmt::join(launch.reads, " "), fmt::join(launch.writes, " ")));
    }
    return lines;
  }

  Program program;
  RunResult result;

 private:
  int index_of(const std::string& name) const { return program.find_tensor(name).value(); }

  Case input_;
  std::unique_ptr<Target> target_;
  std::unique_ptr<Run> run_;
  int steps_ = 0;
};

// `combine` of the elements at each index.
template <class Combine>
std::vector<double> zipped(const Tensor& a, const Tensor& b, Combine combine) {
  std::vector<double> values(a.size());
  for (int64_t i = 0; i < a.size(); ++i) values[i] = combine(a.value(i), b.value(i));
  return values;
}

}  // namespace tpcheck::test
