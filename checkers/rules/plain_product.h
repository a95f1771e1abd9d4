#pragma once

#include "checkers/rules/summation.h"

namespace tpcheck::rules {

// The allowed values of a Matmul step whose summation `is_plain`. Nothing unless all factors are of ordinary size.
std::optional<Grid<Enclosure>> plain_product(const Summation& summation, const Step& step);

}  // namespace tpcheck::rules
