#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "device/job.h"
#include "program/program.h"

namespace tpcheck::cuda {

// A quantized activation that the user's launches take.
struct Activation {
  int tensor = 0;  // An index into `Program::tensors`.
  BufferId buffer = 0;
  Encoding encoding;
  Shape shape;
  std::optional<BufferId> plain;  // The tensor's own buffer, if a launch takes it.
  std::vector<size_t> calls;      // Those that take the activation.
};

// The job that runs each step of one case, how it takes its inputs, and where it leaves each node.
struct Schedule {
  struct Placement {
    BufferId buffer = 0;
    Shape shape;
    std::optional<Encoding> encoding;  // Of the buffer's bytes. `shape` is that of the decoded values.
    std::optional<Layout> layout;      // Where the values do not fill the buffer, or are not of its type.
    Scalar type = Scalar::F32;         // With a layout and no encoding.

    // The node's values, given the buffer's contents.
    Tensor values(const Tensor& contents) const;
  };

  // Hands a tensor's values to the job: an input's before each step, and any other's before the first.
  struct Feed {
    int tensor = 0;
    std::function<void(const Tensor&, StepRequest&)> give;
  };

  Job job;
  std::map<NodeId, Placement> nodes;
  std::vector<Feed> feeds;
  std::vector<Activation> activations;
  // Of a user's launches: those that end in `once`, and the buffers that then have a leading axis of steps.
  std::set<size_t> calls_of_all_steps;
  std::set<BufferId> of_each_step;
  std::set<std::string> choices;  // Made for the launches, as an autotuner's are.
};

std::optional<Encoding> encoding_of(const Tensor& tensor);

// A read-only buffer with the tensor as memory holds it.
Buffer holding(std::string name, Location location, const Tensor& tensor);

// An undefined buffer for the codes and scales of values of this shape.
Buffer encoded_buffer(std::string name, Location location, const Encoding& encoding, const Shape& shape);

}  // namespace tpcheck::cuda
