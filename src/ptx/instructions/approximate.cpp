#include <sleef.h>

#include <numbers>

#include "ptx/block.h"
#include "ptx/instructions/floats.h"

// Instructions for which PTX gives an error bound and no bit pattern. Each true value is computed in f64, by
// arithmetic that is the same on every machine, and the seed picks one of its two f32 neighbours.
namespace tpcheck::ptx {
namespace {

// Estrin's scheme, whose chain of dependent operations is short.
template <size_t Terms>
double polynomial(const std::array<double, Terms>& coefficients, double x) {
  if constexpr (Terms == 1) {
    return coefficients[0];
  } else {
    std::array<double, (Terms + 1) / 2> pairs;
    pairs.back() = coefficients.back();
#pragma GCC unroll 8
    for (size_t i = 0; i < Terms / 2; ++i) pairs[i] = std::fma(coefficients[2 * i + 1], x, coefficients[2 * i]);
    return polynomial(pairs, x * x);
  }
}

// (2^r - 1) / r = sum of ln(2)^(i + 1) r^i / (i + 1)!. For |r| <= 1/2, the rest is below 2^-51.
constexpr auto kExp2Series = [] {
  std::array<double, 12> series = {std::numbers::ln2};
  for (size_t i = 1; i < series.size(); ++i) series[i] = series[i - 1] * std::numbers::ln2 / static_cast<double>(i + 1);
  return series;
}();

// log2((1 + s) / (1 - s)) / s = 2 / ln(2) times the sum of s^2i / (2i + 1). For |s| < 0.172, the rest is below 2^-54.
constexpr auto kLog2Series = [] {
  std::array<double, 10> series{};
  for (size_t i = 0; i < series.size(); ++i) series[i] = 2 * std::numbers::log2e / static_cast<double>(2 * i + 1);
  return series;
}();

// 2^x - offset, for an offset of 0 or 1. Beyond 2^±200 it is as good as infinite or zero.
double exp2_less(double x, double offset) {
  constexpr double kShifter =
      0x1.8p52 + 1023;  // Adding it leaves the nearest integer's exponent field in the low bits.
  const double bounded = x > 200 ? 200 : x < -200 ? -200 : x;
  const double shifted = bounded + kShifter;
  const double rest = bounded - (shifted - kShifter);
  const auto scale = std::bit_cast<double>(bits_of(shifted) << 52);
  return std::fma(scale * rest, polynomial(kExp2Series, rest), scale - offset);
}

double log2_of(double x) {
  // x = 2^exponent m, with m in [sqrt(1/2), sqrt(2)).
  const uint64_t biased = (bits_of(x) + (bits_of(1.0) - bits_of(std::numbers::sqrt2 / 2))) >> 52;
  const auto m = std::bit_cast<double>(bits_of(x) - ((biased - 1023) << 52));
  const double exponent = std::bit_cast<double>(bits_of(0x1p52) | biased) - (0x1p52 + 1023);
  const double s = (m - 1) / (m + 1);
  const double finite = exponent + s * polynomial(kLog2Series, s * s);
  return x == kInfinity ? x : x > 0 ? finite : x == 0 ? -kInfinity : kNaN;
}

// Eleven significant bits, which uses all of the documented relative error of 2^-11. A subnormal is unchanged.
float coarse_tanh(float x) {
  const double grown = exp2_less(2 * std::numbers::log2e * std::abs(x), 1);
  const float coarse = single_of(narrowed<Scalar::TF32>(to_single(grown / (grown + 2), 0, kToOdd), kNearest));
  return canonical(std::abs(x) < 0x1p-126F ? x : std::copysign(coarse, x));
}

// The flags in the `variant` of these instructions.
constexpr uint8_t kFlushes = 1;
constexpr uint8_t kFullRange = 2;

uint32_t limit_of(const Instruction& instruction) { return flush_limit((instruction.variant & kFlushes) != 0); }

// The choice depends on the value alone, since a device gives the same result each time. What overflows or vanishes
// when rounded to nearest always does. Each step has its own loop, which keeps the chains of operations short.
template <typename F>
void write_neighbours(const Warp& warp, const Instruction& instruction, F true_value) {
  alignas(64) std::array<double, kLanes> exact;
  for (int lane = 0; lane < kLanes; ++lane) exact[lane] = true_value(lane);
  Row chosen = make_row([&](int lane) { return bits_of(static_cast<float>(exact[lane])); });
  if (const uint32_t key = warp.block->launch.choices.approximation; key != Choices::kNearest) {
    const uint32_t mixes = key != Choices::kBelow && key != Choices::kAbove ? 1 : 0;
    const uint32_t first_mode = key == Choices::kAbove ? kUp : kDown;
    for (int lane = 0; lane < kLanes; ++lane) {
      const float nearest = single_of(chosen[lane]);
      const uint32_t mode = first_mode + (((chosen[lane] ^ key) * 0x9e3779b1 ^ key) * 0x85ebca6b >> 31 & mixes);
      // Where it counts, the residual is 0 or at least 2^-203. So an f32, of which a vector holds more, keeps its sign.
      const auto residual = static_cast<float>((exact[lane] - nearest) * 0x1p100);
      const uint32_t size = chosen[lane] & ~kSignBit;
      chosen[lane] = bits_of(redirected(nearest, residual, size - 1 < kInfinityBits - 2 ? mode : kNearest));
    }
  }
  const uint32_t limit = limit_of(instruction);
  warp.write(instruction.result(0),
             make_row([&](int lane) { return bits_of(canonical(flushed(single_of(chosen[lane]), limit))); }));
}

template <typename F>
void approximate(Warp& warp, const Instruction& instruction) {
  const Row& x = warp.row(instruction.source(0));
  const uint32_t limit = limit_of(instruction);
  const Row arguments = make_row([&](int lane) { return bits_of(flushed(single_of(x[lane]), limit)); });
  write_neighbours(warp, instruction, [&](int lane) { return F()(single_of(arguments[lane])); });
}

template <typename F>
void decode_function(Decoder& d, Choice choice, F /*true_value*/) {
  const Type type = take_float_type(d);
  d.require(d.take("approx") && (type == kF32 || (type.is_half() && choice == Choice::Ex2)));
  const bool flushes = d.take("ftz");
  const std::vector<Value> sources = uniform_sources(d, type, 1);
  const Value result = d.result(0, type);
  d.assign(result, for_each_half(d, type, flushes, sources, [&](const std::vector<Value>& x) {
             const Value value = d.temporary();
             d.emit(vectorized<approximate<F>>(), {value}, x).variant = flushes ? kFlushes : 0;
             d.last().chooses(choice).cost = choice == Choice::Sin || choice == Choice::Cos ? 100 : 8;
             return value;
           }));
}

void decode_tanh(Decoder& d) {
  const Type type = take_float_type(d);
  d.require(d.take("approx") && type != kF64);
  const std::vector<Value> sources = uniform_sources(d, type, 1);
  const Value result = d.result(0, type);
  d.assign(result, for_each_half(d, type, false, sources, [&](const std::vector<Value>& x) {
             const Value value = compute(d, x, [](float a) { return coarse_tanh(a); });
             d.last().chooses(Choice::Tanh).cost = 8;
             return value;
           }));
}

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only the upper word.
void decode_upper_word(Decoder& d, Choice choice) {
  d.require(d.take_type() == kF64 && d.take("approx") && d.take("ftz"));
  apply(d,
        [](double a, bool is_root) {
          const auto upper = [](double x, uint64_t increment) {
            return std::abs(x) < 0x1p-1022 ? std::copysign(0.0, x)
                                           : std::bit_cast<double>((bits_of(x) + increment) >> 32 << 32);
          };
          const double exact = 1 / (is_root ? std::sqrt(upper(a, 0)) : upper(a, 0));
          return std::isnan(exact) ? std::bit_cast<double>(0x7fffffff00000000) : upper(exact, 0x80000000);
        },
        {d.constant(choice == Choice::Rsqrt)})
      .chooses(choice);
}

void decode_rcp(Decoder& d) {
  if (!d.has("approx")) return decode_rounded_root_or_quotient(d);
  if (d.has("f64")) return decode_upper_word(d, Choice::Rcp);
  decode_function(d, Choice::Rcp, [](double x) { return 1 / x; });
}

void decode_sqrt(Decoder& d) {
  if (!d.has("approx")) return decode_rounded_root_or_quotient(d);
  decode_function(d, Choice::Sqrt, [](double x) { return std::sqrt(x); });
}

void decode_rsqrt(Decoder& d) {
  if (!d.has("f64")) return decode_function(d, Choice::Rsqrt, [](double x) { return 1 / std::sqrt(x); });
  if (d.has("ftz")) return decode_upper_word(d, Choice::Rsqrt);
  d.require(d.take("f64") && d.take("approx"));
  // One Newton step, on the exact residual 1 - x y^2, brings the two roundings within an ulp.
  apply(d, [](double x) {
    const double y = 1 / std::sqrt(x);
    const double root = x * y;
    const double residual = std::fma(-root, y, 1) - std::fma(x, y, -root) * y;
    return canonical(!std::isnan(residual) ? std::fma(0.5 * y, residual, y) : y);
  }).chooses(Choice::Rsqrt);
}

// div.approx multiplies by a reciprocal, which is zero for a divisor above 2^126.
void divide(Warp& warp, const Instruction& instruction) {
  const Row& a = warp.row(instruction.source(0));
  const Row& b = warp.row(instruction.source(1));
  const uint32_t limit = limit_of(instruction);
  const float largest = (instruction.variant & kFullRange) != 0 ? INFINITY : 0x1p126F;
  write_neighbours(warp, instruction, [&](int lane) {
    const float given = single_of(b[lane]);
    const float divisor = std::abs(given) > largest ? std::copysign(INFINITY, given) : flushed(given, limit);
    return double{flushed(single_of(a[lane]), limit)} / divisor;
  });
}

// Its results are two factors. At seed 0 they are ptxas's, and an addition may absorb their product.
void divide_by_literal(Warp& warp, const Instruction& instruction) {
  if (warp.block->launch.choices.approximation != Choices::kNearest) {
    vectorized<divide>()(warp, instruction);
    return warp.write(instruction.result(1), uniform_row(bits_of(1.0F)));
  }
  const Row& a = warp.row(instruction.source(0));
  const Row& b = warp.row(instruction.source(1));
  const uint32_t limit = limit_of(instruction);
  // ptxas 13.0 scales both terms so that the divisor is normal, and for div.full so that its reciprocal is.
  const float if_small = limit == 0 ? 0x1p24F : 1.0F;
  const float if_large = (instruction.variant & kFullRange) != 0 ? 0.25F : 1.0F;
  const auto scaled = [&](const Row& term, int lane) {
    const float size = std::abs(single_of(b[lane]));
    return flushed(single_of(term[lane]), limit) * (size < 0x1p-126F ? if_small : size > 0x1p126F ? if_large : 1.0F);
  };
  warp.write(instruction.result(0), make_row([&](int lane) { return bits_of(flushed(scaled(a, lane), limit)); }));
  warp.write(instruction.result(1),
             make_row([&](int lane) { return bits_of(flushed(1 / scaled(b, lane), kLeastNormalBits)); }));
}

void decode_div(Decoder& d) {
  const std::optional<int> kind = d.take_any({"approx", "full"});
  if (!kind) return decode_rounded_root_or_quotient(d);
  d.require(d.take_type() == kF32);
  const bool flushes = d.take("ftz");
  const std::vector<Value> sources = uniform_sources(d, kF32, 2);
  const Value result = d.result(0, kF32);
  const bool by_literal = d.holds_literal(2);
  const Value factors = d.temporary(by_literal ? 64 : 32);
  d.emit(by_literal ? vectorized<divide_by_literal>() : vectorized<divide>(), {factors}, sources).variant =
      (flushes ? kFlushes : 0) | (*kind == 1 ? kFullRange : 0);
  d.last().chooses(*kind == 0 ? Choice::Div : Choice::DivFull).cost = 4;
  if (!by_literal) return d.assign(result, factors);
  const Product product = {factors.low_word(), factors.high_word(), kF32, flushes};
  d.assign(result, compute(d, {product.a, product.b, flush_limit(d, flushes)},
                           [](float a, float b, uint32_t limit) { return canonical(flushed(a * b, limit)); }));
  d.fuser.note_product(d.opcode().data(), result, product);
}

}  // namespace

Opcodes approximate_opcodes() {
  return {
      {"ex2", [](Decoder& d) { decode_function(d, Choice::Ex2, [](double x) { return exp2_less(x, 0); }); }},
      {"lg2", [](Decoder& d) { decode_function(d, Choice::Lg2, [](double x) { return log2_of(x); }); }},
      {"sin",
       [](Decoder& d) { decode_function(d, Choice::Sin, [](double x) { return Sleef_cinz_sind1_u10purec(x); }); }},
      {"cos",
       [](Decoder& d) { decode_function(d, Choice::Cos, [](double x) { return Sleef_cinz_cosd1_u10purec(x); }); }},
      {"tanh", decode_tanh},
      {"rcp", decode_rcp},
      {"sqrt", decode_sqrt},
      {"rsqrt", decode_rsqrt},
      {"div", decode_div},
  };
}

}  // namespace tpcheck::ptx
