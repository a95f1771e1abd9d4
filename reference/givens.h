#pragma once

#include "program/case_source.h"

// Structured inputs: tensors whose values are the rounded ideal of an expression.
namespace tpcheck::reference {

// `input` with the values of each `given`, at every step. The bits of undefined elements follow the choice seed.
Case with_givens(const Program& program, Case input);

// A case file with its givens. Throws InputError where it does not fit the program.
Case read_case_with_givens(const Program& program, const CaseSource& source);

}  // namespace tpcheck::reference
