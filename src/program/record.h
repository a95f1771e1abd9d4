#pragma once

#include <vector>

#include "program/case.h"

// Params that pass through a half-precision record: floats as f16, an f64 by way of f32, and integers as i16.
namespace tpcheck {

// What the record did to one param.
struct RecordLoss {
  int tensor = 0;
  std::vector<int64_t> lost;  // The elements that became infinite, or are integers that do not fit.
  int64_t flushed = 0;        // How many others became zero.
};

// False for bools and block formats, which a record leaves alone.
bool is_recorded(const Program& program, const TensorDecl& tensor);

// Gives each param its value after the record, and keeps the original as its ideal. Every type holds what comes back,
// but for an integer that does not fit, which stops at the end of i16.
std::vector<RecordLoss> pass_through_record(const Program& program, Case& input);

}  // namespace tpcheck
