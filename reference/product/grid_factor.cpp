#include "reference/product/grid_factor.h"

#include <mutex>

#include "numeric/enclosure_rows.h"
#include "numeric/interval.h"
#include "reference/shared_grids.h"

namespace tpcheck::reference {
namespace {

// The parts that only some products need are made on demand.
class GridFactor : public Factor {
 public:
  GridFactor(const Grid<Enclosure>& grid, Side side)
      : grid_(grid),
        side_(side),
        middles_(grid.extents(), grid.shape()),
        lines_(lines_with_midpoints(grid, side, &middles_[0])),
        is_wide_(std::ranges::max(lines_.widest) > 0) {}

  const Shape& shape() const override { return grid_.shape(); }
  bool is_wide() const override { return is_wide_; }
  void prepare(CellPart part) const override { matrices(part); }

  std::unique_ptr<Band> band(int64_t matrix, int64_t first_line, int64_t) const override {
    return std::make_unique<GridBand>(*this, matrix, first_line);
  }

 private:
  class GridBand : public Band {
   public:
    GridBand(const GridFactor& factor, int64_t matrix, int64_t first_line) : factor_(factor) {
      const int64_t width = factor.shape().back();
      const int64_t height = factor.shape().rbegin()[1];
      const bool is_left = factor.side_ == Side::Left;
      line_step_ = is_left ? width : 1;
      term_step_ = is_left ? 1 : width;
      first_cell_ = matrix * height * width + first_line * line_step_;
      first_line_ = matrix * (is_left ? height : width) + first_line;
    }

    MatrixView<double> read(CellPart part, int64_t first_term, int64_t) override {
      return {&factor_.matrices(part)[index(0, first_term)], term_step_, line_step_};
    }

    LineFacts facts() override {
      const FactorLines& all = factor_.lines_;
      return {&all.quantum[first_line_], &all.squares[first_line_], &all.widest[first_line_],
              &all.irregular[first_line_]};
    }

    Enclosure cell(int64_t line, int64_t term) const override { return factor_.grid_[index(line, term)]; }
    double middle(int64_t line, int64_t term) const override { return factor_.middles_[index(line, term)]; }

   private:
    int64_t index(int64_t line, int64_t term) const { return first_cell_ + line * line_step_ + term * term_step_; }

    const GridFactor& factor_;
    int64_t line_step_, term_step_, first_cell_, first_line_;
  };

  const Grid<double>& matrices(CellPart part) const {
    if (part == CellPart::Middle) return middles_;
    if (part == CellPart::Reach && !is_wide_) part = CellPart::Size;
    const std::scoped_lock lock(mutex_);
    Grid<double>& kept = part == CellPart::Size ? sizes_ : part == CellPart::Radius ? radii_ : reaches_;
    if (kept.size() == 0) kept = make(part);
    return kept;
  }

  Grid<double> make(CellPart part) const {
    const auto size = [](double x) { return std::abs(x); };
    const auto reach = [](const Enclosure& x) { return is_regular(x) ? magnitude(x) : 0; };
    if (part == CellPart::Size) return map_cells(grid_.extents(), size, middles_);
    if (part == CellPart::Reach) return map_cells(grid_.extents(), reach, grid_);
    Grid<double> radii(grid_.extents(), grid_.shape());
    parallel_for(radii.size(), kTaskCells, [&](int64_t begin, int64_t end) {
      radius_of_each(grid_.cells().subspan(begin, end - begin), &radii[begin]);
    });
    return radii;
  }

  Grid<Enclosure> grid_;
  Side side_;
  Grid<double> middles_;
  FactorLines lines_;
  bool is_wide_;
  mutable std::mutex mutex_;
  mutable Grid<double> sizes_, radii_, reaches_;
};

}  // namespace

std::shared_ptr<const Factor> factor_of(const Grid<Enclosure>& grid, Side side) {
  return derived(
      grid, [&] { return std::make_shared<const GridFactor>(grid, side); }, static_cast<int>(side));
}

}  // namespace tpcheck::reference
