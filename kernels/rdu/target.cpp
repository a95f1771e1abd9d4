#include "kernels/rdu/target.h"

#include <fmt/core.h>

#include <algorithm>

#include "device/names.h"
#include "kernels/rdu/memory.h"

namespace tpcheck {
namespace {

using rdu::Schedule;

class RduRun final : public Run {
 public:
  RduRun(const Program& program, const Rdu& rdu, const std::vector<std::string>& names, const Case& input)
      : program_(program),
        names_(names),
        schedule_(program, rdu, input.sizes),
        seeds_(input.choice_seed, "stochastic rounding"),
        given_(input.values),
        buffers_(program.nodes.size()),
        subjects_(program.subjects()) {
    rdu::plan_memory(schedule_);
  }

  RunResult step(const std::map<int, Tensor>& inputs, Detail detail) override {
    for (const auto& [tensor, values] : inputs) given_[tensor] = values;
    RunResult result;
    for (NodeId id = 0; id < std::ssize(buffers_); ++id) {
      if (const auto* leaf = std::get_if<op::Leaf>(&program_.nodes[id].operation))
        buffers_[id] = given_.at(leaf->tensor);
      if (schedule_.sites[id].demand) run_stage(id, detail, result);
    }
    is_first_ = false;
    for (const int subject : subjects_) show(program_.tensors[subject].node, result);
    for (NodeId id = 0; id < std::ssize(buffers_) && detail == Detail::Everything; ++id) {
      // Where a rounding changes nothing, the pattern of loads before it is what there is to judge.
      const Node& node = program_.nodes[id];
      if (schedule_.sites[id].demand) show(id, result);
      if (std::holds_alternative<op::Convert>(node.operation)) show(node.operands[0], result);
    }
    for (const int subject : subjects_) {
      if (program_.tensors[subject].role == Role::State)
        given_[subject] = result.values.at(program_.tensors[subject].node);
    }
    return result;
  }

 private:
  void run_stage(NodeId id, Detail detail, RunResult& result) {
    const Schedule::Site& site = schedule_.sites[id];
    const uint64_t seed = seeds_.bits();
    if (!is_first_ && !site.changes) return;
    std::optional<rdu::Lapse> lapse;
    std::tie(buffers_[id], lapse) = schedule_.execute(id, buffers_, seed);
    if (lapse) report_if_undeclared(id, *lapse, result);
    if (detail != Detail::Everything) return;
    LaunchTouches& touches =
        result.touches.emplace_back(LaunchTouches{site.demand->kernel, program_.nodes[id].location, {}, {names_[id]}});
    for (const NodeId operand : program_.nodes[id].operands) {
      const std::string& name = names_[schedule_.sites[operand].owner];
      if (std::ranges::count(touches.reads, name) == 0) touches.reads.push_back(name);
    }
  }

  void show(NodeId id, RunResult& result) const {
    const Schedule::Site& site = schedule_.sites[id];
    if (result.values.contains(id) || std::holds_alternative<op::Leaf>(program_.nodes[id].operation)) return;
    result.values[id] = site.demand ? buffers_[id] : schedule_.packed(id, buffers_);
  }

  // Whether only the whole sum is rounded.
  bool rounds_once(NodeId id) const {
    const Machine& machine = schedule_.rdu.machine;
    const int64_t terms = schedule_.sites[program_.nodes[id].operands[0]].layout.shape.back();
    return terms <= machine.spill.every * machine.tile && schedule_.sites[id].split.along != rdu::Split::Along::Terms;
  }

  // Whether each reader of the node may round it so.
  bool is_read_rounded(NodeId id, const Rounding& rounding) const {
    for (NodeId reader = id + 1; reader < std::ssize(program_.nodes); ++reader) {
      const Node& node = program_.nodes[reader];
      if (std::ranges::count(node.operands, id) == 0) continue;
      const auto* convert = std::get_if<op::Convert>(&node.operation);
      if (convert ? convert->rounding.type != rounding.type || !rdu::covers(convert->rounding, rounding)
                  : !std::holds_alternative<op::Reshape>(node.operation) || !is_read_rounded(reader, rounding))
        return false;
    }
    return std::ranges::none_of(subjects_, [&](int tensor) { return program_.tensors[tensor].node == id; });
  }

  void report_if_undeclared(NodeId id, const rdu::Lapse& lapse, RunResult& result) const {
    const Node& node = program_.nodes[id];
    const Rounding needed = rdu::ProductPlan(program_, id, schedule_.rdu).partials().value();
    if (rounds_once(id) && is_read_rounded(id, lapse.rounding)) return;
    const bool is_named = program_.find_tensor(names_[id]).has_value();
    result.undeclared.push_back(
        {.kind = FindingKind::OutsidePlan,
         .message =
             fmt::format("the machine {} the partial sums of {} as {}, a rounding that the program does not declare",
                         lapse.deed, is_named ? names_[id] : "a `matmul`", to_string(lapse.rounding)),
         .source = node.location,
         .tensor = is_named ? names_[id] : "",
         .details = {
             {"rounded", fmt::format("{:.9g} became {:.9g}", lapse.before, lapse.after)},
             {"cause",
              fmt::format("the model of the {} rounds so; it is within the plan with `partials = {}` in this `matmul`",
                          schedule_.rdu.machine.name, to_string(needed))}}});
  }

  const Program& program_;
  const std::vector<std::string>& names_;
  Schedule schedule_;
  Random seeds_;
  std::map<int, Tensor> given_;  // The values of the leaves at the next step.
  std::vector<Tensor> buffers_;  // For each node that has one.
  std::vector<int> subjects_;
  bool is_first_ = true;
};

class RduTarget final : public Target {
 public:
  RduTarget(const Program& program, Rdu rdu) : program_(program), rdu_(std::move(rdu)), names_(buffer_names(program)) {}

  std::unique_ptr<Run> start(const Case& input) const override {
    return std::make_unique<RduRun>(program_, rdu_, names_, input);
  }

 private:
  const Program& program_;
  Rdu rdu_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Target> make_rdu_target(const Program& program, const Rdu& rdu) {
  return std::make_unique<RduTarget>(program, rdu);
}

}  // namespace tpcheck
