#include <sleef.h>

#include <numbers>

#include "ptx/block.h"
#include "ptx/instructions/floats.h"

// Instructions for which PTX gives an error bound and no bit pattern. Each true value is computed in f64, by
// arithmetic that is the same on every machine, and the seed picks one of its two f32 neighbours.
namespace tpcheck::ptx {
namespace {

// The even and the odd terms are summed apart, which halves the chain of dependent operations.
template <size_t Terms>
double polynomial(const std::array<double, Terms>& coefficients, double x) {
  static_assert(Terms % 2 == 0);
  double even = coefficients[Terms - 2];
  double odd = coefficients[Terms - 1];
#pragma GCC unroll 8
  for (size_t i = Terms - 2; i > 0; i -= 2) {
    even = even * (x * x) + coefficients[i - 2];
    odd = odd * (x * x) + coefficients[i - 1];
  }
  return even + odd * x;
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
  return (scale - offset) + scale * (rest * polynomial(kExp2Series, rest));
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

// The choice depends on the value alone, since a device gives the same result each time. What overflows or vanishes
// when rounded to nearest always does.
float neighbour(double exact, uint32_t key, uint32_t limit) {
  const auto nearest = static_cast<float>(exact);
  const uint32_t hashed = kDown + (((bits_of(nearest) ^ key) * 0x9e3779b1 ^ key) * 0x85ebca6b >> 31);
  const uint32_t mode = key == Choices::kNearest ? kNearest
                        : key == Choices::kBelow ? kDown
                        : key == Choices::kAbove ? kUp
                                                 : hashed;
  const uint32_t size = bits_of(nearest) & ~kSignBit;
  return canonical(
      flushed(redirected(nearest, exact - nearest, size - 1 < kInfinityBits - 2 ? mode : kNearest), limit));
}

Value choice_key(Decoder& d) {
  return {d.linker.special([](const Warp& warp) { return uniform_row(warp.block->launch.choices.approximation); })};
}

template <typename F>
void decode_function(Decoder& d, Choice choice, F /*true_value*/) {
  const Type type = take_float_type(d);
  d.require(d.take("approx") && (type == kF32 || (type.is_half() && choice == Choice::Ex2)));
  const bool flushes = d.take("ftz");
  const std::vector<Value> sources = uniform_sources(d, type, 1);
  const Value result = d.result(0, type);
  d.assign(result, for_each_half(d, type, flushes, sources, [&](const std::vector<Value>& x) {
             const Value value = compute(
                 d, {x[0], choice_key(d), flush_limit(d, flushes)},
                 [](float a, uint32_t key, uint32_t limit) { return neighbour(F()(flushed(a, limit)), key, limit); });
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

// The factors of a quotient by a literal, as ptxas 13.0 makes them. Both terms are scaled so that the divisor is
// normal, and for div.full so that its reciprocal is.
Words folded_factors(float a, float b, bool is_full, uint32_t limit) {
  const float size = std::abs(b);
  const float scale = size < 0x1p-126F && limit == 0 ? 0x1p24F : size > 0x1p126F && is_full ? 0.25F : 1.0F;
  return {bits_of(flushed(flushed(a, limit) * scale, limit)),
          bits_of(flushed(1 / (flushed(b, limit) * scale), kLeastNormalBits))};
}

// div.approx multiplies by a reciprocal, which is zero for a divisor above 2^126.
float quotient(float a, float b, bool is_full, uint32_t key, uint32_t limit) {
  const float divisor = std::abs(b) > (is_full ? INFINITY : 0x1p126F) ? std::copysign(INFINITY, b) : flushed(b, limit);
  return neighbour(double{flushed(a, limit)} / divisor, key, limit);
}

// At seed 0, a quotient by a literal is a product, which an addition may absorb.
void decode_div(Decoder& d) {
  const std::optional<int> kind = d.take_any({"approx", "full"});
  if (!kind) return decode_rounded_root_or_quotient(d);
  d.require(d.take_type() == kF32);
  const bool flushes = d.take("ftz");
  const Choice choice = *kind == 0 ? Choice::Div : Choice::DivFull;
  std::vector<Value> sources = uniform_sources(d, kF32, 2);
  sources.insert(sources.end(), {d.constant(*kind), choice_key(d), flush_limit(d, flushes)});
  const Value result = d.result(0, kF32);
  if (!d.holds_literal(2)) {
    d.assign(result, compute(d, sources, [](float a, float b, uint32_t is_full, uint32_t key, uint32_t limit) {
               return quotient(a, b, is_full != 0, key, limit);
             }));
    d.last().chooses(choice).cost = 4;
    return;
  }
  const Value factors = compute(d, sources, [](float a, float b, uint32_t is_full, uint32_t key, uint32_t limit) {
    const Words folded = folded_factors(a, b, is_full != 0, limit);
    const uint32_t whole = bits_of(quotient(a, b, is_full != 0, key, limit));
    return Words{key == Choices::kNearest ? folded.low : whole, key == Choices::kNearest ? folded.high : bits_of(1.0F)};
  });
  d.last().chooses(choice).cost = 4;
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
