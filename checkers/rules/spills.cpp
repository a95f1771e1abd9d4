#include "checkers/rules/spills.h"

#include <algorithm>

#include "checkers/rules/rounding.h"
#include "core/arithmetic.h"

namespace tpcheck::rules {

// A rounding changes a partial sum only if a term has joined it since the last, so at most `terms` of them do, and the
// largest stand for those. They are counted from the top, those of one binade together.
std::pair<Mag, Mag> SpillSeries::errors(int64_t terms, const Partials& partials) const {
  const int64_t idle = std::max<int64_t>(count - terms, 0);
  Mag sum;
  Mag squares;
  for (int64_t left = count; left > idle;) {
    const auto under = static_cast<double>(std::min(first + (left - 1) * step, most_terms));
    const Mag size = min(partials.each * under + partials.offset, partials.most);
    if (!size.bounded()) return {kUnbounded, kUnbounded};
    // Any guess at the number below that binade is safe.
    const double room = (power_of_two(exponent_of(size.value)) - partials.offset.value) / partials.each.value;
    const double below =
        step == 0 ? 0 : std::floor((room - static_cast<double>(first)) / static_cast<double>(step)) + 1;
    const int64_t rest = below >= 1 ? std::max(static_cast<int64_t>(std::min<double>(below, left - 1)), idle) : idle;
    const Mag error = rounding_error(size, rounding);
    const Mag times = Mag(static_cast<double>(left - rest)) * static_cast<double>(copies);
    sum += error * times;
    squares += error * error * times;
    left = rest;
  }
  return {sum, squares};
}

Mag Spills::relative_error(int64_t terms) const {
  Mag error;
  for (const SpillSeries& series : all_)
    error += unit_roundoff(series.rounding) * static_cast<double>(std::min(series.depth, terms));
  return error;
}

Mag Spills::underflow(int64_t terms, int quantum) const {
  Mag error;
  for (const SpillSeries& series : all_) {
    if (quantum < spacing_exponent(series.rounding.type, 0))
      error += underflow_error(series.rounding) * static_cast<double>(std::min(series.count * series.copies, terms));
  }
  return error;
}

bool Spills::hold(int quantum, Mag size, Mag largest) const {
  return std::ranges::all_of(all_, [&](const SpillSeries& series) {
    return holds(series.rounding.type, quantum, series.of_products ? min(size, largest) : size);
  });
}

bool Spills::overflow(Mag size, Mag largest, bool plan_overflows) const {
  return std::ranges::any_of(all_, [&](const SpillSeries& series) {
    const bool stops = series.rounding.saturate || series.rounding.mode != Rounding::Mode::Nearest;
    const Mag rounded = series.of_products ? min(size, largest) : size;
    return rounded > format_of(series.rounding.type).highest && (plan_overflows || stops);
  });
}

bool Spills::keep_infinities() const {
  return std::ranges::all_of(all_, [](const SpillSeries& series) {
    return !series.rounding.saturate && format_of(series.rounding.type).has_infinity;
  });
}

bool Spills::may_be_stochastic() const {
  return std::ranges::any_of(all_, [](const SpillSeries& series) { return series.rounding.is_stochastic(); });
}

Drift Spills::once_each() const {
  Drift drift = Drift::of(0, 0);
  for (const SpillSeries& series : all_) {
    drift.floor += underflow_error(series.rounding);
    drift.relative += compounded(unit_roundoff(series.rounding));
  }
  return drift;
}

// A kernel with a fixed number of splits cuts a short sum into shorter parts.
int64_t most_parts(int64_t length) {
  constexpr int64_t kFixedSplits = 16;
  return std::max(count_parts(length, op::kShortestPart), std::min(length, kFixedSplits));
}

// The parts share no terms. Of their sums in any tree, the j-th smallest lacks a whole part for each larger one, and
// all those parts but one are at least the shortest. Where that is a 16th of a short sum, the j-th has fewer terms
// still.
Spills declared_spills(const op::Accumulation& accumulation, int64_t length, bool has_start) {
  Spills spills;
  if (accumulation.products) spills.add({*accumulation.products, length, 1, 0, 1, 1, 1, true});
  if (!accumulation.partials) return spills;
  const int64_t parts = most_parts(length) + (has_start ? 1 : 0);
  const int64_t depth =
      accumulation.order == op::Order::Pairwise ? std::min<int64_t>(ceil_log2(length), parts - 1) : parts - 1;
  spills.add({*accumulation.partials, parts, length, 0, length, 1});
  spills.add({*accumulation.partials, parts - 1, 3 * op::kShortestPart, op::kShortestPart, length, depth});
  return spills;
}

// Given all earlier draws, each error has mean zero and lies in an interval as long as its spacing. So their sum passes
// t with a probability of at most 2 exp(-2 t^2 / squares) (Azuma and Hoeffding). A draw has 53 bits, and the value that
// it rounds is within an ulp of f64 of the exact one, which leaves a bias below 2^-24 of a spacing.
Mag likely_sum(Mag squares, Mag worst, double surprise) { return sqrt(squares * surprise * 0.5) + worst * 0x1p-24; }

}  // namespace tpcheck::rules
