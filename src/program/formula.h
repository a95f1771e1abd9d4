#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "data/tensor.h"
#include "numeric/number.h"

namespace tpcheck {

// One size for each of a program's dims, in the order of `Program::dims`.
using Sizes = std::vector<int64_t>;

// A closed range of sizes.
struct Extent {
  int64_t lo = 0;
  int64_t hi = 0;

  bool fixed() const { return lo == hi; }
  bool operator==(const Extent&) const = default;
};

// A range of sizes for each dim. A case is a box whose extents are all fixed.
using SizeBox = std::vector<Extent>;

struct Range {
  double lo = 0;
  double hi = 0;
};

// A number that depends on the dims alone: an axis length, an end of a range, a limit, a launch's argument.
class Formula {
 public:
  Formula(int64_t value = 0);

  // NaN where it has none, as in 1 / 0. The parser admits no such formula where a run would read it.
  Number value(const Sizes& sizes) const;
  // Holds the value at every size in the box.
  Range range(const SizeBox& box) const;
  // The same with its ends rounded inward: it holds every double that lies between two values.
  Range inner_range(const SizeBox& box) const;

  // For formulas whose value is an integer, as every length and index is.
  int64_t integer(const Sizes& sizes) const;
  // Holds the value at every size in the box. Fixed when every dim that it reads is.
  Extent extent(const SizeBox& box) const;

  // As it would be written in a program.
  std::string text() const;

  struct Term;
  explicit Formula(std::shared_ptr<const Term> term) : term_(std::move(term)) {}
  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

using SymbolicShape = std::vector<Formula>;

Shape shape_at(const SymbolicShape& shape, const Sizes& sizes);
// "[T, 2 * D]"
std::string to_string(const SymbolicShape& shape);

}  // namespace tpcheck
