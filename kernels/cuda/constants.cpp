#include "kernels/cuda/constants.h"

#include <charconv>

namespace tpcheck::cuda {

double nearest_value(const Number& number, Scalar type) {
  if (type == Scalar::F64) return number.nearest;
  // Of two neighbouring doubles, the odd one is on the number's side of every tie of a narrower type.
  return round_to(std::bit_cast<uint64_t>(number.lo) % 2 != 0 ? number.lo : number.hi, type);
}

std::optional<__int128> exact_integer(const Number& number) {
  const bool negative = number.ratio.starts_with('-');
  const char* end = number.ratio.data() + number.ratio.size();
  uint64_t size = 0;
  const auto [stop, error] = std::from_chars(number.ratio.data() + (negative ? 1 : 0), end, size);
  if (error != std::errc() || stop != end) return std::nullopt;
  return negative ? -static_cast<__int128>(size) : size;
}

}  // namespace tpcheck::cuda
