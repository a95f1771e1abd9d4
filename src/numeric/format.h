#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace tpcheck {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

enum class Scalar : uint8_t { F64, F32, TF32, F16, BF16, E4M3, E5M2, I8, U8, I16, I32, I64, Bool };

struct Format {
  std::string_view name;
  int bytes;
  bool is_float;
  int precision;     // Significant bits, the leading one included. For an integer, the bits of its magnitude.
  int min_exponent;  // Of the least normal number. 0 for an integer.
  double lowest;     // The least and greatest finite values. For i64, the greatest that a double holds.
  double highest;
  bool has_infinity;
};

inline constexpr std::array<Format, 13> kFormats = {{
    {"f64", 8, true, 53, -1022, -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, true},
    {"f32", 4, true, 24, -126, -0x1.fffffep127, 0x1.fffffep127, true},
    {"tf32", 4, true, 11, -126, -0x1.ffcp127, 0x1.ffcp127, true},
    {"f16", 2, true, 11, -14, -65504, 65504, true},
    {"bf16", 2, true, 8, -126, -0x1.fep127, 0x1.fep127, true},
    {"e4m3", 1, true, 4, -6, -448, 448, false},
    {"e5m2", 1, true, 3, -14, -57344, 57344, true},
    {"i8", 1, false, 7, 0, -128, 127, false},
    {"u8", 1, false, 8, 0, 0, 255, false},
    {"i16", 2, false, 15, 0, -32768, 32767, false},
    {"i32", 4, false, 31, 0, -0x1p31, 0x1p31 - 1, false},
    {"i64", 8, false, 63, 0, -0x1p63, 0x1.fffffffffffffp62, false},
    {"bool", 1, false, 1, 0, 0, 1, false},
}};

constexpr const Format& format_of(Scalar type) { return kFormats[static_cast<size_t>(type)]; }
constexpr bool is_float(Scalar type) { return format_of(type).is_float; }
constexpr std::string_view name_of(Scalar type) { return format_of(type).name; }
std::optional<Scalar> scalar_named(std::string_view name);

// 2^exponent. It is 0 below 2^-1074, and infinite above 2^1023.
constexpr double power_of_two(int exponent) {
  if (exponent >= -1022) return std::bit_cast<double>(static_cast<uint64_t>(std::min(exponent, 1024) + 1023) << 52);
  return exponent >= -1074 ? std::bit_cast<double>(uint64_t{1} << (exponent + 1074)) : 0;
}

// floor(log2 |x|) for a normal double; -1023 below, and 1024 for infinity.
constexpr int exponent_of(double x) { return static_cast<int>((std::bit_cast<uint64_t>(x) >> 52) & 0x7ff) - 1023; }

// log2 of the spacing of `type` at |x| and just above it.
constexpr int spacing_exponent(Scalar type, double x) {
  const Format& format = format_of(type);
  if (!format.is_float) return 0;
  return (exponent_of(x) > format.min_exponent ? exponent_of(x) : format.min_exponent) - format.precision + 1;
}

// Whether every value of `narrow` is a value of `wide`.
constexpr bool holds(Scalar wide, Scalar narrow) {
  const Format& outer = format_of(wide);
  const Format& inner = format_of(narrow);
  return outer.precision >= inner.precision && outer.lowest <= inner.lowest && outer.highest >= inner.highest &&
         (outer.is_float || !inner.is_float) && (outer.has_infinity || !inner.has_infinity) &&
         spacing_exponent(wide, 0) <= spacing_exponent(narrow, 0);
}

enum class Direction : uint8_t { Nearest, TowardZero, Down, Up };

// `x` rounded to the spacing of `type`, as if the type had no largest value. Nearest ties to even.
inline double round_unbounded(double x, Scalar type, Direction direction);

// `x` rounded to `type`. A float overflows as in IEEE 754, with NaN in place of the infinity that e4m3 lacks;
// with `saturate` it stops at the largest finite value, from infinity too. An integer always saturates, and takes
// NaN to 0. A bool is whether `x` is not zero.
inline double round_to(double x, Scalar type, Direction direction = Direction::Nearest, bool saturate = false);

// The bits of a value that `type` holds, in the low bytes. tf32 has f32's layout. NaN has every payload bit set.
inline uint64_t encode(double value, Scalar type);
// The inverse of `encode`. The low 13 bits of a tf32 are dropped, and an i64 beyond 2^53 rounds to nearest.
inline double decode(uint64_t bits, Scalar type);

// A rounding as a program declares it: `bf16`, `bf16(rz)`, `bf16(sr)`, `e4m3(sat)`.
struct Rounding {
  enum class Mode : uint8_t { Nearest, TowardZero, Stochastic };
  Scalar type = Scalar::F32;
  Mode mode = Mode::Nearest;
  bool saturate = false;

  bool operator==(const Rounding&) const = default;
  bool is_stochastic() const { return mode == Mode::Stochastic; }
};

std::string to_string(const Rounding& rounding);

// The four conversions run for every element, so their common cases are inline.
namespace format_detail {

double round_evenly_spaced(double x, Scalar type, Direction direction);
double round_out_of_range(double x, Scalar type, Direction direction, bool saturate);

// The layout of f16, e4m3 and e5m2.
template <Scalar kType>
struct SmallFloat {
  static constexpr Format kFormat = format_of(kType);
  static constexpr int kFractionBits = kFormat.precision - 1;
  static constexpr int kSignShift = 8 * kFormat.bytes - 1;
  static constexpr uint64_t kNanBits = (uint64_t{1} << kSignShift) - 1;
  static constexpr uint64_t kLeastNormalBits = uint64_t{1} << kFractionBits;
  static constexpr uint64_t kInfinityBits = kNanBits + 1 - kLeastNormalBits;
  // A normal number is a double's leading bits, less this.
  static constexpr uint64_t kBias = uint64_t{1022 + kFormat.min_exponent} << kFractionBits;

  static uint64_t encode(double value) {
    if (std::isnan(value)) return kNanBits;
    const double size = std::abs(value);
    uint64_t bits = (std::bit_cast<uint64_t>(size) >> (52 - kFractionBits)) - kBias;
    if (size < power_of_two(kFormat.min_exponent))
      bits = static_cast<int64_t>(size * power_of_two(kFractionBits - kFormat.min_exponent));
    if (size == kInfinity) bits = kInfinityBits;
    return bits | (std::bit_cast<uint64_t>(value) >> 63 << kSignShift);
  }

  static double decode(uint64_t bits) {
    const uint64_t field = bits & kNanBits;
    if (kFormat.has_infinity ? field > kInfinityBits : field == kNanBits) return kNaN;
    double size = std::bit_cast<double>((field + kBias) << (52 - kFractionBits));
    if (field < kLeastNormalBits) size = static_cast<int>(field) * power_of_two(kFormat.min_exponent - kFractionBits);
    if (kFormat.has_infinity && field == kInfinityBits) size = kInfinity;
    return std::bit_cast<double>(std::bit_cast<uint64_t>(size) | (bits >> kSignShift << 63));
  }
};

}  // namespace format_detail

inline double round_unbounded(double x, Scalar type, Direction direction) {
  const Format& format = format_of(type);
  if (type == Scalar::F64 || x == 0) return x;
  if (!format.is_float || !(std::abs(x) >= power_of_two(format.min_exponent)))
    return format_detail::round_evenly_spaced(x, type, direction);
  // A carry out of the dropped bits raises the magnitude by one step, into the next binade if need be.
  const auto bits = std::bit_cast<uint64_t>(x);
  const int dropped = 53 - format.precision;
  const uint64_t mask = (uint64_t{1} << dropped) - 1;
  const uint64_t negative = 0 - (bits >> 63);
  uint64_t bias = 0;
  if (direction == Direction::Nearest) bias = mask / 2 + ((bits >> dropped) & 1);
  if (direction == Direction::Down) bias = mask & negative;
  if (direction == Direction::Up) bias = mask & ~negative;
  return std::bit_cast<double>((bits + bias) & ~mask);
}

inline double round_to(double x, Scalar type, Direction direction, bool saturate) {
  const Format& format = format_of(type);
  if (type == Scalar::Bool) return x != 0 ? 1 : 0;
  const double rounded = round_unbounded(x, type, direction);
  if (rounded >= format.lowest && rounded <= format.highest) return format.is_float ? rounded : rounded + 0.0;
  return format_detail::round_out_of_range(x, type, direction, saturate);
}

inline uint64_t encode(double value, Scalar type) {
  const auto single = [&] {
    return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(static_cast<float>(value));
  };
  const auto integer = [&] { return static_cast<uint64_t>(static_cast<int64_t>(value)); };
  switch (type) {
    case Scalar::F64: return std::isnan(value) ? 0x7fffffffffffffff : std::bit_cast<uint64_t>(value);
    case Scalar::F32: return single();
    case Scalar::TF32: return single() & 0xffffe000;
    case Scalar::BF16: return single() >> 16;
    case Scalar::F16: return format_detail::SmallFloat<Scalar::F16>::encode(value);
    case Scalar::E4M3: return format_detail::SmallFloat<Scalar::E4M3>::encode(value);
    case Scalar::E5M2: return format_detail::SmallFloat<Scalar::E5M2>::encode(value);
    case Scalar::I8:
    case Scalar::U8:
    case Scalar::Bool: return integer() & 0xff;
    case Scalar::I16: return integer() & 0xffff;
    case Scalar::I32: return integer() & 0xffffffff;
    case Scalar::I64: break;
  }
  return integer();
}

inline double decode(uint64_t bits, Scalar type) {
  switch (type) {
    case Scalar::F64: return std::bit_cast<double>(bits);
    case Scalar::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Scalar::TF32: return std::bit_cast<float>(static_cast<uint32_t>(bits) & 0xffffe000);
    case Scalar::BF16: return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
    case Scalar::F16: return format_detail::SmallFloat<Scalar::F16>::decode(bits);
    case Scalar::E4M3: return format_detail::SmallFloat<Scalar::E4M3>::decode(bits);
    case Scalar::E5M2: return format_detail::SmallFloat<Scalar::E5M2>::decode(bits);
    case Scalar::I8: return static_cast<int8_t>(bits);
    case Scalar::U8: return static_cast<uint8_t>(bits);
    case Scalar::I16: return static_cast<int16_t>(bits);
    case Scalar::I32: return static_cast<int32_t>(bits);
    case Scalar::I64: return static_cast<double>(static_cast<int64_t>(bits));
    case Scalar::Bool: break;
  }
  return static_cast<uint8_t>(bits) != 0 ? 1 : 0;
}

}  // namespace tpcheck
