#include "checkers/commands/targets.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cuda/target.h"
#include "kernels/rdu/memory.h"
#include "kernels/rdu/target.h"

namespace tpcheck {
namespace {

// The name of the target that is `Options::kernel`.
constexpr const char* kFunctionTarget = "kernel";

std::optional<Generation> generation_of(const std::string& name) {
  if (name == "sm_80") return Generation::Ampere;
  if (name == "sm_89") return Generation::Ada;
  return name == "sm_90" ? std::optional(Generation::Hopper) : std::nullopt;
}

std::string description_of(const Rdu& rdu) {
  const Machine& machine = rdu.machine;
  std::string text = fmt::format("{0} x {0} tiles, products summed in f32 {1}", machine.tile,
                                 machine.order == Machine::Order::Ascending ? "with k ascending" : "tile by tile");
  if (machine.spill.rounding != Rounding{}) {
    text += fmt::format(" and spilled to {} as {} every {} terms", name_of(machine.spill.space),
                        to_string(machine.spill.rounding), machine.spill.every * machine.tile);
  }
  if (rdu.chips == 1 || !rdu.splits_k) return text;
  return text + fmt::format(", all-reduce in {} {}", to_string(machine.all_reduce.rounding),
                            machine.all_reduce.is_tree ? "in a tree" : "in the order of the chips");
}

MemoryReport::Spaces spaces_of(const Bytes& bytes) {
  return {bytes[Space::Sram], bytes[Space::Hbm], bytes[Space::Dram]};
}

}  // namespace

std::vector<TargetSpec> targets_of(const Program& program, const Options& options) {
  if (options.kernel && !options.targets.empty())
    throw InputError({}, "a kernel function replaces the targets: pass only one of them");
  if (options.kernel) return {{kFunctionTarget}};
  if (options.targets.empty()) return program.targets;
  std::vector<TargetSpec> targets;
  for (const std::string& text : options.targets) {
    if (text == "reference") throw InputError({}, "only `run` takes --target reference");
    TargetSpec target = target_named(text);
    if (std::ranges::count(targets, target.name, &TargetSpec::name) == 0) targets.push_back(std::move(target));
  }
  return targets;
}

std::unique_ptr<Target> make_target(const Program& program, const TargetSpec& target, const KernelFunction& kernel) {
  if (kernel) return make_function_target(program, kernel);
  return target.rdu ? make_rdu_target(program, *target.rdu) : make_cuda_target(program, target.name);
}

Kernels kernels_on(const Program& program, const TargetSpec& target) {
  if (target.name == kFunctionTarget) return Kernels::Any;
  return !program.has_launches() || target.rdu ? Kernels::BuiltIn : Kernels::Any;
}

Plan plan_on(const Program& program, const TargetSpec& target, Kernels kernels) {
  return {program, kernels, generation_of(target.name), target.rdu};
}

void report_machine(const Program& program, const TargetSpec& target, const std::optional<Sizes>& sizes,
                    ProgramReport& report) {
  if (!target.rdu) return;
  const Machine& machine = target.rdu->machine;
  report.notes.push_back(fmt::format("{} is a model of the {}, and no real RDU: {}", target.name, machine.name,
                                     description_of(*target.rdu)));
  if (!sizes) return;
  if (program.has_launches())
    report.notes.push_back(
        fmt::format("{} runs the built-in kernels, and none of the program's launches", target.name));
  MemoryReport memory = {target.name, machine.name, spaces_of(machine.capacity)};
  for (const Bytes& peak : rdu::plan_memory({program, *target.rdu, *sizes}).peaks)
    memory.chips.push_back(spaces_of(peak));
  report.memory.push_back(std::move(memory));
}

}  // namespace tpcheck
