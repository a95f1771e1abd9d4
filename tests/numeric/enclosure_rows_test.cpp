#include "numeric/enclosure_rows.h"

#include <boost/multiprecision/gmp.hpp>
#include <numeric>

#include "numeric/decode_rows.h"
#include "numeric/interval.h"
#include "numeric/library.h"
#include "numeric/matrix_product.h"
#include "numeric/random.h"
#include "numeric/row_facts.h"
#include "numeric/vectorized.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

// Points, narrow and wide intervals of every size, with and without quanta and special values.
std::vector<Enclosure> mixed_enclosures(uint64_t seed) {
  constexpr std::array kSizes = {1.0, 1.0, 1.0, 3.0, 1e-3, 1e-160, 1e-310, 1e160, 1e308, 0.0};
  Random random(seed);
  std::vector<Enclosure> all = {nothing(), nothing(kPlusInfinity), anything(), anything(kNoSpecial), point(0)};
  while (all.size() < 4001) {
    const double size = kSizes[random.bits() % kSizes.size()];
    const double x = (random.bits() % 4 == 0 ? std::round(8 * random.uniform()) / 8 : random.uniform() - 0.5) * size;
    const double width = std::array{0.0, 0x1p-50, 0x1p-30, 0.5}[random.bits() % 4] * size;
    Enclosure own = between(x, x + width, random.bits() % 4 == 0 ? -1074 : kNoQuantum);
    if (random.bits() % 2 == 0) own.quantum = kNoQuantum;
    if (random.bits() % 16 == 0) own.specials = random.bits() % 8;
    all.insert(all.begin() + static_cast<int64_t>(random.bits() % all.size()), own);
  }
  return all;
}

auto fields(const Enclosure& x) { return std::tuple(x.lo, x.hi, x.quantum, x.specials); }

using Rational = boost::multiprecision::mpq_rational;

bool holds(const Enclosure& x, const Rational& value) { return Rational(x.lo) <= value && value <= Rational(x.hi); }

// Runs `compute` at every width, which must all give the same.
template <class Compute>
auto at_every_width(const Compute& compute) {
  limit_vector_width(VectorWidth::Portable);
  auto portable = compute();
  limit_vector_width(VectorWidth::Avx2);
  CHECK((compute() == portable));
  limit_vector_width(VectorWidth::Avx512);
  CHECK((compute() == portable));
  return portable;
}

TEST_CASE("rows of enclosures hold the exact results, and no more than the operators give", "[interval]") {
  const std::vector<Enclosure> a = mixed_enclosures(1);
  const std::vector<Enclosure> b = mixed_enclosures(2);
  const auto faults = [&](auto each, auto one, auto holds_exact) {
    std::vector<Enclosure> results(a.size());
    at_every_width([&] {
      each(a, b, results.data());
      std::vector<decltype(fields(a[0]))> all(a.size());
      std::ranges::transform(results, all.begin(), fields);
      return all;
    });
    int count = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      const Enclosure& y = results[i];
      const Enclosure wanted = one(a[i], b[i]);
      count += y.lo >= wanted.lo && y.hi <= wanted.hi && y.specials == wanted.specials ? 0 : 1;
      count += y.quantum == wanted.quantum || (y.quantum == kNoQuantum && a[i].quantum == kNoQuantum) ||
                       (y.lo == y.hi && y.quantum == quantum_of(y.lo))
                   ? 0
                   : 1;
      if (!is_regular(a[i]) || !is_regular(b[i]) || !is_regular(wanted)) continue;
      for (const double p : {a[i].lo, a[i].hi}) {
        for (const double q : {b[i].lo, b[i].hi}) count += holds_exact(y, Rational(p), Rational(q)) ? 0 : 1;
      }
    }
    return count;
  };
  using Q = const Rational&;
  using E = const Enclosure&;
  const auto of_first = [](auto each) {
    return [=](Enclosures x, Enclosures, Enclosure* results) { each(x, results); };
  };
  CHECK(faults(add_each, std::plus(), [](E y, Q p, Q q) { return holds(y, p + q); }) == 0);
  CHECK(faults(subtract_each, std::minus(), [](E y, Q p, Q q) { return holds(y, p - q); }) == 0);
  CHECK(faults(multiply_each, std::multiplies(), [](E y, Q p, Q q) { return holds(y, p * q); }) == 0);
  CHECK(faults(divide_each, std::divides(), [](E y, Q p, Q q) { return holds(y, p / q); }) == 0);
  CHECK(faults(maximum_each, maximum<double>, [](E y, Q p, Q q) { return holds(y, std::max(p, q)); }) == 0);
  CHECK(faults(minimum_each, minimum<double>, [](E y, Q p, Q q) { return holds(y, std::min(p, q)); }) == 0);
  CHECK(faults(
            of_first(square_each), [](E x, E) { return square(x); }, [](E y, Q p, Q) { return holds(y, p * p); }) == 0);
  const auto holds_root = [](E y, Q p, Q) {
    return Rational(y.lo) * Rational(y.lo) <= p && p <= Rational(y.hi) * Rational(y.hi);
  };
  CHECK(faults(
            of_first(root_each), [](E x, E) { return sqrt(x); }, holds_root) == 0);
}

TEST_CASE("widened enclosures hold the originals", "[interval]") {
  const std::vector<Enclosure> x = mixed_enclosures(3);
  std::vector<Enclosure> wider(x.size());
  widen_each(x, 1e-3, wider.data());
  for (size_t i = 0; i < x.size(); ++i) {
    REQUIRE(wider[i].specials == x[i].specials);
    REQUIRE(has_reals(wider[i]) == has_reals(x[i]));
    if (!has_reals(x[i])) continue;
    REQUIRE((wider[i].lo <= sum_ends(x[i].lo, -1e-3).down && wider[i].hi >= sum_ends(x[i].hi, 1e-3).up));
  }
}

TEST_CASE("rows of stored values decode to the points that single ones do", "[interval]") {
  const Scalar type = GENERATE(Scalar::F16, Scalar::BF16, Scalar::F32, Scalar::F64, Scalar::E4M3, Scalar::I32);
  const int width = format_of(type).bytes;
  Random random(1);
  std::vector<uint64_t> bits(65539);
  std::vector<std::byte> bytes(bits.size() * width);
  for (size_t i = 0; i < bits.size(); ++i) {
    bits[i] = width > 2 ? random.bits() << random.below(50) : i;
    std::memcpy(&bytes[i * width], &bits[i], width);
  }
  CHECK(at_every_width([&] {
          std::vector<double> values(bits.size());
          std::vector<Enclosure> points(bits.size());
          decode_each(type, bytes.data(), values);
          point_each(values, points.data());
          int faults = 0;
          for (size_t i = 0; i < bits.size(); ++i)
            faults += fields(points[i]) == fields(point(decode(bits[i], type))) ? 0 : 1;
          return faults;
        }) == 0);
}

TEST_CASE("the sums of a row hold the rational ones closely, and small integers add exactly", "[interval]") {
  Random random(4);
  for (int trial = 0; trial < 200; ++trial) {
    const bool is_whole = trial % 4 == 0;
    std::vector<Enclosure> row(1 + random.below(300));
    const Enclosure centre = point(is_whole ? 3 : random.uniform());
    Rational sum, size, squares;
    for (Enclosure& x : row) {
      x = point(is_whole ? std::round(20 * random.uniform() - 10)
                         : std::ldexp(random.uniform() - 0.5, random.below(1 + trial)));
      sum += Rational(x.lo);
      size += Rational(std::abs(x.lo));
      squares += (Rational(x.lo) - Rational(centre.lo)) * (Rational(x.lo) - Rational(centre.lo));
    }
    at_every_width([&] {
      return std::tuple(fields(*sum_of_row(row)), fields(*sum_of_squares(row, centre)), facts_of(row)->positive);
    });
    const auto is_close = [&](const Enclosure& x, const Rational& exact, double share) {
      return holds(x, exact) && x.hi - x.lo <= (is_whole ? 0 : share * magnitude(x));
    };
    const RowFacts facts = *facts_of(row);
    REQUIRE(is_close(*sum_of_row(row), sum, 0x1p-50));
    REQUIRE(is_close(*sum_of_squares(row, centre), squares, 0x1p-45));
    REQUIRE(is_close(between(facts.magnitude * (is_whole ? 1 : 1 - 0x1p-46), facts.magnitude), size, 0x1p-45));
    REQUIRE((Rational(facts.positive) * 2 >= size + sum && Rational(facts.negative) * 2 >= size - sum));
    REQUIRE(fields(facts.hull) == fields(std::accumulate(row.begin(), row.end(), row[0], hull<double>)));
  }
}

TEST_CASE("library functions and matrix products give the same bits with AVX2 and AVX-512", "[interval]") {
  constexpr ProductSize kSize = {13, 301, 523};
  Random random(5);
  std::vector<double> a(kSize.rows * kSize.terms), b(kSize.terms * kSize.columns);
  for (double& x : a) x = 30 * random.uniform();
  for (double& x : b) x = random.uniform() - 0.5;
  const auto results = [&](VectorWidth width) {
    limit_vector_width(width);
    std::vector<double> all(kSize.rows * kSize.columns);
    add_product({a.data(), kSize.terms}, {b.data(), 1, kSize.terms}, kSize, all.data());
    for (int function = 0; function <= static_cast<int>(Library::Cos); ++function) {
      all.resize(all.size() + 4096);
      library_values(static_cast<Library>(function), a.data(), &all[all.size() - 4096], 4096);
    }
    return all;
  };
  const std::vector<double> narrow = results(VectorWidth::Avx2);
  CHECK((narrow == results(VectorWidth::Avx512)));
  for (int64_t cell = 0; cell < kSize.rows * kSize.columns; ++cell) {
    const double* row = &a[cell / kSize.columns * kSize.terms];
    REQUIRE(std::abs(narrow[cell] -
                     std::inner_product(row, row + kSize.terms, &b[cell % kSize.columns * kSize.terms], 0.0)) < 1e-10);
  }
}

}  // namespace
}  // namespace tpcheck
