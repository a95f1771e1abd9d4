#include "tests/checkers/soundness/emulated.h"

#include <algorithm>

#include "checkers/rules/plan.h"
#include "tests/checkers/rules/emulator.h"

namespace tpcheck::test {
namespace {

class EmulatedRun final : public Run {
 public:
  EmulatedRun(const Program& program, Case input) : program_(program), now_(std::move(input)) {}

  RunResult step(const std::map<int, Tensor>& inputs, Detail) override {
    take_inputs(now_, inputs);
    const std::vector<Values> values = emulate(program_, now_, false, now_.choice_seed);
    const auto held = [&](NodeId id, Scalar type) {
      return Tensor::rounded(type, shape_at(program_.nodes[id].shape, now_.sizes), values[id]);
    };
    RunResult result;
    for (NodeId id = 0; id < std::ssize(values); ++id) {
      if (!values[id].empty()) result.values[id] = held(id, Scalar::F64);
    }
    for (int i = 0; i < std::ssize(program_.tensors); ++i) {
      const TensorDecl& tensor = program_.tensors[i];
      if (tensor.role == Role::State) now_.values[i] = held(tensor.node, tensor.type.type);
    }
    return result;
  }

 private:
  const Program& program_;
  Case now_;
};

class EmulatedTarget final : public Target {
 public:
  explicit EmulatedTarget(const Program& program) : program_(program) {}

  std::unique_ptr<Run> start(const Case& input) const override {
    return std::make_unique<EmulatedRun>(program_, input);
  }

 private:
  const Program& program_;
};

}  // namespace

std::unique_ptr<Target> make_emulator(const Program& program) { return std::make_unique<EmulatedTarget>(program); }

bool can_emulate(const Program& program) {
  return std::ranges::none_of(program.nodes, [](const Node& node) {
    return node.type == Scalar::I64 || (!is_float(node.type) && is_function(node, {op::Function::Power}));
  });
}

}  // namespace tpcheck::test
