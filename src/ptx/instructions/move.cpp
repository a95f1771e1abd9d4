#include <fmt/core.h>

#include <map>
#include <utility>

#include "ptx/block.h"
#include "ptx/instructions/lanewise.h"

// Copies, packing, selection, address spaces and special registers.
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
  std::vector<Value> parts = d.sources(1, part, count);
  const Value result = d.result(0, type);
  for (int bits = part.bits; bits < 32 && parts.size() > 1; bits *= 2) {
    for (size_t i = 0; i < parts.size() / 2; ++i) parts[i] = pack(d, parts[2 * i], parts[2 * i + 1], bits);
    parts.resize(parts.size() / 2);
  }
  d.assign(result, parts.size() == 2 ? Value{parts[0].low, parts[1].low, 64} : parts[0]);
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

template <int Axis>
void add_axis(std::map<std::string, SpecialRegister>& table) {
  const std::string axis = {'.', "xyz"[Axis]};
  table["%tid" + axis] = [](const Warp& warp) { return warp.block->thread_index[Axis][warp.index]; };
  table["%ntid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->launch.shape.block[Axis]); };
  table["%ctaid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->index[Axis]); };
  table["%nctaid" + axis] = [](const Warp& warp) { return uniform_row(warp.block->launch.shape.grid[Axis]); };
}

std::map<std::string, SpecialRegister> special_registers() {
  std::map<std::string, SpecialRegister> table = {
      {"%laneid", [](const Warp&) { return make_row([](int lane) { return lane; }); }},
      {"%warpid", [](const Warp& warp) { return uniform_row(warp.index); }},
      {"%lanemask_eq", [](const Warp&) { return kLaneBit; }},
      {"%lanemask_lt", [](const Warp&) { return make_row([](int lane) { return kLaneBit[lane] - 1; }); }},
      {"%lanemask_le", [](const Warp&) { return make_row([](int lane) { return 2 * kLaneBit[lane] - 1; }); }},
      {"%lanemask_ge", [](const Warp&) { return make_row([](int lane) { return -kLaneBit[lane]; }); }},
      {"%lanemask_gt", [](const Warp&) { return make_row([](int lane) { return -(2 * kLaneBit[lane]); }); }},
      {"%reserved_smem_offset_1", [](const Warp&) { return uniform_row(kReservedSharedAddress); }},
      {"%dynamic_smem_size", [](const Warp& warp) { return uniform_row(warp.block->launch.shape.shared_bytes); }},
  };
  add_axis<0>(table);
  add_axis<1>(table);
  add_axis<2>(table);
  return table;
}

}  // namespace

SpecialRegister special_register(const Decoder& d, const Operand& operand) {
  static const std::map<std::string, SpecialRegister> table = special_registers();
  const std::string name = std::string(operand.name) + std::string(operand.component);
  if (const auto found = table.find(name); found != table.end()) return found->second;
  for (const std::string_view prefix :
       {"%clock", "%globaltimer", "%smid", "%nsmid", "%nwarpid", "%gridid", "%cluster", "%ncluster",
        "%is_explicit_cluster", "%envreg", "%pm", "%total_smem", "%aggr_smem", "%reserved_smem", "%current_graph",
        "%tid", "%ntid", "%ctaid", "%nctaid"}) {
    if (name.starts_with(prefix)) d.unsupported("the special register " + name);
  }
  d.malformed(fmt::format("`{}` is not declared", name));
}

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
