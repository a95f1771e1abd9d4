#include "kernels/cuda/user/arguments.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "device/job.h"

namespace tpcheck::cuda {
namespace {

using Kind = ParameterType::Kind;

bool is_integer(Kind kind) { return kind == Kind::Signed || kind == Kind::Unsigned || kind == Kind::Integer; }

// Nothing for a fraction, or for an integer that is wider than both i64 and u64.
std::optional<__int128> exact_integer(const Number& number) {
  const bool negative = number.ratio.starts_with('-');
  const char* end = number.ratio.data() + number.ratio.size();
  uint64_t size = 0;
  const auto [stop, error] = std::from_chars(number.ratio.data() + (negative ? 1 : 0), end, size);
  if (error != std::errc() || stop != end) return std::nullopt;
  return negative ? -static_cast<__int128>(size) : size;
}

std::string text_of(const Number& number) {
  return exact_integer(number) ? number.ratio : fmt::format("{}", number.nearest);
}

Number number_in(const Tensor& scalar) {
  const double value = scalar.value(0);
  if (scalar.type() == Scalar::I64) return {value, value, value, std::to_string(static_cast<int64_t>(scalar.bits(0)))};
  const bool whole = std::isfinite(value) && value == std::trunc(value);
  return {value, value, value, whole ? fmt::format("{:.0f}", value) : ""};
}

}  // namespace

Parameter Parameter::with_type(Scalar type) const {
  Parameter typed = *this;
  typed.has_own_type_ = true;
  typed.type_ = {.kind = type == Scalar::Bool ? Kind::Bool
                         : is_float(type)     ? Kind::Float
                                              : Kind::Integer,
                 .bytes = format_of(type).bytes,
                 .format = type,
                 .spelling = std::string(name_of(type))};
  return typed;
}

bool Parameter::takes_bits_of(Scalar type) const {
  return (type_.kind == Kind::Bits || type_.kind == Kind::Struct || (!is_float(type) && is_integer(type_.kind))) &&
         type_.bytes == format_of(type).bytes;
}

std::string Parameter::mismatch(const std::string& argument, const std::string& problem) const {
  if (has_own_type_) {
    return fmt::format("argument {} of `{}` has {}({}), but {} {}", index_ + 1, kernel_.name, type_.spelling, argument,
                       type_.spelling, problem);
  }
  return fmt::format("argument {} of `{}` is {}, but its parameter, a `{}`, {}", index_ + 1, kernel_.name, argument,
                     type_.spelling, problem);
}

void Parameter::require_pointer(const std::string& argument) const {
  if (!is_pointer() && !type_.may_be_pointer) throw InputError(launch_, mismatch(argument, "is not a pointer"));
}

void Parameter::require_number(const std::string& argument) const {
  if (is_pointer()) throw InputError(launch_, mismatch(argument, "is a pointer: pass a tensor or `null`"));
  if (type_.kind == Kind::Struct)
    throw InputError(launch_, mismatch(argument, "is not a number: pass a struct in braces"));
}

void Parameter::require_struct(const std::string& argument, size_t bytes) const {
  if (type_.kind != Kind::Struct && type_.kind != Kind::Bits)
    throw InputError(launch_, mismatch(argument, is_pointer() ? "is a pointer" : "is a number"));
  if (bytes != static_cast<size_t>(type_.bytes))
    throw InputError(launch_,
                     mismatch(fmt::format("{} of {} bytes", argument, bytes), fmt::format("has {}", type_.bytes)));
}

uint64_t Parameter::integer_bits(const Number& number) const {
  const std::optional<__int128> value = exact_integer(number);
  if (!value && std::abs(number.nearest) < 0x1p63)
    throw InputError(launch_, mismatch(text_of(number), "holds no fraction"));
  const __int128 half = static_cast<__int128>(1) << (8 * type_.bytes - 1);
  const __int128 least = type_.kind == Kind::Unsigned ? 0 : -half;
  const __int128 most = (type_.kind == Kind::Signed ? half : 2 * half) - 1;
  if (!value || *value < least || *value > most) {
    throw InputError(launch_, mismatch(text_of(number), fmt::format("holds only {} to {}", least, most)));
  }
  return static_cast<uint64_t>(*value);
}

uint64_t Parameter::bits_for(const Number& number) const {
  switch (type_.kind) {
    case Kind::Float: {
      const double value = round_to(number, type_.format);
      if (std::isfinite(number.nearest) && !std::isfinite(value)) {
        throw InputError(launch_,
                         mismatch(text_of(number), fmt::format("overflows past {}", format_of(type_.format).highest)));
      }
      return encode(value, type_.format);
    }
    case Kind::Bool: return number.lo != 0 || number.hi != 0 ? 1 : 0;
    case Kind::Signed:
    case Kind::Unsigned:
    case Kind::Integer: return integer_bits(number);
    case Kind::Bits:
      if (number.lo == 0 && number.hi == 0) return 0;  // The same bits in every type.
      throw Unsupported(
          launch_, mismatch(text_of(number), "has no known type. Write the type that the kernel reads, as in f32(1)"));
    case Kind::Pointer:
    case Kind::Struct: break;
  }
  TPCHECK_UNREACHABLE();
}

std::vector<std::byte> Parameter::bytes_for(const Number& number) const {
  std::vector<std::byte> bytes = bytes_of(bits_for(number));
  bytes.resize(type_.bytes);
  return bytes;
}

std::vector<std::byte> Parameter::bytes_for(const Tensor& scalar) const {
  // Where the kernel does not say what its bits mean, the program's declaration does.
  if (type_.kind == Kind::Bits && type_.bytes == std::ssize(scalar.bytes())) {
    return {scalar.bytes().begin(), scalar.bytes().end()};
  }
  return bytes_for(number_in(scalar));
}

}  // namespace tpcheck::cuda
