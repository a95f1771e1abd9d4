#include "numeric/format.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace tpcheck {
namespace {

// Bits of the stored fraction. tf32 keeps f32's layout.
int fraction_bits(Scalar type) { return type == Scalar::TF32 ? 23 : format_of(type).precision - 1; }

uint64_t sign_bit(Scalar type) { return uint64_t{1} << (8 * format_of(type).bytes - 1); }

uint64_t exponent_mask(Scalar type) { return sign_bit(type) - (uint64_t{1} << fraction_bits(type)); }

double round_to_integer(double x, Direction direction) {
  const double size = std::abs(x);
  if (!(size < 0x1p52)) return x;
  const double nearest = std::copysign((size + 0x1p52) - 0x1p52, x);
  const bool down = direction == Direction::Down || (direction == Direction::TowardZero && x > 0);
  if (direction == Direction::Nearest) return nearest;
  return std::copysign(down ? nearest - (nearest > x ? 1 : 0) : nearest + (nearest < x ? 1 : 0), x);
}

}  // namespace

std::optional<Scalar> scalar_named(std::string_view name) {
  for (size_t i = 0; i < kFormats.size(); ++i) {
    if (kFormats[i].name == name) return static_cast<Scalar>(i);
  }
  return std::nullopt;
}

double round_unbounded(double x, Scalar type, Direction direction) {
  if (type == Scalar::F64 || !std::isfinite(x)) return x;
  const int spacing = spacing_exponent(type, x);
  return round_to_integer(x * power_of_two(-spacing), direction) * power_of_two(spacing);
}

double round_to(double x, Scalar type, Direction direction, bool saturate) {
  const Format& format = format_of(type);
  if (type == Scalar::Bool) return x != 0 ? 1 : 0;
  if (std::isnan(x)) return format.is_float ? x : 0;
  const double rounded = round_unbounded(x, type, direction);
  if (!format.is_float) return std::clamp(rounded, format.lowest, format.highest) + 0.0;
  if (std::abs(rounded) <= format.highest) return rounded;
  const bool inward = direction == Direction::TowardZero || direction == (x > 0 ? Direction::Down : Direction::Up);
  if (saturate || (inward && std::isfinite(x))) return std::copysign(format.highest, x);
  return format.has_infinity ? std::copysign(kInfinity, x) : kNaN;
}

uint64_t encode(double value, Scalar type) {
  const Format& format = format_of(type);
  if (!format.is_float) return static_cast<uint64_t>(static_cast<int64_t>(value)) & (2 * sign_bit(type) - 1);
  if (std::isnan(value)) return type == Scalar::TF32 ? 0x7fffe000 : sign_bit(type) - 1;
  if (type == Scalar::F64) return std::bit_cast<uint64_t>(value);
  const uint64_t sign = std::signbit(value) ? sign_bit(type) : 0;
  if (std::isinf(value)) return sign | exponent_mask(type);
  // A normal number's leading bit carries into the exponent field.
  const int exponent = std::max(exponent_of(value), format.min_exponent);
  const auto significand = static_cast<uint64_t>(std::abs(value) * power_of_two(fraction_bits(type) - exponent));
  return sign | ((static_cast<uint64_t>(exponent - format.min_exponent) << fraction_bits(type)) + significand);
}

double decode(uint64_t bits, Scalar type) {
  switch (type) {
    case Scalar::F64: return std::bit_cast<double>(bits);
    case Scalar::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Scalar::TF32: return std::bit_cast<float>(static_cast<uint32_t>(bits) & 0xffffe000);
    case Scalar::BF16: return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
    case Scalar::I8: return static_cast<int8_t>(bits);
    case Scalar::U8: return static_cast<uint8_t>(bits);
    case Scalar::I16: return static_cast<int16_t>(bits);
    case Scalar::I32: return static_cast<int32_t>(bits);
    case Scalar::I64: return static_cast<double>(static_cast<int64_t>(bits));
    case Scalar::Bool: return static_cast<uint8_t>(bits) != 0 ? 1 : 0;
    case Scalar::F16:
    case Scalar::E4M3:
    case Scalar::E5M2: break;
  }
  const Format& format = format_of(type);
  const uint64_t size = bits & (sign_bit(type) - 1);
  const double sign = (bits & sign_bit(type)) != 0 ? -1 : 1;
  if (format.has_infinity ? size > exponent_mask(type) : size == sign_bit(type) - 1) return kNaN;
  if (format.has_infinity && size == exponent_mask(type)) return sign * kInfinity;
  const int binade = std::max(static_cast<int>(size >> fraction_bits(type)) - 1, 0);
  const uint64_t significand = size - (static_cast<uint64_t>(binade) << fraction_bits(type));
  return sign * static_cast<double>(significand) * power_of_two(binade + format.min_exponent - fraction_bits(type));
}

std::string to_string(const Rounding& rounding) {
  std::string options;
  if (rounding.mode != Rounding::Mode::Nearest) options = rounding.mode == Rounding::Mode::TowardZero ? "rz" : "sr";
  if (rounding.saturate) options += options.empty() ? "sat" : ", sat";
  return std::string(name_of(rounding.type)) + (options.empty() ? "" : "(" + options + ")");
}

}  // namespace tpcheck
