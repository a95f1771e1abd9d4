#pragma once

#include <string>

#include "numeric/enclosure.h"
#include "program/case.h"

// Words for values and places, as findings show them.
namespace tpcheck {

// The shortest decimal that reads back as the same value: of f32 if that holds it, else of f64.
std::string describe(double value);
// "0.5", "[0.5, 0.75]" or "[1, 65504] or inf".
std::string describe(const Enclosure& values);
// As above, but one number where the reference pins it down.
std::string describe_ideal(const Enclosure& ideal);
// One stored element.
std::string describe(const Tensor& values, int64_t index);
// The name and values of each tensor that varies, at a case's last step, where they can be told in a line.
std::vector<std::pair<std::string, std::string>> describe_inputs(const Program& program, const Case& input);
// The tensor whose value a node is, as "y" or "quant(x)"; empty if it has no name.
std::string name_of_node(const Program& program, NodeId node);
// "`softmax` on line 4".
std::string describe_node(const Program& program, NodeId node);

}  // namespace tpcheck
