#include "program/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/overloaded.h"
#include "core/parallel.h"
#include "numeric/random.h"
#include "program/block_values.h"
#include "program/capacity.h"
#include "program/case.h"
#include "program/inits.h"

namespace tpcheck {
namespace {

void require_capacity(const TensorDecl& tensor, const Shape& shape) {
  const int64_t count = element_count(shape);
  if (count > kMaxCaseElements)
    throw Unsupported(tensor.location, fmt::format("`{}` has {} elements, and a run is limited to {} in a tensor",
                                                   tensor.name, count, kMaxCaseElements));
}

// `bits(index, random)` gives each element.
template <class Bits>
Tensor generate(const TensorDecl& tensor, const Shape& shape, uint64_t seed, Bits bits) {
  require_capacity(tensor, shape);
  const int64_t count = element_count(shape);
  const int width = format_of(tensor.type.type).bytes;
  std::vector<std::byte> bytes(count * width);
  parallel_for(count, kPartLength, [&](int64_t begin, int64_t end) {
    Random random(seed, tensor.name, begin / kPartLength);
    for (int64_t i = begin; i < end; ++i) store_bits(&bytes[i * width], width, bits(i, random));
  });
  return {tensor.type.type, shape, std::move(bytes)};
}

uint64_t number_bits(const Number& number, const Rounding& rounding) {
  // A double does not hold every i64.
  int64_t integer = 0;
  const char* end = number.ratio.data() + number.ratio.size();
  const auto parsed = std::from_chars(number.ratio.data(), end, integer);
  if (rounding.type == Scalar::I64 && parsed.ec == std::errc() && parsed.ptr == end) return integer;
  return encode(round_to(number, rounding.type, direction_of(rounding), rounding.saturate), rounding.type);
}

Range clipped(Range inner, Range outer) {
  return {std::clamp(inner.lo, outer.lo, outer.hi), std::clamp(inner.hi, outer.lo, outer.hi)};
}

// The finite values of the range, or its only value if that is infinite.
Range drawable_range(const TensorDecl& tensor, const Sizes& sizes) {
  const Format& format = format_of(tensor.type.type);
  const Range range = value_range(tensor, box_of(sizes));
  return range.lo == range.hi ? range : clipped(range, {format.lowest, format.highest});
}

uint64_t clipped_bits(double x, Range range, Scalar type) {
  // The ends are values of the type, so rounding cannot pass them.
  return encode(round_unbounded(std::clamp(x, range.lo, range.hi), type, Direction::Nearest), type);
}

Tensor draw_uniform(const TensorDecl& tensor, const Shape& shape, uint64_t seed, Range span, Range range) {
  const Scalar type = tensor.type.type;
  const Range inside = values_within(span, type);
  if (inside.lo <= inside.hi) range = clipped(inside, range);
  if (!is_float(type) && inside.lo <= inside.hi && inside.hi - inside.lo < 0x1p53) {
    const auto count = static_cast<int64_t>(inside.hi - inside.lo) + 1;
    return generate(tensor, shape, seed, [&](int64_t, Random& random) {
      return clipped_bits(inside.lo + static_cast<double>(random.below(count)), range, type);
    });
  }
  // std::lerp does not overflow between ends of opposite signs.
  return generate(tensor, shape, seed, [&](int64_t, Random& random) {
    return clipped_bits(span.lo == span.hi ? span.lo : std::lerp(span.lo, span.hi, random.uniform()), range, type);
  });
}

}  // namespace

Range values_within(Range range, Scalar type) {
  const Format& format = format_of(type);
  const auto end = [&](double x, Direction direction) {
    if (std::isinf(x) && format.has_infinity) return x;
    const double rounded = round_unbounded(x, type, direction) + 0.0;
    if (direction == Direction::Up) return rounded > format.highest ? kInfinity : std::max(rounded, format.lowest);
    return rounded < format.lowest ? -kInfinity : std::min(rounded, format.highest);
  };
  return {end(range.lo, Direction::Up), end(range.hi, Direction::Down)};
}

Direction direction_of(const Rounding& rounding) {
  return rounding.mode == Rounding::Mode::TowardZero ? Direction::TowardZero : Direction::Nearest;
}

bool overflows(double x, const Rounding& rounding) {
  const Format& format = format_of(rounding.type);
  if (rounding.saturate || (std::isinf(x) && format.has_infinity)) return false;
  if (rounding.mode != Rounding::Mode::Stochastic) x = round_unbounded(x, rounding.type, direction_of(rounding));
  return x < format.lowest || x > format.highest;
}

std::string overflow_cause(const std::string& subject, Scalar type) {
  return fmt::format("{} overflows {}, which holds {} to {}", subject, name_of(type), format_of(type).lowest,
                     format_of(type).highest);
}

Tensor stored_values(const Tensor& original, const TensorDecl& tensor) {
  const Rounding& rounding = tensor.type;
  if (original.type() == rounding.type && !rounding.saturate) return original;
  return generate(tensor, original.shape(), 0, [&](int64_t i, Random& random) {
    const double x = original.value(i);
    const Direction direction =
        rounding.is_stochastic() ? drawn_direction(x, rounding.type, random) : direction_of(rounding);
    return encode(round_to(x, rounding.type, direction, rounding.saturate), rounding.type);
  });
}

Tensor data_values(const TensorDecl& tensor, const Sizes& sizes, uint64_t seed) {
  const Shape shape = shape_at(tensor.shape, sizes);
  const Range range = drawable_range(tensor, sizes);
  if (tensor.blocks && tensor.loaded() == nullptr) {
    require_capacity(tensor, shape);
    if (!tensor.data) return drawn_blocks(tensor, shape, range, seed);
    TensorDecl plain = tensor;
    plain.blocks.reset();
    return blocks_near(data_values(plain, sizes, seed), tensor, range);
  }
  if (!tensor.data) return draw_uniform(tensor, shape, seed, range, range);
  return std::visit(Overloaded{
                        [&](const data::Constant& constant) {
                          const uint64_t bits = number_bits(constant.value, tensor.type);
                          return generate(tensor, shape, seed, [&](int64_t, Random&) { return bits; });
                        },
                        [&](const data::List& list) {
                          return generate(tensor, shape, seed,
                                          [&](int64_t i, Random&) { return number_bits(list.values[i], tensor.type); });
                        },
                        [&](const data::Uniform& uniform) {
                          return draw_uniform(tensor, shape, seed, {uniform.lo, uniform.hi}, range);
                        },
                        [&](const data::Normal& normal) {
                          return generate(tensor, shape, seed, [&](int64_t, Random& random) {
                            return clipped_bits(normal.mean + normal.deviation * random.normal(), range,
                                                tensor.type.type);
                          });
                        },
                        [&](const data::Load& load) { return load.stored; },
                        [&](const data::Init&) {
                          require_capacity(tensor, shape);
                          return stored_values(init_values(*tensor.declared), tensor);
                        },
                    },
                    *tensor.data);
}

std::optional<int64_t> first_outside(const Tensor& values, Range range) {
  // The largest values of i64 decode to 2^63.
  if (values.type() == Scalar::I64 && range.hi == format_of(Scalar::I64).highest) range.hi = 0x1p63;
  const int64_t count = values.size();
  for (int64_t i = 0; i < count; ++i) {
    if (const double x = values.value(i); !(x >= range.lo && x <= range.hi)) return i;
  }
  return std::nullopt;
}

std::string element_name(const std::string& name, const Shape& shape, int64_t index) {
  return shape.empty() ? name : name + to_string(coordinates(shape, index));
}

std::string range_name(const TensorDecl& tensor) {
  if (!tensor.range) return fmt::format("the finite values of {}", name_of(tensor.type.type));
  return fmt::format("its range [{}, {}]", tensor.range->lo.text(), tensor.range->hi.text());
}

}  // namespace tpcheck
