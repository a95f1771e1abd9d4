#pragma once

#include "tests/checkers/soundness/grammar.h"

namespace tpcheck::test {

// The words from which programs are written. `{program}` is any program, and its last tensor is the output y.
const Words& language();

}  // namespace tpcheck::test
