// Each loop is free of branches. It marks the results that need more care with a NaN, and a second loop redoes those.
#include "numeric/enclosure_rows.h"

#include <cstddef>
#include <functional>

#include "numeric/interval.h"
#include "numeric/vectorized.h"

namespace tpcheck {
namespace {

constexpr double kLargestRegular = 0x1p480;

// An Enclosure as three words, which the compiler can load and store in vectors.
struct [[gnu::may_alias]] Cell {
  double lo;
  double hi;
  int64_t tag;

  int64_t quantum() const { return tag << 48 >> 48; }
  int64_t specials() const { return tag & 0xff0000; }
  static int64_t tag_of(int64_t quantum) { return quantum & 0xffff; }
};
static_assert(sizeof(Cell) == sizeof(Enclosure) && offsetof(Enclosure, quantum) == offsetof(Cell, tag) &&
              offsetof(Enclosure, specials) == offsetof(Cell, tag) + 2 && std::endian::native == std::endian::little);

const Cell* cells(Enclosures x) { return reinterpret_cast<const Cell*>(x.data()); }
Cell* cells(Enclosure* x) { return reinterpret_cast<Cell*>(x); }

// Unlike &&, this evaluates every condition.
bool all(auto... conditions) { return (static_cast<int>(conditions) & ...) != 0; }

bool is_regular(const Cell& x) { return all(x.specials() == 0, x.lo >= -kLargestRegular, x.hi <= kLargestRegular); }

template <bool kSubtracts>
int64_t sums(const Cell* __restrict a, const Cell* __restrict b, Cell* __restrict results, int64_t count) {
  int64_t left = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Cell x = {a[i].lo, a[i].hi, a[i].tag};
    const Cell y = {kSubtracts ? -b[i].hi : b[i].lo, kSubtracts ? -b[i].lo : b[i].hi, b[i].tag};
    const double lo = detail::two_sum_ends(x.lo, y.lo).down;
    const double hi = detail::two_sum_ends(x.hi, y.hi).up;
    const bool is_done = all(is_regular(x), is_regular(y), x.lo <= x.hi, y.lo <= y.hi, lo < hi);
    const int64_t quantum = std::min(x.quantum(), y.quantum());
    results[i].lo = lo;
    results[i].hi = is_done ? hi : kNaN;
    results[i].tag = Cell::tag_of(quantum < detail::kLeastQuantum ? kNoQuantum : quantum);
    left += is_done ? 0 : 1;
  }
  return left;
}

// As `are_plain` and `around_corners`.
int64_t products(const Cell* __restrict a, const Cell* __restrict b, Cell* __restrict results, int64_t count) {
  int64_t left = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Cell x = {a[i].lo, a[i].hi, a[i].tag};
    const Cell y = {b[i].lo, b[i].hi, b[i].tag};
    const double size = std::abs(x.lo) + std::abs(y.lo);
    const double lo = std::min(std::min(x.lo * y.lo, x.lo * y.hi), std::min(x.hi * y.lo, x.hi * y.hi));
    const double hi = std::max(std::max(x.lo * y.lo, x.lo * y.hi), std::max(x.hi * y.lo, x.hi * y.hi));
    const bool is_done = all((x.specials() | y.specials()) == 0, std::min(x.quantum(), y.quantum()) == kNoQuantum,
                             (x.hi - x.lo) + (y.hi - y.lo) <= detail::kPlainWidth * size, size < kInfinity,
                             detail::is_ordinary(lo), detail::is_ordinary(hi));
    results[i].lo = lo - std::abs(lo) * 0x1p-52;
    results[i].hi = is_done ? hi + std::abs(hi) * 0x1p-52 : kNaN;
    results[i].tag = Cell::tag_of(kNoQuantum);
    left += is_done ? 0 : 1;
  }
  return left;
}

template <auto Loop, class Operator>
void apply(Enclosures a, Enclosures b, Enclosure* results) {
  // Exact operands would nearly all be redone.
  const bool are_exact = a.empty() || std::min(a[0].quantum, b[0].quantum) != kNoQuantum;
  if (!are_exact && vectorized<Loop>()(cells(a), cells(b), cells(results), std::ssize(a)) == 0) return;
  for (size_t i = 0; i < a.size(); ++i) {
    if (are_exact || std::isnan(results[i].hi)) results[i] = Operator()(a[i], b[i]);
  }
}

// The margin covers the rounding of the two sums.
void widened(const Cell* __restrict x, double distance, Cell* __restrict results, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const double lo = x[i].lo;
    const double hi = x[i].hi;
    const double reach = distance + (std::max(-lo, hi) + distance) * 0x1p-51 + 0x1p-1000;
    results[i].lo = lo <= hi ? lo - reach : lo;
    results[i].hi = lo <= hi ? hi + reach : hi;
    results[i].tag = x[i].specials() | Cell::tag_of(kNoQuantum);
  }
}

// A difference is exact or within half an ulp.
void radii_of(const Cell* __restrict cell, double* __restrict radii, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Cell x = {cell[i].lo, cell[i].hi, cell[i].tag};
    const double middle = (x.lo + x.hi) / 2;
    radii[i] = is_regular(x) ? std::max(x.hi - middle, middle - x.lo) * (1 + 0x1p-51) : 0;
  }
}

void add_to_lanes(const Cell* __restrict cell, double* __restrict midpoints, int64_t count, int64_t lanes,
                  double* __restrict squares, int64_t* __restrict quanta, int64_t* __restrict flags) {
  for (int64_t first = 0; first < count; first += lanes) {
    const int64_t used = std::min(lanes, count - first);
    for (int64_t i = 0; i < used; ++i) {
      const Cell x = {cell[first + i].lo, cell[first + i].hi, cell[first + i].tag};
      const double middle = is_regular(x) ? (x.lo + x.hi) / 2 : 0;
      midpoints[first + i] = middle;
      squares[i] += middle * middle;
      quanta[i] = std::min(int64_t{quanta[i]}, x.quantum());
      flags[i] |= (x.lo != x.hi ? int64_t{LaneFacts::kWide} : 0) | (is_regular(x) ? 0 : int64_t{LaneFacts::kIrregular});
    }
  }
}

}  // namespace

void add_each(Enclosures a, Enclosures b, Enclosure* results) { apply<sums<false>, std::plus<>>(a, b, results); }
void subtract_each(Enclosures a, Enclosures b, Enclosure* results) { apply<sums<true>, std::minus<>>(a, b, results); }
void multiply_each(Enclosures a, Enclosures b, Enclosure* results) {
  apply<products, std::multiplies<>>(a, b, results);
}

void widen_each(Enclosures x, double distance, Enclosure* results) {
  vectorized<widened>()(cells(x), distance, cells(results), std::ssize(x));
}

bool is_regular(const Enclosure& x) { return is_regular(*cells({&x, 1})); }

void radius_of_each(Enclosures x, double* radii) { vectorized<radii_of>()(cells(x), radii, std::ssize(x)); }

void LaneFacts::add(Enclosures x, double* midpoints) {
  vectorized<add_to_lanes>()(cells(x), midpoints, std::ssize(x), std::ssize(squares), squares.data(), quanta.data(),
                             flags.data());
}

void LaneFacts::clear() {
  std::fill(squares.begin(), squares.end(), 0);
  std::fill(quanta.begin(), quanta.end(), kZeroQuantum);
  std::fill(flags.begin(), flags.end(), 0);
}

}  // namespace tpcheck
