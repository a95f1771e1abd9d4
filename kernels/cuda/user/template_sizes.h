#pragma once

#include <vector>

#include "program/program.h"

// The sizes for which kernel templates are instantiated ahead of need, since each run of nvcc is slow.
namespace tpcheck::cuda {

// Every combination of the sizes of the dims that decide which templates are needed. Where there are too many: small
// sizes, and those about powers of two.
std::vector<Sizes> sample_of_sizes(const Program& program);

// `sizes` and its neighbours along the dim with the most sizes, of those that templates take.
std::vector<Sizes> neighbourhood(const Program& program, const Sizes& sizes);

}  // namespace tpcheck::cuda
