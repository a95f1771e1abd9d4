// With a = am +- ar and b = bm +- br, the product is am bm +- (|am| br + ar |b|), and computing am bm errs in
// proportion to |am| |bm|.
#include "reference/product/enclosed.h"

#include "numeric/enclosure_rows.h"
#include "numeric/interval.h"
#include "reference/product/blocks.h"
#include "reference/product/ends.h"

namespace tpcheck::reference {
namespace {

struct PartsOfProduct {
  CellPart left, right;
};

class EnclosedBlock {
 public:
  EnclosedBlock(const ProductBlock& block, const Factor& left, const Factor& right)
      : block_(block),
        terms_(block.products.k),
        rows_(left.band(block.products.a_matrix[block.batch], block.row, block.rows)),
        columns_(right.band(block.products.b_matrix[block.batch], block.column, block.columns)) {}

  // Where the lines' norms are loose, a few cells are summed one by one, and many by a product of magnitudes.
  void fill(std::span<const PartsOfProduct> of_radius, Grid<Enclosure>& result) {
    const Grid<double> middles = product({CellPart::Middle, CellPart::Middle});
    Grid<double> radii = of_radius.empty() ? Grid<double>() : block_.zeros<double>();
    for (const PartsOfProduct parts : of_radius) add_product(parts, radii);
    const LineFacts of_rows = rows_->facts();
    const LineFacts of_columns = columns_->facts();
    const auto enclose = [&](int64_t i, int64_t j, int64_t count, const double* sizes) {
      const int64_t cell = i * block_.columns + j;
      return enclose_run(
          {of_rows, of_columns, i, j, count, terms_, &middles[cell], of_radius.empty() ? nullptr : &radii[cell]}, sizes,
          &result[block_.cell(i, j)]);
    };
    std::vector<std::pair<int64_t, int64_t>> loose;
    const auto are_many = [&] { return std::ssize(loose) * 256 > middles.size(); };
    for (int64_t i = 0; i < block_.rows && !are_many(); ++i) {
      for (const int64_t j : enclose(i, 0, block_.columns, nullptr)) loose.emplace_back(i, j);
    }
    if (are_many()) {
      const Grid<double> sizes = product({CellPart::Size, CellPart::Size});
      for (int64_t i = 0; i < block_.rows; ++i) enclose(i, 0, block_.columns, &sizes[i * block_.columns]);
    } else {
      for (const auto& [i, j] : loose) {
        const double size = size_at(i, j);
        enclose(i, j, 1, &size);
      }
    }
    add_irregular_terms(of_rows, of_columns, result);
  }

 private:
  void add_product(PartsOfProduct parts, Grid<double>& sums) {
    for (int64_t term = 0; term < terms_; term += kTermsOfRun) {
      const int64_t terms = std::min(kTermsOfRun, terms_ - term);
      const MatrixView<double> a = rows_->read(parts.left, term, terms);
      tpcheck::add_product({a.first, a.across, a.down}, columns_->read(parts.right, term, terms),
                           {block_.rows, block_.columns, terms}, &sums[0]);
    }
  }

  Grid<double> product(PartsOfProduct parts) {
    Grid<double> sums = block_.zeros<double>();
    add_product(parts, sums);
    return sums;
  }

  double size_at(int64_t i, int64_t j) const {
    double size = 0;
    for (int64_t term = 0; term < terms_; ++term) size += std::abs(rows_->middle(i, term) * columns_->middle(j, term));
    return size;
  }

  // Those that the plain products see as zero: not finite, or too large.
  std::vector<int64_t> irregular_terms(const Band& band, int64_t line) const {
    std::vector<int64_t> terms;
    for (int64_t term = 0; term < terms_; ++term) {
      if (!is_regular(band.cell(line, term))) terms.push_back(term);
    }
    return terms;
  }

  // A term that is irregular in both operands counts with its row's.
  void add_irregular_terms(const LineFacts& of_rows, const LineFacts& of_columns, Grid<Enclosure>& result) const {
    const auto add = [&](int64_t i, int64_t j, const std::vector<int64_t>& terms, bool of_row) {
      Enclosure& sum = result[block_.cell(i, j)];
      // Stopping early may only widen the result.
      for (auto term = terms.begin(); term != terms.end() && !may_be(sum, kNotANumber); ++term) {
        const Enclosure x = rows_->cell(i, *term);
        if (of_row || is_regular(x)) sum = sum + x * columns_->cell(j, *term);
      }
      if (may_be(sum, kNotANumber) && may_be_defined(sum)) sum = anything();
    };
    for (int64_t i = 0; i < block_.rows; ++i) {
      if (of_rows.irregular[i] == 0) continue;
      const std::vector<int64_t> terms = irregular_terms(*rows_, i);
      for (int64_t j = 0; j < block_.columns; ++j) add(i, j, terms, true);
    }
    for (int64_t j = 0; j < block_.columns; ++j) {
      if (of_columns.irregular[j] == 0) continue;
      const std::vector<int64_t> terms = irregular_terms(*columns_, j);
      for (int64_t i = 0; i < block_.rows; ++i) add(i, j, terms, false);
    }
  }

  const ProductBlock& block_;
  int64_t terms_;
  std::unique_ptr<Band> rows_;
  std::unique_ptr<Band> columns_;
};

}  // namespace

Grid<Enclosure> enclosed_product(const Factor& left, const Factor& right, const Extents& extents) {
  std::vector<PartsOfProduct> of_radius;
  if (right.is_wide()) of_radius.push_back({CellPart::Size, CellPart::Radius});
  if (left.is_wide()) of_radius.push_back({CellPart::Radius, CellPart::Reach});
  for (const PartsOfProduct parts : of_radius) {
    left.prepare(parts.left);
    right.prepare(parts.right);
  }
  const Products products(left.shape(), right.shape());
  Grid<Enclosure> result(extents, products.shape);
  for_each_block(products,
                 [&](const ProductBlock& block) { EnclosedBlock(block, left, right).fill(of_radius, result); });
  return result;
}

}  // namespace tpcheck::reference
