#include <fmt/core.h>

#include "ptx/instructions/lanewise.h"

// Copies, packing, selection and address spaces.
namespace tpcheck::ptx {
namespace {

// The element type of `mov`'s vector operand.
Type part_type(Decoder& d, const Type& whole, size_t parts) {
  const std::optional<Type> part = type_named(fmt::format("b{}", whole.bits / parts));
  if ((parts != 2 && parts != 4) || !part || part->bits < 8)
    d.malformed(fmt::format("a .{} cannot have {} parts", whole.name, parts));
  return *part;
}

void decode_pack(Decoder& d, const Type& type) {
  const size_t count = d.operand(1).items.size();
  const Type part = part_type(d, type, count);
  const Value result = d.result(0, type);
  d.assign(result, pack_all(d, d.sources(1, part, count), part.bits));
}

void decode_unpack(Decoder& d, const Type& type) {
  const size_t count = d.operand(0).items.size();
  const Type part = part_type(d, type, count);
  const Value whole = d.source(1, type);
  int position = 0;
  for (const Value& result : d.results(0, part, count)) {
    const Value word = position < 32 ? whole.low_word() : whole.high_word();
    d.assign(result, part.bits == 32 ? word : extract(d, word, position % 32, part.bits, false));
    position += part.bits;
  }
}

void decode_mov(Decoder& d) {
  const size_t width = take_vector_width(d);
  const Type type = d.take_type();
  d.expect_operands(2);
  if (width == 1 && d.operand(0).items.size() > 1) return decode_unpack(d, type);
  if (width == 1 && d.operand(1).items.size() > 1) return decode_pack(d, type);
  const std::vector<Value> results = d.results(0, type, width);
  std::vector<Value> sources = d.sources(1, type, width);
  if (width == 1) return d.fuser.forward(sources[0], results[0], false, [&] { d.assign(results[0], sources[0]); });
  for (Value& source : sources) source = copy_of(d, source);  // The vectors may overlap.
  for (size_t i = 0; i < width; ++i) d.assign(results[i], sources[i]);
}

void decode_selp(Decoder& d) {
  const Type type = d.take_type();
  d.expect_operands(4);
  const Value result = d.result(0, type);
  d.assign(result, select(d, d.source(3, kPred), d.source(1, type), d.source(2, type)));
}

// Shared and local addresses are offsets in their windows. The others are generic already.
uint64_t window_offset(Space space) {
  return (space == Space::Shared ? kSharedWindow : space == Space::Local ? kLocalWindow : 0) << kWindowBits;
}

void decode_cvta(Decoder& d) {
  const bool from_generic = d.take("to");
  const Space space = d.take_space();
  d.require(d.take_type().bits == 64 && space != Space::Generic);
  const Value address = uniform_sources(d, kB64, 1)[0];
  const Value result = d.result(0, kB64);
  if (space == Space::Param && !from_generic) return d.assign(result, d.parameter_address(address));
  const uint64_t offset = from_generic ? -window_offset(space) : window_offset(space);
  d.assign(result, offset == 0 ? address : add_wide(d, address, d.constant(offset, 64)));
}

void decode_isspacep(Decoder& d) {
  const Space space = d.take_space();
  d.require(space != Space::Generic && space != Space::Const);
  const uint64_t first =
      space == Space::Global || space == Space::Param ? kParameterWindow : window_offset(space) >> kWindowBits;
  apply(d,
        [](Words address, uint32_t least, uint32_t count) {
          return (address.high >> (kWindowBits - 32)) - least < count;
        },
        {d.constant(first), d.constant(space == Space::Global ? INT32_MAX : 1)});
}

}  // namespace

Value copy_of(Decoder& d, const Value& value) {
  Value copy =
      value.high ? compute(d, {value}, [](Words x) { return x; }) : compute(d, {value}, [](uint32_t x) { return x; });
  d.last().tracked(value.high ? Tracking::Moved : Tracking::Bytes);
  copy.bits = value.bits;
  return copy;
}

Value extract(Decoder& d, const Value& word, int position, int bits, bool is_signed) {
  const std::vector<Value> sources = {word, d.constant(32 - position - bits), d.constant(32 - bits)};
  const Value field =
      is_signed ? compute(d, sources,
                          [](uint32_t x, uint32_t up, uint32_t down) { return static_cast<int32_t>(x << up) >> down; })
                : compute(d, sources, [](uint32_t x, uint32_t up, uint32_t down) { return x << up >> down; });
  d.last().tracked(Tracking::Moved, 0b110);
  return field;
}

Value sign_word(Decoder& d, const Value& value) { return extract(d, value.low_word(), 31, 1, true); }

Value pack(Decoder& d, const Value& low, const Value& high, int bits) {
  const Value packed = compute(d, {low, high, d.constant(bits)},
                               [](uint32_t a, uint32_t b, uint32_t n) { return (a & ((1U << n) - 1)) | b << n; });
  d.last().tracked(Tracking::Moved, 0b100);
  return packed;
}

Value pack_all(Decoder& d, std::vector<Value> parts, int bits) {
  for (; bits < 32 && parts.size() > 1; bits *= 2) {
    for (size_t i = 0; i < parts.size() / 2; ++i) parts[i] = pack(d, parts[2 * i], parts[2 * i + 1], bits);
    parts.resize(parts.size() / 2);
  }
  return parts.size() == 2 ? Value{parts[0].low, parts[1].low, 64} : parts[0];
}

Value select(Decoder& d, const Value& condition, const Value& if_true, const Value& if_false) {
  const std::vector<Value> sources = {condition, if_true, if_false};
  const Value chosen = if_true.high
                           ? compute(d, sources,
                                     [](uint32_t p, Words a, Words b) {
                                       return Words{(a.low & p) | (b.low & ~p), (a.high & p) | (b.high & ~p)};
                                     })
                           : compute(d, sources, [](uint32_t p, uint32_t a, uint32_t b) { return (a & p) | (b & ~p); });
  d.last().tracked(Tracking::Moved, 0b1);
  return chosen;
}

Opcodes move_opcodes() {
  return {{"mov", decode_mov}, {"selp", decode_selp}, {"cvta", decode_cvta}, {"isspacep", decode_isspacep}};
}

}  // namespace tpcheck::ptx
