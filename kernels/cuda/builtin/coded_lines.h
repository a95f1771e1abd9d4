#pragma once

#include <optional>

#include "program/program.h"

namespace tpcheck::cuda {

// The encoding in which the built-in kernels are sure to read an operand's lines along `axis`: that of a tensor whose
// whole rows they are, through views that keep them whole.
std::optional<Encoding> encoding_of_lines(const Program& program, NodeId id, int axis);

// The kernels take integer dots where one operand has integer codes, and the other is an int8 activation.
bool has_integer_codes(const Encoding& encoding);
bool is_int8_activation(const Encoding& encoding);

}  // namespace tpcheck::cuda
