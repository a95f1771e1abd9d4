#pragma once

#include "reference/product/factor.h"

namespace tpcheck::reference {

// Of a grid that stores all its terms. Tiles that share the grid share the factor.
std::shared_ptr<const Factor> factor_of(const Grid<Enclosure>& grid, Side side);

}  // namespace tpcheck::reference
