#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "numeric/format.h"

namespace tpcheck::ptx {

// A type as PTX names it.
struct Type {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Float, Predicate };

  std::string_view name;
  Kind kind = Kind::Bits;
  int bits = 0;                 // Of the whole, when packed.
  Scalar format = Scalar::F32;  // Of a float's elements.
  bool packed = false;          // Two elements.

  bool operator==(const Type& other) const { return name == other.name; }
  int bytes() const { return bits / 8; }
  bool is_float() const { return kind == Kind::Float; }
  bool is_signed() const { return kind == Kind::Signed; }
  bool is_integer() const { return kind != Kind::Float && kind != Kind::Predicate; }
  bool is_half() const { return is_float() && (format == Scalar::F16 || format == Scalar::BF16); }
};

inline constexpr Type kPred = {"pred", Type::Kind::Predicate, 1};
inline constexpr Type kB16 = {"b16", Type::Kind::Bits, 16};
inline constexpr Type kB32 = {"b32", Type::Kind::Bits, 32};
inline constexpr Type kB64 = {"b64", Type::Kind::Bits, 64};
inline constexpr Type kS32 = {"s32", Type::Kind::Signed, 32};
inline constexpr Type kF16 = {"f16", Type::Kind::Float, 16, Scalar::F16};
inline constexpr Type kF32 = {"f32", Type::Kind::Float, 32, Scalar::F32};
inline constexpr Type kF64 = {"f64", Type::Kind::Float, 64, Scalar::F64};

inline constexpr auto kTypes = std::to_array<Type>({
    kB32,
    kF32,
    kS32,
    kB64,
    kB16,
    kPred,
    kF16,
    kF64,
    {"b1", Type::Kind::Bits, 1},
    {"b8", Type::Kind::Bits, 8},
    {"b128", Type::Kind::Bits, 128},
    {"u2", Type::Kind::Unsigned, 2},
    {"u4", Type::Kind::Unsigned, 4},
    {"u8", Type::Kind::Unsigned, 8},
    {"u16", Type::Kind::Unsigned, 16},
    {"u32", Type::Kind::Unsigned, 32},
    {"u64", Type::Kind::Unsigned, 64},
    {"s2", Type::Kind::Signed, 2},
    {"s4", Type::Kind::Signed, 4},
    {"s8", Type::Kind::Signed, 8},
    {"s16", Type::Kind::Signed, 16},
    {"s64", Type::Kind::Signed, 64},
    {"bf16", Type::Kind::Float, 16, Scalar::BF16},
    {"tf32", Type::Kind::Float, 32, Scalar::TF32},
    {"e4m3", Type::Kind::Float, 8, Scalar::E4M3},
    {"e5m2", Type::Kind::Float, 8, Scalar::E5M2},
    {"f16x2", Type::Kind::Float, 32, Scalar::F16, true},
    {"bf16x2", Type::Kind::Float, 32, Scalar::BF16, true},
    {"e4m3x2", Type::Kind::Float, 16, Scalar::E4M3, true},
    {"e5m2x2", Type::Kind::Float, 16, Scalar::E5M2, true},
});

inline std::optional<Type> type_named(std::string_view name) {
  for (const Type& type : kTypes) {
    if (type.name == name) return type;
  }
  return std::nullopt;
}

enum class Space : uint8_t { Generic, Global, Const, Shared, Local, Param, Register };

}  // namespace tpcheck::ptx
