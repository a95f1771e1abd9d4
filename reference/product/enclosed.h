#pragma once

#include "reference/product/factor.h"

namespace tpcheck::reference {

Grid<Enclosure> enclosed_product(const Factor& left, const Factor& right, const Extents& extents);

}  // namespace tpcheck::reference
