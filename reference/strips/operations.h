#pragma once

#include "program/program.h"
#include "reference/strips/strip.h"

// A program's operations, made from the arithmetic of strips, which carries their errors.
namespace tpcheck::reference::strips {

// These throw Declined for a kind that they lack. The last two take whole rows of `width` elements.
Strip elementwise(Arithmetic& on, op::Function function, const Strip& x, const Strip& y);
Strip reduce(Arithmetic& on, op::Reduce::Kind kind, const Strip& x, int64_t width);
Strip normalize(Arithmetic& on, const op::Normalize& operation, const Strip& x, int64_t width);

}  // namespace tpcheck::reference::strips
