#pragma once

#include <optional>

#include "program/program.h"

namespace tpcheck::cuda {

// The encoding in which the built-in kernels are sure to read an operand's lines along `axis`: that of a tensor whose
// whole rows they are, through views that keep them whole.
std::optional<Encoding> encoding_of_lines(const Program& program, NodeId id, int axis);

}  // namespace tpcheck::cuda
