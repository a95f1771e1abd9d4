#include "kernels/cuda/user/arguments.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "device/job.h"

namespace tpcheck::cuda {
namespace {

using Kind = ParameterType::Kind;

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

std::string Parameter::mismatch(const std::string& argument, const std::string& problem) const {
  return fmt::format("argument {} of `{}` is {}, but its parameter, a `{}`, {}", index_ + 1, kernel_.name, argument,
                     type_.spelling, problem);
}

void Parameter::require_pointer(const std::string& argument) const {
  if (!is_pointer() && !type_.may_be_pointer) throw InputError(launch_, mismatch(argument, "is not a pointer"));
}

void Parameter::require_number(const std::string& argument) const {
  if (is_pointer()) throw InputError(launch_, mismatch(argument, "is a pointer: pass a tensor or `null`"));
  if (type_.kind == Kind::Struct) throw InputError(launch_, mismatch(argument, "is not a number"));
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
          launch_,
          mismatch(text_of(number), "has no known type. Pass a scalar `param` of the type that the kernel reads"));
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
