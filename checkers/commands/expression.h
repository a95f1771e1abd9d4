#pragma once

#include <variant>

#include "checkers/commands/commands.h"

namespace tpcheck {

// `None`, or a literal.
using Constant = std::variant<std::monostate, bool, int64_t, double>;

// Lines of the language that read tensors and constants by name. The last gives the results: `EXPR`, `NAME = EXPR` or
// `NAME : TYPE = EXPR`, with commas for several. Lines that say `output` give them instead.
struct Expression {
  std::string text;
  Tensors tensors;  // Their types and shapes declare them, unless the text does.
  std::map<std::string, Constant> constants;
};

// Judges results that were computed elsewhere, each stored in its own type. It saves no case. With a verdict of `pass`,
// a note says if most values had too wide a tolerance to tell anything.
ProgramReport compare_expression(const std::vector<Tensor>& results, const Expression& expression);

}  // namespace tpcheck
