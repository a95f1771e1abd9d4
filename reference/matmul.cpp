#include "reference/matmul.h"

#include "reference/product/blocks.h"
#include "reference/product/enclosed.h"
#include "reference/product/ends.h"
#include "reference/product/grid_factor.h"
#include "reference/reduce.h"

namespace tpcheck::reference {
namespace {

// `finish` of each cell of the rounded product.
template <class T, class Finish>
auto plain_product(const Grid<T>& a, const Grid<T>& b, const Extents& extents, const Finish& finish) {
  const Products products(a.shape(), b.shape());
  Grid<decltype(finish(T()))> result(extents, products.shape);
  for_each_block(products, [&](const ProductBlock& block) {
    const T* const rows = &a[(products.a_matrix[block.batch] * products.m + block.row) * products.k];
    const T* const columns = &b[products.b_matrix[block.batch] * products.k * products.n + block.column];
    Grid<T> sums = block.zeros<T>();
    add_product({rows, products.k}, {columns, products.n}, {block.rows, block.columns, products.k}, &sums[0]);
    for (int64_t i = 0; i < block.rows; ++i)
      std::ranges::transform(sums.cells().subspan(i * block.columns, block.columns), &result[block.cell(i, 0)], finish);
  });
  return result;
}

// Calls `product` on the operands with K stored in full, or `termwise` on each pair of cells where neither stores it.
template <class T, class Product, class Termwise>
Grid<T> by_storage(const Grid<T>& a, const Grid<T>& b, const Extents& extents, const Product& product,
                   const Termwise& termwise) {
  const int64_t terms = std::max(a.shape().back(), b.shape()[b.rank() - 2]);
  if (terms == 1) return map_cells(extents, termwise, a, b);
  return product(with_terms(a, Side::Left, terms), with_terms(b, Side::Right, terms), extents);
}

Grid<Mag> bounded_product(const Grid<Mag>& a, const Grid<Mag>& b, const Extents& extents) {
  // No product underflows once small factors are raised, and only 0 times infinity gives NaN.
  const auto raised = [](Mag x) { return x.value == 0 ? 0 : std::max(x.value, 0x1p-500); };
  const Grid<double> left = map_cells(a.extents(), raised, a);
  const Grid<double> right = map_cells(b.extents(), raised, b);
  const double growth = 1 + 2 * dot_error(a.shape().back());
  return plain_product(left, right, extents,
                       [=](double sum) -> Mag { return std::isnan(sum) ? kInfinity : sum * growth; });
}

}  // namespace

Shape product_shape(const Shape& a, const Shape& b) {
  return broadcast(with_length(a, static_cast<int>(a.size()) - 1, 1),
                   with_length(b, static_cast<int>(b.size()) - 2, 1));
}

Grid<Enclosure> matmul(const Grid<Enclosure>& a, const Grid<Enclosure>& b, const Extents& extents) {
  const Extent terms = a.extents().back();
  const auto product = [](const auto& x, const auto& y, const Extents& to) {
    return enclosed_product(*factor_of(x, Side::Left), *factor_of(y, Side::Right), to);
  };
  return by_storage(a, b, extents, product,
                    [&](const Enclosure& x, const Enclosure& y) { return times(x * y, terms); });
}

Grid<Mag> matmul(const Grid<Mag>& a, const Grid<Mag>& b, const Extents& extents) {
  const Mag terms = static_cast<double>(a.extents().back().hi);
  return by_storage(a, b, extents, bounded_product, [&](Mag x, Mag y) { return x * y * terms; });
}

Grid<float> rounded_product(const Grid<float>& a, const Grid<float>& b, const Extents& extents) {
  return plain_product(a, b, extents, [](float sum) { return sum; });
}

}  // namespace tpcheck::reference
