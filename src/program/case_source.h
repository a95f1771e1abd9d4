#pragma once

#include "data/safetensors.h"
#include "program/case.h"

// Cases and results from tensors that may be in memory, read as case.h reads files.
namespace tpcheck {

struct CaseSource {
  std::string name;  // As in "`x` in NAME has the shape".
  TensorFile file;
  bool has_any_values = false;  // They need not be in their ranges, or finite.

  static CaseSource at(const std::filesystem::path& path) { return {path.string(), read_safetensors(path)}; }
};

Case read_case(const Program& program, const CaseSource& source);
void require_same_givens(const Program& program, const Case& input, const CaseSource& source);
StepValues read_results(const Program& program, const Case& input, const CaseSource& source);

// The outputs and next states of one step, with no axis of steps, by index into `Program::tensors`.
std::map<int, Tensor> read_step(const Program& program, const Sizes& sizes, const CaseSource& source);

}  // namespace tpcheck
