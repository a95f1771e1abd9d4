#pragma once

#include <span>

// In this order, since the public headers bring their names into the library's namespace.
#include "checkers/commands/expression.h"
#include "cli/execute.h"
#include "core/background.h"
#include "data/strided.h"
#include "tpcheck/tpcheck.h"

// Between the public types, and the library's of the same names.
namespace tpcheck::api {

// It has no copy of packed values, and does not keep them alive.
tpcheck::Tensor viewed(const Tensor& tensor);
tpcheck::Tensor copied(const Tensor& tensor);
Tensor published(const tpcheck::Tensor& tensor);

Report published(std::span<const ProgramReport> reports);

}  // namespace tpcheck::api
