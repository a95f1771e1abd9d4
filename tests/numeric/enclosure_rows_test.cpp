#include "numeric/enclosure_rows.h"

#include "numeric/interval.h"
#include "numeric/random.h"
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
  all[0].quantum = kNoQuantum;  // Or the row would not be taken in vectors.
  return all;
}

auto fields(const Enclosure& x) { return std::tuple(x.lo, x.hi, x.quantum, x.specials); }

TEST_CASE("rows of enclosures give what the operators do, at every vector width", "[interval]") {
  limit_vector_width(GENERATE(VectorWidth::Portable, VectorWidth::Avx2, VectorWidth::Avx512));
  const std::vector<Enclosure> a = mixed_enclosures(1);
  const std::vector<Enclosure> b = mixed_enclosures(2);
  std::vector<Enclosure> results(a.size());
  const auto differences = [&](auto each, auto one) {
    each(a, b, results.data());
    int count = 0;
    for (size_t i = 0; i < a.size(); ++i) count += fields(results[i]) == fields(one(a[i], b[i])) ? 0 : 1;
    return count;
  };
  CHECK(differences(add_each, std::plus()) == 0);
  CHECK(differences(subtract_each, std::minus()) == 0);
  CHECK(differences(multiply_each, std::multiplies()) == 0);
}

TEST_CASE("widened enclosures, and midpoints with their radii, hold the originals", "[interval]") {
  const std::vector<Enclosure> x = mixed_enclosures(3);
  std::vector<Enclosure> wider(x.size());
  std::vector<double> midpoints(x.size());
  std::vector<double> radii(x.size());
  widen_each(x, 1e-3, wider.data());
  radius_of_each(x, radii.data());
  LaneFacts facts(x.size());
  facts.add(x, midpoints.data());
  for (size_t i = 0; i < x.size(); ++i) {
    REQUIRE(wider[i].specials == x[i].specials);
    REQUIRE(has_reals(wider[i]) == has_reals(x[i]));
    if (!has_reals(x[i])) continue;
    REQUIRE((wider[i].lo <= sum_ends(x[i].lo, -1e-3).down && wider[i].hi >= sum_ends(x[i].hi, 1e-3).up));
    REQUIRE(((facts.flags[i] & LaneFacts::kIrregular) == 0) == is_regular(x[i]));
    if (!is_regular(x[i])) continue;
    REQUIRE(radii[i] >= std::max(sum_ends(x[i].hi, -midpoints[i]).up, sum_ends(midpoints[i], -x[i].lo).up));
    REQUIRE(radii[i] <= x[i].hi - x[i].lo + 0x1p-51 * (x[i].hi - x[i].lo));
    REQUIRE(facts.quanta[i] == x[i].quantum);
  }
}

}  // namespace
}  // namespace tpcheck
