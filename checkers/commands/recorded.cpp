#include "checkers/commands/recorded.h"

#include "checkers/commands/tally.h"
#include "checkers/fuzz/diagnosis.h"

namespace tpcheck {
namespace {

class Recording final : public Target {
 public:
  Recording(const Program& program, StepValues results) : program_(program), results_(std::move(results)) {}

  std::unique_ptr<Run> start(const Case&) const override { return std::make_unique<Replay>(*this); }

 private:
  struct Replay final : Run {
    explicit Replay(const Recording& recording) : recording(recording) {}

    RunResult step(const std::map<int, Tensor>&, Detail) override {
      RunResult result;
      for (const auto& [tensor, values] : recording.results_(taken++))
        result.values[recording.program_.tensors[tensor].node] = values;
      return result;
    }

    const Recording& recording;
    int64_t taken = 0;
  };

  const Program& program_;
  StepValues results_;
};

}  // namespace

void judge_recorded(const Program& program, Case input, StepValues results, const Scrutiny& scrutiny,
                    const std::string& target, Invocation& invocation, ProgramReport& report) {
  const Recording recording(program, std::move(results));
  const Plan plan(program, Kernels::Any);
  Tally tally(plan, target, invocation, report, [&](Exhibit& exhibit) {
    diagnose({plan, recording, invocation.options.parsing}, exhibit.trial.input, exhibit);
  });
  tally.add(assess(plan, recording, std::move(input), scrutiny));
  tally.finish({.measures = scrutiny.is_measured});
}

}  // namespace tpcheck
