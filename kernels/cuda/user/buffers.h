#pragma once

#include <map>

#include "kernels/cuda/schedule.h"
#include "program/case.h"
#include "program/launch.h"

namespace tpcheck::cuda {

// A byte of one of a job's buffers.
struct Pointer {
  BufferId buffer = 0;
  int64_t byte = 0;
};

// Whether the argument is a given scalar, which a parameter may take by value.
inline bool may_go_by_value(const Program& program, const Launch::TensorArgument& argument) {
  const TensorDecl& tensor = program.tensors[argument.tensor];
  return tensor.is_input_or_param() && tensor.shape.empty() && argument.is_whole();
}

// Where the tensor lies in its buffer. Throws InputError if two of its elements share a place.
Layout layout_at(const TensorDecl& tensor, const Sizes& sizes);

// Gives each tensor of one case its buffer in the schedule, when that is first needed.
class Buffers {
 public:
  // All must outlive it. At far sizes the case's values are smaller than the buffers, and are left packed.
  Buffers(const Program& program, const Case& input, Schedule& schedule, bool is_far)
      : program_(program), input_(input), schedule_(schedule), is_far_(is_far) {}

  // Throws InputError, at the launch, for one that points outside the buffer.
  Pointer pointer_for(const Launch::TensorArgument& argument, const Launch& launch);
  // For the call that is about to be added.
  Pointer pointer_for(const Launch::QuantArgument& argument);
  // After the last call.
  void finish();

 private:
  BufferId buffer_of(int index);
  BufferId add_buffer(int index, bool filled);
  void place_output(int index, BufferId host);
  Schedule::Placement placement_in(BufferId buffer, const TensorDecl& tensor) const;
  Activation& activation_of(const Launch::QuantArgument& argument);

  const Program& program_;
  const Case& input_;
  Schedule& schedule_;
  bool is_far_;
  std::map<int, BufferId> buffers_;  // By index into `Program::tensors`.
  std::map<NodeId, Activation> activations_;
};

}  // namespace tpcheck::cuda
