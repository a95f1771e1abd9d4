#include "numeric/number.h"

namespace tpcheck {

double round_to(const Number& number, Scalar type, Direction direction, bool saturate) {
  double x = number.nearest;
  if (direction == Direction::Down || direction == Direction::Up) {
    x = direction == Direction::Down ? number.lo : number.hi;
  } else if (direction == Direction::TowardZero) {
    x = number.lo >= 0 ? number.lo : number.hi;
  } else if (format_of(type).precision < format_of(Scalar::F64).precision) {
    // The neighbour with an odd significand is no tie of a narrower type, and lies on the number's side of each.
    x = (std::bit_cast<uint64_t>(number.lo) & 1) != 0 ? number.lo : number.hi;
  }
  return round_to(x, type, direction, saturate);
}

}  // namespace tpcheck
