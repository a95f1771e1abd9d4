#pragma once

#include "core/arithmetic.h"
#include "reference/matmul.h"

// Cuts a batch of matrix products into blocks for the threads.
namespace tpcheck::reference {

// The sizes of a batch of products, and where each one's operands start.
struct Products {
  Products(const Shape& a, const Shape& b)
      : shape(product_shape(a, b)), m(shape[shape.size() - 2]), k(a.back()), n(shape.back()) {
    const Shape batch(shape.begin(), shape.end() - 2);
    a_matrix = broadcast_sources(Shape(a.begin(), a.end() - 2), batch);
    b_matrix = broadcast_sources(Shape(b.begin(), b.end() - 2), batch);
  }

  Shape shape;
  int64_t m, k, n;
  std::vector<int64_t> a_matrix, b_matrix;
};

// A block of one product of the batch.
struct ProductBlock {
  const Products& products;
  int64_t batch, row, column, rows, columns;

  // The index of a cell of the result, counted through the whole batch.
  int64_t cell(int64_t i, int64_t j) const { return (batch * products.m + row + i) * products.n + column + j; }

  template <class T>
  Grid<T> zeros() const {
    Grid<T> block({}, {rows, columns});
    std::fill_n(&block[0], block.size(), 0);
    return block;
  }
};

// Blocks of a fixed size keep the results independent of the number of threads.
template <class Body>
void for_each_block(const Products& products, const Body& body) {
  constexpr int64_t kSide = 512;
  const int64_t down = count_parts(products.m, kSide);
  const int64_t across = count_parts(products.n, kSide);
  const int64_t grain = kTaskCells / (products.m * products.n);
  parallel_for(std::ssize(products.a_matrix) * down * across, grain, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t row = block / across % down * kSide;
      const int64_t column = block % across * kSide;
      body(ProductBlock{products, block / (down * across), row, column, std::min(kSide, products.m - row),
                        std::min(kSide, products.n - column)});
    }
  });
}

}  // namespace tpcheck::reference
