#include <mpfr.h>

#include "numeric/directed.h"
#include "ptx/instructions/floats.h"

// Floating-point arithmetic whose results PTX fixes.
namespace tpcheck::ptx {
namespace {

struct Arithmetic {
  Type type;
  uint32_t mode = kNearest;
  bool flushes = false;
};

enum class Directed : uint32_t { Fma, Divide, Root };

// An exact product leaves one sum, whose error is known. An exact zero is negative in rounding down.
std::optional<double> directed_sum(double a, double b, double c, uint32_t mode) {
  const double product = a * b;
  const bool is_exact = a == 0 || b == 0 || (detail::bits_fit(a, b) && detail::is_ordinary(product));
  if (!is_exact || !(std::abs(product) + std::abs(c) < 0x1p1022)) return std::nullopt;
  if (product + c == 0) return mode == kDown ? -(-product - c) : product + c;
  const Ends<double> ends = sum_ends(product, c);
  return mode == kDown || (mode == kTowardZero && ends.down > 0) ? ends.down : ends.up;
}

// f64 in a directed mode has no wider type to be computed in. MPFR rounds to 53 bits and then to a subnormal, which in
// one direction equals rounding once.
[[gnu::noinline]] double directed_double(double a, double b, double c, uint32_t mode, Directed operation) {
  if (const auto sum = operation == Directed::Fma ? directed_sum(a, b, c, mode) : std::nullopt) return *sum;
  const mpfr_rnd_t direction = mode == kTowardZero ? MPFR_RNDZ : mode == kDown ? MPFR_RNDD : MPFR_RNDU;
  MPFR_DECL_INIT(x, 53);
  MPFR_DECL_INIT(y, 53);
  MPFR_DECL_INIT(z, 53);
  mpfr_set_d(x, a, direction);
  mpfr_set_d(y, b, direction);
  mpfr_set_d(z, c, direction);
  if (operation == Directed::Fma) mpfr_fma(x, x, y, z, direction);
  if (operation == Directed::Divide) mpfr_div(x, x, y, direction);
  if (operation == Directed::Root) mpfr_sqrt(x, x, direction);
  return canonical(mpfr_get_d(x, direction));
}

Value emit_directed_double(Decoder& d, const Value& a, const Value& b, const Value& c, uint32_t mode,
                           Directed operation) {
  const Value result =
      compute(d, {a, b, c, d.constant(mode), d.constant(static_cast<uint32_t>(operation))},
              [](double x, double y, double z, uint32_t m, Directed o) { return directed_double(x, y, z, m, o); });
  d.last().cost = 255;
  return result;
}

Value float_constant(Decoder& d, const Type& type, double value) {
  return d.constant(encode(value, type.format) * (type.is_half() ? 0x10001 : 1), type == kF64 ? 64 : 32);
}

// Changes signs by logic on the word that holds them.
Value change_sign(Decoder& d, const Type& type, const Value& value, Logic operation) {
  const uint32_t signs = type.is_half() ? 0x80008000 : kSignBit;
  const Value word =
      logic(d, operation, value.high ? value.high_word() : value, d.constant(operation == Logic::And ? ~signs : signs));
  return value.high ? Value{value.low, word.low, 64} : word;
}

// Where a b + c is only a sum or only a product, f32 has more than twice the bits, so it may be rounded there first.
template <Scalar Format, bool IsOneOperation>
Value half_multiply_add(Decoder& d, const Arithmetic& how, std::vector<Value> sources) {
  if (how.flushes) {
    for (Value& source : sources) source = flush(d, source, how.type);
  }
  sources.push_back(d.constant(how.mode));
  static constexpr auto kOfHalf = [](uint32_t a, uint32_t b, uint32_t c, uint32_t mode) {
    if (!IsOneOperation) return half_fma<Format>(a, b, c, mode);
    return narrowed<Format>(widened<Format>(a) * widened<Format>(b) + widened<Format>(c), kNearest);
  };
  const auto of_pair = [](uint32_t a, uint32_t b, uint32_t c, uint32_t mode) {
    return kOfHalf(a, b, c, mode) | kOfHalf(a >> 16, b >> 16, c >> 16, mode) << 16;
  };
  const Value result = how.type.packed ? compute(d, sources, of_pair) : compute(d, sources, kOfHalf);
  d.last().tracked(Tracking::Halves).cost = 4;
  return how.flushes ? flush(d, result, how.type) : result;
}

Value multiply_add(Decoder& d, const Arithmetic& how, const Value& a, const Value& b, const Value& c) {
  if (how.type.format == Scalar::F16) return half_multiply_add<Scalar::F16, false>(d, how, {a, b, c});
  if (how.type.format == Scalar::BF16) return half_multiply_add<Scalar::BF16, false>(d, how, {a, b, c});
  const Value limit = flush_limit(d, how.flushes);
  if (how.mode == kNearest) {
    return with_float(a, [&]<typename T>(T) {
      if (!how.flushes) return compute(d, {a, b, c}, [](T x, T y, T z) { return canonical(std::fma(x, y, z)); });
      return compute(d, {a, b, c, limit}, [](T x, T y, T z, uint32_t l) {
        return canonical(flushed(std::fma(flushed(x, l), flushed(y, l), flushed(z, l)), l));
      });
    });
  }
  if (how.type == kF64) return emit_directed_double(d, a, b, c, how.mode, Directed::Fma);
  return compute(d, {a, b, c, limit, d.constant(how.mode)}, [](float x, float y, float z, uint32_t l, uint32_t mode) {
    return canonical(flushed(directed_fma(flushed(x, l), flushed(y, l), flushed(z, l), mode), l));
  });
}

// For a sum or a product that is not native.
Value as_multiply_add(Decoder& d, const Arithmetic& how, const Value& a, const Value& b, const Value& c) {
  if (how.type.format == Scalar::F16) return half_multiply_add<Scalar::F16, true>(d, how, {a, b, c});
  if (how.type.format == Scalar::BF16) return half_multiply_add<Scalar::BF16, true>(d, how, {a, b, c});
  return multiply_add(d, how, a, b, c);
}

bool is_native(const Arithmetic& how) { return how.mode == kNearest && !how.type.is_half(); }

Value multiply(Decoder& d, const Arithmetic& how, const Value& a, const Value& b) {
  // Adding this zero changes no product, not even the sign of a zero.
  if (!is_native(how))
    return as_multiply_add(d, how, a, b, float_constant(d, how.type, how.mode == kDown ? 0.0 : -0.0));
  return with_float(a, [&]<typename T>(T) {
    return compute(d, {a, b, flush_limit(d, how.flushes)},
                   [](T x, T y, uint32_t l) { return canonical(flushed(flushed(x, l) * flushed(y, l), l)); });
  });
}

Value add(Decoder& d, const Arithmetic& how, const Value& a, const Value& b, bool subtracts) {
  if (!is_native(how)) return as_multiply_add(d, how, b, float_constant(d, how.type, subtracts ? -1 : 1), a);
  return with_float(a, [&]<typename T>(T) {
    const std::vector<Value> sources = {a, b, flush_limit(d, how.flushes)};
    if (subtracts)
      return compute(d, sources,
                     [](T x, T y, uint32_t l) { return canonical(flushed(flushed(x, l) - flushed(y, l), l)); });
    return compute(d, sources,
                   [](T x, T y, uint32_t l) { return canonical(flushed(flushed(x, l) + flushed(y, l), l)); });
  });
}

// A sum and a product that both lack a rounding modifier may become one fused operation.
Value add_unmarked(Decoder& d, const Arithmetic& how, const std::vector<Value>& terms, bool subtracts) {
  const int preferred = d.linker.fusing == Fusing::Second ? 1 : 0;
  for (const int term : {preferred, 1 - preferred}) {
    const std::optional<Product> product = d.fuser.take_product(terms[term], how.type, how.flushes);
    if (!product) continue;
    const auto signed_if = [&](bool negated, const Value& value) {
      return negated ? change_sign(d, how.type, value, Logic::Xor) : value;
    };
    const Value sum = d.linker.fusing == Fusing::Never
                          ? add(d, how, terms[0], terms[1], subtracts)
                          : multiply_add(d, how, signed_if((subtracts && term == 1) != product->negated, product->a),
                                         product->b, signed_if(subtracts && term == 0, terms[1 - term]));
    d.last().chooses(Choice::Fusing);
    return sum;
  }
  return add(d, how, terms[0], terms[1], subtracts);
}

// add, sub, mul, fma and mad.
void decode_arithmetic(Decoder& d) {
  const std::string_view opcode = d.opcode();
  const bool ternary = opcode == "fma" || opcode == "mad";
  const std::optional<int> rounding = take_rounding(d);
  Arithmetic how = {take_float_type(d), static_cast<uint32_t>(rounding.value_or(kNearest))};
  how.flushes = how.type != kF64 && d.take("ftz");
  d.require((rounding || !ternary) && (!how.type.is_half() || how.mode == kNearest));
  if (ternary && how.type.is_half() && d.take("relu")) how.mode |= kRelu;
  const bool saturates = d.take("sat");
  std::vector<Value> sources = uniform_sources(d, how.type, ternary ? 3 : 2);
  const Value result = d.result(0, how.type);
  const bool fusable = opcode == "mul" && !rounding && !saturates;
  for (Value& factor : sources) {
    if (fusable && factor.low == result.low) factor = copy_of(d, factor);
  }
  Value value = ternary           ? multiply_add(d, how, sources[0], sources[1], sources[2])
                : opcode == "mul" ? multiply(d, how, sources[0], sources[1])
                : rounding        ? add(d, how, sources[0], sources[1], opcode == "sub")
                                  : add_unmarked(d, how, sources, opcode == "sub");
  if (saturates)
    value = for_each_half(d, how.type, false, {value}, [&](const std::vector<Value>& x) { return saturate(d, x[0]); });
  d.assign(result, value);
  if (fusable) d.fuser.note_product(opcode.data(), result, {sources[0], sources[1], how.type, how.flushes});
}

// abs and neg.
void decode_sign(Decoder& d) {
  const Type type = take_float_type(d);
  const Value value = uniform_sources(d, type, 1)[0];
  const Value result = d.result(0, type);
  const auto emit = [&](Logic operation) {
    d.assign(result, change_sign(d, type, type != kF64 && d.take("ftz") ? flush(d, value, type) : value, operation));
  };
  if (d.opcode() == "abs") return emit(Logic::And);
  d.fuser.forward(value, result, true, [&] { emit(Logic::Xor); });
}

void decode_copysign(Decoder& d) {
  const Type type = take_float_type(d);
  d.require(!type.is_half());
  const std::vector<Value> sources = uniform_sources(d, type, 2);
  const Value result = d.result(0, type);
  d.assign(result, with_float(result, [&]<typename T>(T) {
             return compute(d, sources, [](T sign, T size) { return std::copysign(size, sign); });
           }));
}

template <bool Max>
void decode_extremum(Decoder& d) {
  const Type type = take_float_type(d);
  const bool flushes = d.take("ftz");
  const bool keeps_nan = d.take("NaN");
  const bool by_size = type != kF64 && d.has("abs") && d.take("xorsign") && d.take("abs");
  d.require(d.operands() != 4);
  const std::vector<Value> sources = uniform_sources(d, type, 2);
  const Value result = d.result(0, type);
  d.assign(result, for_each_half(d, type, flushes, sources, [&](std::vector<Value> operands) {
             if (type != kF64 && !flushes && !keeps_nan && !by_size)
               return compute(d, operands, [](float a, float b) { return extremum<Max>(a, b, 0); });
             operands.insert(operands.end(), {flush_limit(d, flushes), d.constant(keeps_nan)});
             if (by_size) {
               return compute(d, operands, [](float a, float b, uint32_t l, uint32_t nan) {
                 const float size = extremum<Max>(std::abs(flushed(a, l)), std::abs(flushed(b, l)), nan);
                 return canonical(std::copysign(size, single_of(bits_of(a) ^ bits_of(b))));
               });
             }
             return with_float(operands[0], [&]<typename T>(T) {
               return compute(d, operands, [](T a, T b, uint32_t l, uint32_t nan) {
                 return extremum<Max>(flushed(a, l), flushed(b, l), nan);
               });
             });
           }));
}

}  // namespace

// The f64 quotient or root of f32 operands is an f32 only when it is exact, so it can be rounded again in any mode.
void decode_rounded_root_or_quotient(Decoder& d) {
  const Type type = take_float_type(d);
  const std::optional<int> rounding = take_rounding(d);
  d.require(!type.is_half() && rounding);
  const int mode = *rounding;
  const bool root = d.opcode() == "sqrt";
  const std::vector<Value> sources = uniform_sources(d, type, d.opcode() == "div" ? 2 : 1);
  const Value result = d.result(0, type);
  const Value a = d.opcode() == "rcp" ? float_constant(d, type, 1) : sources[0];
  const Value b = sources.back();
  const Value limit = flush_limit(d, type == kF32 && d.take("ftz"));
  if (mode == kNearest) {
    d.assign(result, with_float(a, [&]<typename T>(T) {
               if (root) return compute(d, {a, limit}, [](T x, uint32_t l) { return canonical_root(flushed(x, l)); });
               return compute(d, {a, b, limit}, [](T x, T y, uint32_t l) {
                 return canonical(flushed(flushed(x, l) / flushed(y, l), l));
               });
             }));
  } else if (type == kF64) {
    d.assign(result, emit_directed_double(d, a, b, b, mode, root ? Directed::Root : Directed::Divide));
  } else {
    d.assign(result,
             compute(d, {a, b, limit, d.constant(mode), d.constant(root)},
                     [](float x, float y, uint32_t l, uint32_t m, bool is_root) {
                       const double wide = flushed(x, l);
                       return canonical(flushed(to_single(is_root ? std::sqrt(wide) : wide / flushed(y, l), 0, m), l));
                     }));
  }
}

Opcodes float_opcodes() {
  return {{"add", decode_arithmetic},    {"sub", decode_arithmetic},    {"mul", decode_arithmetic},
          {"fma", decode_arithmetic},    {"mad", decode_arithmetic},    {"abs", decode_sign},
          {"neg", decode_sign},          {"copysign", decode_copysign}, {"min", decode_extremum<false>},
          {"max", decode_extremum<true>}};
}

}  // namespace tpcheck::ptx
