#pragma once

#include <optional>

#include "program/program.h"

namespace tpcheck {

// The program with `a` in place of `undefined` in each `given x = where(c, a, undefined)`, if no result or claim can
// tell the difference: every path from x passes a `where` or an attention mask with the same condition c. So what is
// proved of it holds for the original. Its nodes and tensors keep their numbers.
std::optional<Program> with_undefined_hidden(const Program& program);

}  // namespace tpcheck
