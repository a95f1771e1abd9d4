#pragma once

#include "checkers/commands/commands.h"
#include "checkers/rules/plan.h"
#include "device/target.h"

// From the name of a target to its kernels and its plan.
namespace tpcheck {

// Those of the options, or else the program's, without repeats. Throws InputError for a name that is no target.
std::vector<TargetSpec> targets_of(const Program& program, const Options& options);

// Throws Unsupported for a target that cannot run here.
std::unique_ptr<Target> make_target(const Program& program, const TargetSpec& target,
                                    const KernelFunction& kernel = {});

// A program's own launches replace the built-in kernels on CUDA targets alone.
Kernels kernels_on(const Program& program, const TargetSpec& target);
Plan plan_on(const Program& program, const TargetSpec& target, Kernels kernels);

// For an RDU: says that it is a model, and with sizes, what its chips hold. Throws InputError if that does not fit.
void report_machine(const Program& program, const TargetSpec& target, const std::optional<Sizes>& sizes,
                    ProgramReport& report);

}  // namespace tpcheck
