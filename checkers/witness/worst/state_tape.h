#pragma once

#include <array>
#include <set>

#include "checkers/witness/site.h"

namespace tpcheck::witness {

// One element of a node as a list of scalar operations, with the next values of all the state elements that it depends
// on. It runs on the host, ideally and about as the built-in kernels do, far faster than a case does.
class Tape {
 public:
  struct Value {
    double computed = 0;
    double ideal = 0;

    double error() const { return computed - ideal; }
  };

  // An element of a tensor that varies.
  struct Variable {
    int tensor = 0;
    int64_t index = 0;
    Range range;
    Scalar type = Scalar::F32;
    bool is_input = false;  // Any other keeps its value for a whole run.
  };

  // A sparse tape is far shorter: it takes all but the first few elements of each input's rows to be zero.
  enum class Inputs { Dense, Sparse };

  // Nothing if it would be too long, or has an operation that it cannot follow.
  static std::optional<Tape> of(const Site& site, NodeId node, int64_t index, Inputs inputs = Inputs::Dense);

  // By tensor, and then by index.
  const std::vector<Variable>& variables() const { return variables_; }
  int64_t length() const { return std::ssize(code_); }
  int64_t state_elements() const { return std::ssize(memory_); }
  // Whether it takes the elements of this tensor that are not its variables to be zero.
  bool is_sparse(int tensor) const { return sparse_.contains(tensor); }
  // Whether it reads data that may differ from element to element.
  bool reads_data() const { return reads_data_; }

  // Goes back to the first step. `values` has one for each variable.
  void restart(std::span<const double> values);
  // Runs a step, and returns the node's value. The states stay as they are until `advance`.
  Value run(std::span<const double> values);
  void advance();

  // Where the node is a state's next value: that element as it is now, and what its last rounding was applied to.
  Value& state() { return slots_[memory_.front().now]; }
  double unrounded() const { return slots_[unrounded_].computed; }

 private:
  class Builder;

  struct Instruction {
    std::optional<op::Function> function;  // None for a rounding alone.
    std::array<int, 3> operands = {};
    int result = 0;
    Rounding rounding;
  };
  struct Memory {
    int now = 0;
    int next = 0;
    int first = 0;
  };

  void execute(const Instruction& instruction);
  void load(std::span<const double> values);

  std::vector<Value> slots_;
  std::vector<Instruction> code_;
  std::vector<Variable> variables_;
  std::vector<int> variable_slots_;
  std::vector<Memory> memory_;
  std::set<int> sparse_;
  int result_ = 0;
  int unrounded_ = 0;
  bool reads_data_ = false;
};

}  // namespace tpcheck::witness
