#pragma once

#include "numeric/enclosure.h"
#include "numeric/mag.h"
#include "reference/grid.h"

// Products of [..., M, K] by [..., K, N]. The leading axes broadcast.
namespace tpcheck::reference {

// The stored shape of the product of grids of these stored shapes.
Shape product_shape(const Shape& a, const Shape& b);

Grid<Enclosure> matmul(const Grid<Enclosure>& a, const Grid<Enclosure>& b, const Extents& extents);

// Bounds the sums of products of magnitudes.
Grid<Mag> matmul(const Grid<Mag>& a, const Grid<Mag>& b, const Extents& extents);

// Of grids that store all their terms, with the roundings of numeric/matrix_product.h.
Grid<float> rounded_product(const Grid<float>& a, const Grid<float>& b, const Extents& extents);

}  // namespace tpcheck::reference
