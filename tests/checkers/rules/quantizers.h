#pragma once

#include "tests/checkers/rules/arithmetic.h"

namespace tpcheck::test {

// The values that a permitted quantizer decodes to. It follows the formats' definitions, in the arithmetic of `math`.
Values emulate_quantizer(const Encoding& encoding, const Shape& shape, const Values& values, Arithmetic& math);

}  // namespace tpcheck::test
