#include "numeric/format.h"

#include <fmt/core.h>
#include <mpfr.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "numeric/number.h"
#include "numeric/random.h"
#include "tests/support/test.h"

namespace tpcheck {
namespace {

// The float formats as IEEE 754 and the OCP 8-bit specification define them, apart from the table under test.
struct Layout {
  Scalar type;
  int exponent_bits;
  int fraction_bits;
  int padding_bits = 0;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t magnitudes() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  // The first magnitude that is no finite number: e4m3 gives up only its last.
  uint64_t finite_magnitudes() const {
    return magnitudes() - (type == Scalar::E4M3 ? 1 : uint64_t{1} << fraction_bits);
  }
  // As if every magnitude were finite.
  double magnitude(uint64_t code) const {
    const auto exponent = static_cast<int>(code >> fraction_bits);
    const double fraction = std::ldexp(code % (uint64_t{1} << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias()) : std::ldexp(1 + fraction, exponent - bias());
  }
  double highest() const { return magnitude(finite_magnitudes() - 1); }
};

constexpr Layout kF32 = {Scalar::F32, 8, 23};
constexpr std::array<Layout, 5> kSmallFloats = {{{Scalar::TF32, 8, 10, 13},
                                                 {Scalar::F16, 5, 10},
                                                 {Scalar::BF16, 8, 7},
                                                 {Scalar::E4M3, 4, 3},
                                                 {Scalar::E5M2, 5, 2}}};

constexpr std::array<std::pair<Direction, mpfr_rnd_t>, 4> kDirections = {{{Direction::Nearest, MPFR_RNDN},
                                                                          {Direction::TowardZero, MPFR_RNDZ},
                                                                          {Direction::Down, MPFR_RNDD},
                                                                          {Direction::Up, MPFR_RNDU}}};

// Tells the zeros apart.
bool same(double a, double b) { return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b); }

// Millions of passing assertions would take most of the time.
void expect(double got, double wanted, const char* what, Scalar type, double x) {
  if (!same(got, wanted)) FAIL(fmt::format("{} of {:a} in {} is {:a}, not {:a}", what, x, name_of(type), got, wanted));
}

// MPFR's significand is in [1/2, 1), so its exponents are IEEE's plus one.
double mpfr_rounded(double x, const Layout& layout, mpfr_rnd_t mode, int max_exponent) {
  const mpfr_exp_t usual_min = mpfr_get_emin();
  const mpfr_exp_t usual_max = mpfr_get_emax();
  MPFR_DECL_INIT(value, 53);
  mpfr_custom_init_set(value, MPFR_NAN_KIND, 0, layout.fraction_bits + 1, mpfr_custom_get_significand(value));
  int inexact = mpfr_set_d(value, x, mode);
  mpfr_set_emin(2 - layout.bias() - layout.fraction_bits);
  mpfr_set_emax(max_exponent + 1);
  inexact = mpfr_check_range(value, inexact, mode);
  mpfr_subnormalize(value, inexact, mode);
  mpfr_set_emin(usual_min);
  mpfr_set_emax(usual_max);
  return mpfr_get_d(value, MPFR_RNDN);
}

void check_rounding(double x, const Layout& layout) {
  const double highest = layout.highest();
  for (const auto& [direction, mode] : kDirections) {
    const double unbounded = mpfr_rounded(x, layout, mode, 2000);
    expect(round_unbounded(x, layout.type, direction), unbounded, "round_unbounded", layout.type, x);
    double bounded = unbounded;
    if (std::abs(unbounded) > highest) {
      // e4m3 overflows in the directions that an IEEE format of a smaller range does.
      bounded = mpfr_rounded(x, layout, mode, layout.bias());
      if (layout.type == Scalar::E4M3) bounded = std::isinf(bounded) ? kNaN : std::copysign(highest, x);
    }
    expect(round_to(x, layout.type, direction), bounded, "round_to", layout.type, x);
    expect(round_to(x, layout.type, direction, true), std::clamp(unbounded, -highest, highest), "saturation",
           layout.type, x);
  }
}

// A value, the midpoint above it, and the doubles beside each, with both signs.
template <class Check>
void around(double value, double next, Check check) {
  for (const double centre : {value, (value + next) / 2}) {
    for (const double x : {std::nextafter(centre, -kInfinity), centre, std::nextafter(centre, kInfinity)}) {
      check(x);
      check(-x);
    }
  }
}

void check_code(uint64_t code, const Layout& layout) {
  const bool infinite = code == layout.finite_magnitudes() && layout.type != Scalar::E4M3;
  const double special = infinite ? kInfinity : kNaN;
  const double size = code < layout.finite_magnitudes() ? layout.magnitude(code) : special;
  for (const double value : {size, -size}) {
    const uint64_t bits = (code + (std::signbit(value) ? layout.magnitudes() : 0)) << layout.padding_bits;
    expect(decode(bits, layout.type), value, "decode", layout.type, value);
    const uint64_t encoded = std::isnan(value) ? (layout.magnitudes() - 1) << layout.padding_bits : bits;
    expect(encode(value, layout.type), encoded, "encode", layout.type, value);
  }
  around(layout.magnitude(code), layout.magnitude(code + 1), [&](double x) { check_rounding(x, layout); });
}

void check_format(const Layout& layout) {
  const Format& format = format_of(layout.type);
  CHECK(format.precision == layout.fraction_bits + 1);
  CHECK(format.min_exponent == 1 - layout.bias());
  CHECK(format.highest == layout.highest());
  CHECK(format.lowest == -layout.highest());
  for (const double size : {0x1p-1074, 0x1p-1022, 1e-300, 1e300, 0x1.fffffffffffffp1023, kInfinity, kNaN}) {
    check_rounding(size, layout);
    check_rounding(-size, layout);
  }
}

void check_integer_rounding(double x, Scalar type, double lowest, double highest) {
  MPFR_DECL_INIT(value, 53);
  for (const auto& [direction, mode] : kDirections) {
    mpfr_set_d(value, x, mode);
    mpfr_rint(value, value, mode);
    const double integer = mpfr_get_d(value, mode);
    expect(round_unbounded(x, type, direction), integer, "round_unbounded", type, x);
    expect(round_to(x, type, direction), std::isnan(x) ? 0 : std::clamp(integer, lowest, highest) + 0.0, "round_to",
           type, x);
  }
}

template <class Integer>
void check_integers(Scalar type) {
  using Limits = std::numeric_limits<Integer>;
  const double lowest = Limits::min();
  const double highest = std::floor(std::nextafter(std::ldexp(1, Limits::digits), 0));
  CHECK(format_of(type).lowest == lowest);
  CHECK(format_of(type).highest == highest);
  const auto check = [&](double x) { check_integer_rounding(x, type, lowest, highest); };
  Random random(1);
  for (uint64_t i = 0; i < 1 << 16; ++i) {
    // Every value of the narrow types, and samples of every length for the wide ones.
    const uint64_t drawn = sizeof(Integer) <= 2 ? i : static_cast<int64_t>(random.bits()) >> (i % 64);
    const auto value = static_cast<double>(static_cast<Integer>(drawn));
    expect(decode(static_cast<std::make_unsigned_t<Integer>>(drawn), type), value, "decode", type, value);
    const auto held = static_cast<std::make_unsigned_t<Integer>>(static_cast<Integer>(std::min(value, highest)));
    if (encode(std::min(value, highest), type) != held) FAIL("encode of " << value << " in " << name_of(type));
    around(value, value + 1, check);
  }
  for (const double end : {lowest - 1, lowest, highest, highest + 1, 0x1p52 - 1, 1e300, kInfinity, kNaN})
    around(end, end + 1, check);
}

TEST_CASE("every value and midpoint of the small floats rounds, encodes and decodes as in MPFR", "[format]") {
  for (const Layout& layout : kSmallFloats) {
    check_format(layout);
    for (uint64_t code = 0; code < layout.magnitudes(); ++code) check_code(code, layout);
  }
}

TEST_CASE("f32 agrees with MPFR at the ends of each binade and on samples", "[format]") {
  check_format(kF32);
  Random random(1);
  for (uint64_t exponent = 0; exponent < 256; ++exponent) {
    for (const uint64_t fraction : {0, 1, 0x7ffffe, 0x7fffff}) check_code(exponent << 23 | fraction, kF32);
    for (int i = 0; i < 100; ++i) check_code(exponent << 23 | random.bits() >> 41, kF32);
  }
}

TEST_CASE("doubles between the ties round as in MPFR", "[format]") {
  Random random(2);
  for (int i = 0; i < 20000; ++i) {
    const double x = std::ldexp(2 * random.uniform() - 1, static_cast<int>(random.below(300)) - 160);
    check_rounding(x, kF32);
    for (const Layout& layout : kSmallFloats) check_rounding(x, layout);
    REQUIRE(decode(encode(round_to(x, Scalar::F64, Direction::Up), Scalar::F64), Scalar::F64) == x);
  }
}

TEST_CASE("integers round as in MPFR, and saturate", "[format]") {
  check_integers<int8_t>(Scalar::I8);
  check_integers<uint8_t>(Scalar::U8);
  check_integers<int16_t>(Scalar::I16);
  check_integers<int32_t>(Scalar::I32);
  check_integers<int64_t>(Scalar::I64);
}

TEST_CASE("a power of two beyond the doubles is zero or infinite", "[format]") {
  for (int exponent = -9000; exponent <= 9000; ++exponent) REQUIRE(power_of_two(exponent) == std::ldexp(1.0, exponent));
}

TEST_CASE("f64 and bool have their own ends", "[format]") {
  CHECK(round_to(kInfinity, Scalar::F64) == kInfinity);
  CHECK(round_to(-kInfinity, Scalar::F64, Direction::Nearest, true) == std::numeric_limits<double>::lowest());
  for (const double x : {0.25, -3.0, kNaN}) CHECK(round_to(x, Scalar::Bool) == 1);
  CHECK(same(round_to(-0.0, Scalar::Bool), 0.0));
  CHECK(decode(2, Scalar::Bool) == 1);
  CHECK(encode(1, Scalar::Bool) == 1);
}

TEST_CASE("a number that no double holds is rounded once", "[format]") {
  // Just above the tie between bf16's 1 and 1 + 2^-7. Its nearest double is the tie itself.
  const double tie = 1 + 0x1p-8;
  const Number above{tie, std::nextafter(tie, 2), tie, ""};
  CHECK(round_to(above, Scalar::BF16) == 1 + 0x1p-7);
  CHECK(round_to(above, Scalar::F64) == tie);
  const Number below_one{std::nextafter(1.0, 0), 1, 1, ""};
  CHECK(round_to(below_one, Scalar::BF16) == 1);
  CHECK(round_to(below_one, Scalar::BF16, Direction::TowardZero) == 1 - 0x1p-8);
  CHECK(round_to(below_one, Scalar::I8, Direction::Down) == 0);
}

}  // namespace
}  // namespace tpcheck
