#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/tensor.h"
#include "device/layout.h"

// A kernel that is a function of the calling program, and so may run anywhere.
namespace tpcheck {

class Target;
struct Program;

using Tensors = std::map<std::string, Tensor>;

// One step of a case.
struct StepArguments {
  Tensors tensors;                        // Each input, param and state. A block format is U8 bytes.
  std::map<std::string, Layout> layouts;  // Of those that declare strides or an offset. They are packed all the same.
  std::map<std::string, int64_t> dims;
  std::vector<std::string> results;  // What to return: the outputs and the next states, in the program's order.
};

// It is called from any thread, by one at a time. The tensors that it returns must not change afterwards.
using KernelFunction = std::function<Tensors(const StepArguments&)>;

// A step throws InputError if the results are not those that the program declares.
std::unique_ptr<Target> make_function_target(const Program& program, KernelFunction kernel);

}  // namespace tpcheck
