#pragma once

#include "data/safetensors.h"
#include "program/case.h"

// Reads cases and results from tensors, in a file or in memory.
namespace tpcheck {

struct CaseSource {
  std::string name;  // As in "`x` in NAME has the shape".
  TensorFile file;
  bool has_any_values = false;  // They need not be in their ranges, or finite.

  static CaseSource at(const std::filesystem::path& path) { return {path.string(), read_safetensors(path)}; }
};

// Reads the tensors that a case chooses, and infers the sizes. Throws InputError where the source does not fit the
// program: a missing tensor, a shape or size that is not declared, or a value outside its type or its range.
Case read_case(const Program& program, const CaseSource& source);
// Throws InputError if the source has a `given` whose defined values are not those of `input`.
void require_same_givens(const Program& program, const Case& input, const CaseSource& source);
// The tensors of a case that tpcheck saved, which the program no longer takes from it.
std::vector<std::string> unread_tensors(const Program& program, const CaseSource& source);

// For each step, its outputs by index into `Program::tensors`; for the last, also the states that the source has.
// Throws InputError for a missing output, a wrong shape, or a value that the declared type does not hold.
StepValues read_results(const Program& program, const Case& input, const CaseSource& source);

// The outputs and next states of one step, with no axis of steps, by index into `Program::tensors`.
std::map<int, Tensor> read_step(const Program& program, const Sizes& sizes, const CaseSource& source);

}  // namespace tpcheck
