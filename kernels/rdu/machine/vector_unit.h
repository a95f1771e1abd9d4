#pragma once

#include <array>
#include <cmath>

#include "core/arithmetic.h"
#include "kernels/rdu/machine/unit.h"
#include "numeric/library.h"

// The arithmetic of the vector unit: library functions, roundings and accumulators.
namespace tpcheck::rdu {

// One row of the widest tile, and room to fill the library's last vector.
using Lanes = std::array<double, kWidestTile + kLanesOfLibrary>;

// Replaces each of a row's values by `function` of it, which is computed in f64 and rounded once.
template <class T>
void apply(Library function, T* values, int count) {
  Lanes lanes;
  std::fill_n(std::copy_n(values, count, lanes.begin()), kLanesOfLibrary, 1.0);
  library_values(function, lanes.data(), lanes.data(), count_parts(count, kLanesOfLibrary) * kLanesOfLibrary);
  std::copy_n(lanes.begin(), count, values);
}

// As in NumPy, these keep a NaN.
template <class T>
T maximum(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <class T>
T minimum(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

// Carries out a rounding, in one step from the exact value.
class Rounder {
 public:
  Rounder(const Rounding& rounding, Unit& unit) : rounding_(rounding), unit_(&unit) {}

  double real(double x) {
    const Direction direction = rounding_.is_stochastic() ? drawn_direction(x, rounding_.type, unit_->draws())
                                : rounding_.mode == Rounding::Mode::Nearest ? Direction::Nearest
                                                                            : Direction::TowardZero;
    const double rounded = round_to(x, rounding_.type, direction, rounding_.saturate);
    if (!first_change && rounded != x && !std::isnan(x)) first_change = {x, rounded};
    return rounded;
  }
  // Of `nearest` + `rest`, which no double may hold.
  double real(double nearest, double rest);
  double real_from(int64_t x);
  // To an integer type, which wraps unless it saturates.
  int64_t whole(__int128 x) const;

  bool is_plain_double() const { return rounding_ == Rounding{Scalar::F64}; }

  std::optional<std::pair<double, double>> first_change;  // A real value before and after.

 private:
  Rounding rounding_;
  Unit* unit_;
};

// An accumulator has a Value, and `fma(a, b, c)`: a * b + c with one rounding. This is f32, on operands that it holds.
struct SingleAccumulator {
  using Value = float;
  SingleAccumulator(const Rounding&, Unit&) {}
  static float fma(float a, float b, float c) { return std::fma(a, b, c); }
};

// Any other rounding of reals.
struct RoundedAccumulator : Rounder {
  using Value = double;
  using Rounder::Rounder;
  double fma(double a, double b, double c) { return b == 1 && is_plain_double() ? a + c : rounded_fma(a, b, c); }
  double rounded_fma(double a, double b, double c);
};

struct WholeAccumulator : Rounder {
  using Value = int64_t;
  using Rounder::Rounder;
  int64_t fma(int64_t a, int64_t b, int64_t c) const { return whole(static_cast<__int128>(a) * b + c); }
};

// Calls `use.operator()<Accumulator>()` with the accumulator of an arithmetic.
template <class Use>
void with_accumulator(Scalar arithmetic, const Use& use) {
  if (arithmetic == Scalar::F32) return use.template operator()<SingleAccumulator>();
  if (arithmetic == Scalar::F64) return use.template operator()<RoundedAccumulator>();
  use.template operator()<WholeAccumulator>();
}

// Sums side by side, each in turn or in a tree that joins neighbours. The tree counts its terms in binary: while bit l
// of the count is set, level l holds the sum of 2^l of them.
template <class Accumulator>
class Sums {
 public:
  using T = typename Accumulator::Value;

  Sums(Unit& unit, const Rounding& acc, bool is_tree, int64_t cells, int64_t most_terms)
      : accumulator(acc, unit),
        is_tree_(is_tree),
        cells_(cells),
        levels_(unit.cells<T>(cells * (is_tree ? ceil_log2(most_terms + 1) : 1))) {}

  void clear() { count_ = 0; }

  // Adds one term to each sum in use. `terms(put)` calls `put(cell, a, b)` for those, and the term is a * b.
  template <class Terms>
  void add(const Terms& terms) {
    const int carries = is_tree_ ? std::countr_one(count_) : 0;
    const bool is_fresh = is_tree_ || count_ == 0;
    terms([&](int64_t cell, T a, T b) {
      T sum = accumulator.fma(a, b, is_fresh ? 0 : levels_[cell]);
      for (int level = 0; level < carries; ++level) sum = accumulator.fma(levels_[level * cells_ + cell], 1, sum);
      levels_[carries * cells_ + cell] = sum;
    });
    ++count_;
  }

  // The smallest parts first, so that the tree has the least depth.
  T total(int64_t cell) {
    if (count_ == 0) return 0;
    if (!is_tree_) return levels_[cell];
    T sum = levels_[std::countr_zero(count_) * cells_ + cell];
    for (uint64_t rest = count_ & (count_ - 1); rest != 0; rest &= rest - 1)
      sum = accumulator.fma(levels_[std::countr_zero(rest) * cells_ + cell], 1, sum);
    return sum;
  }

  Accumulator accumulator;

 private:
  bool is_tree_;
  int64_t cells_;
  std::vector<T> levels_;
  uint64_t count_ = 0;
};

}  // namespace tpcheck::rdu
