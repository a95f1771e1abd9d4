#pragma once

#include "numeric/matrix_product.h"
#include "reference/factor_lines.h"

// An operand of an enclosed product, as matrices of plain doubles. Its lines are its rows if it is the left operand,
// and else its columns.
namespace tpcheck::reference {

inline size_t term_axis(const Shape& shape, Side side) { return shape.size() - (side == Side::Left ? 1 : 2); }
inline size_t line_axis(const Shape& shape, Side side) { return shape.size() - (side == Side::Left ? 2 : 1); }

// `grid` with each of that many terms stored.
template <class T>
Grid<T> with_terms(const Grid<T>& grid, Side side, int64_t terms) {
  return expanded(grid, with_length(grid.shape(), static_cast<int>(term_axis(grid.shape(), side)), terms));
}

// Of each cell: its midpoint, the midpoint's magnitude, how far it reaches from there, and how far from zero. All are
// zero for a cell that is not regular.
enum class CellPart : uint8_t { Middle, Size, Radius, Reach };

// For each line of a band, as in FactorLines.
struct LineFacts {
  const double* quantum;
  const double* squares;
  const double* widest;
  const double* irregular;
};

// Neighbouring lines of one matrix, for one thread.
class Band {
 public:
  virtual ~Band() = default;

  // A row for each of up to kTermsOfRun terms, and a column for each line. It lasts until the next call.
  virtual MatrixView<double> read(CellPart part, int64_t first_term, int64_t terms) = 0;
  // Call it when the middles of all terms have been read, each once.
  virtual LineFacts facts() = 0;
  virtual Enclosure cell(int64_t line, int64_t term) const = 0;
  virtual double middle(int64_t line, int64_t term) const = 0;
};

class Factor {
 public:
  virtual ~Factor() = default;

  virtual const Shape& shape() const = 0;
  // Whether any cell has a radius.
  virtual bool is_wide() const = 0;
  // Lets all threads make a part that every band will need.
  virtual void prepare(CellPart) const {}
  virtual std::unique_ptr<Band> band(int64_t matrix, int64_t first_line, int64_t lines) const = 0;
};

}  // namespace tpcheck::reference
