#pragma once

#include <vector>

#include "kernels/cuda/builtin/step.h"
#include "program/program.h"

// One kernel for a call of `delta_rule`, `conv_ring` or `ssm_scan`.
namespace tpcheck::cuda {

// Each returns an output and then its next memory.
inline constexpr size_t kNextMemory = 1;

// Whether the call is one of these, on types that its kernel takes.
bool has_kernel(const Program& program, const LibraryCall& call);

// The call's results, for the step's operands. The next memory is rounded to `kept`, one of the SheetTypes.
std::vector<Value> schedule(Step& step, const LibraryCall& call, Scalar kept);

}  // namespace tpcheck::cuda
