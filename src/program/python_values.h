#pragma once

#include <functional>

#include "program/draft.h"
#include "program/launch.h"

namespace tpcheck {

// The arguments of a Triton launch. `argument` reads each tensor or number, which is added to the launch's own.
std::vector<Launch::PythonValue> read_python_values(const std::vector<Expr>& exprs, Launch& launch, Draft& draft,
                                                    const std::function<Launch::Argument(const Expr&)>& argument);

}  // namespace tpcheck
