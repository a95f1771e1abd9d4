#include "reference/matmul.h"

#include <cblas.h>

#include <mutex>

#include "numeric/enclosure_rows.h"
#include "reference/reduce.h"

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

  // Adds this block of the product to `out`, which starts as zeros if it is empty.
  void add_product(const Grid<double>& a, const Grid<double>& b, std::vector<double>& out) const {
    static std::once_flag once;
    std::call_once(once, openblas_set_num_threads, 1);
    out.resize(rows * columns);
    const auto size = [](int64_t value) { return static_cast<blasint>(value); };
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size(rows), size(columns), size(problem.k), 1,
                &a[a_row(0) * problem.k], size(problem.k), &b[b_cell(0, 0)], size(problem.n), 1, out.data(),
                size(columns));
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

// In any order, a dot product of k terms in f64 errs by at most (k u / (1 - k u)) sum |a b|, with u = 2^-53 (Higham,
// section 3.1), and by k 2^-1075 if products underflow. This factor also covers the roundings of the radius itself.
double dot_error(int64_t terms) { return static_cast<double>(terms + 8) * 0x1.01p-53; }
double underflow_error(int64_t terms) { return static_cast<double>(terms + 8) * 0x1p-1073; }

// What is known of one row of a, or one column of b.
struct Line {
  double norm = 0;  // Bounds the 2-norm of the midpoints. While they are read, it is the sum of their squares.
  int16_t quantum = kZeroQuantum;
  bool wide = false;
  std::vector<int64_t> irregular;  // The terms that BLAS sees as zero: not finite, or too large.
};

// An operand as matrices of doubles. Those that only some products need are made on demand.
class Factor {
 public:
  // A line runs along the last axis of a, and down the one before it of b.
  Factor(const Grid<Enclosure>& grid, bool is_left) : grid_(grid), middle_(grid.extents(), grid.shape()) {
    const int64_t width = grid.shape().back();
    const int64_t height = grid.shape()[grid.rank() - 2];
    lines_.resize(grid.size() / (is_left ? width : height));
    if (is_left) {
      parallel_for(std::ssize(lines_), kTaskCells / width, [&](int64_t begin, int64_t end) {
        LaneFacts facts(std::min(width, kLanesOfRow));
        for (int64_t row = begin; row < end; ++row) {
          facts.clear();
          facts.add(grid.cells().subspan(row * width, width), &middle_[row * width]);
          lines_[row] = line_of(facts, 0, std::ssize(facts.flags), {row * width, 1, width});
        }
      });
    } else {
      parallel_for(std::ssize(lines_), kTile, [&](int64_t begin, int64_t end) {
        for (int64_t first = begin; first < end; first = (first / width + 1) * width) {
          const int64_t count = std::min(end - first, width - first % width);
          const int64_t top = first / width * height * width + first % width;
          LaneFacts facts(count);
          for (int64_t start = top; start < top + height * width; start += width)
            facts.add(grid.cells().subspan(start, count), &middle_[start]);
          for (int64_t j = 0; j < count; ++j) lines_[first + j] = line_of(facts, j, j + 1, {top + j, width, height});
        }
      });
    }
    const int64_t terms = is_left ? width : height;
    for (Line& line : lines_) {
      line.norm = std::sqrt(line.norm + (line.quantum < -500 ? underflow_error(terms) : 0)) * (1 + dot_error(terms));
      wide_ |= line.wide;
    }
  }

  const Line& line(int64_t index) const { return lines_[index]; }
  const Grid<double>& middle() const { return middle_; }
  bool wide() const { return wide_; }

  const Grid<double>& sizes() const {
    std::call_once(sizes_made_, [&] {
      sizes_ = map_cells(
          grid_.extents(), [](double x) { return std::abs(x); }, middle_);
    });
    return sizes_;
  }
  Grid<double> radii() const {
    Grid<double> result(grid_.extents(), grid_.shape());
    parallel_for(result.size(), kTaskCells, [&](int64_t begin, int64_t end) {
      radius_of_each(grid_.cells().subspan(begin, end - begin), &result[begin]);
    });
    return result;
  }
  Grid<double> reaches() const {
    return map_cells(
        grid_.extents(), [](const Enclosure& x) { return is_regular(x) ? magnitude(x) : 0; }, grid_);
  }

 private:
  static constexpr int64_t kLanesOfRow = 16;

  struct Cells {
    int64_t first, stride, count;
  };

  Line line_of(const LaneFacts& facts, int64_t first_lane, int64_t end_lane, const Cells& cells) const {
    double squares = 0;
    int64_t quantum = kZeroQuantum;
    int64_t flags = 0;
    for (int64_t lane = first_lane; lane < end_lane; ++lane) {
      squares += facts.squares[lane];
      quantum = std::min(quantum, facts.quanta[lane]);
      flags |= facts.flags[lane];
    }
    Line line = {squares, static_cast<int16_t>(quantum), (flags & LaneFacts::kWide) != 0};
    for (int64_t term = 0; (flags & LaneFacts::kIrregular) != 0 && term < cells.count; ++term) {
      if (!is_regular(grid_[cells.first + term * cells.stride])) line.irregular.push_back(term);
    }
    return line;
  }

  const Grid<Enclosure>& grid_;
  Grid<double> middle_;
  std::vector<Line> lines_;
  bool wide_ = false;
  mutable std::once_flag sizes_made_;
  mutable Grid<double> sizes_;
};

// Every partial sum is a multiple of 2^quantum, and no larger than `size`, so all are exact if a double holds those.
bool is_exact(int quantum, double size) {
  return quantum >= -1074 && (quantum > 960 || size <= power_of_two(quantum + 52));
}

// With a = am +- ar and b = bm +- br, the product is am bm +- (|am| br + ar |b|), and computing am bm errs in
// proportion to |am| |bm|.
class EnclosedProduct {
 public:
  EnclosedProduct(const Grid<Enclosure>& a, const Grid<Enclosure>& b)
      : a_(a), b_(b), problem_(a.shape(), b.shape()), left_(a, true), right_(b, false) {
    if (right_.wide()) radius_terms_.emplace_back(left_.sizes(), right_.radii());
    if (left_.wide()) radius_terms_.emplace_back(left_.radii(), right_.reaches());
  }

  Grid<Enclosure> compute(const Extents& extents) const {
    Grid<Enclosure> result(extents, problem_.shape);
    for_each_tile(problem_, [&](const Tile& tile) { fill(tile, result); });
    return result;
  }

 private:
  // Bounds |am| |bm|. The product of the lines' norms does, by Cauchy-Schwarz, and saves a second matrix product. It
  // is close enough where it is within 2^18 of |am bm|, which is no larger. The other cells are summed.
  std::vector<double> sizes_in(const Tile& tile, const std::vector<double>& middles) const {
    std::vector<double> sizes(middles.size());
    std::vector<int64_t> loose;
    for (int64_t i = 0, cell = 0; i < tile.rows; ++i) {
      const Line& row = left_.line(tile.a_row(i));
      const Line* columns = &right_.line(tile.b_column(0));
      for (int64_t j = 0; j < tile.columns; ++j, ++cell) {
        sizes[cell] = row.norm * columns[j].norm;
        if (sizes[cell] * 0x1p-18 > std::abs(middles[cell]) && !is_exact(row.quantum + columns[j].quantum, sizes[cell]))
          loose.push_back(cell);
      }
    }
    if (loose.size() * 256 > sizes.size()) {
      sizes.clear();
      tile.add_product(left_.sizes(), right_.sizes(), sizes);
      return sizes;
    }
    for (const int64_t cell : loose) {
      const double* row = &left_.middle()[tile.a_row(cell / tile.columns) * problem_.k];
      const double* column = &right_.middle()[tile.b_cell(0, cell % tile.columns)];
      sizes[cell] = 0;
      for (int64_t term = 0; term < problem_.k; ++term) sizes[cell] += std::abs(row[term] * column[term * problem_.n]);
    }
    return sizes;
  }

  Enclosure with_irregular_terms(Enclosure sum, const Tile& tile, int64_t i, int64_t j) const {
    for (const bool of_row : {true, false}) {
      for (const int64_t term : (of_row ? left_.line(tile.a_row(i)) : right_.line(tile.b_column(j))).irregular) {
        const Enclosure& x = a_[tile.a_row(i) * problem_.k + term];
        if (of_row || is_regular(x)) sum = sum + x * b_[tile.b_cell(term, j)];
        // Stopping early may only widen the result.
        if (may_be(sum, kNotANumber)) return may_be_defined(sum) ? anything() : sum;
      }
    }
    return sum;
  }

  void fill(const Tile& tile, Grid<Enclosure>& result) const {
    std::vector<double> middles;
    std::vector<double> radii;
    tile.add_product(left_.middle(), right_.middle(), middles);
    for (const auto& term : radius_terms_) tile.add_product(term.first, term.second, radii);
    const std::vector<double> sizes = sizes_in(tile, middles);
    const double rounding = dot_error(problem_.k);
    const double underflow = underflow_error(3 * problem_.k);
    for (int64_t i = 0, cell = 0; i < tile.rows; ++i) {
      const Line& row = left_.line(tile.a_row(i));
      const Line* columns = &right_.line(tile.b_column(0));
      Enclosure* out = &result[tile.cell(i, 0)];
      for (int64_t j = 0; j < tile.columns; ++j, ++cell) {
        const Line& column = columns[j];
        const bool known = row.quantum != kNoQuantum && column.quantum != kNoQuantum;
        const bool zero = row.quantum == kZeroQuantum || column.quantum == kZeroQuantum;
        const int quantum = zero ? kZeroQuantum : known ? row.quantum + column.quantum : kNoQuantum;
        const bool wide = row.wide || column.wide;
        const double middle = middles[cell];
        // The last two terms cover the rounding of the ends, and products that underflow.
        const double reach = ((wide ? radii[cell] : 0) + rounding * sizes[cell]) * (1 + 4 * rounding) +
                             std::abs(middle) * 0x1p-52 + (quantum < -960 ? underflow : 0);
        const bool exact = zero || (!wide && is_exact(quantum, sizes[cell]));
        out[j] = exact ? point(middle) : between(middle - reach, middle + reach, quantum);
        if (!row.irregular.empty() || !column.irregular.empty()) out[j] = with_irregular_terms(out[j], tile, i, j);
      }
    }
  }

  const Grid<Enclosure>& a_;
  const Grid<Enclosure>& b_;
  Problem problem_;
  Factor left_;
  Factor right_;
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
    std::vector<double> sums;
    tile.add_product(left, right, sums);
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

}  // namespace tpcheck::reference
