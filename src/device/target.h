#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/finding.h"
#include "program/case.h"

namespace tpcheck {

namespace ptx {
struct Inspection;
}

// The buffers that one launch was seen to read and write: "x" for a plain one, "quant(x)" for a quantized activation.
struct LaunchTouches {
  std::string kernel;
  Location location;
  std::vector<std::string> reads;
  std::vector<std::string> writes;
};

// How much of a step is returned.
enum class Detail {
  Subjects,    // At least the nodes of `Program::subjects()` that are in a buffer.
  Everything,  // Also every other node that is in a buffer, and the touches.
};

struct RunResult {
  // What the kernels left in memory. The built-in kernels give each node that is not a Leaf, in `Node::type`, unless a
  // kernel fuses it away or reads through it. A user's give the nodes of the outputs, of the states, and of the
  // computed tensors and quantized activations that a launch took, in their declared types. A Quantize's values are
  // `decoded`. Empty if there are findings.
  std::map<NodeId, Tensor> values;
  std::vector<Finding> findings;
  // Roundings of the machine's own that changed a value, and that the program does not declare. The step went on.
  std::vector<Finding> undeclared;
  std::set<std::string> choices;  // The kinds of choice that PTX left open and the executor made.
  std::set<size_t> waivers;       // Those of the program under which the executor went on.
  std::vector<LaunchTouches> touches;
  uint64_t instructions = 0;  // That warps executed on the CPU, in all steps so far.
  std::string far_remark;     // What was left out at a case's far sizes, and why.
};

// One case on a target, which keeps the states and scratch buffers from step to step.
class Run {
 public:
  virtual ~Run() = default;

  // Takes a step, with these inputs in place of the last step's; by index into `Program::tensors`. No step may follow
  // one with findings. A missing device or instruction is an `Unsupported` finding.
  virtual RunResult step(const std::map<int, Tensor>& inputs, Detail detail) = 0;
  // Later steps report to it, where the target can tell. It must outlive them.
  virtual void inspect(ptx::Inspection&) {}
};

// Somewhere that one program runs.
class Target {
 public:
  virtual ~Target() = default;

  // Says which sizes are about to run, so that their kernels can be compiled together.
  virtual void prepare(std::span<const Sizes>) const {}

  // The target must outlive the run. Safe to call from several threads. Throws InputError for a launch that these sizes
  // make impossible.
  virtual std::unique_ptr<Run> start(const Case& input) const = 0;

  // The first step alone.
  RunResult run(const Case& input) const { return start(input)->step({}, Detail::Everything); }
};

}  // namespace tpcheck
