#include "ptx/instructions/floats.h"

// cvt. A conversion passes through f32 or f64, exactly or rounded to odd, so that only its last rounding counts.
namespace tpcheck::ptx {
namespace {

template <typename F>
Value with_narrow_format(Scalar format, F visit) {
  switch (format) {
    case Scalar::F16: return visit(std::integral_constant<Scalar, Scalar::F16>());
    case Scalar::BF16: return visit(std::integral_constant<Scalar, Scalar::BF16>());
    case Scalar::TF32: return visit(std::integral_constant<Scalar, Scalar::TF32>());
    case Scalar::E4M3: return visit(std::integral_constant<Scalar, Scalar::E4M3>());
    case Scalar::E5M2: return visit(std::integral_constant<Scalar, Scalar::E5M2>());
    default: TPCHECK_UNREACHABLE();
  }
}

int64_t least_of(const Type& type) { return type.is_signed() ? INT64_MIN >> (64 - type.bits) : 0; }
uint64_t greatest_of(const Type& type) { return UINT64_MAX >> (64 - type.bits + type.is_signed()); }

Value as_word(Decoder& d, const Value& value, const Type& type) {
  return type.bits < 32 ? extract(d, value, 0, type.bits, type.is_signed()) : value;
}

Value as_wide(Decoder& d, const Value& value, const Type& type) {
  if (type.bits == 64) return value;
  const Value wide = compute(d, {as_word(d, value, type), d.constant(type.is_signed() ? UINT32_MAX : 0)},
                             [](int32_t x, uint32_t sign) {
                               return Words{static_cast<uint32_t>(x), (x >> 31) & sign};
                             });
  d.last().tracked(Tracking::Moved, 0b10);
  return wide;
}

// To 64 bits, within the range of `to`.
Value clamp_integer(Decoder& d, const Value& value, const Type& from, const Type& to) {
  const Value wide = as_wide(d, value, from);
  if (!from.is_signed())
    return compute(d, {wide, d.constant(greatest_of(to), 64)},
                   [](uint64_t x, uint64_t most) { return std::min(x, most); });
  return compute(d,
                 {wide, d.constant(least_of(to), 64), d.constant(std::min<uint64_t>(greatest_of(to), INT64_MAX), 64)},
                 [](int64_t x, int64_t least, int64_t most) { return std::clamp(x, least, most); });
}

Value integer_to_integer(Decoder& d, const Value& value, const Type& from, const Type& to, int register_bits) {
  if (d.take("sat")) {
    const Value clamped = clamp_integer(d, value, from, to);
    return to.bits == 64 ? clamped : clamped.low_word();
  }
  if (to.bits == 64) return as_wide(d, value, from);
  const Value word = to.bits > from.bits ? as_word(d, value, from) : value.low_word();
  return register_bits > to.bits ? as_word(d, word, to) : word;
}

Value to_double(Decoder& d, const Value& value) {
  return value.high ? value : compute(d, {value}, [](float x) { return canonical(double{x}); });
}

Value double_to_single(Decoder& d, const Value& value, uint32_t mode) {
  return compute(d, {value, d.constant(mode)}, [](double x, uint32_t m) { return canonical(to_single(x, 0, m)); });
}

// To f64 if `wide`, and else to f32.
Value integer_to_float(Decoder& d, const Value& value, const Type& from, bool wide, uint32_t mode) {
  const bool fits_int = from.bits < 32 || from == kS32;
  if (!wide && fits_int && (mode == kNearest || from.bits < 32)) {
    return compute(d, {as_word(d, value, from)}, [](int32_t x) { return static_cast<float>(x); });
  }
  const Value rounded = compute(
      d, {as_wide(d, value, from), d.constant(from.is_signed() ? 0 : kSignBit), d.constant(wide ? mode : kToOdd)},
      [](Words x, uint32_t bias, uint32_t m) {
        // Each word is converted as an int, with the offset that an unsigned one needs.
        const auto word = [](uint32_t bits, uint32_t offset) {
          return static_cast<double>(static_cast<int32_t>(bits ^ offset)) - static_cast<int32_t>(offset);
        };
        const ExactSum sum(word(x.high, bias) * 0x1p32, word(x.low, kSignBit));
        return redirected(sum.value, sum.error, m);
      });
  return wide ? rounded : double_to_single(d, rounded, mode);
}

// NaN gives 0, or the top bit alone when either side has 64 bits.
Value float_to_integer(Decoder& d, const Value& value, const Type& to, uint32_t mode) {
  const uint64_t top_bit = to.is_signed() ? least_of(to) : uint64_t{1} << (to.bits - 1);
  const uint64_t for_nan = value.high || to.bits == 64 ? top_bit : 0;
  if (to.bits == 64) {
    return compute(d, {to_double(d, value), d.constant(mode), d.constant(to.is_signed())},
                   [](double x, uint32_t m, bool is_signed) -> uint64_t {
                     const double whole = to_integral(x, m);
                     if (std::isnan(x)) return uint64_t{1} << 63;
                     if (is_signed) return whole >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(whole, -0x1p63));
                     return whole >= 0x1p64 ? UINT64_MAX : static_cast<uint64_t>(std::max(whole, 0.0));
                   });
  }
  const auto as_double = [&](auto bound) { return d.constant(bits_of(static_cast<double>(bound)), 64); };
  return with_float(value, [&]<typename T>(T) {
    return compute(
        d, {value, d.constant(mode), as_double(least_of(to)), as_double(greatest_of(to)), d.constant(for_nan)},
        [](T x, uint32_t m, double least, double most, uint32_t nan) {
          // Adding 1.5 * 2^52 leaves the integer in the low bits.
          const auto whole = static_cast<uint32_t>(bits_of(std::clamp(to_integral(x, m), least, most) + 0x1.8p52));
          return std::isnan(x) ? nan : whole;
        });
  });
}

struct Options {
  std::optional<int> rounding;
  std::optional<int> integer_rounding;
  bool flushes = false;
  bool saturates = false;
  uint32_t flags = 0;
};

// Converts element `index` of `value`, where at least one of the types is a float.
Value convert_element(Decoder& d, Value value, int index, const Type& from, const Type& to, const Options& options) {
  const uint32_t mode = options.rounding.value_or(kNearest);
  const bool narrows = to != kF32 && to != kF64;
  if (from.is_integer()) {
    value = integer_to_float(d, value, from, to == kF64, narrows ? kToOdd : mode);
  } else if (from != kF32 && from != kF64) {
    value = widen(d, value, from.format, index);
  } else if (options.flushes && from == kF32) {
    value = flush(d, value, kF32);
  }
  if (to.is_integer()) return float_to_integer(d, value, to, *options.integer_rounding);
  if (options.integer_rounding) {
    value = with_float(value, [&]<typename T>(T) {
      return compute(d, {value, d.constant(*options.integer_rounding)},
                     [](T x, uint32_t m) { return canonical(static_cast<T>(to_integral(x, m))); });
    });
  }
  if (options.saturates) value = saturate(d, value);
  if (to == kF64) return to_double(d, value);
  if (value.high) value = double_to_single(d, value, narrows ? kToOdd : mode);
  if (narrows) return narrow(d, value, to.format, mode | options.flags);
  return options.flushes && from != kF32 ? flush(d, value, kF32) : value;
}

Options take_options(Decoder& d, const Type& from, const Type& to) {
  Options options = {take_rounding(d), d.take_any({"rni", "rzi", "rmi", "rpi"}), d.take("ftz"), d.take("sat")};
  if (to.format == Scalar::TF32 && d.take("rna")) options.rounding = kNearestAway;
  if (to.is_float() && to != kF32 && to != kF64)
    options.flags = (d.take("relu") ? kRelu : 0) | (d.take("satfinite") ? kSaturateFinite : 0);
  const bool exact =
      from.is_float() && to.is_float() && (to.bits > from.bits || to == from || (to.is_half() && from.is_half()));
  d.require(to.is_integer() ? options.integer_rounding && !options.rounding : options.rounding || exact);
  d.require(!options.integer_rounding || to.is_integer() || to == from);
  return options;
}

void decode_pack(Decoder& d) {
  const Type to = d.take_type();
  d.require(d.take("sat") && to.is_integer() && to.bits >= 2 && to.bits <= 16 && d.take_type() == kS32);
  d.require(to.bits == 16 || d.take_type() == kB32);
  const std::vector<Value> sources = uniform_sources(d, kB32, to.bits == 16 ? 2 : 3);
  const Value result = d.result(0, kB32);
  const auto clamped = [&](int i) { return clamp_integer(d, sources[i], kS32, to).low_word(); };
  const Value pair = pack(d, clamped(1), clamped(0), to.bits);
  d.assign(result, to.bits == 16 ? pair : pack(d, pair, sources[2], 2 * to.bits));
}

void decode_cvt(Decoder& d) {
  if (d.take("pack")) return decode_pack(d);
  const Type to = d.take_type();
  const Type from = d.take_type();
  d.require(to.bits >= 8 && from.bits >= 8 && from.format != Scalar::TF32);
  d.require(from.packed ? to.packed : !to.packed || from == kF32);
  if (to.is_integer() && from.is_integer()) {
    const Value value = uniform_sources(d, from, 1)[0];
    const Value result = d.result(0, to);
    return d.assign(result, integer_to_integer(d, value, from, to, result.bits));
  }
  const Options options = take_options(d, from, to);
  const std::vector<Value> sources = uniform_sources(d, from, to.packed && !from.packed ? 2 : 1);
  const Value result = d.result(0, to);
  const Value low = convert_element(d, sources.back(), 0, from, to, options);
  d.assign(result, to.packed ? pack(d, low, convert_element(d, sources[0], 1, from, to, options), to.bits / 2) : low);
}

}  // namespace

Value widen(Decoder& d, const Value& value, Scalar format, int index) {
  // Taken out first, an element does not share the definedness of its neighbours.
  const int bits = 8 * format_of(format).bytes;
  const Value element = value.bits == bits ? value : extract(d, value, index * bits, bits, false);
  return with_narrow_format(format, [&]<typename Format>(Format) {
    return compute(d, {element}, [](uint32_t x) { return widened<Format::value>(x); });
  });
}

Value narrow(Decoder& d, const Value& single, Scalar format, uint32_t mode) {
  return with_narrow_format(format, [&]<typename Format>(Format) {
    if (mode == kNearest) return compute(d, {single}, [](float x) { return narrowed<Format::value>(x, kNearest); });
    return compute(d, {single, d.constant(mode)}, [](float x, uint32_t m) { return narrowed<Format::value>(x, m); });
  });
}

Value flush(Decoder& d, const Value& value, const Type& type) {
  if (type == kF32) return compute(d, {value}, [](float x) { return flushed(x, kLeastNormalBits); });
  const uint32_t exponent_field =
      type.format == Scalar::F16 ? Narrow<Scalar::F16>::kOverflow : Narrow<Scalar::BF16>::kOverflow;
  const Value result = compute(d, {value, d.constant(exponent_field)}, [](uint32_t x, uint32_t field) {
    return x & ((x & field) != 0 ? UINT32_MAX : 0xffff8000) & ((x >> 16 & field) != 0 ? UINT32_MAX : 0x8000ffff);
  });
  d.last().tracked(Tracking::Halves);
  return result;
}

Value saturate(Decoder& d, const Value& value) {
  return with_float(value, [&]<typename T>(T) { return compute(d, {value}, [](T x) { return saturated(x); }); });
}

Opcodes convert_opcodes() { return {{"cvt", decode_cvt}}; }

}  // namespace tpcheck::ptx
