#include "reference/matmul.h"

#include <map>
#include <mutex>

#include "numeric/matrix_product.h"
#include "reference/product_ends.h"
#include "reference/reduce.h"
#include "reference/shared_grids.h"

namespace tpcheck::reference {
namespace {

// Fixed tiles keep the results independent of the number of threads.
constexpr int64_t kTile = 512;

// The sizes of a batch of products, and where each one's operands start.
struct Problem {
  Problem(const Shape& a, const Shape& b)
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
struct Tile {
  const Problem& problem;
  int64_t batch, row, column, rows, columns;

  // Indices of a row of a, a column of b and a cell of the result, counted through the whole batch.
  int64_t a_row(int64_t i) const { return problem.a_matrix[batch] * problem.m + row + i; }
  int64_t b_column(int64_t j) const { return problem.b_matrix[batch] * problem.n + column + j; }
  int64_t b_cell(int64_t term, int64_t j) const {
    return (problem.b_matrix[batch] * problem.k + term) * problem.n + column + j;
  }
  int64_t cell(int64_t i, int64_t j) const { return (batch * problem.m + row + i) * problem.n + column + j; }

  template <class T>
  Grid<T> zeros() const {
    Grid<T> block({}, {rows, columns});
    std::fill_n(&block[0], block.size(), 0);
    return block;
  }

  // Adds this block of the product to `out`.
  template <class T>
  void add_product(const Grid<T>& a, const Grid<T>& b, Grid<T>& out) const {
    tpcheck::add_product({&a[a_row(0) * problem.k], problem.k}, {&b[b_cell(0, 0)], problem.n},
                         {rows, columns, problem.k}, &out[0]);
  }

  template <class T>
  Grid<T> product(const Grid<T>& a, const Grid<T>& b) const {
    Grid<T> out = zeros<T>();
    add_product(a, b, out);
    return out;
  }
};

template <class Body>
void for_each_tile(const Problem& problem, const Body& body) {
  const int64_t down = (problem.m + kTile - 1) / kTile;
  const int64_t across = (problem.n + kTile - 1) / kTile;
  const int64_t grain = kTaskCells / (problem.m * problem.n);
  parallel_for(std::ssize(problem.a_matrix) * down * across, grain, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / across % down * kTile;
      const int64_t column = tile % across * kTile;
      body(Tile{problem, tile / (down * across), row, column, std::min(kTile, problem.m - row),
                std::min(kTile, problem.n - column)});
    }
  });
}

// An operand as matrices of doubles. Those that only some products need are made on demand.
class Factor {
 public:
  Factor(const Grid<Enclosure>& grid, Side side)
      : grid_(grid), middle_(grid.extents(), grid.shape()), lines_(lines_with_midpoints(grid, side, &middle_[0])) {
    const int64_t width = grid.shape().back();
    const int64_t height = grid.shape().rbegin()[1];
    for (int64_t line = 0; line < std::ssize(lines_.irregular); ++line) {
      for (int64_t term = 0; lines_.irregular[line] > 0 && term < (side == Side::Left ? width : height); ++term) {
        const int64_t cell =
            side == Side::Left ? line * width + term : (line / width * height + term) * width + line % width;
        if (!is_regular(grid[cell])) irregular_[line].push_back(term);
      }
    }
  }

  const FactorLines& lines() const { return lines_; }
  const Grid<double>& middle() const { return middle_; }
  bool wide() const { return std::ranges::max(lines_.widest) > 0; }
  bool has_irregular_terms() const { return !irregular_.empty(); }
  // The terms that the plain products see as zero: not finite, or too large.
  std::span<const int64_t> irregular_terms(int64_t line) const {
    return lines_.irregular[line] > 0 ? irregular_.at(line) : std::span<const int64_t>();
  }

  const Grid<double>& sizes() const {
    return sizes_.get([&] {
      return map_cells(
          grid_.extents(), [](double x) { return std::abs(x); }, middle_);
    });
  }
  const Grid<double>& radii() const {
    return radii_.get([&] {
      Grid<double> result(grid_.extents(), grid_.shape());
      parallel_for(result.size(), kTaskCells, [&](int64_t begin, int64_t end) {
        radius_of_each(grid_.cells().subspan(begin, end - begin), &result[begin]);
      });
      return result;
    });
  }
  const Grid<double>& reaches() const {
    const auto reach = [](const Enclosure& x) { return is_regular(x) ? magnitude(x) : 0; };
    return wide() ? reaches_.get([&] { return map_cells(grid_.extents(), reach, grid_); }) : sizes();
  }

 private:
  struct OnDemand {
    const Grid<double>& get(const std::function<Grid<double>()>& make) {
      const std::scoped_lock lock(mutex);
      if (grid.size() == 0) grid = make();
      return grid;
    }

    std::mutex mutex;
    Grid<double> grid;
  };

  Grid<Enclosure> grid_;
  Grid<double> middle_;
  FactorLines lines_;
  std::map<int64_t, std::vector<int64_t>> irregular_;
  mutable OnDemand sizes_, radii_, reaches_;
};

std::shared_ptr<const Factor> factor_of(const Grid<Enclosure>& grid, Side side) {
  return derived(
      grid, [&] { return std::make_shared<const Factor>(grid, side); }, static_cast<int>(side));
}

// With a = am +- ar and b = bm +- br, the product is am bm +- (|am| br + ar |b|), and computing am bm errs in
// proportion to |am| |bm|.
class EnclosedProduct {
 public:
  EnclosedProduct(const Grid<Enclosure>& a, const Grid<Enclosure>& b)
      : a_(a),
        b_(b),
        problem_(a.shape(), b.shape()),
        left_(factor_of(a, Side::Left)),
        right_(factor_of(b, Side::Right)) {
    if (right_->wide()) radius_terms_.emplace_back(left_->sizes(), right_->radii());
    if (left_->wide()) radius_terms_.emplace_back(left_->radii(), right_->reaches());
  }

  Grid<Enclosure> compute(const Extents& extents) const {
    Grid<Enclosure> result(extents, problem_.shape);
    for_each_tile(problem_, [&](const Tile& tile) { fill(tile, result); });
    return result;
  }

 private:
  double size_at(const Tile& tile, int64_t i, int64_t j) const {
    const double* row = &left_->middle()[tile.a_row(i) * problem_.k];
    const double* column = &right_->middle()[tile.b_cell(0, j)];
    double size = 0;
    for (int64_t term = 0; term < problem_.k; ++term) size += std::abs(row[term] * column[term * problem_.n]);
    return size;
  }

  Enclosure with_irregular_terms(Enclosure sum, const Tile& tile, int64_t i, int64_t j) const {
    for (const bool of_row : {true, false}) {
      for (const int64_t term :
           of_row ? left_->irregular_terms(tile.a_row(i)) : right_->irregular_terms(tile.b_column(j))) {
        const Enclosure& x = a_[tile.a_row(i) * problem_.k + term];
        if (of_row || is_regular(x)) sum = sum + x * b_[tile.b_cell(term, j)];
        // Stopping early may only widen the result.
        if (may_be(sum, kNotANumber)) return may_be_defined(sum) ? anything() : sum;
      }
    }
    return sum;
  }

  // Where the lines' norms are loose, a few cells are summed one by one, and many by a product of magnitudes.
  void fill(const Tile& tile, Grid<Enclosure>& result) const {
    const Grid<double> middles = tile.product(left_->middle(), right_->middle());
    Grid<double> radii = radius_terms_.empty() ? Grid<double>() : tile.zeros<double>();
    for (const auto& term : radius_terms_) tile.add_product(term.first, term.second, radii);
    const auto enclose = [&](int64_t i, int64_t j, int64_t count, const double* sizes) {
      const int64_t cell = i * tile.columns + j;
      return enclose_run({left_->lines(), right_->lines(), tile.a_row(i), tile.b_column(j), count, problem_.k,
                          &middles[cell], radius_terms_.empty() ? nullptr : &radii[cell]},
                         sizes, &result[tile.cell(i, j)]);
    };
    std::vector<std::pair<int64_t, int64_t>> loose;
    const auto are_many = [&] { return std::ssize(loose) * 256 > middles.size(); };
    for (int64_t i = 0; i < tile.rows && !are_many(); ++i) {
      for (const int64_t j : enclose(i, 0, tile.columns, nullptr)) loose.emplace_back(i, j);
    }
    if (are_many()) {
      const Grid<double> sizes = tile.product(left_->sizes(), right_->sizes());
      for (int64_t i = 0; i < tile.rows; ++i) enclose(i, 0, tile.columns, &sizes[i * tile.columns]);
    } else {
      for (const auto& [i, j] : loose) {
        const double size = size_at(tile, i, j);
        enclose(i, j, 1, &size);
      }
    }
    for (int64_t i = 0; i < tile.rows && (left_->has_irregular_terms() || right_->has_irregular_terms()); ++i) {
      Enclosure* const out = &result[tile.cell(i, 0)];
      for (int64_t j = 0; j < tile.columns; ++j) out[j] = with_irregular_terms(out[j], tile, i, j);
    }
  }

  const Grid<Enclosure>& a_;
  const Grid<Enclosure>& b_;
  Problem problem_;
  std::shared_ptr<const Factor> left_;
  std::shared_ptr<const Factor> right_;
  std::vector<std::pair<Grid<double>, Grid<double>>> radius_terms_;
};

// Calls `product` on the operands with K stored in full, or `termwise` on each pair of cells where neither stores it.
template <class T, class Product, class Termwise>
Grid<T> by_storage(const Grid<T>& a, const Grid<T>& b, const Extents& extents, const Product& product,
                   const Termwise& termwise) {
  const int64_t terms = std::max(a.shape().back(), b.shape()[b.rank() - 2]);
  if (terms == 1) return map_cells(extents, termwise, a, b);
  return product(expanded(a, with_length(a.shape(), a.rank() - 1, terms)),
                 expanded(b, with_length(b.shape(), b.rank() - 2, terms)), extents);
}

Grid<Mag> bounded_product(const Grid<Mag>& a, const Grid<Mag>& b, const Extents& extents) {
  // No product underflows once small factors are raised, and only 0 times infinity gives NaN.
  const auto raised = [](Mag x) { return x.value == 0 ? 0 : std::max(x.value, 0x1p-500); };
  const Grid<double> left = map_cells(a.extents(), raised, a);
  const Grid<double> right = map_cells(b.extents(), raised, b);
  const Problem problem(a.shape(), b.shape());
  const double growth = 1 + 2 * dot_error(problem.k);
  Grid<Mag> result(extents, problem.shape);
  for_each_tile(problem, [&](const Tile& tile) {
    const Grid<double> sums = tile.product(left, right);
    for (int64_t i = 0; i < tile.rows; ++i) {
      for (int64_t j = 0; j < tile.columns; ++j) {
        const double sum = sums[i * tile.columns + j];
        result[tile.cell(i, j)] = std::isnan(sum) ? kInfinity : sum * growth;
      }
    }
  });
  return result;
}

}  // namespace

Shape product_shape(const Shape& a, const Shape& b) {
  return broadcast(with_length(a, static_cast<int>(a.size()) - 1, 1),
                   with_length(b, static_cast<int>(b.size()) - 2, 1));
}

Grid<Enclosure> matmul(const Grid<Enclosure>& a, const Grid<Enclosure>& b, const Extents& extents) {
  const Extent terms = a.extents().back();
  const auto product = [](const auto& x, const auto& y, const Extents& to) {
    return EnclosedProduct(x, y).compute(to);
  };
  return by_storage(a, b, extents, product,
                    [&](const Enclosure& x, const Enclosure& y) { return times(x * y, terms); });
}

Grid<Mag> matmul(const Grid<Mag>& a, const Grid<Mag>& b, const Extents& extents) {
  const Mag terms = static_cast<double>(a.extents().back().hi);
  return by_storage(a, b, extents, bounded_product, [&](Mag x, Mag y) { return x * y * terms; });
}

Grid<float> rounded_product(const Grid<float>& a, const Grid<float>& b, const Extents& extents) {
  const Problem problem(a.shape(), b.shape());
  Grid<float> result(extents, problem.shape);
  for_each_tile(problem, [&](const Tile& tile) {
    const Grid<float> sums = tile.product(a, b);
    for (int64_t i = 0; i < tile.rows; ++i)
      std::copy_n(&sums[i * tile.columns], tile.columns, &result[tile.cell(i, 0)]);
  });
  return result;
}

}  // namespace tpcheck::reference
