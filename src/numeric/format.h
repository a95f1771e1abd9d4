#pragma once

#include <array>
#include <bit>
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

// 2^exponent, for an exponent in [-1074, 1023].
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(exponent >= -1022 ? static_cast<uint64_t>(exponent + 1023) << 52
                                                 : uint64_t{1} << (exponent + 1074));
}

// floor(log2 |x|) for a normal double; -1023 below, and 1024 for infinity.
constexpr int exponent_of(double x) { return static_cast<int>((std::bit_cast<uint64_t>(x) >> 52) & 0x7ff) - 1023; }

// log2 of the spacing of `type` at |x| and just above it.
constexpr int spacing_exponent(Scalar type, double x) {
  const Format& format = format_of(type);
  if (!format.is_float) return 0;
  return (exponent_of(x) > format.min_exponent ? exponent_of(x) : format.min_exponent) - format.precision + 1;
}

enum class Direction : uint8_t { Nearest, TowardZero, Down, Up };

// `x` rounded to the spacing of `type`, as if the type had no largest value. Nearest ties to even.
double round_unbounded(double x, Scalar type, Direction direction);

// `x` rounded to `type`. A float overflows as in IEEE 754, with NaN in place of the infinity that e4m3 lacks;
// with `saturate` it stops at the largest finite value, from infinity too. An integer always saturates, and takes
// NaN to 0. A bool is whether `x` is not zero.
double round_to(double x, Scalar type, Direction direction = Direction::Nearest, bool saturate = false);

// The bits of a value that `type` holds, in the low bytes. tf32 has f32's layout. NaN has every payload bit set.
uint64_t encode(double value, Scalar type);
// The inverse of `encode`. The low 13 bits of a tf32 are dropped, and an i64 beyond 2^53 rounds to nearest.
double decode(uint64_t bits, Scalar type);

// A rounding as a program declares it: `bf16`, `bf16(rz)`, `bf16(sr)`, `e4m3(sat)`.
struct Rounding {
  enum class Mode : uint8_t { Nearest, TowardZero, Stochastic };
  Scalar type = Scalar::F32;
  Mode mode = Mode::Nearest;
  bool saturate = false;

  bool operator==(const Rounding&) const = default;
};

std::string to_string(const Rounding& rounding);

}  // namespace tpcheck
